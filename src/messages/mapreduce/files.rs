//! How files travel: to a node that lacks them, back from it, and between a client and a server that
//! cannot see them. [`crate::files`] tells the whole story.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job::{AttemptId, JobSpec, TaskId};
use super::sight::{Origin, Sight};
use super::transfer::MESSAGE_COST;
use crate::work::Fingerprint;
use crate::work::path::BytePath;

/// A SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// What changes when a file is written, and stays when it is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    pub size: u64,
    /// Since 1970.
    pub modified: Duration,
}

/// What a returned file may take the place of, besides one with the same content.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Replaces {
    Nothing,
    /// The one that its task was sent and has written into, wherever a link of that name leads.
    Content(Version),
    /// The one that its task was sent and has put another in place of. If that was a link, it is the link that goes.
    Name(Version),
    /// `--creates` declares it. Only the server may say so.
    Anything,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Absolute, or relative to the job's directory.
    pub name: BytePath,
    pub mode: u32,
    pub version: Version,
    pub replaces: Replaces,
}

/// For a folder that is sent.
pub const ANY_MODE: u32 = 0o777;

/// Files are a stream of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fragment {
    /// With its mode.
    Folder(BytePath, u32),
    Link {
        name: BytePath,
        target: BytePath,
        replaces: Replaces,
    },
    /// Followed by `Bytes`, and then by `End` or `Failed`.
    File(Header),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    End,
    /// The file, or the task's files, cannot be had.
    Failed(String),

    // The rest only go to a node.
    /// What follows, up to `Done`, is for this order.
    Order(u64),
    /// What follows is for this task. With the fingerprint of its arguments at the submitter's.
    Task(TaskId, Fingerprint),
    /// The node's own files are this task's inputs after all.
    Same(TaskId),
    /// The task is only for a node that shares the directory, for this reason.
    Declined(String),
    /// A file that many tasks may need. A node that lacks its content asks for that.
    Shared(Header, Digest),
    /// Followed as `File` is.
    Content(Digest),
    Done,
}

impl Fragment {
    /// The credit that it takes.
    pub fn cost(&self) -> usize {
        MESSAGE_COST
            + match self {
                Self::Bytes(bytes) => bytes.len(),
                Self::Folder(name, _) | Self::Link { name, .. } => name.as_bytes().len(),
                Self::File(header) | Self::Shared(header, _) => header.name.as_bytes().len(),
                _ => 0,
            }
    }
}

/// The bytes of files' contents.
pub fn data_in(fragments: &[Fragment]) -> usize {
    fragments.iter().map(|fragment| if let Fragment::Bytes(bytes) = fragment { bytes.len() } else { 0 }).sum()
}

/// Which of a task's files a node lacks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    Inputs,
    /// Its command runs in a private copy of the job's directory.
    Everything,
}

/// What a node has found that it lacks for an assignment.
#[derive(Clone, Debug)]
pub struct Lack {
    pub scope: Scope,
    /// As in an [`Order`].
    pub tasks: Vec<(TaskId, Fingerprint)>,
    /// It will lack the same for all the job's other tasks, and need not look.
    pub is_lasting: bool,
}

impl Lack {
    pub fn of_all(tasks: Vec<TaskId>, scope: Scope) -> Self {
        Self { scope, tasks: tasks.into_iter().map(|task| (task, Fingerprint::default())).collect(), is_lasting: true }
    }
}

/// A node names tasks and never files, so it can have only what belongs to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub number: u64,
    pub attempt: AttemptId,
    pub scope: Scope,
    /// Each with the fingerprint of what the node has at its inputs' paths.
    pub tasks: Vec<(TaskId, Fingerprint)>,
}

/// What a node says about files, other than an order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fetching {
    Content(Digest),
    CancelOrder(u64),
    CancelContent(Digest),
    Credit(usize),
}

/// What a client asks about a job's files. It waits for each answer, which is its credit for the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileRequest {
    /// Answered by `Lacks`. Paths are absolute.
    Probe(Vec<(BytePath, Fingerprint)>, Sight),
    /// Answered by `Stored`. The fragments may begin in the middle of a file, at this offset.
    Upload(Option<(Header, u64)>, Vec<Fragment>),
    /// More of the piece that a task is to read. Answered by `Stored`.
    Piece {
        task: TaskId,
        offset: u64,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Answered by `Stored`, once the uploads would survive a power cut.
    Sync,
    /// Drops the uploads of a job that has ended, so that a retry can make them afresh. Answered by `Stored`.
    Clear,
    /// Answered by `Returned`, or by `Stored` if there is nothing more.
    Collect(ReturnCursor),
    /// The client has all before this. Answered by `Stored`.
    Collected(ReturnCursor),
}

/// A place in the list of the files that a job's tasks have returned.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReturnCursor {
    pub entry: u64,
    /// Within that entry's file.
    pub byte: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileAnswer {
    Sees(Sight),
    /// For each path of the probe.
    Lacks(Vec<bool>),
    Stored,
    Returned(Box<Home>, Vec<Fragment>, ReturnCursor),
    Failed(String),
}

/// Where a job's files belong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Home {
    pub host: String,
    pub directory: BytePath,
    pub origin: Option<Origin>,
}

impl Home {
    pub fn of(spec: &JobSpec) -> Self {
        Self { host: spec.host.clone(), directory: spec.directory.clone(), origin: spec.origin.clone() }
    }
}
