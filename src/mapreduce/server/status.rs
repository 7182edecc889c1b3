//! Describes running jobs and nodes to people.

use std::collections::BTreeMap;
use std::time::Duration;

use super::effect::Newcomers;
use super::job::Job;
use super::nodes::Node;
use super::results::Results;
use super::scheduler::Scheduler;
use crate::machine::LinkId;
use crate::messages::Time;
use crate::messages::mapreduce::{Hindrance, JobId, JobState, JobStatus, NodeStatus};

const NOT_ALLOWED: &str = "declined: it runs commands only if started with --allow-commands";
/// A shorter wait for a thread, or for commands to stop, is not worth a word.
const NOTICEABLE: Duration = Duration::from_secs(1);

pub fn of_results(id: JobId, results: &Results, state: JobState, now: Time) -> JobStatus {
    JobStatus {
        id,
        label: results.spec.label(),
        state,
        files: results.inputs.len(),
        is_whole: results.is_sealed,
        completed: results.completed,
        failed: results.failed,
        running: 0,
        hindrance: None,
        submitted: results.submitted,
        elapsed: now.saturating_sub(results.submitted),
        rate: None,
    }
}

pub fn of_job(scheduler: &Scheduler, job: &Job, now: Time) -> JobStatus {
    let (running, hindrance, rate) = (job.stage().running(), hindrance(scheduler, job, now), job.rate().a_second(now));
    JobStatus { running, hindrance, rate, ..of_results(job.id(), job.results(), JobState::Running, now) }
}

fn hindrance(scheduler: &Scheduler, job: &Job, now: Time) -> Option<Hindrance> {
    let nodes = scheduler.nodes();
    if scheduler.is_shunned(job.id()) {
        return Some(Hindrance::Rejected);
    }
    // Whoever calls the hosts says what is wrong with them.
    if job.stage().running() > 0 || job.stage().undecided() == 0 || nodes.newcomers == Newcomers::Soon {
        return None;
    }
    if job.takers(nodes).count() == 0 {
        let first = nodes.iter().find_map(|(id, node)| Some(format!("{} {}", node.name, objection(job, id, node)?)));
        return Some(first.map_or(Hindrance::NoNodes, Hindrance::NoTakers));
    }
    let has_waited = job.results().submitted + NOTICEABLE < now;
    if nodes.may_return(now) || now < job.quiet_at() || (has_waited && scheduler.is_stopping(job.id())) {
        return Some(Hindrance::LostNode);
    }
    (scheduler.jobs().len() > 1 && job.results().completed == 0 && has_waited).then_some(Hindrance::Busy)
}

/// Why a node gets none of a job's tasks.
fn objection(job: &Job, id: LinkId, node: &Node) -> Option<String> {
    let requirement = job.nodes().requirement();
    match job.nodes().exclusion(id) {
        Some(exclusion) => Some(exclusion.to_string()),
        None if node.is_draining() => None,
        None if requirement.commands && !node.offer.commands => Some(NOT_ALLOWED.into()),
        None => requirement.needs.shortfall(node.offer.resources),
    }
}

pub fn of_nodes(scheduler: &Scheduler) -> Vec<NodeStatus> {
    let command_job = scheduler.jobs().find(|job| job.results().spec.work.runs_commands());
    let status = |(id, node): (LinkId, &Node)| {
        let mut jobs = node.jobs.iter().filter_map(|&job| scheduler.job(job)).chain(command_job);
        let objection = || jobs.find_map(|job| Some(format!("for job {}, it {}", job.id(), objection(job, id, node)?)));
        NodeStatus {
            name: node.name.to_string(),
            threads: node.threads,
            running: node.held,
            completed: node.completed,
            rejected: node.rejected,
            load_probability: node.shown_probability,
            average_seconds: (node.worked.1 > 0).then(|| node.worked.0.as_secs_f64() / node.worked.1 as f64),
            note: node.is_draining().then(|| "draining".into()).or_else(objection),
        }
    };
    scheduler.nodes().iter().map(status).collect()
}

/// What the log last said of each running job: its tasks running and completed.
#[derive(Default)]
pub struct ProgressLog(BTreeMap<JobId, [usize; 2]>);

impl ProgressLog {
    /// Logs the jobs for which that has changed.
    pub fn show(&mut self, scheduler: &Scheduler, now: Time) {
        for job in scheduler.jobs() {
            let JobStatus { id, running, completed, files, hindrance, .. } = of_job(scheduler, job, now);
            let counts = [running + usize::from(hindrance.is_some()), completed];
            if self.0.insert(id, counts).unwrap_or_default() != counts {
                let why = hindrance.map(|hindrance| format!("; {hindrance}")).unwrap_or_default();
                tracing::info!("job {id}: {running} tasks running, {completed} of {files} completed{why}");
            }
        }
    }

    pub fn forget(&mut self, job: JobId) {
        self.0.remove(&job);
    }
}
