//! The connected compute nodes, and how much each holds.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::attempts::{Attempt, Load};
use super::effect::Newcomers;
use crate::machine::{BOTH_ENDS_KNOW, LinkId};
use crate::messages::Time;
use crate::messages::mapreduce::{AttemptId, Introduction, JobId, JobSpec, Owed};
use crate::work::Resources;

/// What a job asks of a node before anything else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub commands: bool,
    /// For each task.
    pub needs: Resources,
}

impl Requirement {
    pub fn of(spec: &JobSpec) -> Self {
        Self { commands: spec.work.runs_commands(), needs: Resources { cpus: spec.needs.cpus.max(1), ..spec.needs } }
    }

    /// Whether any idle thread will do.
    pub fn is_plain(&self) -> bool {
        self.needs == Resources::ONE_THREAD
    }
}

/// What a node can do when it is idle.
#[derive(Clone, Copy, Default)]
pub struct Offer {
    pub resources: Resources,
    pub commands: bool,
}

impl Offer {
    pub fn meets(&self, requirement: Requirement) -> bool {
        (self.commands || !requirement.commands) && requirement.needs.fits_in(self.resources)
    }
}

#[derive(Clone, Copy)]
pub struct Reservation {
    pub attempt: AttemptId,
    pub since: Time,
    /// Nothing while all its tasks are stalled.
    pub resources: Resources,
}

pub struct Node {
    pub name: Arc<str>,
    pub instance: u64,
    pub threads: usize,
    pub slots: usize,
    /// It is nothing once the node is draining.
    pub offer: Offer,
    /// Oldest first, which is the order of their ids, and mostly that in which they end.
    pub attempts: VecDeque<Reservation>,
    /// The sum of those: for its attempts that are on a thread or queued for one.
    pub reserved: Resources,
    /// Those that came when its threads were all taken, and have not been given one since.
    pub queued: BTreeSet<AttemptId>,
    /// Its tasks, stalled ones included.
    pub held: usize,
    /// The jobs that have been described to it.
    pub jobs: BTreeSet<JobId>,
    pub owed: Owed,
    /// It has asked for files, for some job.
    pub fetches: bool,
    pub completed: u64,
    pub rejected: u64,
    /// Its time on threads, and for how many tasks.
    pub worked: (Duration, u64),
    pub shown_probability: f64,
}

impl Node {
    /// The threads that are reserved, or queued for.
    pub fn busy(&self) -> usize {
        self.reserved.cpus as usize
    }

    /// Takes note of a change to one of its attempts, and follows the node's own queue. Returns the attempt that gets
    /// the thread which this one no longer needs.
    pub fn follow(&mut self, id: AttemptId, attempt: &Attempt, before: Load) -> Option<AttemptId> {
        let (Load { held, is_busy }, was_full) = (attempt.load(), self.busy() >= self.threads);
        let resources = if is_busy { attempt.needs } else { Resources::default() };
        let released = match self.attempts.binary_search_by_key(&id, |it| it.attempt) {
            Ok(place) if held == 0 => self.attempts.remove(place).map(|it| it.resources),
            Ok(place) => Some(std::mem::replace(&mut self.attempts[place].resources, resources)),
            Err(_) => {
                self.attempts.push_back(Reservation { attempt: id, since: attempt.since, resources });
                None
            }
        };
        self.reserved = self.reserved - released.unwrap_or_default() + resources;
        self.held = self.held + held - before.held;
        match (before.is_busy, is_busy) {
            (false, true) if was_full => _ = self.queued.insert(id),
            (true, false) if !self.queued.remove(&id) => return self.queued.pop_first(),
            _ => {}
        }
        None
    }

    pub fn has_room_for(&self, needs: Resources) -> bool {
        (self.reserved + needs).fits_in(self.offer.resources)
    }

    pub fn is_draining(&self) -> bool {
        self.offer.resources.cpus == 0
    }
}

#[derive(Default)]
pub struct Nodes {
    /// In the order in which they joined.
    nodes: IndexMap<LinkId, Node, RandomState>,
    /// For each requirement, how many jobs have it, and the nodes that meet it.
    offering: BTreeMap<Requirement, (usize, Vec<LinkId>)>,
    threads: usize,
    /// Until then, a node that was lost may be on its way back.
    settled_at: Time,
    pub newcomers: Newcomers,
    /// The links on which no node has introduced itself yet.
    pub arriving: BTreeSet<LinkId>,
}

impl Nodes {
    /// Gives it a name that no other node has.
    pub fn insert(&mut self, id: LinkId, introduction: &Introduction) -> &Node {
        let mut name = introduction.name.clone();
        for number in 2.. {
            if self.nodes.values().all(|node| *node.name != name) {
                break;
            }
            name = format!("{}#{number}", introduction.name);
        }
        let node = Node {
            name: name.into(),
            instance: introduction.instance,
            threads: introduction.threads.get(),
            slots: introduction.slots.get(),
            offer: Offer { resources: introduction.offer(), commands: introduction.runs_commands },
            attempts: VecDeque::new(),
            reserved: Resources::default(),
            queued: BTreeSet::new(),
            held: 0,
            jobs: BTreeSet::new(),
            owed: Owed::default(),
            fetches: false,
            completed: 0,
            rejected: 0,
            worked: (Duration::ZERO, 0),
            shown_probability: introduction.load_probability,
        };
        for (_, (_, nodes)) in self.offering.iter_mut().filter(|(requirement, _)| node.offer.meets(**requirement)) {
            nodes.push(id);
        }
        self.threads += node.threads;
        self.nodes.entry(id).or_insert(node)
    }

    pub fn drain(&mut self, id: LinkId) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.offer = Offer::default();
        }
        for (_, nodes) in self.offering.values_mut() {
            nodes.retain(|&node| node != id);
        }
    }

    pub fn remove(&mut self, id: LinkId) {
        self.drain(id);
        self.threads -= self.nodes.shift_remove(&id).map_or(0, |node| node.threads);
    }

    pub fn expect_returns(&mut self, now: Time) {
        self.settled_at = now + BOTH_ENDS_KNOW;
    }

    /// Whether a node is likely to join in a moment.
    pub fn may_return(&self, now: Time) -> bool {
        let is_called = self.newcomers == Newcomers::Never && !self.arriving.is_empty();
        now < self.settled_at || self.newcomers == Newcomers::Soon || is_called
    }

    pub fn get(&self, id: LinkId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn get_mut(&mut self, id: LinkId) -> Option<&mut Node> {
        self.nodes.get_mut(&id)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (LinkId, &Node)> {
        self.nodes.iter().map(|(&id, node)| (id, node))
    }

    /// A job has this requirement, until `forget`.
    pub fn watch(&mut self, requirement: Requirement) {
        let meeting =
            || self.nodes.iter().filter(|(_, node)| node.offer.meets(requirement)).map(|(&id, _)| id).collect();
        self.offering.entry(requirement).or_insert_with(|| (0, meeting())).0 += 1;
    }

    /// Returns whether no job has it now.
    pub fn forget(&mut self, requirement: Requirement) -> bool {
        let Some((jobs, _)) = self.offering.get_mut(&requirement) else { return true };
        *jobs -= 1;
        *jobs == 0 && self.offering.remove(&requirement).is_some()
    }

    pub fn offering(&self, requirement: Requirement) -> &[LinkId] {
        self.offering.get(&requirement).map_or(&[], |(_, nodes)| nodes)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }
}
