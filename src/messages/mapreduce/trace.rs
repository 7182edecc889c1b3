//! What a timeline is drawn from.

use serde::{Deserialize, Serialize};

use super::job::TaskId;

/// Unless a job was submitted with `--timeline`, the server keeps only this many of its traces, the latest.
pub const RECENT_TRACES: usize = 4096;

/// A stretch of one attempt's life, for those of its tasks that fared alike.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// An index into the job's tallies.
    pub node: usize,
    /// Seconds since the job was submitted.
    pub start: f32,
    pub end: f32,
    /// The first of the tasks.
    pub task: TaskId,
    /// How many there are. The first journal format did not say, and then it is zero.
    pub tasks: u32,
    pub fate: Fate,
    pub is_backup: bool,
    pub is_reduce: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    /// On a thread, and not over yet.
    Running,
    /// Held off the node's thread pool.
    Delayed,
    Done,
    Failed,
    Rejected,
    /// Cancelled, handed back, or lost with its node.
    Dropped,
}
