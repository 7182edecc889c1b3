//! Which job is served next: the one with the fewest threads, and then the one that has waited longest.
//!
//! A job that finds no node *waits*, and is not looked at again until something frees up. Then only a
//! few are, in rotation, so an event costs the same however many jobs are queued.

use std::collections::{BTreeMap, BTreeSet};

use crate::messages::mapreduce::JobId;

/// The order among jobs that are ready: their claims on threads, and when they were last served.
type Rank = (usize, u64);

#[derive(Default)]
pub struct Turns {
    jobs: BTreeMap<JobId, Turn>,
    ready: BTreeSet<(Rank, JobId)>,
    /// In the order in which they began to.
    waiting: BTreeSet<(u64, JobId)>,
    clock: u64,
}

#[derive(Default)]
struct Turn {
    served: u64,
    claim: usize,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Resting,
    Ready(Rank),
    Waiting {
        since: u64,
    },
}

impl Turn {
    fn ready(&self) -> State {
        State::Ready((self.claim, self.served))
    }
}

impl Turns {
    /// The job has queued tasks, and this claim on threads.
    pub fn wake(&mut self, job: JobId, claim: usize) {
        self.change(job, |turn| {
            turn.claim = claim;
            turn.ready()
        });
    }

    pub fn wake_waiting(&mut self, most: usize) {
        for _ in 0..most {
            let Some(&(_, job)) = self.waiting.first() else { return };
            self.change(job, |turn| turn.ready());
        }
    }

    pub fn next(&self) -> Option<JobId> {
        self.ready.first().map(|&(_, job)| job)
    }

    pub fn is_resting(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_none_or(|turn| turn.state == State::Resting)
    }

    /// The job has had its turn. It needs waking for another.
    pub fn served(&mut self, job: JobId) {
        let now = self.tick();
        self.change(job, |turn| {
            turn.served = now;
            State::Resting
        });
    }

    pub fn wait(&mut self, job: JobId) {
        let since = self.tick();
        self.change(job, |_| State::Waiting { since });
    }

    /// The job has no use for a node, whichever frees up.
    pub fn rest(&mut self, job: JobId) {
        self.change(job, |_| State::Resting);
    }

    pub fn remove(&mut self, job: JobId) {
        self.rest(job);
        self.jobs.remove(&job);
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// The one way to change a job's state, so that the two orders follow it.
    fn change(&mut self, job: JobId, change: impl FnOnce(&mut Turn) -> State) {
        let turn = self.jobs.entry(job).or_default();
        let after = change(turn);
        match std::mem::replace(&mut turn.state, after) {
            before if before == after => return,
            State::Resting => {}
            State::Ready(rank) => _ = self.ready.remove(&(rank, job)),
            State::Waiting { since } => _ = self.waiting.remove(&(since, job)),
        }
        match after {
            State::Resting => {}
            State::Ready(rank) => _ = self.ready.insert((rank, job)),
            State::Waiting { since } => _ = self.waiting.insert((since, job)),
        }
    }
}
