//! The ended jobs whose commands may still be running. A retry waits for them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::machine::{BOTH_ENDS_KNOW, LinkId};
use crate::messages::Time;
use crate::messages::mapreduce::JobId;
use crate::work::GRACE;

/// By this long after we lose a node, it has stopped its commands, if it is running at all.
pub const COMMANDS_STOP_WITHIN: Duration = BOTH_ENDS_KNOW.saturating_add(GRACE);

#[derive(Default)]
pub struct Stopping(BTreeMap<JobId, Awaited>);

#[derive(Default)]
struct Awaited {
    /// The nodes that have yet to say that they have stopped them.
    nodes: BTreeSet<LinkId>,
    /// Those that cannot say so will have by then.
    until: Time,
}

impl Awaited {
    fn is_over(&self, now: Time) -> bool {
        self.nodes.is_empty() && self.until <= now
    }
}

impl Stopping {
    pub fn add(&mut self, job: JobId, nodes: Vec<LinkId>, until: Time) {
        let awaited = self.0.entry(job).or_default();
        awaited.nodes.extend(nodes);
        awaited.until = awaited.until.max(until);
    }

    pub fn includes(&self, job: JobId, now: Time) -> bool {
        self.0.get(&job).is_some_and(|awaited| !awaited.is_over(now))
    }

    pub fn on_released(&mut self, job: JobId, node: LinkId) {
        if let Some(awaited) = self.0.get_mut(&job) {
            awaited.nodes.remove(&node);
        }
    }

    pub fn on_lost(&mut self, node: LinkId, now: Time) {
        for awaited in self.0.values_mut() {
            if awaited.nodes.remove(&node) {
                awaited.until = now + COMMANDS_STOP_WITHIN;
            }
        }
    }

    pub fn review(&mut self, now: Time) {
        self.0.retain(|_, awaited| !awaited.is_over(now));
    }
}
