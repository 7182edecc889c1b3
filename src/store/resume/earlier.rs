//! The earlier runs of one command in one directory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::record::{Record, open_journal};
use crate::messages::mapreduce::{Input, JobId, TaskId};
use crate::store::records::{Completed, Entry};
use crate::store::runs::{RECORD, RunFolder};
use crate::work::Work;
use crate::work::command::MapLine;

/// What a task runs, and how many of its run's tasks before it run the same.
pub type Key = (u128, u32);

/// Gives one run's tasks their keys, in order.
pub struct Keys {
    pub line: Arc<MapLine>,
    seen: HashMap<u128, u32>,
    pub count: u32,
}

impl Keys {
    pub fn new(line: Arc<MapLine>) -> Self {
        Self { line, seen: HashMap::default(), count: 0 }
    }

    pub fn next(&mut self, input: &Input) -> (TaskId, Key) {
        let task = TaskId(self.count);
        self.count += 1;
        let identity = self.line.identity(&self.line.call(&input.arguments, task.number()), input.piece.as_deref());
        let repeats = self.seen.entry(identity).or_default();
        *repeats += 1;
        (task, (identity, *repeats))
    }
}

/// They are locked for as long as this lasts.
pub struct EarlierRuns {
    /// Held while a run looks for others and becomes one, so that two that start together do not miss each other.
    gate: Option<File>,
    pub(super) runs: Vec<(RunFolder, Record)>,
    /// For each task, the last run that started it, and its result if it got one.
    pub(super) last_word: HashMap<Key, (usize, Option<Completed>)>,
    /// The runs up to here could not be read just now, or come before one that could not.
    doubtful: usize,
}

impl EarlierRuns {
    /// A run that is still going is waited for, after a call to `on_wait`, or without that is left out.
    pub fn find(parent: &Path, record: &Record, on_wait: Option<&dyn Fn(JobId)>) -> Self {
        let gate = File::options()
            .append(true)
            .create(true)
            .open(parent.join(".gate"))
            .ok()
            .filter(|gate| gate.lock().is_ok());
        let mut found = Self { gate, runs: Vec::new(), last_word: HashMap::default(), doubtful: 0 };
        for (job, path, earlier) in record.earlier_runs(parent) {
            match (RunFolder::take(&path, false), on_wait) {
                (Ok(_), _) if !path.join(RECORD).exists() => {}
                (Ok(folder), _) => found.add(job, folder, earlier),
                (Err(error), Some(on_wait)) if error.kind() == io::ErrorKind::WouldBlock => {
                    // We hold no lock while we wait, so two that wait cannot do so for each other.
                    drop(found);
                    if is_running_long(&path) {
                        on_wait(job);
                        let _ = RunFolder::take(&path, true);
                    }
                    return Self::find(parent, record, Some(on_wait));
                }
                (Err(_), _) => {}
            }
        }
        found
    }

    /// To be called once the new run has its record.
    pub fn let_others_look(&mut self) {
        self.gate = None;
    }

    fn add(&mut self, job: JobId, folder: RunFolder, record: Record) {
        match open_journal(&folder).and_then(|journal| journal.entries(job)) {
            Ok(entries) => self.read(entries),
            Err(error) => {
                // Without it, older results might pass for the latest.
                tracing::warn!("{error}; the tasks of that run, and of those before it, count as not done");
                self.last_word.clear();
                self.doubtful = self.runs.len() + 1;
            }
        }
        self.runs.push((folder, record));
    }

    fn read(&mut self, entries: Vec<Entry>) {
        let Some(Entry::Submitted { spec, .. }) = entries.first() else { return };
        let Work::Command(commands) = &spec.work else { return };
        let Ok(line) = MapLine::new(commands) else { return };
        let (mut inputs, mut words) = (Vec::new(), Vec::new());
        for entry in entries {
            match entry {
                Entry::Inputs(all) => inputs = all,
                Entry::Started(tasks) | Entry::Damaged(tasks) => {
                    words.extend(tasks.into_iter().map(|task| (task, None)))
                }
                Entry::Failed { attempt, .. } => words.push((attempt.task, None)),
                Entry::Done { tasks, .. } => words.extend(tasks.into_iter().map(|done| (done.task, Some(done)))),
                _ => {}
            }
        }
        // A run that was stopped early may have millions of tasks that it never reached.
        let (reached, mut keys) = (words.iter().map(|(task, _)| task.index() + 1).max(), Keys::new(line.into()));
        let inputs = inputs.iter().take(reached.unwrap_or(0));
        let by_task = Vec::from_iter(inputs.map(|input| keys.next(input).1));
        for (task, result) in words {
            if let Some(&key) = by_task.get(task.index()) {
                self.last_word.insert(key, (self.runs.len(), result));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// How many results they have, and which conditions have changed since those were made.
    pub fn survey(&self, record: &Record) -> (usize, Vec<String>) {
        let results = || self.last_word.values().filter(|(_, result)| result.is_some());
        let used = BTreeSet::from_iter(results().map(|&(run, _)| run));
        let changed = BTreeSet::from_iter(used.into_iter().flat_map(|run| record.changed_since(&self.runs[run].1)));
        (results().count(), changed.into_iter().cloned().collect())
    }

    /// Removes the runs that later ones have overruled in everything, and lets go of the others.
    pub fn prune(self) {
        let mut has_a_say = Vec::from_iter((0..self.runs.len()).map(|run| run < self.doubtful));
        let oldest_result = self.last_word.values().filter(|(_, result)| result.is_some()).map(|&(run, _)| run).min();
        for &(run, _) in self.last_word.values() {
            has_a_say[run] = oldest_result.is_some_and(|oldest| run >= oldest);
        }
        for ((folder, _), has_a_say) in self.runs.into_iter().zip(has_a_say) {
            if !has_a_say {
                folder.remove();
            }
        }
    }

    pub fn remove(self) {
        for (folder, _) in self.runs {
            folder.remove();
        }
    }
}

/// Other runs also lock a folder, for a moment, to read or measure it.
fn is_running_long(folder: &Path) -> bool {
    std::thread::sleep(std::time::Duration::from_millis(rand::random_range(20..100)));
    RunFolder::take(folder, false).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
