//! Takes each job from its submission to its expiry.
//!
//! ```text
//! submitted ──▶ running ──▶ Ending ──▶ ended ──▶ forgotten
//!                  ▲                     │
//!                  └───── Reopening ◀────┘ retry
//! ```
//!
//! The [`Scheduler`] has the running jobs. `Ending` and `Reopening` wait for the store, so that a client
//! hears only what a restart would also say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::effect::Effect;
use super::ended::{EndedJobs, Retention};
use super::job::Job;
use super::policy::PolicyName;
use super::refusal::{MOST_OPEN_JOBS, MOST_UNCOLLECTED, Refusal};
use super::remains::{Remains, Stop};
use super::results::Results;
use super::scheduler::Scheduler;
use super::status;
use super::stopping::COMMANDS_STOP_WITHIN;
use crate::machine::BOTH_ENDS_KNOW;
use crate::messages::Time;
use crate::messages::mapreduce::{
    Changes, ClusterStatus, InputPage, JobId, JobSpec, JobState, JobStatus, RetryId, Summary,
};
use crate::store::records::{EndedJob, Entry, FileName, Recovered, Request};
use crate::work::path::BytePath;

/// How long a job whose list of inputs is not whole waits for its client to come back.
const CLIENT_RETURNS_WITHIN: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Options {
    pub policy: PolicyName,
    pub retention: Retention,
    /// Each job gets a folder in this one.
    pub folder: BytePath,
    /// Whether the journal must know which tasks have started.
    pub notes_starts: bool,
    pub seed: u64,
}

/// A job that the store is dealing with.
enum Passage {
    Ending(JobStatus),
    Reopening { before: Box<EndedJob>, is_cancelled: bool },
}

pub struct Jobs {
    options: Options,
    pub scheduler: Scheduler,
    passing: BTreeMap<JobId, Passage>,
    ended: EndedJobs,
    /// When each job that lacks some of its inputs last had a client.
    unattended: BTreeMap<JobId, Time>,
    /// When the server was started, if it found jobs from an earlier one.
    restarted: Option<Time>,
    now: Time,
    effects: Vec<Effect>,
}

impl Jobs {
    pub fn new(options: Options, recovered: Vec<Recovered>, now: Time) -> Self {
        let scheduler = Scheduler::new(options.policy.build(options.seed), options.notes_starts, now);
        let (passing, ended, unattended, effects) = Default::default();
        let restarted = (!recovered.is_empty()).then_some(now);
        let mut jobs = Self { options, scheduler, passing, ended, unattended, restarted, now, effects };
        for job in recovered {
            match job {
                Recovered::Ended(ended) => jobs.ended.insert(ended),
                Recovered::Open(id, entries) => jobs.resume(id, entries),
            }
        }
        jobs
    }

    fn resume(&mut self, id: JobId, entries: Vec<Entry>) {
        let Some(results) = Results::replay(entries) else { return };
        tracing::info!("job {id}: resuming, with {} of {} tasks completed", results.completed, results.inputs.len());
        let pause = if results.spec.work.runs_commands() { COMMANDS_STOP_WITHIN } else { Duration::ZERO };
        self.scheduler.expect_returns();
        self.scheduler.add(id, results);
        self.scheduler.update(id, |job| job.pause_until(self.now + pause));
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
        self.scheduler.set_time(now);
    }

    /// The scheduler's requests were made first, and the store must get them first.
    pub fn ask(&mut self, request: Request) {
        self.scheduler.move_effects(&mut self.effects);
        self.effects.push(Effect::Store(request));
    }

    pub fn move_effects(&mut self, to: &mut Vec<Effect>) {
        to.append(&mut self.effects);
        self.scheduler.move_effects(to);
    }

    pub fn knows(&self, job: JobId) -> bool {
        self.scheduler.job(job).is_some() || self.passing.contains_key(&job) || self.ended.get(job).is_some()
    }

    pub fn ended(&self, job: JobId) -> Option<&EndedJob> {
        self.ended.get(job)
    }

    pub fn folder(&self, id: JobId) -> BytePath {
        let known = self.scheduler.job(id).map(|job| &job.results().folder).or(self.ended(id).map(|job| &job.folder));
        known.cloned().unwrap_or_else(|| self.options.folder.as_path().join(id.to_string()).into())
    }

    pub fn status(&self, id: JobId) -> Option<JobStatus> {
        match self.passing.get(&id) {
            Some(Passage::Ending(status)) => Some(status.clone()),
            Some(Passage::Reopening { before, .. }) => {
                Some(JobStatus { state: JobState::Running, ..before.summary.status.clone() })
            }
            None => match self.scheduler.job(id) {
                Some(job) => Some(status::of_job(&self.scheduler, job, self.now)),
                None => self.ended.get(id).map(|job| job.summary.status.clone()),
            },
        }
    }

    fn open(&self) -> impl Iterator<Item = JobStatus> {
        self.scheduler.jobs().map(Job::id).chain(self.passing.keys().copied()).filter_map(|job| self.status(job))
    }

    pub fn policy(&self) -> PolicyName {
        self.options.policy
    }

    pub fn cluster_status(&self) -> ClusterStatus {
        let mut jobs = Vec::from_iter(self.open().chain(self.ended.iter().map(|job| job.summary.status.clone())));
        jobs.sort_by_key(|job| job.submitted);
        ClusterStatus { policy: self.policy().to_string(), nodes: status::of_nodes(&self.scheduler), jobs }
    }

    /// The open jobs and then so many ended ones, newest first. Also says how many that leaves out.
    pub fn latest(&self, ended: usize) -> (Vec<JobStatus>, usize) {
        let mut jobs = Vec::from_iter(self.open());
        jobs.sort_by_key(|job| std::cmp::Reverse(job.submitted));
        jobs.extend(self.ended.latest(ended).map(|job| job.summary.status.clone()));
        (jobs, self.ended.len().saturating_sub(ended))
    }

    // The beginning.

    pub fn submit(&mut self, id: JobId, spec: Arc<JobSpec>, first: InputPage) -> Result<(), Refusal> {
        if !self.knows(id) {
            self.check_room()?;
            if self.ended.uncollected() >= MOST_UNCOLLECTED {
                return Err(Refusal::TooManyUncollected);
            }
            let folder = self.folder(id);
            self.scheduler.add(id, Results::new(spec.clone(), folder.clone(), self.now));
            self.ask(Request::Note(id, Entry::Submitted { spec, folder, at: self.now }));
        }
        self.scheduler.update(id, |job| job.add_inputs(first, self.now));
        Ok(())
    }

    fn check_room(&self) -> Result<(), Refusal> {
        if self.scheduler.jobs().len() + self.passing.len() < MOST_OPEN_JOBS {
            Ok(())
        } else {
            Err(Refusal::TooManyOpen)
        }
    }

    pub fn on_accepted(&mut self, id: JobId, accepted: Result<(), String>) -> Result<(), Refusal> {
        let Some(results) = self.scheduler.job(id).map(Job::results) else { return Ok(()) };
        if let Err(why) = accepted {
            self.scheduler.update(id, Job::refuse);
            return Err(Refusal::NotStored(why));
        }
        tracing::info!("job {id} accepted: {}; {} map tasks", results.spec.label().title, results.inputs.len());
        self.scheduler.update(id, Job::on_accepted);
        Ok(())
    }

    pub fn end_abandoned(&mut self, is_attended: impl Fn(JobId) -> bool) {
        for id in Vec::from_iter(self.scheduler.jobs().filter(|job| job.lacks_inputs()).map(Job::id)) {
            if is_attended(id) {
                self.unattended.remove(&id);
            } else if *self.unattended.entry(id).or_insert(self.now) + CLIENT_RETURNS_WITHIN < self.now {
                let why = "its client left before it had sent all the inputs".into();
                self.scheduler.update(id, |job| job.stop(Stop::Failed(why)));
            }
        }
    }

    // The end, and after.

    pub fn cancel(&mut self, job: JobId) {
        if let Some(Passage::Reopening { is_cancelled, .. }) = self.passing.get_mut(&job) {
            *is_cancelled = true;
        }
        self.scheduler.update(job, |job| job.stop(Stop::Cancelled));
    }

    /// Has the store record the next job that has stopped running, and returns its results.
    pub fn end_next_stopped(&mut self) -> Option<(JobId, Results)> {
        loop {
            let (id, remains) = self.scheduler.next_ended()?;
            self.unattended.remove(&id);
            if !remains.is_refused {
                return Some((id, self.end(id, remains)));
            }
            self.ask(Request::Forget { job: id, folder: remains.results.folder });
        }
    }

    fn end(&mut self, id: JobId, remains: Remains) -> Results {
        let Remains { state, result, error, warnings, left_running, timeline, results, .. } = remains;
        let status = status::of_results(id, &results, state, self.now);
        let output = result.map(|_| FileName::Output.path(&results.folder).into());
        self.passing.insert(id, Passage::Ending(JobStatus { state: JobState::Running, ..status.clone() }));
        let ended = EndedJob {
            summary: Summary { status, nodes: results.tallies.all.clone(), warnings, error, output },
            folder: results.folder.clone(),
            result,
            retries: results.retries.clone(),
            is_unreadable: false,
            is_collected: state == JobState::Cancelled,
            left_running,
        };
        for entry in timeline {
            self.ask(Request::Note(id, entry));
        }
        self.ask(Request::End(ended.into()));
        results
    }

    pub fn on_ended(&mut self, ended: Box<EndedJob>) {
        let JobStatus { id, state, files, completed, failed, elapsed, .. } = ended.summary.status;
        tracing::info!(
            "job {id} {state}: {completed} of {files} tasks completed, {failed} failed; elapsed {:.3} s",
            elapsed.as_secs_f64()
        );
        self.passing.remove(&id);
        self.ended.insert(ended);
    }

    pub fn amend(&mut self, id: JobId, change: impl FnOnce(&mut EndedJob)) {
        let Some(before) = self.ended.get(id) else { return };
        let mut job = Box::new(before.clone());
        change(&mut job);
        if *job != *before {
            self.ended.insert(job.clone());
            self.ask(Request::Amend(job));
        }
    }

    /// Returns whether this has reopened the job.
    pub fn retry(&mut self, job: JobId, id: RetryId, changes: Changes) -> Result<bool, Refusal> {
        let Some(ended) = self.ended.get(job).filter(|ended| !ended.retries.contains(&id)) else {
            let is_new = self.scheduler.job(job).is_some_and(|running| !running.results().retries.contains(&id));
            return if is_new && changes.has_options() { Err(Refusal::StillRunning(job)) } else { Ok(false) };
        };
        match &ended.summary.status {
            JobStatus { state: JobState::Done, .. } if !ended.is_unreadable => {
                return Err(Refusal::NothingToRetry(job));
            }
            JobStatus { label, .. } if label.ranks && changes.has_options() => return Err(Refusal::NotCommands(job)),
            JobStatus { is_whole: false, .. } => return Err(Refusal::Incomplete(job)),
            _ => self.check_room()?,
        }
        let result = ended.result.filter(|_| ended.summary.status.label.ranks && !ended.is_unreadable);
        self.ask(Request::Reopen(job, Entry::Retried { id, at: self.now, changes: changes.into(), result }));
        if let Some(before) = self.ended.remove(job) {
            self.passing.insert(job, Passage::Reopening { before, is_cancelled: false });
        }
        Ok(true)
    }

    pub fn on_reopened(&mut self, id: JobId, entries: Result<Vec<Entry>, String>) -> Result<(), Refusal> {
        let Some(Passage::Reopening { before, is_cancelled }) = self.passing.remove(&id) else { return Ok(()) };
        let results = match replay(entries) {
            Ok(results) => results,
            Err(why) => {
                self.ended.insert(before);
                return Err(Refusal::NotStored(why));
            }
        };
        tracing::info!("job {id} is retried, with {} of {} tasks completed", results.completed, results.inputs.len());
        // What the earlier server was waiting for, it took with it.
        let is_from_before = self.restarted.is_some_and(|restarted| before.ended_at() <= restarted);
        let quiet_at = before.ended_at() + BOTH_ENDS_KNOW + COMMANDS_STOP_WITHIN;
        self.scheduler.add(id, results);
        self.scheduler.update(id, |job| {
            if before.left_running && is_from_before {
                job.pause_until(quiet_at);
            }
            if is_cancelled {
                job.stop(Stop::Cancelled);
            }
        });
        Ok(())
    }

    pub fn forget_expired(&mut self, is_attended: impl Fn(JobId) -> bool) {
        for job in self.ended.expired(self.options.retention, self.now) {
            if !is_attended(job)
                && let Some(ended) = self.ended.remove(job)
            {
                self.ask(Request::Forget { job, folder: ended.folder });
            }
        }
    }
}

pub fn replay(entries: Result<Vec<Entry>, String>) -> Result<Results, String> {
    Results::replay(entries?).ok_or_else(|| "the journal has lost it".into())
}
