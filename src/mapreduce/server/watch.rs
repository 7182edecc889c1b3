//! Describes the cluster, and one job, to someone who watches. Nothing here looks at all of a job's tasks.

use super::jobs::Jobs;
use super::nodes::Node;
use super::scheduler::Scheduler;
use super::status;
use super::task_table::{SHORT_ARGUMENTS, TaskTable};
use super::traces::Stretch;
use crate::messages::Time;
use crate::messages::mapreduce::{
    JobDetail, JobStatus, LISTED, Listing, NodeLoad, NodeStatus, Overview, RECENT_TRACES, TaskId, Totals, Trace,
};
use crate::store::records::Entry;
use crate::work::{Resources, Work};

const ENDED_JOBS_SHOWN: usize = 30;
const TASKS_SHOWN_OF_A_NODE: usize = 3;

pub fn count_results(entries: &[Entry], totals: &mut Totals) {
    for entry in entries {
        let (count, tasks) = match entry {
            Entry::Done { tasks, .. } => (&mut totals.done, &tasks[..]),
            Entry::Failed { attempt, .. } => (&mut totals.failed, std::slice::from_ref(attempt)),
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
    let attempts = node.attempts.keys().filter_map(|&id| scheduler.attempt(id));
    let held = attempts.flat_map(|it| it.prompt.iter().chain(&it.stalled).map(|&task| (it.job, task)));
    let named = held.take(TASKS_SHOWN_OF_A_NODE).map(|(job, task): (_, TaskId)| {
        let input = scheduler.job(job).and_then(|job| job.results().inputs.get(task.index()));
        (job, task, input.map(|input| input.abridged(SHORT_ARGUMENTS)))
    });
    // A node that is draining offers nothing, and may still be running tasks.
    let offered = node.offer.resources;
    let room = if node.is_draining() { Resources { cpus: node.threads as u32, ..node.reserved } } else { offered };
    let mut reserved = Resources::default();
    for &(_, needs) in node.attempts.values() {
        if !(reserved + needs).fits_in(room) {
            break;
        }
        reserved = reserved + needs;
    }
    NodeLoad { status, offered, reserved, tasks: named.collect() }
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
    let Some(job) = scheduler.job(status.id) else { return Vec::new() };
    let traces = scheduler.attempts().filter(|attempt| attempt.job == status.id).filter_map(|attempt| {
        let node = job.results().tallies.find(&scheduler.nodes().get(attempt.node)?.name)?;
        Some(Stretch::of(attempt, node, status.submitted, now).of_live(attempt))
    });
    traces.flatten().take(RECENT_TRACES).collect()
}
