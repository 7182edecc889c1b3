//! Between a client and the server. Every request is safe to send again after a reconnection.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::{FileAnswer, FileRequest, data_in};
use super::job::{Changes, Input, JobId, JobSpec, RetryId, TaskId};
use super::sight::Origin;
use super::summary::{Failure, JobStatus, Summary};
use super::tasks::{LogCursor, LogPage, TaskPage};
use super::trace::Trace;
use super::transfer::{Checksum, Chunk, MESSAGE_COST, Stream};
use super::watch::{JobDetail, Listing, NodeStatus, Overview};
use crate::work::path::BytePath;

/// The most inputs, or traces, in one message.
pub const PAGE: usize = 4096;
/// A page of inputs also ends once it has this many bytes of arguments.
pub const PAGE_BYTES: usize = 256 << 10;

/// How many of these inputs make a page.
pub fn page_length<'a>(inputs: impl Iterator<Item = &'a Input>) -> usize {
    let (mut length, mut bytes) = (0, 0);
    for input in inputs.take(PAGE) {
        (length, bytes) = (length + 1, bytes + input.arguments.as_bytes().len());
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    length
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ClientToServer {
    /// Answered by `More`, or finally by `Accepted`. Tasks start while their list is still arriving.
    Submit {
        job: JobId,
        spec: Arc<JobSpec>,
        first: InputPage,
    },
    Inputs(InputPage),
    /// Answered by `Accepted`.
    Retry {
        job: JobId,
        id: RetryId,
        changes: Changes,
    },
    /// Answered by `Tasks`.
    ListTasks {
        job: JobId,
        from: TaskId,
        without_done: bool,
    },
    /// Answered by `Log`, which passes over all but the `last` so many bytes of each stream.
    ReadLog {
        job: JobId,
        task: TaskId,
        from: LogCursor,
        last: u64,
    },
    /// Answered by `Overview`.
    Overview,
    /// Answered by `Detail`.
    Watch(JobId, Listing),
    /// Answered by `Names`, for up to a [`PAGE`] of tasks.
    Name(JobId, Vec<TaskId>),
    /// Answered by `Stopped`.
    Cancel(JobId),
    Status,
    /// Asks how much the server sees of a directory. It, and the next, are answered by `Files`.
    Survey(BytePath, Origin),
    Files(JobId, FileRequest),
    /// Asks for all that the job has given and will give, under credits, up to `Ended`.
    Follow {
        job: JobId,
        from: Position,
        interest: Interest,
    },
    Credit(usize),
}

impl ClientToServer {
    /// The bytes of tasks' data in it.
    pub fn data(&self) -> usize {
        match self {
            Self::Files(_, FileRequest::Upload(_, fragments)) => data_in(fragments),
            Self::Files(_, FileRequest::Piece { bytes, .. }) => bytes.len(),
            _ => 0,
        }
    }
}

/// Why a client follows a job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Interest {
    Result,
    ResultAndTimeline,
    /// It only looks at the result, which is then still waiting to be collected.
    Look,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputPage {
    /// How many inputs come before these.
    pub offset: usize,
    pub inputs: Vec<Input>,
    pub is_last: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ServerToClient {
    /// Asks for the inputs from this offset on.
    More(usize),
    /// The job is on disk.
    Accepted,
    Tasks(TaskPage),
    Log(LogPage),
    /// The job has ended, perhaps by itself.
    Stopped(Box<JobStatus>),
    Status(ClusterStatus),
    Overview(Box<Overview>),
    Detail(Box<JobDetail>),
    /// The start of each task's input. A reduce task has none.
    Names(Vec<Option<Input>>),
    Files(FileAnswer),
    Refused(String),

    Progress(Box<JobStatus>),
    Chunk(Chunk),
    Failed(Failure),
    Timeline(Vec<Trace>),
    Ended(Box<Summary>),
}

impl ServerToClient {
    /// The bytes of tasks' data in it.
    pub fn data(&self) -> usize {
        match self {
            Self::Chunk(chunk) => chunk.bytes.len(),
            Self::Files(FileAnswer::Returned(_, fragments, _)) => data_in(fragments),
            _ => 0,
        }
    }

    /// The credit that it takes. Answers to requests take none.
    pub fn cost(&self) -> usize {
        match self {
            Self::Progress(_) => MESSAGE_COST,
            Self::Chunk(chunk) => chunk.cost(),
            Self::Failed(failure) => MESSAGE_COST + failure.path.as_bytes().len() + failure.error.len(),
            Self::Timeline(traces) => MESSAGE_COST + size_of_val(&traces[..]),
            _ => 0,
        }
    }
}

/// How much of a job a follower has had, so that a new link goes on from there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The server makes sure that the output still starts this way.
    pub output: Checksum,
    pub errors: u64,
    pub failures: usize,
    pub traces: usize,
}

impl Position {
    pub fn pass(&mut self, message: &ServerToClient) {
        match message {
            ServerToClient::Chunk(Chunk { stream: Stream::Output, bytes }) => self.output.add(bytes),
            ServerToClient::Chunk(Chunk { stream: Stream::Errors, bytes }) => self.errors += bytes.len() as u64,
            ServerToClient::Failed(_) => self.failures += 1,
            ServerToClient::Timeline(traces) => self.traces += traces.len(),
            _ => {}
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub policy: String,
    pub nodes: Vec<NodeStatus>,
    /// Oldest first.
    pub jobs: Vec<JobStatus>,
}
