//! How far a job's list of inputs has come, which is ahead of what the journal has.

use std::ops::Range;
use std::time::Duration;

use super::results::Results;
use crate::messages::Time;
use crate::messages::mapreduce::{Input, InputPage, MOST_ARGUMENT_BYTES, MOST_TASKS};

/// A list that has not grown for this long is waiting for something, perhaps for ever.
const PAUSE: Duration = Duration::from_secs(1);

/// How many pieces of a paced job may be undelivered, for each task that could run. So tasks can end out of order.
const UNDELIVERED: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("a job can have at most {MOST_TASKS} tasks, with {} GiB of arguments", MOST_ARGUMENT_BYTES >> 30)]
pub struct TooLarge;

pub struct Source {
    pub received: usize,
    pub is_sealed: bool,
    pub is_accepted: bool,
    /// How many outputs of a fleeting job a client has been sent.
    delivered: usize,
    bytes: usize,
    /// When the first and the latest page came.
    pages: Option<[Time; 2]>,
}

fn bytes_of(inputs: &[Input]) -> usize {
    inputs.iter().map(|input| input.arguments.as_bytes().len()).sum()
}

impl Source {
    pub fn of(Results { inputs, is_sealed, .. }: &Results) -> Self {
        Self {
            received: inputs.len(),
            is_sealed: *is_sealed,
            is_accepted: *is_sealed,
            delivered: 0,
            bytes: bytes_of(inputs),
            pages: None,
        }
    }

    /// The offset of the inputs that the job is ready for. It could run `seats` tasks at once.
    pub fn wanted(&self, results: &Results, seats: usize) -> Option<usize> {
        let ended = results.completed + results.failed;
        let delivered = match &results.spec {
            spec if !spec.is_fleeting || spec.reduce().is_some() => ended,
            spec if spec.is_unordered => self.delivered + results.failed,
            _ => self.delivered,
        };
        let has_room = !results.spec.is_paced
            || (self.received < ended + (2 * seats).max(2) && self.received < delivered + UNDELIVERED * seats.max(1));
        (has_room && !self.is_sealed && self.received == results.inputs.len()).then_some(self.received)
    }

    /// Returns the places that had not been delivered until now.
    pub fn deliver(&mut self, place: usize) -> Range<usize> {
        let before = self.delivered;
        self.delivered = place.max(before);
        before..self.delivered
    }

    /// A page that is not the next one was sent twice.
    pub fn wants(&self, page: &InputPage) -> bool {
        page.offset == self.received && !self.is_sealed
    }

    pub fn add(&mut self, page: &InputPage, now: Time) -> Result<(), TooLarge> {
        self.received += page.inputs.len();
        self.bytes += bytes_of(&page.inputs);
        self.pages = Some([self.pages.map_or(now, |[first, _]| first), now]);
        self.is_sealed = page.is_last;
        if self.received > MOST_TASKS || self.bytes > MOST_ARGUMENT_BYTES { Err(TooLarge) } else { Ok(()) }
    }

    /// Whether it is worth waiting for the rest, so that a job that is ending early can be retried.
    pub fn is_pouring_in(&self, now: Time) -> bool {
        !self.is_accepted
            && (self.is_sealed
                || self.pages.is_some_and(|[first, latest]| now < latest + PAUSE && now < first + 10 * PAUSE))
    }
}
