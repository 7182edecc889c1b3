//! What the server shows to someone who watches. Each answer has a bounded size, however large the job.

use serde::{Deserialize, Serialize};

use super::job::{Input, JobId, TaskId};
use super::summary::{JobStatus, NodeTally};
use super::tasks::TaskRow;
use super::trace::Trace;
use crate::work::Resources;

/// How many tasks a [`Listing`] has.
pub const LISTED: usize = 25;
/// The upper bounds of [`Totals::durations`], in seconds.
pub const DURATION_BOUNDS: [f64; 11] =
    [0.0001, 0.001, 0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 86_400.0, f64::INFINITY];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    pub threads: usize,
    /// The tasks that it holds now.
    pub running: usize,
    pub completed: u64,
    pub rejected: u64,
    pub load_probability: f64,
    /// The time on a thread of each task that it has finished.
    pub average_seconds: Option<f64>,
    /// Why it takes no work, or none of some job's.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    pub policy: String,
    pub nodes: Vec<NodeLoad>,
    /// All that are running and the latest that have ended, newest first.
    pub jobs: Vec<JobStatus>,
    /// How many more have ended, and are kept.
    pub older_jobs: usize,
    /// The tasks that wait for a node.
    pub queued: usize,
    pub totals: Totals,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeLoad {
    pub status: NodeStatus,
    pub offered: Resources,
    /// For its tasks that are on a thread. Those that are queued behind them do not count.
    pub reserved: Resources,
    /// The first few that it holds. A reduce task has no input.
    pub tasks: Vec<(JobId, TaskId, Option<Input>)>,
}

/// Since the server started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    /// Map tasks.
    pub done: u64,
    pub failed: u64,
    /// How many of those took up to each of [`DURATION_BOUNDS`], and more than the one before.
    pub durations: [u64; DURATION_BOUNDS.len()],
    pub seconds: f64,
    pub attempts: AttemptTotals,
    /// By [`Flow`].
    pub bytes: [u64; 4],
}

impl Totals {
    pub fn count_bytes(&mut self, flow: Flow, bytes: usize) {
        self.bytes[flow as usize] += bytes as u64;
    }

    pub fn observe_duration(&mut self, seconds: f32) {
        let seconds = f64::from(seconds).clamp(0.0, 1e9);
        if let Some(bucket) = DURATION_BOUNDS.iter().position(|&bound| seconds <= bound) {
            self.durations[bucket] += 1;
            self.seconds += seconds;
        }
    }
}

/// An attempt counts once for each of its tasks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct AttemptTotals {
    pub done: u64,
    pub failed: u64,
    pub rejected: u64,
    pub dropped: u64,
    /// These two also end in one of those ways.
    pub delayed: u64,
    pub backups: u64,
}

/// A way that tasks' data passes through the server.
#[derive(Clone, Copy, Debug)]
pub enum Flow {
    FromClients,
    ToNodes,
    FromNodes,
    ToClients,
}

/// Which of a job's tasks to show.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Listing {
    /// The first that have failed, and then the slowest, ended or not.
    Notable,
    FailedFrom(TaskId),
    AllFrom(TaskId),
    /// With more of its arguments than a list has.
    One(TaskId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobDetail {
    pub status: JobStatus,
    /// The map's line, and the reduce's.
    pub commands: [Option<String>; 2],
    pub needs: Resources,
    /// What stopped it as a whole.
    pub error: Option<String>,
    pub nodes: Vec<NodeTally>,
    /// The latest that have ended, oldest first.
    pub traces: Vec<Trace>,
    /// Of the attempts that are still going.
    pub live: Vec<Trace>,
    /// Each with why it failed, if it has.
    pub tasks: Vec<(TaskRow, Option<String>)>,
}
