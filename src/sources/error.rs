//! Why a job's tasks cannot be listed.

use std::io;

use super::lines::LineError;
use crate::messages::mapreduce::{MOST_ARGUMENT_BYTES, MOST_TASKS};
use crate::work::path::BytePath;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot read the list in {0}: {1}")]
    List(String, LineError),
    #[error("line {1} of {0} has a NUL; give -0 if that is what ends its items, and save it as UTF-8 if it is UTF-16")]
    Nul(String, u64),
    #[error(
        "line {1} of {0} has a carriage return inside it; end the lines with LF or CRLF, or give -0 and end the items with NUL"
    )]
    CarriageReturn(String, u64),
    #[error("a list after :::+ or ::::+ has {0} items, and the one that it is paired with has {1}")]
    Unequal(usize, usize),
    #[error(":::+ and ::::+ pair a list with the one before, and there is none")]
    NothingToPair,
    #[error(":::: needs the name of a file")]
    NoFile,
    #[error("that is more than {MOST_TASKS} tasks, which is a job's limit; split the job, or give --batch")]
    TooMany,
    #[error("that is more than {} GiB of arguments, which is a job's limit; split the job", MOST_ARGUMENT_BYTES >> 30)]
    TooLarge,
    #[error("that is more than {MOST_TASKS} pieces, which is a job's limit; give --split a larger size")]
    TooManyPieces,
    #[error("cannot split {0}: {1}")]
    Unsplit(BytePath, io::Error),
    #[error("cannot score {0}: {1}")]
    Unscored(BytePath, io::Error),
    #[error("tasks {0} and {1} would both create {2}; give --creates, and the command, a name that tells them apart")]
    CreatedTwice(u32, u32, BytePath),
    #[error(
        "task {0} would create its own input, {1}; --creates sets an earlier file aside, so write the result under another name"
    )]
    CreatesInput(u32, BytePath),
}
