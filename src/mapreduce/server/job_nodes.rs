//! Which nodes take one job's tasks. All do that meet its requirement, except those that are excluded
//! for a while. So a job that is only waiting holds nothing for each node.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::nodes::{Node, Nodes, Requirement};
use crate::machine::LinkId;
use crate::messages::Time;

/// A node is set aside when others complete this many tasks that it could not, and it completes none.
const STRIKES: u32 = 3;
/// A mount may come back, or a program be installed. The wait doubles each time, up to the longest.
const FIRST_EXCLUSION: Duration = Duration::from_secs(3);
const LONGEST_EXCLUSION: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Exclusion {
    /// The job waits for another node.
    #[error("declined: {0}")]
    Declined(String),
    /// The job fails if there is no other node.
    #[error("was set aside: {0}")]
    Unfit(String),
    /// It is asked again at once if there is no other node.
    #[error("was set aside, because it fails tasks that others complete: {0}")]
    Struck(String),
}

#[derive(Default)]
struct Member {
    /// Its place among the job's tallies, once it has been given a task.
    tally: Option<usize>,
    /// It has completed one of the job's tasks.
    is_proven: bool,
    strikes: u32,
    exclusions: u32,
}

pub struct JobNodes {
    requirement: Requirement,
    /// The nodes that have been given any of its tasks.
    members: IndexMap<LinkId, Member, RandomState>,
    /// All of these meet the requirement.
    excluded: BTreeMap<LinkId, (Exclusion, Time)>,
    /// By name, the latest word on each node that could not do its part.
    warnings: BTreeMap<String, String>,
}

impl JobNodes {
    pub fn new(requirement: Requirement) -> Self {
        Self { requirement, members: IndexMap::default(), excluded: BTreeMap::new(), warnings: BTreeMap::new() }
    }

    /// Returns its place among the tallies.
    pub fn enrol(&mut self, node: LinkId, find_tally: impl FnOnce() -> usize) -> usize {
        *self.members.entry(node).or_default().tally.get_or_insert_with(find_tally)
    }

    pub fn requirement(&self) -> Requirement {
        self.requirement
    }

    pub fn members(&self) -> impl Iterator<Item = LinkId> {
        self.members.keys().copied()
    }

    /// The node takes no more tasks of any job. If it was the last taker, the others get another chance.
    pub fn on_leaving(&mut self, node: LinkId, nodes: &Nodes) {
        self.excluded.remove(&node);
        if self.takers(nodes).count() == 0 {
            self.readmit_all();
        }
    }

    pub fn on_completed(&mut self, node: LinkId) {
        if let Some(member) = self.members.get_mut(&node) {
            (member.is_proven, member.strikes, member.exclusions) = (true, 0, 0);
        }
    }

    /// Another node has completed a task that this one was unable to, so the task was not to blame.
    pub fn strike(&mut self, node: LinkId, why: String, nodes: &Nodes, now: Time) {
        let (Some(member), Some(name)) = (self.members.get_mut(&node), nodes.get(node).map(|node| &*node.name)) else {
            return;
        };
        member.strikes += 1;
        if member.strikes >= STRIKES && self.takers(nodes).count() > 1 {
            self.exclude(node, Exclusion::Struck(why), nodes, now);
        } else if !self.warnings.contains_key(name) {
            self.warn(name, &format!("failed a task that another completed: {why}"));
        }
    }

    pub fn exclude(&mut self, id: LinkId, exclusion: Exclusion, nodes: &Nodes, now: Time) {
        let Some(node) = nodes.get(id).filter(|_| self.takers(nodes).includes(id)) else { return };
        let member = self.members.entry(id).or_default();
        let length = FIRST_EXCLUSION.saturating_mul(1 << member.exclusions.min(16)).min(LONGEST_EXCLUSION);
        member.exclusions += 1;
        self.warn(&node.name, &exclusion.to_string());
        self.excluded.insert(id, (exclusion, now + length));
    }

    fn warn(&mut self, name: &str, what: &str) {
        let warning = format!("node {name} {what}");
        if self.warnings.get(name) != Some(&warning) {
            tracing::warn!("{warning}");
            self.warnings.insert(name.into(), warning);
        }
    }

    /// Ends the exclusions that have run their time.
    pub fn review(&mut self, nodes: &Nodes, now: Time) {
        let is_deserted = self.takers(nodes).count() == 0;
        self.excluded.retain(|_, (why, until)| now < *until && !(is_deserted && matches!(why, Exclusion::Struck(_))));
    }

    pub fn readmit_all(&mut self) {
        self.excluded.clear();
    }

    pub fn exclusion(&self, node: LinkId) -> Option<&Exclusion> {
        self.excluded.get(&node).map(|(exclusion, _)| exclusion)
    }

    pub fn exclusions(&self) -> impl Iterator<Item = (LinkId, &Exclusion)> {
        self.excluded.iter().map(|(&node, (exclusion, _))| (node, exclusion))
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.values().cloned().collect()
    }

    pub fn takers<'a>(&'a self, nodes: &'a Nodes) -> Takers<'a> {
        Takers { job: self, nodes }
    }
}

/// The nodes that take a job's tasks just now.
#[derive(Clone, Copy)]
pub struct Takers<'a> {
    job: &'a JobNodes,
    pub nodes: &'a Nodes,
}

impl Takers<'_> {
    pub fn requirement(&self) -> Requirement {
        self.job.requirement
    }

    pub fn count(&self) -> usize {
        self.nodes.offering(self.requirement()).len() - self.job.excluded.len()
    }

    pub fn includes(&self, id: LinkId) -> bool {
        self.nodes.get(id).is_some_and(|node| self.takes(id, node))
    }

    pub fn takes(&self, id: LinkId, node: &Node) -> bool {
        node.offer.meets(self.requirement()) && !self.job.excluded.contains_key(&id)
    }

    /// `avoided` has no node twice.
    pub fn any_besides(&self, avoided: &[LinkId]) -> bool {
        self.count() > avoided.iter().filter(|&&node| self.includes(node)).count()
    }

    pub fn is_proven(&self, node: LinkId) -> bool {
        self.job.members.get(&node).is_some_and(|member| member.is_proven)
    }
}
