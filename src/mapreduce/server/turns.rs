//! Which job is served next: the one with the fewest threads, and then the one that has waited longest.
//!
//! A job that finds no node *waits*, and is not looked at again until something frees up. Then only a
//! few are, in rotation, so an event costs the same however many jobs are queued.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::messages::mapreduce::JobId;

/// The order among jobs that are ready: their claims on threads, and when they were last served.
type Rank = (usize, u64);

/// A job's place in either line is left behind when its state changes, and is passed over when it comes up.
#[derive(Default)]
pub struct Turns {
    jobs: IndexMap<JobId, Turn, RandomState>,
    ready: BinaryHeap<Reverse<(Rank, JobId)>>,
    /// In the order in which they began to.
    waiting: VecDeque<(u64, JobId)>,
    clock: u64,
}

#[derive(Default)]
struct Turn {
    rank: Rank,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Resting,
    Ready,
    Waiting {
        since: u64,
    },
}

impl Turns {
    pub fn add(&mut self, job: JobId) {
        self.jobs.insert(job, Turn::default());
    }

    pub fn remove(&mut self, job: JobId) {
        self.jobs.swap_remove(&job);
    }

    /// The job has queued tasks, and this claim on threads.
    pub fn wake(&mut self, job: JobId, claim: usize) {
        if let Some(turn) = self.jobs.get_mut(&job).filter(|turn| turn.state != State::Ready || turn.rank.0 != claim) {
            (turn.state, turn.rank.0) = (State::Ready, claim);
            self.ready.push(Reverse((turn.rank, job)));
        }
    }

    pub fn wake_waiting(&mut self, mut most: usize) {
        while most > 0
            && let Some((since, job)) = self.waiting.pop_front()
        {
            if let Some(turn) = self.jobs.get_mut(&job).filter(|turn| turn.state == State::Waiting { since }) {
                turn.state = State::Ready;
                self.ready.push(Reverse((turn.rank, job)));
                most -= 1;
            }
        }
    }

    /// Whether a job has been woken since `take_next` last found none.
    pub fn has_woken(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The job then rests, until it is woken or made to wait.
    pub fn take_next(&mut self) -> Option<JobId> {
        loop {
            let Reverse((rank, job)) = self.ready.pop()?;
            if let Some(turn) = self.jobs.get_mut(&job).filter(|turn| turn.state == State::Ready && turn.rank == rank) {
                turn.state = State::Resting;
                return Some(job);
            }
        }
    }

    pub fn is_resting(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_none_or(|turn| turn.state == State::Resting)
    }

    /// The job that was just taken has been given a node.
    pub fn served(&mut self, job: JobId) {
        if let Some(turn) = self.jobs.get_mut(&job) {
            self.clock += 1;
            turn.rank.1 = self.clock;
        }
    }

    pub fn wait(&mut self, job: JobId) {
        if let Some(turn) = self.jobs.get_mut(&job) {
            self.clock += 1;
            turn.state = State::Waiting { since: self.clock };
            self.waiting.push_back((self.clock, job));
        }
    }

    /// The job has no use for a node, whichever frees up.
    pub fn rest(&mut self, job: JobId) {
        if let Some(turn) = self.jobs.get_mut(&job) {
            turn.state = State::Resting;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_jobs(count: u64) -> Turns {
        let mut turns = Turns::default();
        for job in 0..count {
            turns.add(JobId(job));
        }
        turns
    }

    fn take_all(turns: &mut Turns) -> Vec<u64> {
        std::iter::from_fn(|| turns.take_next()).map(|job| job.0).collect()
    }

    #[test]
    fn a_job_is_served_once_and_by_its_latest_claim() {
        let mut turns = of_jobs(4);
        for (job, claim) in [(0, 1), (1, 2), (2, 3), (3, 0), (0, 5), (2, 1), (2, 3)] {
            turns.wake(JobId(job), claim);
        }
        turns.rest(JobId(3));
        assert_eq!(take_all(&mut turns), [1, 2, 0]);
    }

    #[test]
    fn a_job_that_waits_again_goes_to_the_back() {
        let mut turns = of_jobs(4);
        for job in [0, 1, 2, 3, 0] {
            turns.wait(JobId(job));
        }
        turns.remove(JobId(1));
        turns.wake_waiting(2);
        assert_eq!(take_all(&mut turns), [2, 3]);
        turns.wake_waiting(2);
        assert_eq!(take_all(&mut turns), [0]);
    }
}
