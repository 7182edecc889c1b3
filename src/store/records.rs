//! What the server asks of its store, and what the store keeps. These are plain values: `journal::format`
//! says how they look on disk.

use std::path::PathBuf;
use std::sync::Arc;

use crate::messages::Time;
use crate::messages::mapreduce::{
    Changes, Checksum, Fetching, Input, JobId, JobSpec, JobState, RetryId, Scope, Summary, TaskId, TaskRun, Trace,
};
use crate::work::Fingerprint;
use crate::work::path::BytePath;

/// A file in a job's folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileName {
    /// Holds tasks' standard output.
    Part(u64),
    /// Holds their standard error, or an attempt's returned files until they have landed.
    Log(u64),
    /// Taken over from an earlier `run`.
    Earlier(u64),
    /// What a task reads, if that is in no file of the user's.
    Piece(TaskId),
    /// What several reducers wrote, until the job has ended.
    Joined(u64),
    /// What the reduce stage wrote, once the job has ended.
    #[default]
    Output,
}

impl FileName {
    pub const PARTS: &str = "parts";
    pub const PIECES: &str = "pieces";
    pub const MIRROR: &str = "mirror";
    /// In a mirror that has something for a client to collect.
    pub const RETURN_LIST: &str = "returned";

    pub fn path(self, folder: &BytePath) -> PathBuf {
        folder.as_path().join(match self {
            Self::Part(number) => format!("{}/{number:x}", Self::PARTS),
            Self::Log(number) => format!("logs/{number:x}"),
            Self::Earlier(number) => format!("earlier/{number:x}"),
            Self::Piece(task) => format!("{}/{}", Self::PIECES, task.number()),
            Self::Joined(number) => format!("{}/joined-{number:x}", Self::PARTS),
            Self::Output => "output".into(),
        })
    }
}

/// Where some bytes are, and what they should be. An empty one is nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blob {
    pub file: FileName,
    pub offset: u64,
    pub checksum: Checksum,
}

impl Blob {
    pub fn is_empty(&self) -> bool {
        self.checksum.length == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    pub file: FileName,
    pub offset: u64,
    pub length: usize,
}

/// A job is the list of these that it has had. A later entry about a task overrules an earlier one.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Submitted {
        spec: Arc<JobSpec>,
        folder: BytePath,
        at: Time,
    },
    Inputs(Vec<Input>),
    /// There are no more inputs.
    Sealed,
    /// What an earlier `run` did for these tasks can no longer be trusted.
    Started(Vec<TaskId>),
    Done {
        node: Arc<str>,
        tasks: Vec<Completed>,
    },
    Failed {
        node: Arc<str>,
        error: String,
        attempt: Box<Completed>,
    },
    /// The reduce's standard error.
    ReduceErrors(Blob),
    /// These tasks' outputs did not read back.
    Damaged(Vec<TaskId>),
    /// The tasks that had failed are open again. `result` stands until there is a new one.
    Retried {
        id: RetryId,
        at: Time,
        changes: Box<Changes>,
        result: Option<Blob>,
    },
    Timeline {
        offset: usize,
        traces: Vec<Trace>,
    },
}

impl Entry {
    /// Tasks are done, and wrote no standard error.
    pub fn is_quiet_success(&self) -> bool {
        matches!(self, Self::Done { tasks, .. } if tasks.iter().all(|done| done.errors.is_empty()))
    }
}

/// An attempt that ran to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Completed {
    pub task: TaskId,
    pub output: Blob,
    pub errors: Blob,
    pub run: TaskRun,
    /// As a command left them.
    pub inputs: Fingerprint,
}

impl Completed {
    /// Of which nothing else is known.
    pub fn bare(task: TaskId) -> Self {
        let (output, errors, inputs) = Default::default();
        Self { task, output, errors, run: TaskRun { attempts: 1, ..TaskRun::default() }, inputs }
    }
}

/// What the server tells the sender of one node's files.
#[derive(Debug)]
pub enum Supply {
    Order(Ordered),
    Fetching(Fetching),
    /// The job has ended.
    Release(JobId),
}

/// A node's order, for tasks that it really has.
#[derive(Debug)]
pub struct Ordered {
    pub number: u64,
    pub job: JobId,
    pub spec: Arc<JobSpec>,
    pub folder: BytePath,
    pub scope: Scope,
    /// Each with its input, and the fingerprint of what the node has there.
    pub tasks: Vec<(TaskId, Option<Input>, Fingerprint)>,
}

/// The files that a winning attempt has sent back.
#[derive(Debug)]
pub struct Returned {
    pub job: JobId,
    pub spec: Arc<JobSpec>,
    pub folder: BytePath,
    pub task: TaskId,
    /// The reduce has none.
    pub input: Option<Input>,
    pub files: Blob,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndedJob {
    pub summary: Summary,
    pub folder: BytePath,
    /// The reduce stage's output.
    pub result: Option<Blob>,
    pub retries: Vec<RetryId>,
    /// Its result did not read back, the last time that it was tried.
    pub is_unreadable: bool,
    /// Whether a client has had its result.
    pub is_collected: bool,
    /// Whether nodes may still have been running its commands.
    pub left_running: bool,
}

impl EndedJob {
    pub fn id(&self) -> JobId {
        self.summary.status.id
    }

    /// It has failed after all.
    pub fn lose_result(&mut self, why: String) {
        (self.result, self.summary.output) = (None, None);
        (self.summary.status.state, self.summary.error) = (JobState::Failed, Some(why));
    }

    pub fn ended_at(&self) -> Time {
        self.summary.status.submitted + self.summary.status.elapsed
    }
}

/// A job as an earlier server left it.
#[derive(Clone, Debug, PartialEq)]
pub enum Recovered {
    Open(JobId, Vec<Entry>),
    Ended(Box<EndedJob>),
}

impl Recovered {
    pub fn id(&self) -> JobId {
        match self {
            Self::Open(job, _) => *job,
            Self::Ended(job) => job.id(),
        }
    }
}

/// Requests are carried out in order.
#[derive(Debug)]
pub enum Request {
    /// Answered by `Unwritable` if it fails. An offset of zero starts the file afresh.
    Write {
        job: JobId,
        folder: Arc<BytePath>,
        file: FileName,
        offset: u64,
        bytes: Vec<u8>,
    },
    Discard {
        folder: Arc<BytePath>,
        file: FileName,
    },
    /// Answered by `Noted`, once it and the bytes that it names would survive a crash. `Sealed` is then
    /// also answered by `Accepted`, once the job would survive a power cut.
    Note(JobId, Entry),
    /// Makes haste with the notes. Answered by `Flushed`.
    Flush(JobId),
    /// Comes back as `Credit`, when all the bytes before it have left memory.
    Credit {
        link: u64,
        credit: usize,
    },
    /// Answered by `Verified`, which may take long and does not hold up other requests.
    Verify {
        job: JobId,
        folder: Arc<BytePath>,
        outputs: Vec<(TaskId, Blob)>,
    },
    /// Shares sorted outputs among reducers. Answered by `Divided`, likewise.
    Divide {
        job: JobId,
        folder: Arc<BytePath>,
        outputs: Vec<Blob>,
        reducers: usize,
    },
    /// Answered by `Joined`, likewise.
    Join {
        job: JobId,
        folder: Arc<BytePath>,
        outputs: Vec<Blob>,
        file: FileName,
    },
    /// Answered by `Ended`.
    End(Box<EndedJob>),
    /// Replaces the record of a job that has ended.
    Amend(Box<EndedJob>),
    /// Asks for an ended job's entries. Answered by `Loaded`.
    Load(JobId),
    /// Takes an ended job back, with this `Retried` entry. Answered by `Reopened`.
    Reopen(JobId, Entry),
    Forget {
        job: JobId,
        folder: BytePath,
    },
}

#[derive(Debug)]
pub enum Reply {
    /// From now on the job's results are dropped, and not noted.
    Unwritable(JobId, String),
    Noted(JobId, Vec<Entry>),
    /// It can be an error before the job is sealed, too.
    Accepted(JobId, Result<(), String>),
    Flushed(JobId),
    Credit {
        link: u64,
        credit: usize,
    },
    /// The outputs that are missing or damaged.
    Verified(JobId, Result<Vec<(TaskId, Blob)>, String>),
    Divided(JobId, Result<Vec<Vec<Blob>>, String>),
    Joined(JobId, FileName, Result<Blob, String>),
    Ended(Box<EndedJob>),
    Loaded(JobId, Result<Vec<Entry>, String>),
    Reopened(JobId, Result<Vec<Entry>, String>),
}

impl Reply {
    /// The job that it concerns.
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::Credit { .. } => None,
            Self::Ended(job) => Some(job.id()),
            Self::Unwritable(job, _)
            | Self::Noted(job, _)
            | Self::Accepted(job, _)
            | Self::Flushed(job)
            | Self::Verified(job, _)
            | Self::Divided(job, _)
            | Self::Joined(job, ..)
            | Self::Loaded(job, _)
            | Self::Reopened(job, _) => Some(*job),
        }
    }
}
