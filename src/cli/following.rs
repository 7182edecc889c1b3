//! Follows one job. Its progress, its standard error and its failures are shown as they come, and its
//! output is there to be read.

use std::io::{self, BufRead, Read, Write};

use super::progress::{Progress, Whither};
use crate::actors::client::{RequestError, ServerHandle};
use crate::mapreduce::client::ClientError;
use crate::messages::mapreduce::{
    Chunk, ClientToServer, Failure, Hindrance, Interest, JobId, JobStatus, Label, ServerToClient, Stream, Summary,
    TaskId, Trace,
};

/// A ranking lists its failures, so more than this are only counted in the log, unless `-v` is given.
const FAILURES_SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum FollowError {
    #[error(transparent)]
    Server(ClientError),
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Source(String),
    /// No other node will ever join a run.
    #[error(transparent)]
    Hopeless(Hindrance),
}

pub struct Following<'a> {
    server: &'a ServerHandle,
    job: JobId,
    /// Whether its nodes are all that there will ever be.
    is_local: bool,
    /// Whether to go on to the end after an interrupt, which cancels the job.
    pub outlasts_interrupts: bool,
    pub progress: Progress,
    status: Option<JobStatus>,
    chunk: io::Cursor<Vec<u8>>,
    /// Only a ranking's are kept.
    pub failures: Vec<Failure>,
    pub first_failed: Option<TaskId>,
    pub traces: Vec<Trace>,
    summary: Option<Box<Summary>>,
}

impl<'a> Following<'a> {
    pub fn start(server: &'a ServerHandle, job: JobId, is_local: bool, timeline: bool) -> Self {
        server.follow(job, if timeline { Interest::ResultAndTimeline } else { Interest::Result });
        let (progress, status, chunk, failures, traces, summary) = Default::default();
        Self {
            server,
            job,
            is_local,
            outlasts_interrupts: false,
            progress,
            status,
            chunk,
            failures,
            first_failed: None,
            traces,
            summary,
        }
    }

    /// The server begins by saying what the job is.
    pub fn label(&mut self) -> Result<Label, FollowError> {
        loop {
            match &self.status {
                Some(status) => return Ok(status.label.clone()),
                None => self.advance()?,
            }
        }
    }

    /// Nothing once the job has ended.
    pub fn next_output(&mut self) -> Result<Option<Vec<u8>>, FollowError> {
        self.await_output()?;
        Ok(Some(std::mem::take(&mut self.chunk).into_inner()).filter(|bytes| !bytes.is_empty()))
    }

    /// Returns false if the job has ended with no more.
    pub fn await_output(&mut self) -> Result<bool, FollowError> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            if self.summary.is_some() {
                self.chunk = io::Cursor::default();
                return Ok(false);
            }
            self.advance()?;
        }
        Ok(true)
    }

    /// Drops any output that is left.
    pub fn summary(&mut self) -> Result<Summary, FollowError> {
        loop {
            match &self.summary {
                Some(summary) => return Ok((**summary).clone()),
                None => self.advance()?,
            }
        }
    }

    fn advance(&mut self) -> Result<(), FollowError> {
        match self.server.next() {
            Ok(message) => self.on_message(message),
            Err(RequestError::Interrupted) if self.outlasts_interrupts => {
                self.server.send(ClientToServer::Cancel(self.job));
                Ok(())
            }
            Err(RequestError::Interrupted) => Err(FollowError::Interrupted),
            Err(RequestError::Source(why)) => Err(FollowError::Source(why)),
            Err(RequestError::Client(error)) => Err(FollowError::Server(error)),
        }
    }

    fn on_message(&mut self, message: ServerToClient) -> Result<(), FollowError> {
        match message {
            ServerToClient::Progress(status) => match status.hindrance {
                Some(hindrance @ Hindrance::NoTakers(_)) if self.is_local => {
                    return Err(FollowError::Hopeless(hindrance));
                }
                _ => self.progress.show(self.status.insert(*status)),
            },
            ServerToClient::Chunk(Chunk { stream: Stream::Output, bytes }) => self.chunk = io::Cursor::new(bytes),
            ServerToClient::Chunk(Chunk { stream: Stream::Errors, bytes }) => {
                let _ = self.progress.make_way(&bytes, Whither::WithTheLog, || io::stderr().write_all(&bytes));
            }
            ServerToClient::Failed(failure) => self.on_failure(failure),
            ServerToClient::Timeline(traces) => self.traces.extend(traces),
            ServerToClient::Ended(summary) => {
                self.progress.turn_off();
                self.failures.sort_unstable_by_key(|failure| failure.task);
                self.status = Some(summary.status.clone());
                self.summary = Some(summary);
            }
            _ => {}
        }
        Ok(())
    }

    fn on_failure(&mut self, failure: Failure) {
        self.first_failed.get_or_insert(failure.task);
        report_failure(&failure, self.failures.len());
        if self.status.as_ref().is_some_and(|status| status.label.ranks) {
            self.failures.push(failure);
        }
    }
}

impl BufRead for Following<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.await_output().map_err(io::Error::other)?;
        self.chunk.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.chunk.consume(bytes);
    }
}

impl Read for Following<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}

fn failures_shown() -> usize {
    if tracing::enabled!(tracing::Level::DEBUG) { usize::MAX } else { FAILURES_SHOWN }
}

/// `listed` of a ranking's failures have come before it.
pub fn report_failure(Failure { path, node, error, .. }: &Failure, listed: usize) {
    if listed < failures_shown() {
        let place = if node.is_empty() { String::new() } else { format!(" on {node}") };
        tracing::error!("{path} failed{place}: {error}");
    }
}

pub fn report_unshown_failures(listed: usize) {
    if listed > failures_shown() {
        tracing::error!("{} more files failed; -v lists them all", listed - failures_shown());
    }
}
