//! Shows how a job is getting on, without spoiling what its tasks print.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use indicatif::ProgressBar;
use rustix::fs::FileType;

use super::log;
use crate::messages::mapreduce::{Hindrance, JobState, JobStatus};
use crate::report::units::roughly;

/// Where some bytes go, as far as the bar and the log are concerned.
#[derive(Clone, Copy, PartialEq)]
pub enum Whither {
    WithTheLog,
    /// The program that reads it may write to the terminal at any time.
    Pipe,
    Elsewhere,
}

impl Whither {
    pub fn of(file: &File) -> Self {
        let log = io::stderr().as_fd().try_clone_to_owned().and_then(|log| File::from(log).metadata());
        match (file.metadata(), log) {
            _ if file.is_terminal() => Self::WithTheLog,
            (Ok(it), Ok(log)) if (it.dev(), it.ino()) == (log.dev(), log.ino()) => Self::WithTheLog,
            _ if is_piped(file) => Self::Pipe,
            _ => Self::Elsewhere,
        }
    }
}

pub fn is_piped(stream: impl AsFd) -> bool {
    rustix::fs::fstat(stream)
        .is_ok_and(|it| matches!(FileType::from_raw_mode(it.st_mode), FileType::Fifo | FileType::Socket))
}

#[derive(Default)]
pub struct Progress {
    bar: Option<ProgressBar>,
    is_off: bool,
    said: Option<Hindrance>,
}

impl Progress {
    pub fn show(&mut self, status: &JobStatus) {
        if status.hindrance != self.said {
            self.said.clone_from(&status.hindrance);
            if let Some(hindrance) = &status.hindrance {
                tracing::warn!("job {}: {hindrance}", status.id);
            }
        }
        if self.is_off || log::is_mid_line() || status.state != JobState::Running {
            self.bar = None;
            return;
        }
        let ended = status.ended();
        let message = match status.time_left() {
            _ if !status.is_whole => format!("so far; {} running, {} failed", status.running, status.failed),
            _ if ended == status.files && ended > 0 => "joining the results".into(),
            Some(left) => format!("{} left; {} running, {} failed", roughly(left), status.running, status.failed),
            None => format!("{} running, {} failed", status.running, status.failed),
        };
        let bar = self.bar.get_or_insert_with(|| log::progress_bar(status.files).with_elapsed(status.elapsed));
        bar.set_length(status.files as u64);
        bar.set_message(message);
        bar.set_position(ended as u64);
    }

    /// Has `write` write these bytes of a task's, with the bar out of their way.
    pub fn make_way<T>(&mut self, bytes: &[u8], whither: Whither, write: impl FnOnce() -> T) -> T {
        match whither {
            Whither::Elsewhere => return write(),
            Whither::Pipe => self.turn_off(),
            Whither::WithTheLog => log::set_mid_line(!bytes.ends_with(b"\n")),
        }
        if log::is_mid_line() {
            self.bar = None;
        }
        log::above_the_bar(write)
    }

    pub fn turn_off(&mut self) {
        (self.bar, self.is_off) = (None, true);
    }
}
