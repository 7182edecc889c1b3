//! The load that the specification has a node inject. With a probability of zero, and slots to spare,
//! assignments pass straight through.
//!
//! Each task draws its delay as it gets one of the node's slots. Those that draw one are split off, so
//! that they do not hold up the rest. The delay is a timer: no thread sleeps.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::SeedableRng;

use crate::machine::Rng;
use crate::messages::mapreduce::{Assignment, AttemptId, TaskId, Terms};
use crate::messages::{Probability, Slots, Time};

#[derive(Clone, Copy, Debug, Default)]
pub struct InjectedLoad {
    pub probability: Probability,
    pub delay: Duration,
    pub seed: u64,
    /// Every task holds its thread for at least this long, as on a slow machine. Nobody is told.
    pub task_time: Duration,
}

/// An assignment, and when it arrived.
pub type Held = (Assignment, Time);

pub struct Load {
    injected: InjectedLoad,
    rng: Rng,
    slots: usize,
    /// By delayed tasks, and by those that have gone on to the pool.
    used_slots: usize,
    without_slots: VecDeque<Held>,
    /// With when each is due. Attempts' ids rise, so the first is due first.
    delayed: BTreeMap<AttemptId, (Time, Held)>,
}

impl Load {
    pub fn new(injected: InjectedLoad, slots: Slots) -> Self {
        let (rng, slots) = (Rng::seed_from_u64(injected.seed), slots.get());
        Self { injected, rng, slots, used_slots: 0, without_slots: VecDeque::new(), delayed: BTreeMap::new() }
    }

    pub fn rejects(&mut self, assignment: &Assignment) -> bool {
        assignment.terms == Terms::Rejectable && self.injected.probability.happens(&mut self.rng)
    }

    pub fn push(&mut self, assignment: Assignment, now: Time) {
        self.without_slots.push_back((assignment, now));
    }

    /// Returns what is ready for the pool, and shows `on_delay` what has begun to wait.
    pub fn advance(&mut self, now: Time, mut on_delay: impl FnMut(&Assignment)) -> Vec<Held> {
        let mut ready = Vec::new();
        while let Some((mut assignment, arrived)) = self
            .without_slots
            .pop_front_if(|(next, _)| self.used_slots == 0 || self.used_slots + next.tasks.len() <= self.slots)
        {
            self.used_slots += assignment.tasks.len();
            let tasks =
                Vec::from_iter(assignment.tasks.extract_if(.., |_| self.injected.probability.happens(&mut self.rng)));
            if !tasks.is_empty() {
                let delayed = Assignment { tasks, terms: Terms::Firm, ..assignment };
                on_delay(&delayed);
                self.delayed.insert(delayed.attempt, (now + self.injected.delay, (delayed, arrived)));
            }
            if !assignment.tasks.is_empty() {
                ready.push((assignment, arrived));
            }
        }
        while let Some(first) = self.delayed.first_entry().filter(|first| first.get().0 <= now) {
            ready.push(first.remove().1);
        }
        ready
    }

    /// Tasks that went on to the pool have ended.
    pub fn free(&mut self, slots: usize) {
        self.used_slots -= slots;
    }

    /// `tasks` are sorted.
    pub fn cancel(&mut self, attempt: AttemptId, tasks: &[TaskId]) {
        let drop_from = |assignment: &mut Assignment| {
            assignment.tasks.extract_if(.., |(task, _)| tasks.binary_search(task).is_ok()).count()
        };
        if let Some((_, (assignment, _))) = self.delayed.get_mut(&attempt) {
            self.used_slots -= drop_from(assignment);
            if assignment.tasks.is_empty() {
                self.delayed.remove(&attempt);
            }
        } else if let Some(index) = self.without_slots.iter().position(|(assignment, _)| assignment.attempt == attempt)
        {
            drop_from(&mut self.without_slots[index].0);
            self.without_slots.retain(|(assignment, _)| !assignment.tasks.is_empty());
        }
    }

    pub fn take_all(&mut self) -> Vec<Assignment> {
        let delayed =
            Vec::from_iter(std::mem::take(&mut self.delayed).into_values().map(|(_, (assignment, _))| assignment));
        self.used_slots -= delayed.iter().map(|assignment| assignment.tasks.len()).sum::<usize>();
        delayed.into_iter().chain(self.without_slots.drain(..).map(|(assignment, _)| assignment)).collect()
    }

    pub fn deadline(&self) -> Option<Time> {
        self.delayed.first_key_value().map(|(_, (due, _))| *due)
    }
}
