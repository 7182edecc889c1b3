//! A job's work, as it is sent and as it is run.

use std::io::BufRead;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::cancel::Cancel;
use super::command::{Columns, CommandRunner, Commands, Ran, Seat};
use super::fault::{Fault, TaskError};
use super::process::Outputs;
use super::rows::{RowJob, RowScorer};
use super::sentiment::{self, Analysis, Scorer};

/// What to do with each file of a job, and then with all the results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Sentiment(Analysis),
    Rows(Box<RowJob>),
    Command(Box<Commands>),
}

impl Work {
    pub fn runs_commands(&self) -> bool {
        matches!(self, Self::Command(_))
    }

    /// Whether tasks' values are files, which they are given.
    pub fn has_input_files(&self) -> bool {
        match self {
            Self::Sentiment(_) | Self::Rows(_) => true,
            Self::Command(commands) => commands.columns == Columns::Files,
        }
    }

    pub fn is_split(&self) -> bool {
        matches!(self, Self::Rows(_)) || matches!(self, Self::Command(commands) if commands.is_split)
    }

    /// Whether each task is one file, or a piece of one.
    pub fn is_of_files(&self) -> bool {
        match self {
            Self::Sentiment(_) | Self::Rows(_) => true,
            Self::Command(commands) => commands.is_of_files(),
        }
    }
}

/// A [`Work`] that is ready to run.
pub enum Runner {
    Sentiment(Scorer),
    Rows(Box<RowScorer>),
    Command(Box<CommandRunner>),
}

impl Runner {
    /// Commands will run in `directory`.
    pub fn new(work: &Work, directory: PathBuf) -> Result<Self, TaskError> {
        Ok(match work {
            Work::Sentiment(analysis) => Self::Sentiment(Scorer::new(analysis)),
            Work::Rows(job) => Self::Rows(RowScorer::new(job).into()),
            Work::Command(commands) => Self::Command(CommandRunner::new(commands, directory)?.into()),
        })
    }

    /// Writes the job's result, given all that the maps wrote.
    pub fn reduce(&self, input: &mut dyn BufRead, seat: &Seat, to: Outputs, cancel: &Cancel) -> Result<Ran, TaskError> {
        match self {
            Self::Sentiment(_) => {
                Ok(sentiment::rank_lines(input, to.output).map(|()| Ran::default()).map_err(Fault::from)?)
            }
            Self::Rows(_) => Err(TaskError::Unable("rows have no reduce step".into())),
            Self::Command(runner) => runner.reduce(input, seat, to, cancel),
        }
    }
}
