//! The dashboard's connections to a server.
//!
//! A client attends to one job at a time, and the server keeps an ended job in memory while one does. So each job that
//! is being looked at has a line of its own, which is dropped when nobody has looked for a while.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::actors::Runtime;
use crate::actors::client::{RequestError, ServerHandle};
use crate::actors::link::Callee;
use crate::actors::mending::MendError;
use crate::mapreduce::client::ClientError;
use crate::messages::mapreduce::{ClientToServer, JobId};
use crate::work::lock;

const IDLE_AFTER: Duration = Duration::from_secs(15);
const MOST_JOBS: usize = 8;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    #[error("the server is not answering")]
    Slow,
    #[error("{0}")]
    Away(String),
    #[error("{0}")]
    Refused(String),
}

impl From<RequestError> for Trouble {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::Client(ClientError::Refused(why)) => Self::Refused(why),
            RequestError::Client(ClientError::Lost { server }) => Self::Away(format!("lost the server at {server}")),
            error => Self::Away(error.to_string()),
        }
    }
}

impl From<MendError> for Trouble {
    fn from(error: MendError) -> Self {
        match error {
            MendError::Request(error) => error.into(),
            error => Self::Refused(error.to_string()),
        }
    }
}

/// It calls the server when it is first used, and again after it has lost it.
#[derive(Clone)]
pub struct Line {
    runtime: Arc<Runtime>,
    server: Callee<ClientToServer>,
    handle: Arc<tokio::sync::Mutex<Option<ServerHandle>>>,
}

impl Line {
    pub fn new(runtime: Arc<Runtime>, server: Callee<ClientToServer>) -> Self {
        Self { runtime, server, handle: Arc::default() }
    }

    /// Another line to the same server.
    pub fn another(&self) -> Self {
        Self::new(self.runtime.clone(), self.server.clone())
    }

    /// Runs `ask` on a thread that may block, when the line is free. If that takes too long it goes on by itself.
    pub async fn ask<T: Send + 'static>(
        &self,
        patience: Duration,
        ask: impl FnOnce(&ServerHandle) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, Trouble> {
        let Self { runtime, server, handle } = self.clone();
        let asking = async move {
            let mut handle = handle.lock_owned().await;
            let answer = tokio::task::spawn_blocking(move || {
                let answer = ask(handle.get_or_insert_with(|| ServerHandle::connect(&runtime, server, Duration::ZERO)));
                if let Err(Trouble::Away(_)) = answer {
                    *handle = None;
                }
                answer
            });
            answer.await.unwrap_or_else(|error| Err(Trouble::Away(error.to_string())))
        };
        tokio::time::timeout(patience, asking).await.unwrap_or(Err(Trouble::Slow))
    }
}

/// Something for each of the few jobs that were looked at last.
pub struct Watched<T>(Mutex<BTreeMap<JobId, (Instant, T)>>);

impl<T: Clone> Watched<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, job: JobId, make: impl FnOnce() -> T) -> T {
        let (mut jobs, now) = (lock(&self.0), Instant::now());
        let (used, kept) = jobs.entry(job).or_insert_with(|| (now, make()));
        *used = now;
        let kept = kept.clone();
        if jobs.len() > MOST_JOBS
            && let Some(oldest) = jobs.iter().min_by_key(|(_, (used, _))| *used).map(|(&job, _)| job)
        {
            jobs.remove(&oldest);
        }
        kept
    }

    pub fn drop_idle(&self) {
        lock(&self.0).retain(|_, (used, _)| used.elapsed() < IDLE_AFTER);
    }
}
