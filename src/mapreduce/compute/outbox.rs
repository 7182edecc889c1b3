//! Chunks and reports that wait for the server's credit. A thread waits with its chunk, so this is small.

use std::collections::VecDeque;
use std::time::Duration;

use crate::messages::Time;
use crate::messages::mapreduce::{ComputeToServer, Window};

/// Reports are gathered, so that they share a packet: for this long for each run that a thread has ahead of it.
const GATHER: Duration = Duration::from_micros(750);
const MOST_GATHERED: usize = 16;

/// A node's own name for something that it has given its pool. Attempts' ids last only as long as a
/// link, and an attempt can go to the pool in two parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

pub struct Outbox {
    /// Each with the run that is waiting for it to go.
    queue: VecDeque<(ComputeToServer, Option<Ticket>)>,
    window: Window,
    /// Since when reports have been gathered. Nothing if what is queued waits only for credit.
    gathering: Option<Time>,
}

impl Outbox {
    pub fn new() -> Self {
        Self { queue: VecDeque::new(), window: Window::full(), gathering: None }
    }

    pub fn push(&mut self, message: ComputeToServer, waiting: Option<Ticket>, now: Time) {
        if waiting.is_some() {
            self.gathering = None;
        } else if self.queue.is_empty() {
            self.gathering = Some(now);
        }
        self.queue.push_back((message, waiting));
    }

    pub fn grant(&mut self, credit: usize) {
        self.window.grant(credit);
    }

    /// `ahead` is how many runs each thread has.
    pub fn pop(&mut self, now: Time, ahead: usize) -> Option<(ComputeToServer, Option<Ticket>)> {
        if self.deadline(ahead).is_some_and(|due| now < due) {
            return None;
        }
        self.gathering = None;
        let next = self.queue.pop_front_if(|_| self.window.is_open())?;
        self.window.spend(next.0.cost());
        Some(next)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// With two runs or fewer, a thread may be idle before the server answers, so nothing is held back.
    pub fn deadline(&self, ahead: usize) -> Option<Time> {
        Some(self.gathering? + GATHER * if ahead > 2 { ahead.min(MOST_GATHERED) as u32 } else { 0 })
    }
}
