//! What is kept on disk: tasks' results, the journal, and the files that users name. Everything here
//! blocks, so no async thread calls it.

pub mod blobs;
pub mod destination;
pub mod durable;
mod errors;
pub mod folders;
pub mod janitor;
pub mod journal;
pub mod records;
pub mod resume;
pub mod runs;
pub mod secrets;
mod shares;
pub mod shelf;
pub mod thread;

pub use errors::cannot;
pub use folders::host_name;
