//! Whole systems as actors in one process, for `run`, `demo`, `evaluate` and the library.

mod cluster;
mod experiment;
mod library;
mod ring;
pub mod rows;
mod samples;

pub use cluster::{Gathered, LocalCluster, Setup, node_options};
pub use experiment::{Experiment, POLICIES, Scenario};
pub use library::{rank_files, score_rows};
pub use ring::{LocalRing, RingRun};
pub use samples::write_samples;
