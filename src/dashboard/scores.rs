//! What the page shows of a ranking: the spread of its scores, and its two ends. The ranking streams through.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::lines::{Line, Trouble};
use crate::actors::client::ServerHandle;
use crate::messages::Time;
use crate::messages::mapreduce::{Chunk, Interest, JobId, JobState, JobStatus, ServerToClient, Stream};
use crate::work::lock;
use crate::work::path::BytePath;
use crate::work::sentiment::Record;

/// They divide the scores from -1 to 1 evenly.
pub const BINS: usize = 20;
const AT_EACH_END: usize = 5;

const READ_WITHIN: Duration = Duration::from_secs(600);

/// Empty until they have been read.
pub type Reading = Arc<OnceLock<Result<Scores, Trouble>>>;

/// A job's scores, with when the run that made them was submitted.
#[derive(Default)]
pub struct Ranking(Mutex<Option<(Time, Reading)>>);

impl Ranking {
    /// Nothing unless the job has made a ranking. That is read once, on another line.
    pub fn scores(&self, status: &JobStatus, line: &Line) -> Option<Reading> {
        if !status.label.ranks || !matches!(status.state, JobState::Done | JobState::Failed) {
            return None;
        }
        let mut kept = lock(&self.0);
        kept.take_if(|(run, reading)| *run != status.submitted || matches!(reading.get(), Some(Err(Trouble::Away(_)))));
        let (_, reading) = kept.get_or_insert_with(|| {
            let (job, line, reading) = (status.id, line.another(), Reading::default());
            let read = reading.clone();
            tokio::spawn(async move {
                let _ = read.set(line.ask(READ_WITHIN, move |server| Scores::read(server, job)).await);
            });
            (status.submitted, reading)
        });
        Some(reading.clone())
    }
}

#[derive(Default)]
pub struct Scores {
    pub bins: [u64; BINS],
    /// Files without one listed word.
    pub unscored: u64,
    /// In the ranking's order, each with its rank. No file is in both.
    pub top: Vec<(u64, BytePath, f64)>,
    pub bottom: VecDeque<(u64, BytePath, f64)>,
    pub scored: u64,
}

impl Scores {
    fn read(server: &ServerHandle, job: JobId) -> Result<Self, Trouble> {
        let (mut scores, mut unread) = (Self::default(), Vec::new());
        server.follow(job, Interest::Look);
        loop {
            match server.next()? {
                ServerToClient::Chunk(Chunk { stream: Stream::Output, bytes }) => unread.extend(bytes),
                ServerToClient::Ended(_) => return Ok(scores),
                _ => continue,
            }
            let whole_lines = memchr::memrchr(b'\n', &unread).map_or(0, |last| last + 1);
            for record in Record::read_all(&unread[..whole_lines]) {
                scores.add(record.map_err(|error| Trouble::Refused(format!("the ranking is damaged: {error}")))?);
            }
            unread.drain(..whole_lines);
        }
    }

    fn add(&mut self, record: Record) {
        let Ok(score) = record.sentiment().map(|sentiment| sentiment.score) else { return };
        let Some(score) = score else {
            self.unscored += 1;
            return;
        };
        self.scored += 1;
        self.bins[(((score + 1.0) / 2.0 * BINS as f64) as usize).min(BINS - 1)] += 1;
        if self.top.len() < AT_EACH_END {
            return self.top.push((self.scored, record.path, score));
        }
        if self.bottom.len() == AT_EACH_END {
            self.bottom.pop_front();
        }
        self.bottom.push_back((self.scored, record.path, score));
    }
}
