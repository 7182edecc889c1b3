//! Whole systems as actors in one process, for `run`, `demo`, `evaluate` and the library.

mod cluster;
mod experiment;
mod library;
mod ring;
pub mod rows;
mod samples;

pub use cluster::{LocalCluster, Setup, node_options};
pub use experiment::{Experiment, POLICIES};
pub use library::{rank_files, score_rows};
pub use ring::{RingRun, run_ring};
pub use samples::write_samples;
