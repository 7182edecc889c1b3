//! Keeps small tasks from starving large ones.
//!
//! A task that needs four cores never gets them if each is refilled as it comes free. So a job that cannot
//! start such a task *holds* a node, which then drains. The task is not bound to it, and takes any other
//! that has room first.
//!
//! A hold should waste little. Other jobs go on using the node:
//!
//! - if they have less of the cluster than the holder;
//! - for what would be left over beside the holder's task;
//! - while the node's older tasks keep the holder out anyway, for tasks that are shorter than its wait so far.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::machine::LinkId;
use crate::mapreduce::server::cluster::Cluster;
use crate::mapreduce::server::job::Job;
use crate::mapreduce::server::nodes::Node;
use crate::messages::Time;
use crate::messages::mapreduce::JobId;
use crate::work::Resources;

/// A job that still wants a node asks at every tick.
const LAPSES_AFTER: Duration = Duration::from_millis(300);
/// One job drains no more than this share of the cluster at once, unless it has waited long.
const MOST_DRAINING: usize = 16;
const NODES_COMPARED: usize = 8;

struct Holder {
    needs: Resources,
    claim: usize,
    asked: Time,
    waiting_since: Time,
    nodes: Vec<LinkId>,
}

/// A task that would go to a node.
pub struct Filler {
    pub job: JobId,
    pub needs: Resources,
    pub claim: usize,
    pub expected_seconds: Option<f64>,
}

#[derive(Default)]
pub struct Holds {
    /// With when each began.
    by_node: BTreeMap<LinkId, (JobId, Time)>,
    holders: BTreeMap<JobId, Holder>,
    /// Goes round the nodes.
    cursor: usize,
}

impl Holds {
    /// The hold on a node: its holder, what that would have if it got this node and those before, and its start.
    fn on(&self, node: LinkId, now: Time) -> Option<(JobId, &Holder, usize, Time)> {
        let &(job, since) = self.by_node.get(&node)?;
        let holder = self.holders.get(&job).filter(|holder| now < holder.asked + LAPSES_AFTER)?;
        Some((job, holder, holder.claim_with(holder.nodes.iter().position(|&held| held == node)?), since))
    }

    pub fn allow(&self, id: LinkId, node: &Node, filler: &Filler, now: Time) -> bool {
        // Tasks that start together end together, more or less, so a hold lets its first moment's pass.
        let Some((_, holder, _, since)) = self
            .on(id, now)
            .filter(|&(job, _, claim, since)| job != filler.job && claim <= filler.claim && since < now)
        else {
            return true;
        };
        let newer: Resources = node.attempts.iter().filter(|it| it.since > since).map(|it| it.resources).sum();
        let is_left_over = (newer + filler.needs + holder.needs).fits_in(node.offer.resources);
        let is_blocked_anyway = !(node.reserved - newer + holder.needs).fits_in(node.offer.resources);
        // A job whose tasks are of unknown length gets one, to find out.
        let is_short =
            filler.expected_seconds.map_or(filler.claim == 0, |seconds| seconds <= (now - since).as_secs_f64());
        is_left_over || (is_blocked_anyway && is_short)
    }

    /// A job has been given this node, and has so many tasks still waiting.
    pub fn on_placed(&mut self, job: JobId, claim: usize, node: LinkId, waiting: usize, now: Time) {
        match self.on(node, now) {
            Some((holder, ..)) if holder == job => self.release(node),
            // It had the better right, so the node begins to drain afresh.
            Some((holder, _, held_claim, _)) if claim < held_claim => drop(self.by_node.insert(node, (holder, now))),
            _ => {}
        }
        if let Some(holder) = self.holders.get_mut(&job) {
            (holder.claim, holder.waiting_since) = (claim + 2 * holder.needs.cpus as usize, now);
            for node in holder.nodes.drain(waiting.min(holder.nodes.len())..) {
                self.by_node.remove(&node);
            }
        }
    }

    /// A job has found no room for its tasks.
    pub fn ask(&mut self, job: &Job, claim: usize, cluster: Cluster) {
        let (needs, now, stage) = (job.nodes().requirement().needs, cluster.now, job.stage());
        let new = || Holder { needs, claim, asked: now, waiting_since: now, nodes: Vec::new() };
        let holder = self.holders.entry(job.id()).or_insert_with(new);
        (holder.claim, holder.asked) = (claim, now);
        // If it has not taken a node that has room, its tasks must avoid that one.
        for node in holder.nodes.extract_if(.., |&mut node| has_room(node, needs, cluster)) {
            self.by_node.remove(&node);
        }
        // Its share can double in the time that a node takes to drain. And a node that it holds may be
        // blocked for hours, so the longer it waits, the more it holds.
        let for_growth = stage.running().min(cluster.nodes.threads() / MOST_DRAINING / needs.cpus as usize);
        let for_waiting = (1 + (now - holder.waiting_since).as_secs()).ilog2() as usize;
        let wanted = (1 + for_growth + for_waiting).min(stage.undecided() - stage.running());
        let (has, next_claim) = (holder.nodes.len(), holder.claim_with(holder.nodes.len()));
        if has < wanted
            && let Some(node) = self.choose(job, next_claim, cluster)
        {
            self.release(node);
            self.by_node.insert(node, (job.id(), now));
            self.holders.entry(job.id()).or_insert_with(new).nodes.push(node);
        }
    }

    /// The emptiest of the next few nodes that no needier job holds.
    fn choose(&mut self, job: &Job, claim: usize, cluster: Cluster) -> Option<LinkId> {
        let (nodes, takers) = (cluster.nodes.offering(job.nodes().requirement()), job.takers(cluster.nodes));
        self.cursor = self.cursor.wrapping_add(NODES_COMPARED);
        let next = (0..NODES_COMPARED.min(nodes.len())).map(|step| nodes[self.cursor.wrapping_add(step) % nodes.len()]);
        let is_free = |&node: &LinkId| {
            takers.includes(node)
                && !has_room(node, takers.requirement().needs, cluster)
                && self.on(node, cluster.now).is_none_or(|(holder, _, held, _)| holder != job.id() && held > claim)
        };
        next.filter(is_free)
            .max_by_key(|&node| cluster.nodes.get(node).map(|node| node.offer.resources - node.reserved))
    }

    pub fn release(&mut self, node: LinkId) {
        if let Some(holder) = self.by_node.remove(&node).and_then(|(job, _)| self.holders.get_mut(&job)) {
            holder.nodes.retain(|&held| held != node);
        }
    }

    pub fn on_job_ended(&mut self, job: JobId) {
        for node in self.holders.remove(&job).into_iter().flat_map(|holder| holder.nodes) {
            self.by_node.remove(&node);
        }
    }
}

fn has_room(node: LinkId, needs: Resources, cluster: Cluster) -> bool {
    cluster.nodes.get(node).is_some_and(|node| node.has_room_for(needs))
}

impl Holder {
    fn claim_with(&self, more_tasks: usize) -> usize {
        self.claim + 2 * self.needs.cpus as usize * more_tasks
    }
}
