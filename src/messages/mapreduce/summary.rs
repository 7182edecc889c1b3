//! What the server says of a job, while it runs and when it has ended.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job::{JobId, Label, TaskId};
use crate::messages::numbers::Time;
use crate::work::path::BytePath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    Running,
    Done,
    Failed,
    Cancelled,
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub label: Label,
    pub state: JobState,
    /// Its map tasks.
    pub files: usize,
    /// Whether they have all arrived.
    pub is_whole: bool,
    pub completed: usize,
    pub failed: usize,
    /// Tasks that are with a node, the sort included.
    pub running: usize,
    /// Why the job is not moving.
    pub hindrance: Option<Hindrance>,
    pub submitted: Time,
    pub elapsed: Duration,
    /// How many tasks have lately ended in a second, once that is known.
    pub rate: Option<f64>,
}

impl JobStatus {
    /// The map tasks that have their result, or have failed for good.
    pub fn ended(&self) -> usize {
        self.completed + self.failed
    }

    pub fn time_left(&self) -> Option<Duration> {
        let rate = self.rate.filter(|_| self.is_whole && self.ended() < self.files)?;
        Duration::try_from_secs_f64((self.files - self.ended()) as f64 / rate).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Hindrance {
    #[error("waiting for a compute node to join")]
    NoNodes,
    #[error("no node will take this job: {0}")]
    NoTakers(String),
    #[error("every node rejects its tasks; still offering them, twice a second")]
    Rejected,
    #[error("waiting a few seconds for a lost node to come back or stop its tasks")]
    LostNode,
    #[error("waiting for other jobs' tasks to free a thread")]
    Busy,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub status: JobStatus,
    pub nodes: Vec<NodeTally>,
    pub warnings: Vec<String>,
    /// What stopped the job as a whole.
    pub error: Option<String>,
    /// The file on the server that the reduce stage wrote.
    pub output: Option<BytePath>,
}

/// One node's part in one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeTally {
    /// The node's name.
    pub name: String,
    /// Map tasks whose result came from this node.
    pub completed: u64,
    /// Tasks that it turned down under `load-balancing`.
    pub rejected: u64,
    /// Tasks that it accepted, the sort included, whatever became of them.
    pub attempts: u64,
}

/// A task that gave no result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub task: TaskId,
    /// The file, as the user named it, or else the task's number and values.
    pub path: BytePath,
    /// The last node that tried it.
    pub node: String,
    /// What went wrong there.
    pub error: String,
}
