//! How well each node has been doing, and an index of those with room, best first.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::machine::LinkId;
use crate::mapreduce::server::nodes::{Node, Offer, Requirement};
use crate::work::Resources;

/// A node's promptness is judged on about this many of its latest tasks.
const TASKS_REMEMBERED: f64 = 512.0;

/// The room that a node has, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capacity {
    IdleThread,
    ShortQueue,
    LongQueue,
    Pipeline,
}

#[derive(Clone, Copy)]
pub struct Record {
    /// It has handed work back. Until it finishes something it gets none ahead of time, and is asked
    /// last: its threads may be stuck in tasks that we have cancelled.
    pub is_stuck: bool,
    /// Its time for a task, over a typical node's.
    pub slowness: f64,
    /// The latest measurements of that, newest first. It starts so that two are enough.
    latest: [f64; 3],
    prompt_tasks: f64,
    seen_tasks: f64,
    capacity: Option<Capacity>,
    offer: Offer,
    reserved: Resources,
    fetches: bool,
    /// It has changed since the indexes took note of it.
    is_stale: bool,
}

impl Record {
    /// A new node is thought well of, so that it gets the work that will show what it is.
    fn new() -> Self {
        Self {
            is_stuck: false,
            slowness: 1.0,
            latest: [f64::INFINITY, 1.0, 1.0],
            prompt_tasks: 4.0,
            seen_tasks: 4.0,
            capacity: None,
            offer: Offer::default(),
            reserved: Resources::default(),
            fetches: false,
            is_stale: false,
        }
    }

    /// The share of its tasks that did not stall.
    pub fn promptness(&self) -> f64 {
        self.prompt_tasks / self.seen_tasks
    }

    pub fn observe_tasks(&mut self, tasks: usize, prompt: bool) {
        let fade = (TASKS_REMEMBERED / self.seen_tasks).min(1.0);
        self.prompt_tasks = self.prompt_tasks * fade + if prompt { tasks as f64 } else { 0.0 };
        self.seen_tasks = self.seen_tasks * fade + tasks as f64;
    }

    pub fn observe_slowness(&mut self, slowness: f64) {
        let slowness = slowness.clamp(0.01, 100.0);
        self.slowness += (slowness - self.slowness) / 4.0;
        self.latest = [slowness, self.latest[0], self.latest[1]];
    }

    /// It is surely this slow. One long task says nothing of a node, but two or three in a row do.
    pub fn least_slowness(&self) -> f64 {
        self.latest.into_iter().fold(f64::INFINITY, f64::min)
    }

    fn go_stale(&mut self, id: LinkId, stale: &mut Vec<(LinkId, Self)>) {
        if !std::mem::replace(&mut self.is_stale, true) {
            stale.push((id, *self));
        }
    }

    /// Nothing if it has less room than `least`.
    fn rank(&self, requirement: Requirement, least: Capacity) -> Option<Rank> {
        let (load, offered) = (self.reserved + requirement.needs, self.offer.resources);
        let capacity = match self.capacity.filter(|&capacity| capacity <= least)? {
            capacity if requirement.is_plain() || load.fits_in(offered) => capacity,
            // The node starts it only when there is room, and meanwhile fetches its files.
            capacity if self.fetches && load.fits_in(offered + offered) => capacity.max(Capacity::ShortQueue),
            _ => return None,
        };
        let has_room = capacity == Capacity::IdleThread || !self.is_stuck;
        // Positive floats order as their bits do.
        (has_room && self.offer.meets(requirement))
            .then(|| (capacity, self.is_stuck, (self.slowness / self.promptness()).to_bits()))
    }
}

type Rank = (Capacity, bool, u64);

/// Every change goes through here, so that choosing a node never means looking at all of them.
#[derive(Default)]
pub struct Records {
    records: HashMap<LinkId, Record>,
    /// For each requirement that some job has.
    indexes: Vec<Index>,
    /// The stale records, as the indexes have them. A node changes several times between two searches.
    stale: Vec<(LinkId, Record)>,
    total_promptness: f64,
}

struct Index {
    requirement: Requirement,
    /// No job has had a use for a node with less room. While tasks are long, that leaves out all the busy ones.
    least: Capacity,
    nodes: BTreeSet<(Rank, LinkId)>,
}

impl Records {
    pub fn set_load(&mut self, id: LinkId, node: &Node) {
        let record = self.records.entry(id).or_insert_with(|| {
            self.total_promptness += Record::new().promptness();
            Record::new()
        });
        record.go_stale(id, &mut self.stale);
        let capacity = match node.busy() {
            _ if node.held >= node.slots => None,
            busy if busy < node.threads => Some(Capacity::IdleThread),
            busy if busy < 2 * node.threads => Some(Capacity::ShortQueue),
            busy if busy < 4 * node.threads => Some(Capacity::LongQueue),
            busy if busy < 16 * node.threads => Some(Capacity::Pipeline),
            _ => None,
        };
        (record.capacity, record.offer, record.reserved, record.fetches) =
            (capacity, node.offer, node.reserved, node.fetches);
    }

    pub fn remove(&mut self, id: LinkId) {
        self.update(id, |record| record.capacity = None);
        self.reindex();
        self.total_promptness -= self.records.remove(&id).map_or(0.0, |record| record.promptness());
    }

    pub fn update(&mut self, id: LinkId, change: impl FnOnce(&mut Record)) {
        let Some(record) = self.records.get_mut(&id) else { return };
        record.go_stale(id, &mut self.stale);
        let promptness = record.promptness();
        change(record);
        self.total_promptness += record.promptness() - promptness;
    }

    fn reindex(&mut self) {
        while let Some((id, was)) = self.stale.pop() {
            let Some(record) = self.records.get_mut(&id) else { continue };
            record.is_stale = false;
            for &mut Index { requirement, least, ref mut nodes } in &mut self.indexes {
                let (before, after) = (was.rank(requirement, least), record.rank(requirement, least));
                if after != before {
                    if let Some(rank) = before {
                        nodes.remove(&(rank, id));
                    }
                    if let Some(rank) = after {
                        nodes.insert((rank, id));
                    }
                }
            }
        }
    }

    /// Keeps an index of the nodes that have at least this room for this requirement, until `forget`. It must come
    /// before each search.
    pub fn watch(&mut self, requirement: Requirement, least: Capacity) {
        self.reindex();
        if self.index(requirement).is_none_or(|index| index.least < least) {
            self.forget(requirement);
            let ranked = self.records.iter().filter_map(|(&id, record)| Some((record.rank(requirement, least)?, id)));
            self.indexes.push(Index { requirement, least, nodes: ranked.collect() });
        }
    }

    pub fn forget(&mut self, requirement: Requirement) {
        self.indexes.retain(|index| index.requirement != requirement);
    }

    fn index(&self, requirement: Requirement) -> Option<&Index> {
        self.indexes.iter().find(|index| index.requirement == requirement)
    }

    /// Whether only idle threads are wanted, and only one node has any.
    pub fn has_one_idle(&self, requirement: Requirement) -> bool {
        self.index(requirement).is_some_and(|index| index.least == Capacity::IdleThread && index.nodes.len() == 1)
    }

    /// Those of them with at least this room: those with an idle thread first, and the best first.
    pub fn with_room(
        &self,
        requirement: Requirement,
        least: Capacity,
    ) -> impl Iterator<Item = (LinkId, Capacity, &Record)> {
        let nodes = self.index(requirement).map(|index| index.nodes.iter()).unwrap_or_default();
        let nodes = nodes.take_while(move |((capacity, ..), _)| *capacity <= least);
        nodes.filter_map(|&((capacity, ..), id)| Some((id, capacity, self.records.get(&id)?)))
    }

    pub fn get(&self, id: LinkId) -> Option<&Record> {
        self.records.get(&id)
    }

    pub fn mean_promptness(&self) -> f64 {
        self.total_promptness / self.records.len().max(1) as f64
    }
}
