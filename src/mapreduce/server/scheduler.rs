//! Keeps the books of the attempts between jobs and nodes.
//!
//! Each handler here records what happened, tells the job and the policy, and ends with `follow_up`.
//! What a task needs is its job's to say, and who gets it the policy's.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::assigning;
use super::attempts::{Attempt, Load, Share, Tasks};
use super::cluster::Cluster;
use super::effect::{Effect, Newcomers};
use super::history::Pace;
use super::job::{Interruption, Job, Manner};
use super::nodes::{Node, Nodes, Requirement, Reservation};
use super::policy::{Measurement, News, Placement, Policy, Standing, total_weight};
use super::remains::Remains;
use super::results::Results;
use super::stopping::{COMMANDS_STOP_WITHIN, Stopping};
use super::traces::Ending;
use super::turns::Turns;
use crate::machine::LinkId;
use crate::messages::Time;
use crate::messages::mapreduce::{
    AttemptId, AttemptTotals, ComputeToServer, Introduction, JobId, Order, Report, ServerToCompute, TaskId,
};
use crate::store::records::{Ordered, Request, Supply};

const MOST_NODES: usize = 4096;
/// How many waiting jobs get another look when a node has more room.
const WOKEN: usize = 4;

pub struct Scheduler {
    policy: Box<dyn Policy>,
    manner: Manner,
    now: Time,
    nodes: Nodes,
    jobs: BTreeMap<JobId, Running>,
    attempts: IndexMap<AttemptId, Attempt, RandomState>,
    last_attempt: AttemptId,
    turns: Turns,
    stopping: Stopping,
    ended: VecDeque<(JobId, Remains)>,
    pub totals: AttemptTotals,
    effects: Vec<Effect>,
}

struct Running {
    job: Job,
    standing: Standing,
}

impl Scheduler {
    pub fn new(policy: Box<dyn Policy>, notes_starts: bool, now: Time) -> Self {
        let manner = Manner { notes_starts, ..policy.manner() };
        let (nodes, jobs, attempts, last_attempt, turns, stopping, ended, totals, effects) = Default::default();
        Self { policy, manner, now, nodes, jobs, attempts, last_attempt, turns, stopping, ended, totals, effects }
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id).map(|running| &running.job)
    }

    pub fn jobs(&self) -> impl ExactSizeIterator<Item = &Job> {
        self.jobs.values().map(|running| &running.job)
    }

    pub fn attempt(&self, id: AttemptId) -> Option<&Attempt> {
        self.attempts.get(&id)
    }

    pub fn is_shunned(&self, job: JobId) -> bool {
        self.policy.is_shunned(job)
    }

    /// An earlier server's nodes may not have noticed yet that it has gone, or called again.
    pub fn expect_returns(&mut self) {
        self.nodes.expect_returns(self.now);
    }

    /// The job is not looked at until it is first `update`d.
    pub fn add(&mut self, id: JobId, results: Results) {
        self.nodes.watch(Requirement::of(&results.spec));
        self.turns.add(id);
        self.jobs.insert(id, Running { job: Job::new(id, results, self.manner), standing: Standing::default() });
    }

    /// Does something to a job, if it is running. That frees no node, so a job that has found none looks again only
    /// if it now has other tasks.
    pub fn update(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        let Some(Running { job, .. }) = self.jobs.get_mut(&id) else { return };
        let undecided = job.stage().undecided();
        change(job);
        self.carry_out(id);
        if self.turns.is_resting(id) || self.job(id).is_some_and(|job| job.stage().undecided() != undecided) {
            self.line_up(id);
        }
    }

    fn with_job<T>(&mut self, id: JobId, change: impl FnOnce(&mut Job, Cluster) -> T) -> Option<T> {
        let result = change(&mut self.jobs.get_mut(&id)?.job, Cluster { now: self.now, nodes: &self.nodes });
        self.follow_up(id);
        Some(result)
    }

    fn follow_up(&mut self, id: JobId) {
        self.carry_out(id);
        self.line_up(id);
    }

    /// Does what a change to a job has led to.
    fn carry_out(&mut self, id: JobId) {
        let Some(Running { job, .. }) = self.jobs.get_mut(&id) else { return };
        job.advance(Cluster { now: self.now, nodes: &self.nodes });
        job.store().move_effects(&mut self.effects);
        let has_ended = job.has_ended();
        if let Some(unwanted) = job.take_unwanted() {
            self.cancel(unwanted);
        }
        if has_ended {
            self.end(id);
        }
    }

    fn cancel(&mut self, unwanted: BTreeMap<AttemptId, Vec<TaskId>>) {
        for (attempt, tasks) in unwanted {
            if let Some((node, _)) = self.close(attempt, tasks.iter().copied(), Ending::Dropped) {
                self.send(node, ServerToCompute::Cancel { attempt, tasks });
            }
        }
    }

    fn line_up(&mut self, id: JobId) {
        match self.jobs.get(&id) {
            Some(Running { job, .. }) if job.stage().queues().is_empty() => self.turns.rest(id),
            Some(Running { standing, .. }) => self.turns.wake(id, standing.claim),
            None => {}
        }
    }

    fn end(&mut self, id: JobId) {
        let Some(Running { mut job, .. }) = self.jobs.remove(&id) else { return };
        self.turns.remove(id);
        self.policy.on_job_ended(id);
        if self.nodes.forget(job.nodes().requirement()) {
            self.policy.on_requirement_gone(job.nodes().requirement());
        }
        let (mut told, mut quiet_at) = (Vec::new(), job.quiet_at());
        for member in job.nodes().members() {
            if self.nodes.get_mut(member).is_some_and(|node| node.jobs.remove(&id)) {
                self.effects.push(Effect::ToNode(member, ServerToCompute::Release(id)));
                if self.nodes.get(member).is_some_and(|node| node.fetches) {
                    self.effects.push(Effect::Supply(member, Supply::Release(id)));
                }
                told.push(member);
            } else if self.nodes.may_return(self.now) {
                quiet_at = quiet_at.max(self.now + COMMANDS_STOP_WITHIN);
            }
        }
        if job.results().spec.work.runs_commands() {
            self.stopping.add(id, told, quiet_at);
        }
        for (_, node) in self.nodes.iter() {
            job.tallies().index_of(&node.name);
        }
        self.ended.push_back((id, job.into_remains()));
    }

    pub fn next_ended(&mut self) -> Option<(JobId, Remains)> {
        self.ended.pop_front()
    }

    pub fn move_effects(&mut self, to: &mut Vec<Effect>) {
        to.append(&mut self.effects);
    }

    pub fn send(&mut self, node: LinkId, message: ServerToCompute) {
        self.effects.push(Effect::ToNode(node, message));
    }

    pub fn expect(&mut self, newcomers: Newcomers) {
        self.nodes.newcomers = newcomers;
        self.review_jobs();
    }

    // What nodes say.

    pub fn on_opened(&mut self, link: LinkId) {
        self.nodes.arriving.insert(link);
    }

    pub fn on_message(&mut self, node: LinkId, message: ComputeToServer) {
        let cost = message.cost();
        let holds = |attempt| self.attempts.get(&attempt).is_some_and(|attempt: &Attempt| attempt.node == node);
        match message {
            ComputeToServer::Join(introduction) => self.on_join(node, &introduction),
            ComputeToServer::Draining => self.on_draining(node),
            ComputeToServer::Released(job) => self.stopping.on_released(job, node),
            ComputeToServer::Rejected(attempt) if holds(attempt) => self.on_rejected(attempt),
            ComputeToServer::Returned { attempt, tasks } if holds(attempt) => self.on_returned(attempt, tasks),
            ComputeToServer::Stalled { attempt, tasks } if holds(attempt) => self.on_stalled(attempt, tasks),
            ComputeToServer::Chunk(attempt, task, chunk) if holds(attempt) => {
                self.update(self.attempts[&attempt].job, |job| job.on_chunk(attempt, task, chunk));
            }
            ComputeToServer::Finished(attempt, report) => self.on_finished(attempt, node, &report),
            ComputeToServer::Credit(attempt, credit) if holds(attempt) => self.on_credit(attempt, credit),
            ComputeToServer::Order(order) if holds(order.attempt) => self.on_order(order),
            ComputeToServer::Fetching(it) => self.effects.push(Effect::Supply(node, Supply::Fetching(it))),
            // The attempt was cancelled while this was on its way.
            _ => {}
        }
        if let Some(credit) = self.nodes.get_mut(node).and_then(|node| node.owed.add(cost)) {
            self.effects.push(Effect::Store(Request::Credit { link: node.0, credit }));
        }
    }

    fn on_join(&mut self, id: LinkId, introduction: &Introduction) {
        self.nodes.arriving.remove(&id);
        if self.nodes.get(id).is_some() {
            return;
        }
        let earlier = self.nodes.iter().find(|(_, node)| node.instance == introduction.instance).map(|(id, _)| id);
        if let Some(earlier) = earlier {
            self.effects.push(Effect::HangUpOnNode(earlier));
            self.on_lost(earlier, "it has called again");
        }
        if self.nodes.iter().len() >= MOST_NODES {
            return self.send(id, ServerToCompute::Refused(format!("it has {MOST_NODES} nodes, which is its limit")));
        }
        let node = self.nodes.insert(id, introduction);
        tracing::info!("node {} joined, with {} threads", node.name, node.threads);
        self.policy.on_node(id, Some(node));
        self.review_jobs();
    }

    fn on_draining(&mut self, id: LinkId) {
        self.nodes.drain(id);
        self.policy.on_node(id, self.nodes.get(id));
        for job in self.nodes.get(id).into_iter().flat_map(|node| &node.jobs) {
            if let Some(Running { job, .. }) = self.jobs.get_mut(job) {
                job.on_node_leaving(id, &self.nodes);
            }
        }
    }

    pub fn on_lost(&mut self, id: LinkId, why: &str) {
        self.nodes.arriving.remove(&id);
        let Some(node) = self.nodes.get(id) else { return };
        if node.is_draining() && node.held == 0 {
            tracing::info!("node {} has left", node.name);
        } else {
            tracing::warn!("lost node {} ({why}); its {} tasks go to others", node.name, node.held);
        }
        let (attempts, mut threads) = (node.attempts.clone(), node.threads);
        self.nodes.expect_returns(self.now);
        self.on_draining(id);
        for Reservation { attempt, resources, .. } in attempts {
            let Some(lost) = self.attempts.get(&attempt) else { continue };
            // The oldest attempts were the ones on its threads.
            let was_running = lost.is_busy() && threads > 0;
            threads = threads.saturating_sub(resources.cpus as usize);
            self.interrupt(attempt, lost.tasks(), Interruption::NodeLost { was_running });
        }
        self.stopping.on_lost(id, self.now);
        self.nodes.remove(id);
        self.policy.on_node(id, None);
    }

    fn on_order(&mut self, Order { number, attempt: id, scope, tasks }: Order) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let (Some(node), Some(Running { job, .. })) = (self.nodes.get_mut(attempt.node), self.jobs.get(&attempt.job))
        else {
            return;
        };
        (attempt.fetches, node.fetches) = (true, true);
        self.policy.on_news(attempt.job, attempt.node, News::Fetches, self.now);
        self.policy.on_node(attempt.node, Some(node));
        self.turns.wake_waiting(WOKEN);
        let Results { spec, folder, inputs, .. } = job.results();
        let tasks = tasks.into_iter().filter(|&(task, _)| job.stage().is_with(task, id));
        let tasks = tasks.map(|(task, theirs)| (task, inputs.get(task.index()).cloned(), theirs)).collect();
        let ordered = Ordered { number, job: attempt.job, spec: spec.clone(), folder: folder.clone(), scope, tasks };
        self.effects.push(Effect::Supply(attempt.node, Supply::Order(ordered)));
    }

    fn on_rejected(&mut self, id: AttemptId) {
        let Attempt { job, node, .. } = self.attempts[&id];
        self.policy.on_news(job, node, News::Rejected, self.now);
        self.interrupt(id, self.attempts[&id].tasks(), Interruption::Rejected);
    }

    fn on_returned(&mut self, id: AttemptId, tasks: Vec<TaskId>) {
        let Attempt { job, node, .. } = self.attempts[&id];
        self.policy.on_news(job, node, News::Returned, self.now);
        self.interrupt(id, tasks, Interruption::Returned);
    }

    fn interrupt(&mut self, id: AttemptId, tasks: Vec<TaskId>, how: Interruption) {
        let Attempt { job, tally, .. } = self.attempts[&id];
        let end = if how == Interruption::Rejected { Ending::Rejected } else { Ending::Dropped };
        let Some((node, share)) = self.close(id, tasks.iter().copied(), end) else { return };
        let rejected = if how == Interruption::Rejected { share.len() as u64 } else { 0 };
        if let Some(node) = self.nodes.get_mut(node) {
            node.rejected += rejected;
        }
        self.with_job(job, |job, cluster| {
            if !matches!(how, Interruption::NodeLost { .. }) {
                let tally = &mut job.tallies().all[tally];
                tally.attempts -= share.len() as u64;
                tally.rejected += rejected;
            }
            for task in share.all() {
                job.on_interrupted(id, node, task, how, cluster);
            }
        });
    }

    fn on_stalled(&mut self, id: AttemptId, tasks: Vec<TaskId>) {
        let Attempt { job, node, .. } = self.attempts[&id];
        let tasks = self.change_attempt(id, |attempt, _| attempt.stall(tasks)).unwrap_or_default();
        self.totals.delayed += tasks.len() as u64;
        self.policy.on_news(job, node, News::Stalled { tasks: tasks.len() }, self.now);
        self.straggle(job, id, tasks, Pace::Stalled);
    }

    fn straggle(&mut self, job: JobId, attempt: AttemptId, tasks: Tasks, pace: Pace) {
        let tasks = if self.manner.backups { tasks } else { Tasks::new() };
        self.with_job(job, |job, cluster| {
            for task in tasks {
                job.on_straggling(attempt, task, pace, cluster);
            }
        });
    }

    fn on_finished(&mut self, id: AttemptId, node: LinkId, report: &Report) {
        let Some(&Attempt { job: job_id, is_reduce, .. }) = self.attempts.get(&id).filter(|it| it.node == node) else {
            return;
        };
        let reported = report.split().map(|(outcome, _)| outcome.task);
        let Some((_, share)) = self.close(id, reported, Ending::Reported(report)) else { return };
        let Some(Running { job, .. }) = self.jobs.get_mut(&job_id) else { return };
        let (completed, bytes) = job.on_report(id, node, report, Cluster { now: self.now, nodes: &self.nodes });
        // A task that failed, or was withdrawn, took an unknown part of the time.
        let measured = (!is_reduce && completed > 0 && completed == report.outcomes.len()).then(|| Measurement {
            tasks: completed,
            weight: total_weight(completed, bytes),
            took: report.took,
        });
        self.policy.on_news(job_id, node, News::Finished { prompt: share.prompt.len(), measured }, self.now);
        if let Some(node) = self.nodes.get_mut(node).filter(|_| !is_reduce) {
            node.completed += completed as u64;
            node.worked = (node.worked.0.saturating_add(report.took), node.worked.1 + report.outcomes.len() as u64);
        }
        self.follow_up(job_id);
    }

    // What an attempt reads.

    fn on_credit(&mut self, id: AttemptId, credit: usize) {
        if let Some(intake) = self.attempts.get_mut(&id).and_then(|attempt| attempt.intake.as_mut()) {
            intake.grant(credit);
        }
        self.feed(id);
    }

    pub fn on_read(&mut self, id: AttemptId, read: Result<Vec<u8>, String>) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let Attempt { job, node, is_reduce, intake: Some(ref mut intake), .. } = *attempt else { return };
        match intake.on_read(read) {
            Ok(bytes) => {
                if !bytes.is_empty() {
                    self.send(node, ServerToCompute::Input(id, bytes));
                }
                self.feed(id);
            }
            Err(error) if is_reduce => _ = self.with_job(job, |job, cluster| job.on_damage(&error, cluster.now)),
            Err(error) => {
                attempt.intake = None;
                self.send(node, ServerToCompute::InputLost(id, format!("the server cannot send its piece: {error}")));
            }
        }
    }

    fn feed(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let (Some(intake), Some(Running { job, .. })) = (&mut attempt.intake, self.jobs.get(&attempt.job)) else {
            return;
        };
        if intake.advance(job.results()) {
            self.effects.extend(intake.next_read(id, job.results()));
        } else {
            attempt.intake = None;
            self.effects.push(Effect::ToNode(attempt.node, ServerToCompute::Input(id, Vec::new())));
        }
    }

    // Assigning.

    /// Assigns all that can be assigned.
    pub fn dispatch(&mut self) {
        self.policy.begin_round();
        // A job that is waiting may have the better claim on whatever a ready one would take.
        if self.turns.has_woken() {
            self.turns.wake_waiting(WOKEN);
        }
        while let Some(id) = self.turns.take_next() {
            let is_stopping = self.is_stopping(id);
            let Some(Running { job, standing }) = self.jobs.get_mut(&id) else { break };
            if job.takers(&self.nodes).count() == 0 || job.is_paused(self.now) {
                continue;
            }
            let cluster = Cluster { now: self.now, nodes: &self.nodes };
            match if is_stopping { None } else { self.policy.place(job, *standing, cluster) } {
                Some(placement) => {
                    self.turns.served(id);
                    self.assign(id, &placement);
                    if placement.takes_last_room {
                        self.put_off(id);
                    } else {
                        self.follow_up(id);
                    }
                    self.turns.wake_waiting(usize::from(self.jobs.len() > WOKEN));
                }
                None => self.put_off(id),
            }
        }
    }

    /// No node has room for the job's queued tasks.
    fn put_off(&mut self, id: JobId) {
        self.carry_out(id);
        if self.job(id).is_some_and(|job| !job.stage().queues().is_empty()) {
            self.turns.wait(id);
        }
    }

    pub fn is_stopping(&self, job: JobId) -> bool {
        self.stopping.includes(job, self.now)
    }

    fn assign(&mut self, job_id: JobId, placement: &Placement) {
        let (link, cluster) = (placement.node, Cluster { now: self.now, nodes: &self.nodes });
        let (Some(Running { job, standing }), Some(node)) = (self.jobs.get_mut(&job_id), self.nodes.get(link)) else {
            return;
        };
        self.last_attempt.0 += 1;
        let id = self.last_attempt;
        let (attempt, assignment) = assigning::begin(id, job, placement, node, cluster);
        let Some(node) = self.nodes.get_mut(link) else { return };
        if node.jobs.insert(job_id) {
            self.effects.push(Effect::ToNode(link, ServerToCompute::Describe(job_id, job.results().spec.clone())));
        }
        self.effects.push(Effect::ToNode(link, ServerToCompute::Assign(assignment)));

        if attempt.rivals > 0 {
            self.totals.backups += attempt.held() as u64;
        }
        let news = News::Assigned { tasks: attempt.held(), are_fresh: placement.demand.is_fresh() };
        self.policy.on_news(job_id, link, news, self.now);
        follow_load(id, &attempt, Load::default(), standing, node, &mut *self.policy);
        self.attempts.insert(id, attempt);
    }

    /// Takes tasks off an attempt, and returns its node and those that it had. The job has yet to be told.
    fn close(
        &mut self,
        id: AttemptId,
        tasks: impl Iterator<Item = TaskId> + Clone,
        ending: Ending,
    ) -> Option<(LinkId, Share)> {
        let now = self.now;
        let (node, share) = self.change_attempt(id, |attempt, job| {
            let share = attempt.take(tasks);
            job.trace(attempt, &share, ending, now);
            (attempt.node, share)
        })?;
        ending.count(share.len(), &mut self.totals);
        Some((node, share))
    }

    /// The one way to change an attempt's tasks, so that the loads of its node and its job follow.
    fn change_attempt<T>(&mut self, id: AttemptId, change: impl FnOnce(&mut Attempt, &mut Job) -> T) -> Option<T> {
        let Entry::Occupied(mut entry) = self.attempts.entry(id) else { return None };
        let attempt = entry.get_mut();
        let (node, running) = (self.nodes.get_mut(attempt.node)?, self.jobs.get_mut(&attempt.job)?);
        let before = attempt.load();
        let result = change(attempt, &mut running.job);
        let next = follow_load(id, attempt, before, &mut running.standing, node, &mut *self.policy);
        if attempt.held() < before.held || (before.is_busy && !attempt.is_busy()) {
            self.turns.wake_waiting(WOKEN);
        }
        if attempt.held() == 0 {
            entry.swap_remove();
        }
        if let Some(next) = next.and_then(|next| self.attempts.get_mut(&next)) {
            next.began = self.now;
        }
        Some(result)
    }

    // Time.

    /// The duties that no event brings about. It looks at every job and attempt, a few times a second.
    pub fn tick(&mut self) {
        for id in self.overdue() {
            if let Some(attempt) = self.attempts.get_mut(&id) {
                attempt.is_overdue = true;
                let (job, tasks) = (attempt.job, attempt.prompt.clone());
                self.straggle(job, id, tasks, Pace::Overdue);
            }
        }
        self.stopping.review(self.now);
        self.review_jobs();
    }

    fn overdue(&self) -> BTreeSet<AttemptId> {
        let impatient = |job: &&Job| self.policy.looks_for_overdue(job);
        if !self.jobs().any(|job| impatient(&job)) {
            return BTreeSet::new();
        }
        let is_overdue = |attempt: &Attempt| {
            let job = self.job(attempt.job).filter(impatient);
            job.is_some_and(|job| self.now - attempt.since > self.policy.patience(job, attempt))
        };
        let suspects = self.attempts.iter().filter(|(_, attempt)| attempt.is_busy() && !attempt.is_overdue);
        suspects.filter(|(_, attempt)| is_overdue(attempt)).map(|(&id, _)| id).collect()
    }

    fn review_jobs(&mut self) {
        for id in Vec::from_iter(self.jobs.keys().copied()) {
            self.with_job(id, Job::review);
        }
    }

    /// Panics if the books do not add up.
    pub fn check_invariants(&self) {
        for (&id, attempt) in &self.attempts {
            let stage = self.jobs[&attempt.job].job.stage();
            assert!(
                attempt.held() > 0 && attempt.tasks().iter().all(|&task| stage.is_with(task, id)),
                "{id:?} is stray"
            );
        }
        for (id, node) in self.nodes.iter() {
            let attempts = || self.attempts.iter().filter(|(_, attempt)| attempt.node == id);
            assert!(
                BTreeSet::from_iter(attempts().map(|(id, _)| id))
                    .into_iter()
                    .eq(node.attempts.iter().map(|it| &it.attempt))
            );
            assert_eq!(node.held, attempts().map(|(_, attempt)| attempt.held()).sum::<usize>());
            let needs = |(_, attempt): (_, &Attempt)| attempt.needs;
            assert_eq!(node.reserved, attempts().filter(|(_, attempt)| attempt.is_busy()).map(needs).sum());
        }
        for (&id, Running { job, standing }) in &self.jobs {
            let attempts = || self.attempts.values().filter(|attempt| attempt.job == id);
            assert_eq!(standing.busy, attempts().filter(|attempt| attempt.is_busy()).count());
            assert_eq!(job.stage().running(), attempts().flat_map(Attempt::tasks).collect::<BTreeSet<_>>().len());
            job.stage().check_invariants(job.takers(&self.nodes), self.now);
        }
    }
}

/// Tells all who keep count that an attempt's load has changed. Returns the attempt that gets its thread, if any.
fn follow_load(
    id: AttemptId,
    attempt: &Attempt,
    before: Load,
    standing: &mut Standing,
    node: &mut Node,
    policy: &mut dyn Policy,
) -> Option<AttemptId> {
    standing.follow(attempt, before);
    let next = node.follow(id, attempt, before);
    policy.on_node(attempt.node, Some(node));
    next
}
