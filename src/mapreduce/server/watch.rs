//! Describes the cluster, and one job, to someone who watches. Nothing here looks at all of a job's tasks.

use super::attempts::Attempt;
use super::jobs::Jobs;
use super::nodes::Node;
use super::scheduler::Scheduler;
use super::status;
use super::task_table::{SHORT_ARGUMENTS, TaskTable};
use super::traces::Stretch;
use crate::messages::mapreduce::{
    JobDetail, JobStatus, LISTED, Listing, NodeLoad, NodeStatus, Overview, RECENT_TRACES, TaskId, Totals, Trace,
};
use crate::messages::{Threads, Time};
use crate::store::records::Entry;
use crate::work::Work;

const ENDED_JOBS_SHOWN: usize = 30;
const TASKS_NAMED_OF_A_NODE: usize = 3;
/// A node may have many thousands of attempts queued, behind at most this many on its threads.
const MOST_SHOWN_OF_A_NODE: usize = Threads::MAX;

pub fn count_results(entries: &[Entry], totals: &mut Totals) {
    for entry in entries {
        let (count, tasks) = match entry {
            Entry::Done { tasks, .. } => (&mut totals.done, &tasks[..]),
            Entry::Failed { attempt, .. } => (&mut totals.failed, std::slice::from_ref(&**attempt)),
            _ => continue,
        };
        *count += tasks.len() as u64;
        for task in tasks {
            totals.observe_duration(task.run.seconds);
        }
    }
}

pub fn overview(jobs: &Jobs, totals: &Totals) -> Overview {
    let scheduler = &jobs.scheduler;
    let nodes = scheduler.nodes().iter().zip(status::of_nodes(scheduler));
    let (latest, older_jobs) = jobs.latest(ENDED_JOBS_SHOWN);
    Overview {
        policy: jobs.policy().to_string(),
        nodes: nodes.map(|((_, node), status)| load(scheduler, node, status)).collect(),
        jobs: latest,
        older_jobs,
        queued: scheduler.jobs().map(|job| job.stage().undecided() - job.stage().running()).sum(),
        totals: Totals { attempts: scheduler.totals, ..totals.clone() },
    }
}

fn load(scheduler: &Scheduler, node: &Node, status: NodeStatus) -> NodeLoad {
    let attempts = under_way(scheduler, node);
    let held = attempts.flat_map(|it| it.prompt.iter().chain(&it.stalled).map(|&task| (it.job, task)));
    let named = held.take(TASKS_NAMED_OF_A_NODE).map(|(job, task): (_, TaskId)| {
        let input = scheduler.job(job).and_then(|job| job.results().inputs.get(task.index()));
        (job, task, input.map(|input| input.abridged(SHORT_ARGUMENTS)))
    });
    let on_threads = node.attempts.iter().take(MOST_SHOWN_OF_A_NODE).filter(|it| !node.queued.contains(&it.attempt));
    let reserved = on_threads.map(|it| it.resources).sum();
    NodeLoad { status, offered: node.offer.resources, reserved, tasks: named.collect() }
}

/// A node's attempts that are on a thread, or delayed.
fn under_way<'a>(scheduler: &'a Scheduler, node: &'a Node) -> impl Iterator<Item = &'a Attempt> {
    let oldest = node.attempts.iter().take(MOST_SHOWN_OF_A_NODE).map(|it| it.attempt);
    oldest.filter(|id| !node.queued.contains(id)).filter_map(|id| scheduler.attempt(id))
}

pub fn detail(jobs: &Jobs, status: JobStatus, table: TaskTable, listing: Listing, now: Time) -> JobDetail {
    let (results, ended) = (table.results, jobs.ended(status.id));
    let live = live_traces(&jobs.scheduler, &status, now);
    let running = live.iter().filter(|trace| !trace.is_reduce).map(|trace| trace.task).take(LISTED);
    JobDetail {
        commands: match &results.spec.work {
            Work::Command(commands) => [Some(commands.map.clone()), commands.reduce.clone()],
            _ => [None, None],
        },
        needs: results.spec.needs,
        error: ended.and_then(|ended| ended.summary.error.clone()),
        nodes: ended.map_or(&results.tallies.all, |ended| &ended.summary.nodes).clone(),
        traces: results.timeline.range(results.timeline.len().saturating_sub(RECENT_TRACES)..).copied().collect(),
        tasks: table.list(listing, running),
        live,
        status,
    }
}

/// Oldest first.
fn live_traces(scheduler: &Scheduler, status: &JobStatus, now: Time) -> Vec<Trace> {
    let mut traces = Vec::new();
    for (_, node) in scheduler.nodes().iter().filter(|(_, node)| node.jobs.contains(&status.id)) {
        for attempt in under_way(scheduler, node).filter(|attempt| attempt.job == status.id) {
            traces.extend(Stretch::of(attempt, status.submitted, now).of_live(attempt));
        }
    }
    traces.sort_by(|a, b| a.start.total_cmp(&b.start));
    traces.truncate(RECENT_TRACES);
    traces
}
