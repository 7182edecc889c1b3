//! The tasks that wait for a node, in one queue for each kind of need.

use std::cmp::Reverse;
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
    /// It has never been tried. Higher ranks go first.
    Fresh(Reverse<u32>),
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
    pub fn fresh(rank: u32) -> Self {
        Self { reason: Reason::Fresh(Reverse(rank)), avoid: Vec::new() }
    }

    pub fn is_fresh(&self) -> bool {
        matches!(self.reason, Reason::Fresh(_))
    }

    pub fn is_backup(&self) -> bool {
        matches!(self.reason, Reason::Stalled | Reason::Overdue)
    }

    pub fn admits(&self, node: LinkId) -> bool {
        self.avoid.binary_search(&node).is_err()
    }
}

/// A task stays where it was put when its need changes, so each is checked when it reaches the front.
#[derive(Default)]
pub struct Queues(BTreeMap<Demand, VecDeque<TaskId>>);

impl Queues {
    pub fn push(&mut self, demand: Demand, task: TaskId) {
        self.0.entry(demand).or_default().push_back(task);
    }

    pub fn front(&self, demand: &Demand) -> Option<TaskId> {
        self.0.get(demand)?.front().copied()
    }

    pub fn pop(&mut self, demand: &Demand) {
        let Some(queue) = self.0.get_mut(demand) else { return };
        queue.pop_front();
        if queue.is_empty() {
            self.0.remove(demand);
        }
    }

    pub fn len(&self, demand: &Demand) -> usize {
        self.0.get(demand).map_or(0, VecDeque::len)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first demand, or the one after `previous`. Fresh tasks all want the same, so their first rank
    /// stands for the rest.
    pub fn after(&self, previous: Option<&Demand>) -> Option<Demand> {
        let last_fresh = Demand::fresh(0);
        let previous = previous.map(|previous| if previous.is_fresh() { &last_fresh } else { previous });
        let start = previous.map_or(Bound::Unbounded, Bound::Excluded);
        self.0.range::<Demand, _>((start, Bound::Unbounded)).next().map(|(demand, _)| demand.clone())
    }

    pub fn first_fresh(&self) -> Option<Demand> {
        let (first, _) = self.0.range(Demand::fresh(u32::MAX)..).next()?;
        first.is_fresh().then(|| first.clone())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Demand, &VecDeque<TaskId>)> {
        self.0.iter()
    }
}
