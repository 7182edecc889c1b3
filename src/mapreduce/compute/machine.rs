//! The compute node's decisions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::admission::{Admission, Reservation};
use super::load::{InjectedLoad, Load};
use super::outbox::{Outbox, Ticket};
use super::prefetch::Prefetch;
use super::statistics::Statistics;
use crate::machine::{LinkEvent, Machine};
use crate::messages::Time;
use crate::messages::mapreduce::{
    Assignment, AttemptId, Chunk, ComputeToServer, Fetching, Fragment, Introduction, JobId, JobSpec, Lack, Order,
    Payload, Report, Scope, ServerToCompute, TaskId, Terms,
};
use crate::work::{GRACE, Resources, TaskError, Work};

/// A task that is stuck in the kernel is not waited for beyond this.
const STOP_WITHIN: Duration = GRACE.saturating_add(Duration::from_secs(1));

#[derive(Clone, Debug)]
pub struct Options {
    pub introduction: Introduction,
    /// As many as the introduction says.
    pub gpus: Vec<String>,
    pub load: InjectedLoad,
    /// How long running tasks get to finish when the node is asked to leave.
    pub drain: Duration,
}

pub enum Event {
    Server(LinkEvent<ServerToCompute>),
    /// Answered by `Proceed`, or by `Abort`. The run writes no more until then.
    Wrote(Ticket, TaskId, Chunk),
    /// The run has room for this much more input.
    WantsInput(Ticket, usize),
    Recalled(Ticket),
    /// The thread has not started it, for lack of files.
    Lacks(Ticket, Assignment, Lack),
    Fetching(Fetching),
    /// Its files are here, or it is known why not.
    Fetched(Ticket),
    Finished(Ticket, Report),
    /// Finish what is running, and leave. A second one is a `Stop`.
    Drain,
    /// Abort what is running, and leave.
    Stop,
}

pub enum Effect {
    Send(ComputeToServer),
    /// Comes before the job's first `Run`, and holds until its `Release`.
    Describe(JobId, Arc<JobSpec>),
    Release(JobId),
    /// Expect the files of this order, whose number is its ticket's. Answered by `Fetched`.
    Fetch(JobId, Order),
    Unpack(Vec<Fragment>),
    /// The run's files, fetched or not, are no longer needed.
    Discard(Ticket),
    /// Queue it for a thread. Answered once, by `Finished`, `Recalled` or `Lacks`.
    Run(Ticket, Assignment, Reservation),
    /// It is empty at the end.
    Input(Ticket, Result<Vec<u8>, String>),
    Proceed(Ticket),
    /// Take it back, if no thread has started it.
    Recall(Ticket),
    /// Take it back, or else stop it.
    Abort(Ticket),
    Exit(Result<(), String>),
}

/// An assignment, or a part of one, that is on its way through the pool.
struct Run {
    attempt: AttemptId,
    job: JobId,
    /// Empty once it is aborted.
    wanted: Vec<TaskId>,
    arrived: Time,
}

struct Job {
    /// What each of its tasks reserves.
    needs: Resources,
    /// What we know that we lack for every one of them.
    lacks: Option<Scope>,
    /// It has `--send`.
    sends_more: bool,
}

enum Leaving {
    Draining { until: Time },
    Stopping { until: Time, result: Result<(), String> },
    Gone,
}

pub struct Compute {
    options: Options,
    server: String,
    jobs: BTreeMap<JobId, Job>,
    /// Ended jobs, of which the server is waiting to hear that nothing runs here.
    releasing: BTreeSet<JobId>,
    load: Load,
    prefetch: Prefetch,
    admission: Admission,
    runs: BTreeMap<Ticket, Run>,
    /// The runs that are not aborted.
    by_attempt: BTreeSet<(AttemptId, Ticket)>,
    last_ticket: Ticket,
    /// When to recall each returnable run, in case it has not started.
    recalls: BTreeSet<(Time, Ticket)>,
    outbox: Outbox,
    /// Whether we have said that the server is not there.
    complained: bool,
    leaving: Option<Leaving>,
    statistics: Statistics,
    effects: Vec<Effect>,
}

impl Compute {
    pub fn new(options: Options, server: String) -> Self {
        Self {
            load: Load::new(options.load, options.introduction.slots),
            admission: Admission::new(options.introduction.offer(), options.gpus.clone()),
            statistics: Statistics::new(options.introduction.name.clone()),
            options,
            server,
            jobs: BTreeMap::new(),
            releasing: BTreeSet::new(),
            runs: BTreeMap::new(),
            by_attempt: BTreeSet::new(),
            last_ticket: Ticket::default(),
            recalls: BTreeSet::new(),
            prefetch: Prefetch::default(),
            outbox: Outbox::new(),
            complained: false,
            leaving: None,
            effects: Vec::new(),
        }
    }

    fn send(&mut self, message: ComputeToServer) {
        self.effects.push(Effect::Send(message));
    }

    fn on_link(&mut self, now: Time, event: LinkEvent<ServerToCompute>) {
        match event {
            LinkEvent::Opened(_) if self.leaving.is_some() => {}
            LinkEvent::Opened(_) => {
                tracing::info!("{} joined the server at {}", self.options.introduction.name, self.server);
                self.send(ComputeToServer::Join(self.options.introduction.clone()));
            }
            LinkEvent::Closed(why) => {
                tracing::warn!("lost the server ({why}); dropping its tasks, and calling until it is back");
                self.complained = true;
                self.drop_everything();
            }
            LinkEvent::Unreachable(why) if !std::mem::replace(&mut self.complained, true) => {
                tracing::info!("cannot reach the server at {} ({why}); calling until it is there", self.server);
            }
            LinkEvent::Unreachable(_) => {}
            LinkEvent::Refused(why) => self.on_refused(now, &why),
            LinkEvent::Received(message) => self.on_message(now, message),
        }
    }

    fn on_message(&mut self, now: Time, message: ServerToCompute) {
        match message {
            ServerToCompute::Describe(job, spec) => {
                let is_allowed = self.options.introduction.runs_commands || !spec.work.runs_commands();
                if is_allowed && spec.needs.fits_in(self.options.introduction.offer()) {
                    let sends_more = matches!(&spec.work, Work::Command(commands) if !commands.send.is_empty());
                    self.jobs.insert(job, Job { needs: spec.needs, lacks: None, sends_more });
                    self.effects.push(Effect::Describe(job, spec));
                }
            }
            ServerToCompute::Assign(assignment) => self.on_assignment(now, assignment),
            ServerToCompute::Cancel { attempt, tasks } => self.cancel(attempt, tasks),
            ServerToCompute::Input(attempt, bytes) => self.on_input(attempt, Ok(bytes)),
            ServerToCompute::InputLost(attempt, why) => self.on_input(attempt, Err(why)),
            ServerToCompute::Credit(credit) => self.outbox.grant(credit),
            ServerToCompute::Parcel(fragments) => self.effects.push(Effect::Unpack(fragments)),
            ServerToCompute::Release(job) => {
                self.jobs.remove(&job);
                self.releasing.insert(job);
                self.effects.push(Effect::Release(job));
                self.statistics.show();
            }
            ServerToCompute::Refused(why) => self.on_refused(now, &why),
        }
    }

    fn on_input(&mut self, attempt: AttemptId, input: Result<Vec<u8>, String>) {
        if let Some(&ticket) = self.tickets(attempt).first() {
            self.effects.push(Effect::Input(ticket, input));
        }
    }

    fn on_refused(&mut self, now: Time, why: &str) {
        self.stop(now, Err(format!("cannot work for the server at {}: {why}", self.server)));
    }

    fn on_assignment(&mut self, now: Time, assignment: Assignment) {
        let attempt = assignment.attempt;
        self.statistics.received(&assignment);
        if self.leaving.is_some() {
            self.send(ComputeToServer::Returned { attempt, tasks: assignment.task_ids() });
        } else if !self.jobs.contains_key(&assignment.job) {
            let declined = TaskError::Declined("it does not run such jobs".into());
            self.outbox.push(
                ComputeToServer::Finished(attempt, Report::of_error(assignment.task_ids(), &declined)),
                None,
                now,
            );
        } else if self.load.rejects(&assignment) {
            self.statistics.rejected(&assignment);
            self.send(ComputeToServer::Rejected(attempt));
        } else {
            self.load.push(assignment, now);
        }
    }

    fn feed_pool(&mut self, now: Time) {
        let ready = self.load.advance(now, |delayed| {
            self.statistics.delayed(delayed);
            self.effects
                .push(Effect::Send(ComputeToServer::Stalled { attempt: delayed.attempt, tasks: delayed.task_ids() }));
        });
        for (assignment, arrived) in ready {
            self.last_ticket.0 += 1;
            let (ticket, &Assignment { attempt, job, .. }) = (self.last_ticket, &assignment);
            self.runs.insert(ticket, Run { attempt, job, wanted: assignment.task_ids(), arrived });
            self.by_attempt.insert((attempt, ticket));
            self.statistics.started(&assignment);
            let has_inputs = matches!(assignment.tasks.first(), Some((_, Payload::Input(_))));
            match self.jobs.get(&job).and_then(|job| job.lacks).filter(|&it| has_inputs || it == Scope::Everything) {
                Some(scope) => {
                    let lack = Lack::of_all(assignment.task_ids(), scope);
                    self.prefetch.push(ticket, assignment, lack);
                }
                None => self.admit(now, ticket, assignment),
            }
        }
        while let Some(&(due, ticket)) = self.recalls.first()
            && (due <= now || !self.runs.contains_key(&ticket))
        {
            self.recalls.pop_first();
            // The time that its files take is not time spent waiting for a thread.
            if !self.prefetch.has(ticket) {
                self.recall(ticket);
            }
        }
        while let Some((job, order)) =
            self.prefetch.next_order(self.threads(), |job| self.jobs.get(&job).is_some_and(|it| it.sends_more))
        {
            self.effects.push(Effect::Fetch(job, order.clone()));
            self.send(ComputeToServer::Order(order));
        }
        while let Some((ticket, assignment, reservation)) = self.admission.pop() {
            self.effects.push(Effect::Run(ticket, assignment, reservation));
        }
    }

    fn admit(&mut self, now: Time, ticket: Ticket, assignment: Assignment) {
        let (needs, terms) =
            (self.jobs.get(&assignment.job).map_or(Resources::ONE_THREAD, |job| job.needs), assignment.terms);
        if self.admission.push(ticket, needs, assignment)
            && let Terms::Returnable(wait) = terms
        {
            self.recalls.insert((now.saturating_add(wait), ticket));
        }
    }

    fn on_lack(&mut self, ticket: Ticket, assignment: Assignment, lack: Lack) {
        if self.attempt_of(ticket).is_none() || self.leaving.is_some() {
            return self.on_recalled(ticket);
        }
        if let Some(job) = self.jobs.get_mut(&assignment.job).filter(|_| lack.is_lasting) {
            job.lacks = Some(lack.scope);
        }
        self.admission.release(ticket);
        self.prefetch.push(ticket, assignment, lack);
    }

    /// Returns false if the pool has it.
    fn withdraw(&mut self, ticket: Ticket) -> bool {
        self.prefetch.take(ticket).is_some() || self.admission.withdraw(ticket)
    }

    fn recall(&mut self, ticket: Ticket) {
        if self.withdraw(ticket) {
            self.on_recalled(ticket);
        } else if self.runs.contains_key(&ticket) {
            self.effects.push(Effect::Recall(ticket));
        }
    }

    fn on_recalled(&mut self, ticket: Ticket) {
        if let Some(Run { attempt, wanted, .. }) = self.take_run(ticket) {
            self.send(ComputeToServer::Returned { attempt, tasks: wanted });
        }
    }

    fn threads(&self) -> usize {
        self.options.introduction.threads.get()
    }

    fn runs_a_thread(&self) -> usize {
        self.runs.len().div_ceil(self.threads())
    }

    fn tickets(&self, attempt: AttemptId) -> Vec<Ticket> {
        self.by_attempt.range((attempt, Ticket(0))..=(attempt, Ticket(u64::MAX))).map(|&(_, ticket)| ticket).collect()
    }

    /// Nothing if the run is aborted.
    fn attempt_of(&self, ticket: Ticket) -> Option<AttemptId> {
        self.runs.get(&ticket).filter(|run| !run.wanted.is_empty()).map(|run| run.attempt)
    }

    fn cancel(&mut self, attempt: AttemptId, mut tasks: Vec<TaskId>) {
        tasks.sort_unstable();
        self.load.cancel(attempt, &tasks);
        for ticket in self.tickets(attempt) {
            self.unwant(ticket, |task| tasks.binary_search(task).is_ok());
        }
    }

    /// A run goes on for as long as any of its tasks is wanted.
    fn unwant(&mut self, ticket: Ticket, is_unwanted: impl Fn(&TaskId) -> bool) {
        let Some(run) = self.runs.get_mut(&ticket) else { return };
        self.load.free(run.wanted.extract_if(.., |task| is_unwanted(task)).count());
        if !run.wanted.is_empty() || !self.by_attempt.remove(&(run.attempt, ticket)) {
            return;
        }
        if self.withdraw(ticket) {
            self.take_run(ticket);
        } else {
            self.effects.push(Effect::Abort(ticket));
        }
    }

    /// The pool is done with a run. Nothing if it was aborted.
    fn take_run(&mut self, ticket: Ticket) -> Option<Run> {
        let run = self.runs.remove(&ticket)?;
        if self.prefetch.release(ticket) {
            self.effects.push(Effect::Discard(ticket));
        }
        self.admission.release(ticket);
        self.load.free(run.wanted.len());
        self.by_attempt.remove(&(run.attempt, ticket)).then_some(run)
    }

    fn drop_everything(&mut self) {
        self.load.take_all();
        self.outbox = Outbox::new();
        self.releasing.clear();
        for ticket in Vec::from_iter(self.runs.keys().copied()) {
            self.unwant(ticket, |_| true);
        }
        self.effects.extend(std::mem::take(&mut self.jobs).into_keys().map(Effect::Release));
    }

    fn drain(&mut self, now: Time) {
        let limit = humantime::format_duration(self.options.drain);
        tracing::info!(
            "leaving once {} running assignments finish, or in {limit}",
            self.runs.len().min(self.threads())
        );
        self.leaving = Some(Leaving::Draining { until: now + self.options.drain });
        self.send(ComputeToServer::Draining);
        for assignment in self.load.take_all() {
            self.send(ComputeToServer::Returned { attempt: assignment.attempt, tasks: assignment.task_ids() });
        }
        for ticket in Vec::from_iter(self.runs.keys().copied()) {
            self.recall(ticket);
        }
    }

    fn stop(&mut self, now: Time, result: Result<(), String>) {
        if matches!(self.leaving, None | Some(Leaving::Draining { .. })) {
            self.send_results(now, 0);
            self.send(ComputeToServer::Draining);
            let releasing = std::mem::take(&mut self.releasing);
            self.drop_everything();
            self.releasing = releasing;
            self.leaving = Some(Leaving::Stopping { until: now + STOP_WITHIN, result });
        }
    }

    fn send_results(&mut self, now: Time, ahead: usize) {
        while let Some((message, waiting)) = self.outbox.pop(now, ahead) {
            self.send(message);
            self.effects.extend(waiting.map(Effect::Proceed));
        }
    }

    fn leave_if_due(&mut self, now: Time) {
        let is_idle = self.runs.is_empty() && self.outbox.is_empty();
        if matches!(self.leaving, Some(Leaving::Draining { until }) if until <= now || is_idle) {
            self.stop(now, Ok(()));
        }
        if let Some(Leaving::Stopping { until, result }) = &self.leaving
            && (*until <= now || self.runs.is_empty())
        {
            self.effects.push(Effect::Exit(result.clone()));
            self.leaving = Some(Leaving::Gone);
        }
    }
}

impl Machine for Compute {
    type Event = Event;
    type Effect = Effect;

    fn step(&mut self, now: Time, event: Event) {
        match event {
            Event::Server(event) => self.on_link(now, event),
            Event::Wrote(ticket, task, chunk) => {
                if let Some(attempt) = self.attempt_of(ticket) {
                    self.outbox.push(ComputeToServer::Chunk(attempt, task, chunk), Some(ticket), now);
                }
            }
            Event::WantsInput(ticket, credit) => {
                if let Some(attempt) = self.attempt_of(ticket) {
                    self.send(ComputeToServer::Credit(attempt, credit));
                }
            }
            Event::Recalled(ticket) => self.on_recalled(ticket),
            Event::Lacks(ticket, assignment, lack) => self.on_lack(ticket, assignment, lack),
            Event::Fetching(fetching) => self.send(ComputeToServer::Fetching(fetching)),
            Event::Fetched(ticket) => match self.prefetch.take(ticket) {
                Some(assignment) => self.admit(now, ticket, assignment),
                None => self.effects.push(Effect::Discard(ticket)),
            },
            Event::Finished(ticket, report) => {
                if let Some(Run { attempt, arrived, .. }) = self.take_run(ticket) {
                    self.statistics.finished(&report, now - arrived);
                    self.outbox.push(ComputeToServer::Finished(attempt, report), None, now);
                }
            }
            Event::Drain if self.leaving.is_none() => self.drain(now),
            Event::Drain | Event::Stop => self.stop(now, Ok(())),
        }
    }

    fn settle(&mut self, now: Time) -> Vec<Effect> {
        self.feed_pool(now);
        self.send_results(now, self.runs_a_thread());
        let is_over = |job: &JobId| self.runs.values().all(|run| run.job != *job);
        let released = self.releasing.extract_if(.., is_over).map(ComputeToServer::Released);
        self.effects.extend(released.map(Effect::Send));
        self.statistics.show_if_due(now);
        self.leave_if_due(now);
        std::mem::take(&mut self.effects)
    }

    fn deadline(&self) -> Option<Time> {
        let leave = match self.leaving {
            Some(Leaving::Draining { until } | Leaving::Stopping { until, .. }) => Some(until),
            _ => None,
        };
        let recall = self.recalls.first().map(|&(due, _)| due);
        let send = self.outbox.deadline(self.runs_a_thread());
        [self.load.deadline(), recall, send, self.statistics.due, leave].into_iter().flatten().min()
    }
}
