//! Between the server, compute nodes and clients.

mod client;
mod compute;
mod files;
mod job;
mod sight;
mod summary;
mod tasks;
mod trace;
mod transfer;
mod watch;

pub use client::*;
pub use compute::*;
pub use files::*;
pub use job::*;
pub use sight::*;
pub use summary::*;
pub use tasks::*;
pub use trace::*;
pub use transfer::*;
pub use watch::*;
