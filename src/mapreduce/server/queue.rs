//! The tasks that wait for a node, in one queue for each kind of need.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use crate::machine::LinkId;
use crate::messages::mapreduce::TaskId;

/// Why a task wants a node, in the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// It has had its turn once, and has no attempt now.
    Again,
    /// It wants a backup, because its node holds it off the pool.
    Stalled,
    /// It has never been tried.
    Fresh,
    /// It wants a backup, because it is taking too long.
    Overdue,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub reason: Reason,
    /// Any node will do but these, which are sorted.
    pub avoid: Vec<LinkId>,
}

impl Demand {
    const FRESH: Self = Self { reason: Reason::Fresh, avoid: Vec::new() };

    pub fn is_fresh(&self) -> bool {
        self.reason == Reason::Fresh
    }

    pub fn is_backup(&self) -> bool {
        matches!(self.reason, Reason::Stalled | Reason::Overdue)
    }

    pub fn admits(&self, node: LinkId) -> bool {
        self.avoid.binary_search(&node).is_err()
    }
}

#[derive(Default)]
pub struct Queues {
    /// Sorted by rank, of which there are a few hundred. The highest go first. No queue is kept empty.
    fresh: Vec<(u32, VecDeque<TaskId>)>,
    /// A task stays where it was put when its need changes, so each is checked when it reaches the front.
    tried: BTreeMap<Demand, VecDeque<TaskId>>,
}

impl Queues {
    pub fn push_fresh(&mut self, rank: u32, task: TaskId) {
        match self.fresh.binary_search_by_key(&rank, |&(rank, _)| rank) {
            Ok(place) => self.fresh[place].1.push_back(task),
            Err(place) => self.fresh.insert(place, (rank, [task].into())),
        }
    }

    pub fn push_tried(&mut self, demand: Demand, task: TaskId) {
        self.tried.entry(demand).or_default().push_back(task);
    }

    pub fn front(&self, demand: &Demand) -> Option<TaskId> {
        let queue = if demand.is_fresh() { &self.fresh.last()?.1 } else { self.tried.get(demand)? };
        queue.front().copied()
    }

    /// The next two fresh tasks, if they are of one rank.
    pub fn upcoming(&self) -> Option<[TaskId; 2]> {
        let (_, queue) = self.fresh.last()?;
        Some([*queue.front()?, *queue.get(1)?])
    }

    pub fn pop(&mut self, demand: &Demand) {
        if demand.is_fresh() {
            self.fresh.pop_if(|(_, queue)| pop_leaves_empty(queue));
        } else if self.tried.get_mut(demand).is_some_and(pop_leaves_empty) {
            self.tried.remove(demand);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.tried.is_empty()
    }

    pub fn has_fresh(&self) -> bool {
        !self.fresh.is_empty()
    }

    pub fn count_fresh(&self) -> usize {
        self.fresh.iter().map(|(_, queue)| queue.len()).sum()
    }

    /// The first demand, or the one after `previous`.
    pub fn after(&self, previous: Option<&Demand>) -> Option<Demand> {
        let start = previous.map_or(Bound::Unbounded, Bound::Excluded);
        let tried = self.tried.range::<Demand, _>((start, Bound::Unbounded)).next().map(|(demand, _)| demand);
        let fresh_come_next = self.has_fresh()
            && previous.is_none_or(|previous| previous.reason < Reason::Fresh)
            && tried.is_none_or(|tried| tried.reason > Reason::Fresh);
        if fresh_come_next { Some(Demand::FRESH) } else { tried.cloned() }
    }

    pub fn tried(&self) -> impl Iterator<Item = (&Demand, &VecDeque<TaskId>)> {
        self.tried.iter()
    }
}

fn pop_leaves_empty(queue: &mut VecDeque<TaskId>) -> bool {
    queue.pop_front();
    queue.is_empty()
}
