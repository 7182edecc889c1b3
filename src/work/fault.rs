//! Why a task gave no result.

use std::io;

use serde::{Deserialize, Serialize};

/// Why a text could not be scored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// It could not be read here. Another machine might manage.
    #[error("{0}")]
    Unable(String),
    /// It was read, and is not text.
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidData => Self::Failed(error.to_string()),
            _ => Self::Unable(error.to_string()),
        }
    }
}

/// Why a task gave no result, by what the server should do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum TaskError {
    /// This node is not for the job.
    #[error("{0}")]
    Declined(String),
    /// No task of the job can start here. If that is so everywhere, the job has a mistake in it.
    #[error("{0}")]
    Unfit(String),
    /// This task could not start here, and nothing has happened.
    #[error("{0}")]
    Unable(String),
    /// A shell line ran, but one of its commands could not be found or executed.
    #[error("{0}")]
    NotRun(String),
    /// It ran and went wrong.
    #[error("{0}")]
    Failed(String),
}

impl From<Fault> for TaskError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unable(why) => Self::Unable(why),
            Fault::Failed(why) => Self::Failed(why),
        }
    }
}
