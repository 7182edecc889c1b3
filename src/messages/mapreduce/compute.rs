//! Between a compute node and the server. When their link closes, both forget all that was said on it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::files::{Fetching, Fragment, Order, data_in};
use super::job::{AttemptId, Input, JobId, JobSpec, TaskId};
use super::transfer::{Chunk, MESSAGE_COST};
use crate::messages::numbers::{Slots, Threads};
use crate::work::process::Usage;
use crate::work::{Fingerprint, Resources, TaskError};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ServerToCompute {
    /// Comes before the node's first assignment of a job.
    Describe(JobId, Arc<JobSpec>),
    Assign(Assignment),
    /// The results of these tasks are no longer wanted from this attempt.
    Cancel {
        attempt: AttemptId,
        tasks: Vec<TaskId>,
    },
    /// More of what a reduce or a piece's task reads, under the attempt's own credit. It is empty at the end.
    Input(AttemptId, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The rest of that cannot be had, for this reason.
    InputLost(AttemptId, String),
    Credit(usize),
    /// More of the files that the node has asked for, under a credit of their own.
    Parcel(Vec<Fragment>),
    /// The job has ended. Answered by `Released`, once nothing of it is running.
    Release(JobId),
    /// The node may not join.
    Refused(String),
}

impl ServerToCompute {
    /// The bytes of tasks' data in it.
    pub fn data(&self) -> usize {
        match self {
            Self::Input(_, bytes) => bytes.len(),
            Self::Parcel(fragments) => data_in(fragments),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ComputeToServer {
    Join(Introduction),
    Rejected(AttemptId),
    /// These tasks have not started, and will not.
    Returned {
        attempt: AttemptId,
        tasks: Vec<TaskId>,
    },
    /// These tasks have a slot but are not queued for a thread. They will be reported on their own.
    Stalled {
        attempt: AttemptId,
        tasks: Vec<TaskId>,
    },
    /// More of what a running task has written.
    Chunk(AttemptId, TaskId, Chunk),
    Finished(AttemptId, Report),
    Credit(AttemptId, usize),
    /// The node lacks these tasks' files.
    Order(Order),
    Fetching(Fetching),
    Released(JobId),
    /// The node will finish what is running, and leave.
    Draining,
}

impl ComputeToServer {
    /// The bytes of tasks' data in it.
    pub fn data(&self) -> usize {
        match self {
            Self::Chunk(_, _, chunk) => chunk.bytes.len(),
            Self::Finished(_, report) => report.tails.len(),
            _ => 0,
        }
    }

    /// The credit that it takes.
    pub fn cost(&self) -> usize {
        match self {
            Self::Chunk(_, _, chunk) => chunk.cost(),
            Self::Finished(_, report) => MESSAGE_COST * report.outcomes.len() + report.tails.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Introduction {
    pub name: String,
    /// The same for every connection that one process makes.
    pub instance: u64,
    pub threads: Threads,
    pub slots: Slots,
    pub runs_commands: bool,
    /// In bytes.
    pub memory: u64,
    pub gpus: u32,
    /// For `status` to show. No policy is given it.
    pub load_probability: f64,
}

impl Introduction {
    pub fn offer(&self) -> Resources {
        Resources { cpus: self.threads.get() as u32, memory: self.memory, gpus: self.gpus }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub job: JobId,
    pub terms: Terms,
    pub tasks: Vec<(TaskId, Payload)>,
}

impl Assignment {
    pub fn task_ids(&self) -> Vec<TaskId> {
        self.tasks.iter().map(|(task, _)| *task).collect()
    }
}

/// What a node may do with an assignment, other than run it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Terms {
    Firm,
    /// Reject it, with the node's load probability.
    Rejectable,
    /// Hand it back if no thread comes free in this time.
    Returnable(Duration),
}

/// What a task turns into bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Payload {
    Input(Input),
    /// The maps' outputs, by the names of the server's intermediate files. They come as `Input`.
    Intermediate(Vec<u64>),
    /// The lengths of the sorted runs that come, likewise.
    Runs(Vec<u64>),
}

/// What became of some of an attempt's tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub outcomes: Vec<Outcome>,
    /// For each outcome, the last chunk of its output and then of its errors. For most that is all of them.
    #[serde(with = "serde_bytes")]
    pub tails: Vec<u8>,
    /// The time spent on a thread.
    pub took: Duration,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Outcome {
    pub task: TaskId,
    pub error: Option<TaskError>,
    /// The lengths of its two parts of [`Report::tails`].
    pub tails: [u32; 2],
    pub seconds: f32,
    /// What a command used, and how it left its inputs.
    pub command: Option<(Usage, Fingerprint)>,
}

/// As its fields in order, like an [`Input`].
impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { task, error, tails, seconds, command } = self;
        (task, error, tails, seconds, command).serialize(to)
    }
}

impl Report {
    /// Every task met the same error.
    pub fn of_error(tasks: Vec<TaskId>, error: &TaskError) -> Self {
        let outcome = |task| Outcome { task, error: Some(error.clone()), tails: [0; 2], seconds: 0.0, command: None };
        Self { outcomes: tasks.into_iter().map(outcome).collect(), ..Self::default() }
    }

    /// Each outcome with its two tails. It ends early if the lengths do not add up.
    pub fn split(&self) -> impl Iterator<Item = (&Outcome, [&[u8]; 2])> + Clone {
        let mut rest = &self.tails[..];
        self.outcomes.iter().map_while(move |outcome| {
            let output = rest.split_off(..outcome.tails[0] as usize)?;
            Some((outcome, [output, rest.split_off(..outcome.tails[1] as usize)?]))
        })
    }
}
