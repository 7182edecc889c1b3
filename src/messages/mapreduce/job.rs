//! A job as it is submitted.

use std::fmt;
use std::fs::Metadata;
use std::str::FromStr;
use std::time::Duration;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize, Serializer};

use super::sight::{Origin, Sight};
use crate::work::command::{Reducers, values_of};
use crate::work::path::BytePath;
use crate::work::piece::Piece;
use crate::work::rows::Shape;
use crate::work::{Fingerprint, Resources, Work};

pub const MOST_TASKS: usize = 5_000_000;
/// Of all a job's arguments together.
pub const MOST_ARGUMENT_BYTES: usize = 2 << 30;
/// Stands for standard input, as a file.
pub const STANDARD_INPUT: &[u8] = b"-";
/// How much of a task's values a message shows.
const NAME_BYTES: usize = 100;

/// Chosen by the client, so that submitting twice makes one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl JobId {
    pub fn random() -> Self {
        Self(rand::random::<u64>() >> 16)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

impl FromStr for JobId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() == 12)
            .map(Self)
            .ok_or("a job's id is 12 hexadecimal digits")
    }
}

/// A map task's id is its place among the inputs. Reduce tasks come after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u32);

impl TaskId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// As users count.
    pub fn number(self) -> u32 {
        self.0.saturating_add(1)
    }
}

/// One node's try at some tasks. Ids rise, and mean nothing once the node's link has closed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId(pub u64);

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Input {
    /// Its values, with NUL between them. A file is as the user gave it: absolute, or relative to the job's directory.
    pub arguments: BytePath,
    /// Of its files or its piece, if it has any.
    pub size: u64,
    /// Of those files, as the submitter saw them.
    pub fingerprint: Fingerprint,
    pub piece: Option<Box<Piece>>,
}

/// As its fields in order, without their names, which would be half of what a small file's task costs to send.
impl Serialize for Input {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { arguments, size, fingerprint, piece } = self;
        (arguments, size, fingerprint, piece).serialize(to)
    }
}

impl Input {
    /// Values that are not files, or have yet to be measured.
    pub fn of_values(arguments: Vec<u8>) -> Self {
        Self { arguments: arguments.into(), size: 0, fingerprint: Fingerprint::default(), piece: None }
    }

    pub fn of_file(path: BytePath, file: Option<&Metadata>) -> Self {
        let (size, fingerprint) = file.map(|file| (file.len(), Fingerprint::of_file(file))).unwrap_or_default();
        Self { arguments: path, size, fingerprint, piece: None }
    }

    /// For showing: with about `most` bytes of its arguments, and dots for the rest.
    pub fn abridged(&self, most: usize) -> Self {
        Self { arguments: abridged(self.arguments.as_bytes(), most).into(), piece: self.piece.clone(), ..*self }
    }
}

/// It does not cut a character in two.
fn abridged(text: &[u8], most: usize) -> Vec<u8> {
    if text.len() <= most {
        return text.into();
    }
    let end = (0..most).rfind(|&at| text[at] & 0xc0 != 0x80).unwrap_or(0);
    [&text[..end], b"..."].concat()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub work: Work,
    /// The submitter's working directory.
    pub directory: BytePath,
    /// The submitter's machine.
    pub host: String,
    /// Nothing if every node is known to see the submitter's files.
    pub origin: Option<Origin>,
    /// The client uploads the rest.
    pub server_sees: Sight,
    /// Whether the user has said that a command is safe to run twice.
    pub backups: bool,
    /// How often a task that ran and failed is run again.
    pub retries: u32,
    /// Whether to keep every attempt's trace, and not only the latest.
    pub timeline: bool,
    /// The submitter's `--output` and `--format`, for hints.
    pub output: Option<BytePath>,
    pub format: Option<String>,
    /// What each task reserves.
    pub needs: Resources,
    /// No task starts once this many have failed.
    pub halt: Option<u32>,
    /// Whether outputs are delivered as their tasks end.
    pub is_unordered: bool,
    /// The file that has what the submitter read from standard input.
    pub stdin: Option<BytePath>,
    /// Whether only the first output keeps its first line.
    pub has_output_header: bool,
    /// Whether pieces are taken only as fast as their tasks end, and are then dropped.
    pub is_paced: bool,
    /// Whether each output is dropped once a client has been sent it, since nobody will ask again.
    pub is_fleeting: bool,
}

impl JobSpec {
    pub fn new(work: Work, directory: BytePath, host: String) -> Self {
        Self {
            work,
            directory,
            host,
            origin: None,
            server_sees: Sight::Everything,
            backups: false,
            retries: 0,
            timeline: false,
            output: None,
            format: None,
            needs: Resources::ONE_THREAD,
            halt: None,
            is_unordered: false,
            stdin: None,
            has_output_header: false,
            is_paced: false,
            is_fleeting: false,
        }
    }

    pub fn real_path<'a>(&'a self, path: &'a BytePath) -> &'a BytePath {
        self.stdin.as_ref().filter(|_| path.as_bytes() == STANDARD_INPUT).unwrap_or(path)
    }

    /// The paths of the input files that a task needs whole.
    pub fn files_of<'a>(&'a self, input: &'a Input) -> impl Iterator<Item = &'a [u8]> {
        let has_files = self.work.has_input_files() && input.piece.is_none();
        values_of(self.real_path(&input.arguments)).take(if has_files { usize::MAX } else { 0 })
    }

    /// What messages call a task.
    pub fn name_of(&self, task: TaskId, input: &Input) -> BytePath {
        if let Some(piece) = &input.piece {
            let start = format!("piece {} (from byte {} of ", task.number(), piece.offset);
            return [start.as_bytes(), input.arguments.as_bytes(), b")"].concat().into();
        } else if self.work.is_of_files() {
            return input.arguments.clone();
        }
        let values = abridged(input.arguments.as_bytes(), NAME_BYTES).replace(b"\0", b" ");
        [format!("task {} (", task.number()).as_bytes(), &values, b")"].concat().into()
    }

    pub fn label(&self) -> Label {
        let (title, ranks) = match &self.work {
            Work::Sentiment(_) => ("sentiment".into(), true),
            Work::Rows(_) => ("sentiment of rows".into(), false),
            Work::Command(commands) => (commands.map.chars().take(60).collect(), false),
        };
        Label {
            title,
            ranks,
            is_json_array: matches!(&self.work, Work::Rows(job) if job.shape == Shape::JsonArray),
            is_of_files: self.work.is_of_files() && !self.work.is_split(),
            output: self.output.clone(),
            format: self.format.clone(),
        }
    }

    pub fn map_rules(&self) -> Rules {
        let (batches, repeats) = match self.work {
            Work::Sentiment(_) => (true, Repeats::Harmless),
            Work::Rows(_) => (false, Repeats::Harmless),
            Work::Command(_) if self.backups => (false, Repeats::Allowed),
            Work::Command(_) => (false, Repeats::Avoided),
        };
        Rules { batches, queues: self.halt.is_none() || repeats == Repeats::Harmless, repeats, retries: self.retries }
    }

    /// `--backups` says nothing of the reduce command.
    pub fn reduce_rules(&self) -> Rules {
        let repeats = if self.work.runs_commands() { Repeats::Avoided } else { Repeats::Harmless };
        Rules { batches: false, queues: true, repeats, retries: self.retries }
    }

    /// Nothing if the maps' outputs are themselves the result.
    pub fn reduce(&self) -> Option<Reduce> {
        match &self.work {
            Work::Sentiment(_) => Some(Reduce::WhatThereIs),
            Work::Rows(_) => None,
            Work::Command(commands) => match &commands.by_key {
                Some(by_key) => Some(Reduce::ByKey(by_key.reducers)),
                None => commands.reduce.as_ref().map(|_| Reduce::AllInOrder),
            },
        }
    }

    pub fn change(&mut self, changes: &Changes) {
        self.retries = changes.retries.unwrap_or(self.retries);
        if let Work::Command(commands) = &mut self.work {
            commands.timeout = changes.timeout.or(commands.timeout);
            commands.reduce = changes.reduce.clone().or(commands.reduce.take()).filter(|line| !line.is_empty());
        }
    }
}

/// All that the scheduler knows of a stage's kind of work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    /// Whether several tasks may share an assignment.
    pub batches: bool,
    /// Whether a task may wait at a node, where it would start whatever happened meanwhile.
    pub queues: bool,
    pub repeats: Repeats,
    pub retries: u32,
}

/// What running a task twice would mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeats {
    /// Nothing: it has no effect, and always ends the same way.
    Harmless,
    /// The user accepts it, though two runs may get in each other's way.
    Allowed,
    /// It gets no backup, and does not start while an earlier attempt may still be running.
    Avoided,
}

/// Which of the maps' outputs the reduce stage takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduce {
    /// Those of the tasks that succeeded, in any order.
    WhatThereIs,
    /// Every task's, in input order. It does not run if any task failed.
    AllInOrder,
    /// The same, but each is sorted, and each reducer takes a range of the keys.
    ByKey(Reducers),
}

/// What a client needs to present a job that it did not submit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub title: String,
    /// The output is a ranking, and not the bytes that commands wrote.
    pub ranks: bool,
    /// The output's lines are the items of one.
    pub is_json_array: bool,
    pub is_of_files: bool,
    pub output: Option<BytePath>,
    pub format: Option<String>,
}

/// Chosen by the client, so that asking twice makes one retry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetryId(pub u64);

/// What a retry does differently.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// An empty one takes the job's away.
    pub reduce: Option<String>,
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
    /// The inputs that have been mended meanwhile, with their new sizes.
    pub mended: Vec<(TaskId, u64, Fingerprint)>,
}

impl Changes {
    pub fn has_options(&self) -> bool {
        self.reduce.is_some() || self.timeout.is_some() || self.retries.is_some()
    }
}
