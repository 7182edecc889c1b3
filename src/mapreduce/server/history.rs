//! What has happened to one task, and what it needs because of that.

use std::sync::Arc;

use smallvec::SmallVec;

use super::job_nodes::Takers;
use super::queue::{Demand, Reason};
use crate::machine::LinkId;
use crate::messages::Time;
use crate::messages::mapreduce::{AttemptId, Repeats, Rules};
use crate::store::records::Completed;

const PROVEN_NODES_TRIED: usize = 3;
/// A task that was running on this many lost nodes may be what kills them.
pub const NODES_LOST: usize = 10;

#[derive(Default)]
pub struct History {
    /// Its input's, which is far away in memory.
    pub size: u64,
    /// The attempts that may yet win it.
    pub live: SmallVec<[Live; 1]>,
    pub setbacks: Vec<Setback>,
    /// Those that no node turned down or handed back, with those that the journal has from earlier runs.
    pub attempts: u32,
    /// The node that last rejected or failed it, which is not asked next if there is a choice.
    pub last_refusal: Option<LinkId>,
    /// Until then, a lost node may still be running it.
    pub quarantined_until: Time,
}

#[derive(Clone, Copy)]
pub struct Live {
    pub attempt: AttemptId,
    pub node: LinkId,
    pub since: Time,
    pub pace: Pace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Normal,
    Stalled,
    Overdue,
}

/// An attempt that counts against the task.
#[derive(Clone)]
pub struct Setback {
    pub kind: SetbackKind,
    pub node: LinkId,
    pub node_name: Arc<str>,
    pub why: String,
    pub attempt: Completed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SetbackKind {
    /// It did not run. Another node might manage.
    Unable,
    /// It ran and went wrong.
    Failed,
    /// Its node was lost while it ran.
    Lost,
}

pub enum Need<'a> {
    /// Its attempts are doing as well as any could.
    Nothing,
    Node(Demand),
    Pause(Time),
    GiveUp(&'a Setback),
}

impl History {
    pub fn is_with(&self, attempt: AttemptId) -> bool {
        self.live.iter().any(|live| live.attempt == attempt)
    }

    /// The one place that decides what becomes of a task. It is asked after anything has happened.
    pub fn need(&self, rules: &Rules, takers: Takers, now: Time) -> Need<'_> {
        // Where two runs can get in each other's way, one's failure says nothing of the other.
        let failure = self.of_kind(SetbackKind::Failed).nth(rules.retries as usize);
        if let Some(failure) = failure.filter(|_| self.live.is_empty() || rules.repeats == Repeats::Harmless) {
            return Need::GiveUp(failure);
        }
        if !self.live.is_empty() {
            return self.backup(rules).map_or(Need::Nothing, Need::Node);
        }
        if let Some(loss) = self.of_kind(SetbackKind::Lost).nth(NODES_LOST - 1) {
            return Need::GiveUp(loss);
        }
        if now < self.quarantined_until {
            return Need::Pause(self.quarantined_until);
        }

        let unable = sorted(self.of_kind(SetbackKind::Unable).map(|setback| setback.node));
        let has_been_everywhere = takers.count() > 0 && !takers.any_besides(&unable) && !takers.nodes.may_return(now);
        let proven_nodes_tried = unable.iter().filter(|&&node| takers.is_proven(node)).count();
        if (has_been_everywhere || proven_nodes_tried >= PROVEN_NODES_TRIED)
            && let Some(last) = self.of_kind(SetbackKind::Unable).last()
        {
            return Need::GiveUp(last);
        }
        let rather_not = sorted(unable.iter().copied().chain(self.last_refusal));
        Need::Node(Demand {
            reason: Reason::Again,
            avoid: if takers.any_besides(&rather_not) { rather_not } else { unable },
        })
    }

    /// A task gets a backup whenever all its attempts straggle, on a node that it has had no trouble with.
    fn backup(&self, rules: &Rules) -> Option<Demand> {
        if rules.repeats == Repeats::Avoided || self.live.iter().any(|live| live.pace == Pace::Normal) {
            return None;
        }
        let slow = Vec::from_iter(self.live.iter().filter(|live| live.pace == Pace::Overdue).map(|live| live.node));
        let reason = if slow.is_empty() { Reason::Stalled } else { Reason::Overdue };
        Some(Demand { reason, avoid: sorted(self.setbacks.iter().map(|setback| setback.node).chain(slow)) })
    }

    pub fn of_kind(&self, kind: SetbackKind) -> impl Iterator<Item = &Setback> {
        self.setbacks.iter().filter(move |setback| setback.kind == kind)
    }
}

fn sorted(nodes: impl Iterator<Item = LinkId>) -> Vec<LinkId> {
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
