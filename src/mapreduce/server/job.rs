//! One running job: which stage it is at, what follows from each result, and how it ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::attempts::{Attempt, Share};
use super::cluster::Cluster;
use super::feed::ReadError;
use super::halt::Halt;
use super::history::{History, Live, NODES_LOST, Pace, Setback, SetbackKind};
use super::intake::Intake;
use super::job_nodes::{Exclusion, JobNodes, Takers};
use super::job_store::JobStore;
use super::map_record::MapResult;
use super::mistakes;
use super::nodes::{Nodes, Requirement};
use super::portion::Portion;
use super::queue::Demand;
use super::rate::Rate;
use super::reduction::{self, Reduction};
use super::remains::{Remains, Stop};
use super::results::Results;
use super::source::Source;
use super::stage::{Stage, StageKind};
use super::stopping::COMMANDS_STOP_WITHIN;
use super::tallies::Tallies;
use super::traces::{Ending, Stretch};
use crate::machine::LinkId;
use crate::messages::Time;
use crate::messages::mapreduce::{
    AttemptId, Chunk, Failure, InputPage, JobId, Outcome, Payload, Reduce, Repeats, Report, Stream, TaskId, TaskRun,
};
use crate::store::records::{Blob, Completed, Entry, FileName, Returned};
use crate::work::piece::Kept;
use crate::work::{Fingerprint, TaskError};

const MOST_REPAIRS: u32 = 5;

/// What the policy and the server ask of every job.
#[derive(Clone, Copy)]
pub struct Manner {
    pub backups: bool,
    pub largest_first: bool,
    pub file_for_each_task: bool,
    /// Whether the journal must know which tasks have started.
    pub notes_starts: bool,
}

/// How an attempt lost a task without running it to its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Interruption {
    Rejected,
    Returned,
    NodeLost { was_running: bool },
}

pub struct Job {
    id: JobId,
    manner: Manner,
    results: Results,
    stage: Stage,
    /// Once the maps are done.
    reduction: Option<Reduction>,
    nodes: JobNodes,
    source: Source,
    store: JobStore,
    /// The winning attempts whose files have yet to land, each with its node's name. They are noted only then.
    landing: BTreeMap<TaskId, (Arc<str>, Completed)>,
    is_verifying: bool,
    repairs: u32,
    /// The attempts that can no longer win these tasks, and have yet to be told.
    unwanted: BTreeMap<AttemptId, Vec<TaskId>>,
    /// No task starts before this, since an earlier attempt may still be running.
    paused_until: Time,
    not_run: usize,
    halt: Halt,
    rate: Rate,
    stop: Option<Stop>,
    left_running: bool,
}

impl Job {
    /// Queues the tasks that are open, and has the outputs of the others checked.
    pub fn new(id: JobId, mut results: Results, manner: Manner) -> Self {
        results.timeline.clear();
        let mut job = Self {
            id,
            manner,
            stage: Stage::new(StageKind::Map, results.spec.map_rules()),
            reduction: None,
            nodes: JobNodes::new(Requirement::of(&results.spec)),
            store: JobStore::new(id, results.folder.clone(), results.unused_file),
            source: Source::of(&results),
            landing: BTreeMap::new(),
            is_verifying: false,
            repairs: 0,
            unwanted: BTreeMap::new(),
            paused_until: Time::ZERO,
            not_run: 0,
            rate: Rate::default(),
            halt: Halt::of(&results),
            stop: None,
            left_running: false,
            results,
        };
        job.queue_open((0..job.results.inputs.len() as u32).map(TaskId));
        if job.results.completed > 0 {
            job.verify();
        }
        job
    }

    pub fn id(&self) -> JobId {
        self.id
    }

    pub fn results(&self) -> &Results {
        &self.results
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    pub fn nodes(&self) -> &JobNodes {
        &self.nodes
    }

    pub fn rate(&self) -> &Rate {
        &self.rate
    }

    pub fn takers<'a>(&'a self, nodes: &'a Nodes) -> Takers<'a> {
        self.nodes.takers(nodes)
    }

    /// A reduce task has no size of its own.
    pub fn size(&self, task: TaskId) -> u64 {
        self.results.inputs.get(task.index()).map_or(0, |input| input.size)
    }

    pub fn is_accepted(&self) -> bool {
        self.source.is_accepted
    }

    pub fn lacks_inputs(&self) -> bool {
        !self.source.is_sealed
    }

    /// The offset of the inputs that it is ready for.
    pub fn wants_inputs(&self, nodes: &Nodes) -> Option<usize> {
        self.source.wanted(&self.results, self.seats(nodes))
    }

    /// How many of its tasks could run at once.
    fn seats(&self, nodes: &Nodes) -> usize {
        nodes.threads() / (self.results.spec.needs.cpus as usize).max(1)
    }

    /// While it is, its outputs may be replaced.
    pub fn is_verifying(&self) -> bool {
        self.is_verifying
    }

    pub fn pause_until(&mut self, time: Time) {
        self.paused_until = self.paused_until.max(time);
    }

    pub fn is_paused(&self, now: Time) -> bool {
        now < self.paused_until
    }

    /// Until then, a node that we cannot reach may be running one of its commands.
    pub fn quiet_at(&self) -> Time {
        self.paused_until.max(self.stage.quarantined_until().unwrap_or_default())
    }

    // The source.

    pub fn add_inputs(&mut self, page: InputPage, now: Time) {
        if !self.source.wants(&page) || self.stop.is_some() {
            return;
        }
        if let Err(error) = self.source.add(&page, now) {
            return self.stop(Stop::Failed(error.to_string()));
        }
        self.store.note(Entry::Inputs(page.inputs));
        if page.is_last {
            self.store.note(Entry::Sealed);
        }
        self.store.flush();
    }

    pub fn on_accepted(&mut self) {
        self.source.is_accepted = true;
    }

    /// A client has been sent the outputs up to this place.
    pub fn on_delivered(&mut self, place: usize) {
        for place in self.source.deliver(place) {
            if let Some(MapResult::Done { output }) = self.results.in_delivery_order(place)
                && !output.is_empty()
            {
                self.store.remove(output.file);
            }
        }
    }

    pub fn refuse(&mut self) {
        self.stop(Stop::Refused);
        self.stop = Some(Stop::Refused);
    }

    fn queue_open(&mut self, tasks: impl Iterator<Item = TaskId>) {
        // Output that is printed as it comes must come in order.
        let largest_first =
            self.manner.largest_first && (self.results.spec.reduce().is_some() || self.results.spec.is_unordered);
        for task in tasks.filter(|&task| self.results.is_open(task)) {
            // Sizes within a few percent count as equal, so that like files keep their order on disk.
            let rank = (self.results.inputs[task.index()].size as f32 + 12_000.0).to_bits() >> 20;
            self.stage.add(task, if largest_first { rank } else { 0 });
        }
    }

    // Attempts.

    pub fn peek(&mut self, demand: &Demand, cluster: Cluster) -> Option<TaskId> {
        self.stage.peek(demand, self.nodes.takers(cluster.nodes), cluster.now)
    }

    /// Gives the task that `peek` found to an attempt. Returns how many others it has.
    pub fn start(&mut self, demand: &Demand, task: TaskId, attempt: AttemptId, node: LinkId, since: Time) -> usize {
        self.rate.on_started(since);
        let untried = History { size: self.size(task), attempts: self.results.attempts(task), ..History::default() };
        let rivals = self.stage.start(demand, task, untried, Live { attempt, node, since, pace: Pace::Normal });
        if self.stage.kind == StageKind::Map {
            if self.manner.notes_starts {
                self.store.note(Entry::Started(vec![task]));
            }
            if let Some(upcoming) = self.stage.queues().upcoming() {
                self.results.look_ahead(upcoming);
            }
        }
        rivals
    }

    /// Returns the node's place among the tallies.
    pub fn enrol(&mut self, node: LinkId, name: &str) -> usize {
        self.nodes.enrol(node, || self.results.tallies.index_of(name))
    }

    pub fn tallies(&mut self) -> &mut Tallies {
        &mut self.results.tallies
    }

    pub fn trace(&mut self, attempt: &Attempt, share: &Share, ending: Ending, now: Time) {
        let stretch = Stretch::of(attempt, self.results.submitted, now);
        stretch.of_ended(share, ending, |trace| self.results.trace(trace));
    }

    /// The task's payload, and what it may ask to be sent.
    pub fn payload(&self, task: TaskId) -> (Payload, Option<Box<Intake>>) {
        if let Some(input) = self.results.inputs.get(task.index()) {
            return (Payload::Input(input.clone()), Intake::of_map(task, input).map(Box::new));
        }
        let portion = &self.portions()[self.reducer(task)];
        let intake = Intake::of_portion(portion.clone(), self.results.spec.has_output_header);
        (reduction::payload(portion, &self.results), Some(intake.into()))
    }

    pub fn on_chunk(&mut self, attempt: AttemptId, task: TaskId, chunk: Chunk) {
        if self.stage.is_with(task, attempt) {
            self.store.on_chunk(attempt, task, chunk);
        }
    }

    pub fn on_straggling(&mut self, attempt: AttemptId, task: TaskId, pace: Pace, cluster: Cluster) {
        self.stage.set_pace(task, attempt, pace);
        // A backup that stalls only holds a slot. It makes way for another.
        if pace == Pace::Stalled && self.stage.live(task).iter().filter(|live| live.pace != Pace::Overdue).count() > 1 {
            self.stage.end(task, attempt);
            self.unwanted.entry(attempt).or_default().push(task);
        }
        self.reconsider(task, cluster);
    }

    pub fn on_interrupted(
        &mut self,
        attempt: AttemptId,
        node: LinkId,
        task: TaskId,
        how: Interruption,
        cluster: Cluster,
    ) {
        self.store.discard(attempt, task);
        let repeats = self.stage.rules.repeats;
        let Some(history) = self.stage.end(task, attempt) else { return };
        match how {
            Interruption::Rejected => (history.last_refusal, history.attempts) = (Some(node), history.attempts - 1),
            Interruption::Returned => history.attempts -= 1,
            Interruption::NodeLost { was_running } => {
                if repeats != Repeats::Harmless {
                    history.quarantined_until = cluster.now + COMMANDS_STOP_WITHIN;
                }
                if was_running {
                    let why = format!("{NODES_LOST} nodes were lost while they ran it");
                    history.setbacks.push(cluster.setback(SetbackKind::Lost, node, why, Completed::bare(task)));
                }
            }
        }
        self.reconsider(task, cluster);
    }

    /// Returns how many tasks it completed, and their size.
    pub fn on_report(&mut self, attempt: AttemptId, node: LinkId, report: &Report, cluster: Cluster) -> (usize, u64) {
        let mut completed = Vec::with_capacity(report.outcomes.len());
        let (mut count, mut bytes, mut started, mut previous) =
            (0, 0u64, cluster.now.saturating_sub(report.took), None);
        for (outcome, tails) in report.split() {
            if let Some(Ok(took)) = previous.replace(outcome.seconds).map(Duration::try_from_secs_f32) {
                started = started.saturating_add(took).min(cluster.now);
            }
            if let Some(history) = self.stage.history(outcome.task).filter(|history| history.is_with(attempt)) {
                let History { attempts, size, .. } = *history;
                let ended = self.keep(attempt, outcome, tails, (attempts, started));
                match &outcome.error {
                    None => {
                        (count, bytes) = (count + 1, bytes.saturating_add(size));
                        completed.extend(self.complete(attempt, node, ended, cluster));
                    }
                    Some(error) => self.on_error(attempt, node, ended, error, cluster),
                }
            }
        }
        if count > 0 {
            self.nodes.on_completed(node);
        }
        if !completed.is_empty() {
            self.note_done(cluster.name_of(node), completed);
        }
        (count, bytes)
    }

    fn note_done(&mut self, node: Arc<str>, tasks: Vec<Completed>) {
        match tasks[..] {
            [done] if self.is_reduce(done.task) => self.on_reduced(done),
            _ => self.store.note(Entry::Done { node, tasks }),
        }
    }

    fn note_failed(&mut self, node: Arc<str>, why: String, attempt: Completed) {
        if self.is_reduce(attempt.task) {
            let step = match self.portions().len() {
                count @ 2.. => format!("reducer {} of {count}", self.reducer(attempt.task) + 1),
                _ => "the sort or reduce step".into(),
            };
            self.store.note(Entry::ReduceErrors(attempt.errors));
            return self.stop(Stop::Failed(format!("{step} failed on {node}: {why}")));
        }
        tracing::debug!("job {}: task {} failed on {node}: {why}", self.id, attempt.task.number());
        self.halt.on_failure();
        self.store.note(Entry::Failed { node, error: why, attempt: attempt.into() });
    }

    pub fn on_landed(&mut self, task: TaskId, landed: Result<Option<Fingerprint>, String>) {
        let Some((node, done)) = self.landing.remove(&task) else { return };
        match landed {
            Ok(inputs) => self.note_done(node, vec![Completed { inputs: inputs.unwrap_or(done.inputs), ..done }]),
            Err(why) => self.note_failed(node, why, done),
        }
        if self.stop.is_some() {
            self.store.flush();
        }
    }

    /// Stores the rest of what an attempt wrote.
    fn keep(
        &mut self,
        attempt: AttemptId,
        outcome: &Outcome,
        [output, errors]: [&[u8]; 2],
        (attempts, started): (u32, Time),
    ) -> Completed {
        let (task, is_result) = (outcome.task, outcome.error.is_none());
        let file_for_each = self.manner.file_for_each_task || self.results.spec.is_fleeting;
        let alone = self.stage.kind == StageKind::Reduce || (file_for_each && !output.is_empty());
        let output = self.store.keep((attempt, task, Stream::Output), output, alone && is_result);
        let errors = self.store.keep((attempt, task, Stream::Errors), errors, false);
        let (usage, inputs) = outcome.command.unzip();
        let run = TaskRun { attempts, started, seconds: outcome.seconds, usage };
        Completed { task, output, errors, run, inputs: inputs.unwrap_or_default() }
    }

    pub fn attempts(&self, task: TaskId) -> u32 {
        self.stage.history(task).map_or_else(|| self.results.attempts(task), |history| history.attempts)
    }

    /// What a running attempt has sent so far.
    pub fn written(&self, attempt: AttemptId, task: TaskId) -> [Blob; 2] {
        [Stream::Output, Stream::Errors].map(|stream| self.store.arriving((attempt, task, stream)))
    }

    /// Nothing if its files must land first.
    fn complete(&mut self, attempt: AttemptId, winner: LinkId, done: Completed, cluster: Cluster) -> Option<Completed> {
        let task = done.task;
        for Setback { node, why, .. } in self.decide(task, Some(attempt), cluster.now)?.of_kind(SetbackKind::Unable) {
            let name = self.results.inputs.get(task.index()).map(|input| self.results.spec.name_of(task, input));
            let why = name.map_or_else(|| why.clone(), |name| format!("{name}: {why}"));
            self.nodes.strike(*node, why, cluster.nodes, cluster.now);
        }
        let Some(files) = self.store.keep_files(attempt, task) else { return Some(done) };
        let Results { spec, folder, inputs, .. } = &self.results;
        let input = inputs.get(task.index()).cloned();
        self.store.land(Returned { job: self.id, spec: spec.clone(), folder: folder.clone(), task, input, files });
        self.landing.insert(task, (cluster.name_of(winner), done));
        None
    }

    fn on_error(&mut self, attempt: AttemptId, node: LinkId, ended: Completed, error: &TaskError, cluster: Cluster) {
        let task = ended.task;
        self.store.discard(attempt, task);
        let Some(history) = self.stage.end(task, attempt) else { return };
        let (why, Cluster { nodes, now }) = (error.to_string(), cluster);
        match error {
            TaskError::Declined(_) => self.nodes.exclude(node, Exclusion::Declined(why), nodes, now),
            TaskError::Unfit(_) => self.nodes.exclude(node, Exclusion::Unfit(why), nodes, now),
            TaskError::Unable(_) => history.setbacks.push(cluster.setback(SetbackKind::Unable, node, why, ended)),
            TaskError::NotRun(_) | TaskError::Failed(_) => {
                self.not_run += usize::from(matches!(error, TaskError::NotRun(_)) && history.setbacks.is_empty());
                history.last_refusal = Some(node);
                history.setbacks.push(cluster.setback(SetbackKind::Failed, node, why, ended));
            }
        }
        self.reconsider(task, cluster);
    }

    fn reconsider(&mut self, task: TaskId, cluster: Cluster) {
        self.stage.reconsider(task, self.nodes.takers(cluster.nodes), cluster.now);
    }

    /// All its attempts but the winner have lost.
    fn decide(&mut self, task: TaskId, winner: Option<AttemptId>, now: Time) -> Option<History> {
        let history = self.stage.decide(task)?;
        self.rate.on_ended(now);
        for live in history.live.iter().filter(|live| Some(live.attempt) != winner) {
            self.withdraw(live.attempt, task);
        }
        Some(history)
    }

    fn withdraw(&mut self, attempt: AttemptId, task: TaskId) {
        self.store.discard(attempt, task);
        self.unwanted.entry(attempt).or_default().push(task);
    }

    fn give_up(&mut self, task: TaskId, Setback { node_name: node, why, mut attempt, .. }: Setback, now: Time) {
        attempt.run.attempts = self.attempts(task);
        if self.decide(task, None, now).is_some() {
            self.note_failed(node, why, attempt);
        }
    }

    pub fn on_node_leaving(&mut self, node: LinkId, nodes: &Nodes) {
        self.nodes.on_leaving(node, nodes);
    }

    pub fn review(&mut self, cluster: Cluster) {
        self.nodes.review(cluster.nodes, cluster.now);
        self.stage.review(self.nodes.takers(cluster.nodes), cluster.now);
    }

    /// Nothing if there are none.
    pub fn take_unwanted(&mut self) -> Option<BTreeMap<AttemptId, Vec<TaskId>>> {
        (!self.unwanted.is_empty()).then(|| std::mem::take(&mut self.unwanted))
    }

    // The store.

    pub fn store(&mut self) -> &mut JobStore {
        &mut self.store
    }

    pub fn on_noted(&mut self, entries: Vec<Entry>) {
        let (known, mut reopened) = (self.results.inputs.len() as u32, Vec::new());
        for entry in entries {
            match &entry {
                Entry::Damaged(tasks) => {
                    reopened.extend(tasks.iter().filter(|&&task| !self.results.is_open(task)));
                    self.is_verifying = false;
                }
                Entry::Done { tasks, .. } if self.results.spec.is_paced => self.drop_pieces(tasks),
                Entry::Failed { attempt, .. } if self.results.spec.is_fleeting => self.drop_pieces(&[**attempt]),
                // These are made from the results, and not the other way round.
                Entry::Timeline { .. } => continue,
                _ => {}
            }
            self.results.apply(entry);
        }
        if self.stop.is_none() {
            self.queue_open(reopened.into_iter().chain((known..self.results.inputs.len() as u32).map(TaskId)));
        }
    }

    fn drop_pieces(&mut self, tasks: &[Completed]) {
        for Completed { task, .. } in tasks {
            let piece = self.results.inputs.get(task.index()).and_then(|input| input.piece.as_ref());
            if piece.is_some_and(|piece| matches!(piece.kept, Kept::Stored(_))) {
                self.store.remove(FileName::Piece(*task));
            }
        }
    }

    pub fn on_unwritable(&mut self, why: String) {
        // A result that was not stored is none.
        if matches!(self.stop, Some(Stop::Finished(_))) {
            self.stop = None;
        }
        self.stop(Stop::Failed(why));
    }

    /// Finds out which outputs are damaged, so that their tasks can be done again.
    pub fn on_damage(&mut self, error: &ReadError, now: Time) {
        if self.is_verifying || self.stop.is_some() {
            return;
        }
        self.repairs += 1;
        if self.repairs > MOST_REPAIRS {
            return self.stop(Stop::Failed(format!("{error}, time after time; is {} sound?", self.results.folder)));
        }
        self.reduction = None;
        if self.stage.kind == StageKind::Reduce {
            if self.stage.rules.repeats == Repeats::Avoided && self.stage.undecided() > 0 {
                self.pause_until(now + COMMANDS_STOP_WITHIN);
            }
            self.abandon_stage();
            self.stage = Stage::new(StageKind::Map, self.results.spec.map_rules());
        }
        self.verify();
    }

    fn verify(&mut self) {
        self.is_verifying = true;
        self.store.verify(self.results.outputs().collect());
    }

    pub fn on_verified(&mut self, damaged: Result<Vec<(TaskId, Blob)>, String>) {
        let is_current =
            |&(task, blob): &(TaskId, Blob)| self.results.result(task) == Some(MapResult::Done { output: blob });
        match damaged.map(|damaged| Vec::from_iter(damaged.into_iter().filter(is_current).map(|(task, _)| task))) {
            _ if !self.is_verifying || self.stop.is_some() => {}
            Err(why) => self.stop(Stop::Failed(why)),
            Ok(tasks) if tasks.is_empty() => self.is_verifying = false,
            Ok(tasks) => {
                tracing::warn!(
                    "job {}: {} results are missing or damaged; their tasks run again",
                    self.id,
                    tasks.len()
                );
                self.store.note(Entry::Damaged(tasks));
                self.store.flush();
            }
        }
    }

    // The reduce stage.

    fn is_reduce(&self, task: TaskId) -> bool {
        task.index() >= self.results.inputs.len()
    }

    fn reducer(&self, task: TaskId) -> usize {
        task.index() - self.results.inputs.len()
    }

    fn portions(&self) -> &[Arc<Portion>] {
        self.reduction.as_ref().map_or(&[], Reduction::portions)
    }

    fn reduce_by(&mut self, reduction: Reduction) {
        self.stage = Stage::new(StageKind::Reduce, self.results.spec.reduce_rules());
        for reducer in 0..self.reduction.insert(reduction).portions().len() {
            self.stage.add(TaskId((self.results.inputs.len() + reducer) as u32), 0);
        }
        self.nodes.readmit_all();
    }

    pub fn on_divided(&mut self, portions: Result<Vec<Vec<Blob>>, String>, now: Time) {
        match portions {
            _ if self.stop.is_some() || !matches!(self.reduction, Some(Reduction::Dividing)) => {}
            Ok(portions) => self.reduce_by(Reduction::of_portions(portions.into_iter().map(Portion::Blobs))),
            Err(why) => self.on_damage(&ReadError::Unreadable(why), now),
        }
    }

    fn on_reduced(&mut self, done: Completed) {
        self.store.note(Entry::ReduceErrors(done.errors));
        let reducer = self.reducer(done.task);
        if let Some(reduction) = self.reduction.as_mut().filter(|_| self.stop.is_none())
            && let Some(result) = reduction.on_output(reducer, done.output, &self.results, &mut self.store)
        {
            self.stop(Stop::Finished(Some(result)));
        }
    }

    pub fn on_joined(&mut self, file: FileName, joined: Result<Blob, String>) {
        if matches!(self.reduction, Some(Reduction::Joining(ours)) if ours == file) {
            self.stop(joined.map_or_else(Stop::Failed, |result| Stop::Finished(Some(result))));
        }
    }

    // Stages, and the end.

    /// Does whatever is due. It is called after anything has happened to the job.
    pub fn advance(&mut self, cluster: Cluster) {
        while let Some((task, setback)) = self.stage.next_hopeless() {
            self.give_up(task, setback, cluster.now);
        }
        if self.halt.is_due() && self.stage.undecided() > self.stage.running() {
            self.paused_until = self.quiet_at();
            self.stage.drop_waiting(self.nodes.takers(cluster.nodes), cluster.now);
            self.halt.on_tasks_dropped();
        }
        if self.stop.is_some() {
            return;
        }
        if let Some(why) = self.why_end_early(cluster) {
            self.stop(Stop::Failed(why));
        } else if self.stage.undecided() == 0 && self.reduction.is_none() && !self.awaits_store() {
            self.end_maps(cluster.nodes);
        }
    }

    /// No task will ever succeed, or no more may start.
    fn why_end_early(&self, cluster: Cluster) -> Option<String> {
        let (has_tasks, is_idle) = (self.stage.undecided() > 0, self.stage.running() == 0);
        match mistakes::in_line(self.not_run, self.results.completed).filter(|_| has_tasks) {
            None if is_idle && has_tasks => mistakes::in_nodes(&self.nodes, cluster),
            None if is_idle => self.halt.reason(&self.results.spec, &self.source, cluster.now),
            mistake => mistake,
        }
    }

    fn awaits_store(&self) -> bool {
        !self.source.is_accepted || self.is_verifying || !self.landing.is_empty()
    }

    fn end_maps(&mut self, nodes: &Nodes) {
        match self.results.spec.reduce() {
            _ if self.results.has_open_maps() => self.store.flush(),
            None => self.stop(Stop::Finished(None)),
            Some(Reduce::AllInOrder | Reduce::ByKey(_)) if self.results.failed > 0 => {
                self.stop(Stop::Failed("the reduce command was not run, because tasks failed".into()));
            }
            Some(reduce) => {
                let reduction = Reduction::begin(reduce, &self.results, self.seats(nodes), &mut self.store);
                self.reduce_by(reduction);
            }
        }
    }

    /// The first reason stands.
    pub fn stop(&mut self, stop: Stop) {
        if self.stop.is_some() {
            return;
        }
        self.paused_until = self.quiet_at();
        self.left_running = self.stage.undecided() > 0 && self.results.spec.work.runs_commands();
        self.abandon_stage();
        if matches!(stop, Stop::Cancelled) {
            for notice in std::mem::take(&mut self.results.before_retry.1) {
                if let Some(Failure { task, node, error, .. }) = notice.failure
                    && !self.landing.contains_key(&task)
                    && let Some((_, attempt)) = self.results.latest(task)
                {
                    self.store.note(Entry::Failed { node: node.into(), error, attempt: attempt.into() });
                }
            }
        }
        self.stop = Some(stop);
        self.store.flush();
    }

    fn abandon_stage(&mut self) {
        let mut attempts = self.stage.abandon();
        attempts.sort_unstable_by_key(|&(task, live)| (live.attempt, task));
        for (task, live) in attempts {
            self.withdraw(live.attempt, task);
        }
    }

    /// It has stopped, and the journal has caught up with it.
    pub fn has_ended(&self) -> bool {
        self.stop.is_some() && self.landing.is_empty() && self.store.is_flushed()
    }

    pub fn into_remains(self) -> Remains {
        Remains::new(self.stop.unwrap_or(Stop::Cancelled), self.results, self.nodes.warnings(), self.left_running)
    }
}
