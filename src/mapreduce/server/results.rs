//! A job as its journal entries leave it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::map_record::{MapRecord, MapResult};
use super::tallies::Tallies;
use crate::messages::Time;
use crate::messages::mapreduce::{
    Changes, Failure, Input, JobSpec, LISTED, RECENT_TRACES, RetryId, TaskId, TaskRun, Trace,
};
use crate::store::records::{Blob, Completed, Entry, FileName};
use crate::work::path::BytePath;
use crate::work::prefetch;
use crate::work::process::Usage;

/// What a [`MapRecord`] lacks of an attempt, since few tasks of a ranking have it.
#[derive(Clone, Copy, Default)]
struct More {
    usage: Option<Usage>,
    failed_output: Blob,
    errors: Blob,
}

/// Something to tell a client as soon as it is known: a task's standard error, its failure, or both.
pub struct Notice {
    pub errors: Blob,
    pub failure: Option<Failure>,
    /// A retry will make it again, or make it untrue.
    is_provisional: bool,
}

pub struct Results {
    pub spec: Arc<JobSpec>,
    pub folder: BytePath,
    pub submitted: Time,
    pub inputs: Vec<Input>,
    pub is_sealed: bool,
    /// One for each input.
    maps: Vec<MapRecord>,
    /// It goes only as far as it must.
    more: Vec<Option<Box<More>>>,
    /// The tasks that are done, in the order in which they were.
    pub finishing_order: Vec<TaskId>,
    pub completed: usize,
    pub failed: usize,
    /// In the order in which they happened.
    pub notices: Vec<Notice>,
    /// The notice of each task that has failed.
    failure_notices: BTreeMap<TaskId, usize>,
    /// The tasks that took longest, slowest first, with their seconds.
    slowest: Vec<(f32, TaskId)>,
    pub tallies: Tallies,
    pub timeline: VecDeque<Trace>,
    pub retries: Vec<RetryId>,
    /// What the latest retry set aside, which stands again if it is cancelled.
    pub before_retry: (Option<Blob>, Vec<Notice>),
    /// Above the number of every file that an entry names.
    pub unused_file: u64,
}

impl Results {
    /// Nothing if the entries are not a job's.
    pub fn replay(entries: Vec<Entry>) -> Option<Self> {
        let mut entries = entries.into_iter();
        let Some(Entry::Submitted { spec, folder, at }) = entries.next() else { return None };
        let mut results = Self::new(spec, folder, at);
        for entry in entries {
            results.apply(entry);
        }
        Some(results)
    }

    pub fn new(spec: Arc<JobSpec>, folder: BytePath, submitted: Time) -> Self {
        Self {
            spec,
            folder,
            submitted,
            inputs: Vec::new(),
            is_sealed: false,
            maps: Vec::new(),
            more: Vec::new(),
            finishing_order: Vec::new(),
            completed: 0,
            failed: 0,
            notices: Vec::new(),
            failure_notices: BTreeMap::new(),
            slowest: Vec::new(),
            tallies: Tallies::default(),
            timeline: VecDeque::new(),
            retries: Vec::new(),
            before_retry: (None, Vec::new()),
            unused_file: 1,
        }
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Submitted { .. } | Entry::Started(_) => {}
            Entry::Inputs(mut inputs) => {
                // A journal gives them back in one entry, which is too large to copy.
                if self.inputs.is_empty() {
                    std::mem::swap(&mut self.inputs, &mut inputs);
                }
                self.inputs.extend(inputs);
                self.maps.resize(self.inputs.len(), MapRecord::default());
            }
            Entry::Sealed => self.is_sealed = true,
            Entry::Done { node, tasks } => {
                let node = self.tallies.index_of(&node);
                for done in tasks {
                    if matches!(self.result(done.task), Some(MapResult::Open | MapResult::Failed)) {
                        self.finishing_order.push(done.task);
                    }
                    self.record(&done, node, MapResult::Done { output: done.output });
                    self.rank_by_time(done.task, done.run.seconds);
                    self.notify(Notice { errors: done.errors, failure: None, is_provisional: false });
                }
            }
            Entry::Failed { node, error, attempt } if self.is_open(attempt.task) => {
                let Completed { task, errors, .. } = *attempt;
                let tally = self.tallies.index_of(&node);
                self.record(&attempt, tally, MapResult::Failed);
                let path = self.spec.name_of(task, &self.inputs[task.index()]);
                let failure = Failure { task, path, node: node.to_string(), error };
                self.failure_notices.insert(task, self.notices.len());
                self.notify(Notice { errors, failure: Some(failure), is_provisional: true });
            }
            Entry::Failed { .. } => {}
            Entry::ReduceErrors(errors) => self.notify(Notice { errors, failure: None, is_provisional: true }),
            Entry::Damaged(tasks) => self.open_again(tasks),
            Entry::Retried { id, at, changes, result } => {
                self.retries.push(id);
                self.submitted = at;
                self.reopen(&changes, result);
            }
            Entry::Timeline { offset, traces } => {
                self.timeline.truncate(offset);
                self.timeline.extend(traces);
            }
        }
    }

    fn reopen(&mut self, changes: &Changes, result: Option<Blob>) {
        Arc::make_mut(&mut self.spec).change(changes);
        for &(task, size, fingerprint) in &changes.mended {
            if let Some(input) = self.inputs.get_mut(task.index()) {
                (input.size, input.fingerprint) = (size, fingerprint);
            }
        }
        let set_aside = Vec::from_iter(self.notices.extract_if(.., |notice| notice.is_provisional));
        self.open_again(set_aside.iter().filter_map(|notice| Some(notice.failure.as_ref()?.task)));
        self.failure_notices.clear();
        self.before_retry = (result, set_aside);
    }

    fn open_again(&mut self, tasks: impl IntoIterator<Item = TaskId>) {
        for task in tasks {
            self.set(task, MapResult::Open);
        }
        if self.finishing_order.len() > self.completed {
            self.finishing_order.retain(|task| self.maps[task.index()].result() != MapResult::Open);
        }
    }

    fn rank_by_time(&mut self, task: TaskId, seconds: f32) {
        if self.slowest.get(LISTED - 1).is_none_or(|&(least, _)| seconds > least) {
            self.slowest.retain(|&(_, ranked)| ranked != task);
            self.slowest.insert(self.slowest.partition_point(|&(longer, _)| longer >= seconds), (seconds, task));
            self.slowest.truncate(LISTED);
        }
    }

    pub fn slowest(&self) -> impl Iterator<Item = TaskId> {
        self.slowest.iter().map(|&(_, task)| task)
    }

    /// In input order.
    pub fn failures_from(&self, task: TaskId) -> impl Iterator<Item = &Failure> {
        self.failure_notices.range(task..).filter_map(|(_, &notice)| self.notices.get(notice)?.failure.as_ref())
    }

    pub fn trace(&mut self, trace: Trace) {
        if self.timeline.len() >= RECENT_TRACES && !self.spec.timeline {
            self.timeline.pop_front();
        }
        self.timeline.push_back(trace);
    }

    fn record(&mut self, &Completed { task, output, errors, run, .. }: &Completed, node: usize, result: MapResult) {
        self.set(task, MapResult::Open);
        self.reserve(output);
        let Some(map) = self.maps.get_mut(task.index()) else { return };
        let failed_output = if result == MapResult::Failed { output } else { Blob::default() };
        let has_more = run.usage.is_some() || !failed_output.is_empty() || !errors.is_empty();
        if has_more && self.more.len() <= task.index() {
            self.more.resize(task.index() + 1, None);
        }
        if let Some(more) = self.more.get_mut(task.index()) {
            *more = has_more.then(|| Box::new(More { usage: run.usage, failed_output, errors }));
        }
        (map.started, map.seconds) = (run.started.as_micros() as u64, run.seconds);
        (map.attempts, map.node) = (run.attempts, node as u32);
        self.set(task, result);
    }

    /// The one way to change a map's result, so that the counts follow it.
    fn set(&mut self, task: TaskId, result: MapResult) {
        let Some(map) = self.maps.get_mut(task.index()) else { return };
        match map.result() {
            MapResult::Open => {}
            MapResult::Done { .. } => {
                self.completed -= 1;
                self.tallies.all[map.node as usize].completed -= 1;
            }
            MapResult::Failed => self.failed -= 1,
        }
        map.set_result(result);
        match result {
            MapResult::Open => {}
            MapResult::Done { .. } => {
                self.completed += 1;
                self.tallies.all[map.node as usize].completed += 1;
            }
            MapResult::Failed => self.failed += 1,
        }
    }

    /// Tasks start by size, so each one's records are far from the last one's. A name is one step behind the record that
    /// points to it.
    pub fn look_ahead(&self, [next, after_next]: [TaskId; 2]) {
        prefetch(self.inputs[next.index()].arguments.as_bytes());
        prefetch(&self.inputs[after_next.index()].size);
        prefetch(&self.maps[after_next.index()]);
    }

    /// How many attempts the journal knows of.
    pub fn attempts(&self, task: TaskId) -> u32 {
        self.maps.get(task.index()).map_or(0, |map| map.attempts)
    }

    /// The task's latest attempt that the journal has, with its node's name.
    pub fn latest(&self, task: TaskId) -> Option<(&str, Completed)> {
        let map @ &MapRecord { started, seconds, attempts, node, .. } =
            self.maps.get(task.index()).filter(|it| it.attempts > 0)?;
        let more = self.more.get(task.index()).and_then(Option::as_deref);
        let More { usage, failed_output, errors } = more.copied().unwrap_or_default();
        let output = if let MapResult::Done { output } = map.result() { output } else { failed_output };
        let run = TaskRun { attempts, started: Time::from_micros(started), seconds, usage };
        Some((&self.tallies.all[node as usize].name, Completed { output, errors, run, ..Completed::bare(task) }))
    }

    fn notify(&mut self, notice: Notice) {
        self.reserve(notice.errors);
        if !notice.errors.is_empty() || notice.failure.is_some() {
            self.notices.push(notice);
        }
    }

    fn reserve(&mut self, blob: Blob) {
        if let FileName::Part(number) | FileName::Log(number) = blob.file {
            self.unused_file = self.unused_file.max(number.saturating_add(1));
        }
    }

    /// Nothing if there is no such map task.
    pub fn result(&self, task: TaskId) -> Option<MapResult> {
        self.maps.get(task.index()).map(MapRecord::result)
    }

    pub fn is_open(&self, task: TaskId) -> bool {
        matches!(self.result(task), Some(MapResult::Open))
    }

    pub fn has_open_maps(&self) -> bool {
        self.completed + self.failed < self.maps.len()
    }

    pub fn in_delivery_order(&self, place: usize) -> Option<MapResult> {
        self.result(if self.spec.is_unordered { *self.finishing_order.get(place)? } else { TaskId(place as u32) })
    }

    /// In input order, without the empty ones.
    pub fn outputs(&self) -> impl Iterator<Item = (TaskId, Blob)> {
        (0..self.maps.len() as u32).map(TaskId).filter_map(|task| Some((task, self.output(task)?)))
    }

    /// Nothing if it is empty.
    pub fn output(&self, task: TaskId) -> Option<Blob> {
        match self.result(task)? {
            MapResult::Done { output } if !output.is_empty() => Some(output),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::Work;

    #[test]
    fn a_task_is_in_the_finishing_order_once_however_often_it_was_done() {
        let spec = JobSpec::new(Work::Sentiment(Default::default()), BytePath::default(), String::new());
        let mut results = Results::new(spec.into(), BytePath::default(), Time::ZERO);
        let done = |task| Entry::Done { node: "n".into(), tasks: vec![Completed::bare(TaskId(task))] };
        let inputs = Entry::Inputs(vec![Input::of_values(Vec::new()); 3]);
        for entry in [inputs, done(2), done(0), done(2), done(1), Entry::Damaged(vec![TaskId(0)])] {
            results.apply(entry);
        }
        assert_eq!((&results.finishing_order[..], results.attempts(TaskId(0))), (&[2, 1].map(TaskId)[..], 1));
        results.apply(done(0));
        assert_eq!(results.finishing_order, [2, 1, 0].map(TaskId));
    }
}
