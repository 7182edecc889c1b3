//! The runs that need files fetched. Only so many have them at once, since they take up the disk.

use std::collections::BTreeMap;

use super::outbox::Ticket;
use crate::messages::mapreduce::{Assignment, JobId, Lack, Order, Payload};

/// For each thread, this many runs may have files, whatever their size: the one that it has, and its next.
const ALWAYS: usize = 2;
/// More may, up to this many, while all their inputs are this small.
const IF_SMALL: usize = 16;
const SMALL: u64 = 256 << 20;

#[derive(Default)]
pub struct Prefetch {
    waiting: BTreeMap<Ticket, (Assignment, Lack)>,
    ordered: BTreeMap<Ticket, Assignment>,
    /// Those that are ordered, or have their files, with the size of their inputs.
    on_disk: BTreeMap<Ticket, u64>,
    bytes: u64,
}

impl Prefetch {
    pub fn push(&mut self, ticket: Ticket, assignment: Assignment, lack: Lack) {
        self.waiting.insert(ticket, (assignment, lack));
    }

    /// What a job that `sends_more` needs besides its inputs is of unknown size, and taken to be large.
    pub fn next_order(&mut self, threads: usize, sends_more: impl Fn(JobId) -> bool) -> Option<(JobId, Order)> {
        let size_of = |(_, payload): &(_, Payload)| match payload {
            Payload::Input(input) if input.piece.is_none() => input.size,
            _ => 0,
        };
        let (next, _) = self.waiting.values().next()?;
        let size = if sends_more(next.job) {
            SMALL
        } else {
            next.tasks.iter().map(size_of).fold(0, u64::saturating_add).min(SMALL)
        };
        if self.on_disk.len() >= threads * if self.bytes + size < SMALL { IF_SMALL } else { ALWAYS } {
            return None;
        }
        let (ticket, (assignment, Lack { scope, tasks, .. })) = self.waiting.pop_first()?;
        let Assignment { attempt, job, .. } = assignment;
        self.ordered.insert(ticket, assignment);
        self.on_disk.insert(ticket, size);
        self.bytes += size;
        Some((job, Order { number: ticket.0, attempt, scope, tasks }))
    }

    pub fn has(&self, ticket: Ticket) -> bool {
        self.waiting.contains_key(&ticket) || self.ordered.contains_key(&ticket)
    }

    /// Nothing if it was not waiting for files.
    pub fn take(&mut self, ticket: Ticket) -> Option<Assignment> {
        self.ordered.remove(&ticket).or_else(|| self.waiting.remove(&ticket).map(|(assignment, _)| assignment))
    }

    /// The run has ended. Returns whether files were ordered for it.
    pub fn release(&mut self, ticket: Ticket) -> bool {
        let size = self.on_disk.remove(&ticket);
        self.bytes -= size.unwrap_or(0);
        size.is_some()
    }
}
