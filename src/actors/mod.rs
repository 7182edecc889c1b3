//! The actors. Each role's actor owns a state machine from `mapreduce` or `ring`, feeds it its mail, and
//! carries out the effects. All run on one thread, which never blocks: CPU work goes to a pool
//! (`worker`), and disk work to other threads.

pub mod client;
pub mod compute;
mod driver;
pub mod hosts;
pub mod link;
mod listener;
mod mailbox;
pub mod mending;
pub mod registry;
pub mod ring;
mod runtime;
pub mod server;
mod session;
mod task;
pub mod worker;

pub use driver::{Happened, now};
pub use runtime::Runtime;
