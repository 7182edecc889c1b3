//! What a pool thread does: count words, run a command, or mine. Nothing here knows of nodes or
//! networks.
//!
//! A MapReduce job is a [`Work`]. A node turns it into a [`Runner`] once, which maps each file to some
//! bytes and, on the designated node, reduces them all.

mod cancel;
pub mod cells;
pub mod command;
mod fault;
mod finder;
mod input;
pub mod keyed;
pub mod mining;
pub mod packing;
mod parallel;
pub mod path;
pub mod piece;
mod prefetch;
pub mod process;
mod resources;
pub mod rows;
mod runner;
pub mod sentiment;

pub use cancel::{Cancel, GRACE};
pub use fault::{Fault, TaskError};
pub use finder::Finder;
pub use input::{Content, Fingerprint, InputFile, read_up_to};
pub use parallel::{Divisible, Surroundings, cores, in_chunks, in_parallel, lock, on_threads};
pub use prefetch::prefetch;
pub use resources::{Resources, Size, find_gpus, find_memory};
pub use runner::{Runner, Work};
