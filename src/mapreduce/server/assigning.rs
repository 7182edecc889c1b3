//! Turns a policy's placement into an attempt, and the assignment that tells the node of it.

use super::attempts::{Attempt, Tasks};
use super::cluster::Cluster;
use super::job::Job;
use super::nodes::Node;
use super::policy::{Placement, weight};
use super::stage::StageKind;
use crate::messages::mapreduce::{Assignment, AttemptId};

pub fn begin(
    id: AttemptId,
    job: &mut Job,
    placement: &Placement,
    node: &Node,
    cluster: Cluster,
) -> (Attempt, Assignment) {
    let (mut tasks, rivals) = start_tasks(id, job, placement, cluster);
    let (mut payloads, mut intake) = (Vec::with_capacity(tasks.len()), None);
    for &task in &tasks {
        let payload;
        (payload, intake) = job.payload(task);
        payloads.push((task, payload));
    }
    tasks.sort_unstable();

    let tally = job.enrol(placement.node, &node.name);
    job.tallies().all[tally].attempts += tasks.len() as u64;
    let needs = job.nodes().requirement().needs;
    let attempt = Attempt {
        job: job.id(),
        node: placement.node,
        needs,
        tally,
        since: cluster.now,
        began: cluster.now,
        claim: needs.cpus as usize * if node.busy() < node.threads { 2 } else { 1 },
        rivals,
        is_reduce: job.stage().kind == StageKind::Reduce,
        is_overdue: false,
        fetches: false,
        prompt: tasks,
        stalled: Tasks::new(),
        intake,
    };
    (attempt, Assignment { attempt: id, job: job.id(), terms: placement.terms, tasks: payloads })
}

/// Starts as many tasks as the placement allows. Also returns how many other attempts the first has.
fn start_tasks(attempt: AttemptId, job: &mut Job, placement: &Placement, cluster: Cluster) -> (Tasks, usize) {
    let (mut tasks, mut rivals, mut total, demand) = (Tasks::new(), None, 0.0, &placement.demand);
    while tasks.len() < placement.most_tasks {
        let Some(task) = job.peek(demand, cluster) else { break };
        total += weight(job.size(task));
        if !tasks.is_empty() && total > placement.most_weight {
            break;
        }
        rivals.get_or_insert(job.start(demand, task, attempt, placement.node, cluster.now));
        tasks.push(task);
        if total >= placement.most_weight {
            break;
        }
    }
    (tasks, rivals.unwrap_or(0))
}
