//! Runs one command to its end, and leaves none of its processes behind.

pub mod allocator;
mod bulk;
mod family;
mod groups;
mod helper;
pub mod limits;
mod running;
pub mod signals;
mod spawn;
mod usage;
mod words;

pub use bulk::enlarge_pipe;
pub use helper::spawn_helper;
pub use running::{Exit, Outputs, Pour, Running, Supply};
pub use spawn::Place;
pub use usage::Usage;
pub use words::Words;
