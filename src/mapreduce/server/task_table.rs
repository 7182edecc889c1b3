//! Describes single tasks to people: their rows, and their logs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cluster::Cluster;
use super::job::Job;
use super::map_record::MapResult;
use super::results::Results;
use crate::messages::mapreduce::{
    CHUNK, Input, LISTED, Listing, LogCursor, LogPage, PAGE, Stream, TaskId, TaskPage, TaskRow, TaskRun, TaskState,
    page_length,
};
use crate::store::records::{Blob, Completed, Extent, FileName};

/// How many bytes of a task's arguments are shown in a list, and on its own.
pub const SHORT_ARGUMENTS: usize = 200;
const LONG_ARGUMENTS: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct TaskTable<'a> {
    pub results: &'a Results,
    /// Nothing once the job has ended.
    pub running: Option<(&'a Job, Cluster<'a>)>,
    /// The reduce has succeeded, so the maps' outputs have gone.
    pub is_reduced: bool,
}

impl TaskTable<'_> {
    /// With the task's latest attempt, which may still be going, and its node.
    fn state(&self, task: TaskId) -> (TaskState, Option<(Arc<str>, Completed)>) {
        let recorded = || self.results.latest(task).map(|(node, attempt)| (node.into(), attempt));
        match self.results.result(task).unwrap_or_default() {
            MapResult::Done { .. } => return (TaskState::Done, recorded()),
            MapResult::Failed => return (TaskState::Failed, recorded()),
            MapResult::Open => {}
        }
        let Some((job, cluster, history)) =
            self.running.and_then(|(job, cluster)| Some((job, cluster, job.stage().history(task)?)))
        else {
            return (TaskState::Waiting, recorded());
        };
        let Some(live) = history.live.first() else {
            let setback = history.setbacks.last().map(|setback| (setback.node_name.clone(), setback.attempt));
            return (TaskState::Waiting, setback.or_else(recorded));
        };
        let ([output, errors], seconds) = (job.written(live.attempt, task), (cluster.now - live.since).as_secs_f32());
        let run = TaskRun { attempts: job.attempts(task), started: live.since, seconds, usage: None };
        (
            TaskState::Running,
            Some((cluster.name_of(live.node), Completed { output, errors, run, ..Completed::bare(task) })),
        )
    }

    pub fn page(&self, from: TaskId, without_done: bool) -> TaskPage {
        let Results { inputs, spec, .. } = self.results;
        let is_wanted =
            |&task: &TaskId| !(without_done && matches!(self.results.result(task), Some(MapResult::Done { .. })));
        let mut tasks = Vec::from_iter((from.0..inputs.len() as u32).map(TaskId).filter(is_wanted).take(PAGE));
        tasks.truncate(page_length(tasks.iter().map(|task| &inputs[task.index()])));
        let rows = tasks.into_iter().map(|task| self.row(task, inputs[task.index()].clone())).collect();
        TaskPage { spec: (from == TaskId(0)).then(|| spec.clone()), rows }
    }

    fn row(&self, task: TaskId, input: Input) -> TaskRow {
        let (state, latest) = self.state(task);
        let (node, run) = latest.map(|(node, attempt)| (node.to_string(), attempt.run)).unzip();
        TaskRow { task, input, state, node, run: run.unwrap_or_default() }
    }

    /// Each row comes with why its task failed. `running` are the tasks that have been running longest.
    pub fn list(&self, listing: Listing, running: impl Iterator<Item = TaskId>) -> Vec<(TaskRow, Option<String>)> {
        let failed_from = |from| self.results.failures_from(from).map(|failure| failure.task);
        let listed = |most_bytes| {
            move |task: TaskId| {
                let input = self.results.inputs.get(task.index())?.abridged(most_bytes);
                let failure = self.results.failures_from(task).next().filter(|failure| failure.task == task);
                Some((self.row(task, input), failure.map(|failure| failure.error.clone())))
            }
        };
        let brief = listed(SHORT_ARGUMENTS);
        match listing {
            Listing::One(task) => Vec::from_iter(listed(LONG_ARGUMENTS)(task)),
            Listing::AllFrom(TaskId(from)) => (from..=u32::MAX).map(TaskId).take(LISTED).filter_map(brief).collect(),
            Listing::FailedFrom(from) => failed_from(from).take(LISTED).filter_map(brief).collect(),
            Listing::Notable => {
                let candidates = BTreeSet::from_iter(self.results.slowest().chain(running));
                let mut slow = Vec::from_iter(candidates.into_iter().filter_map(brief));
                slow.sort_by(|(a, _), (b, _)| b.run.seconds.total_cmp(&a.run.seconds));
                let failed = failed_from(TaskId(0)).take(LISTED / 2).filter_map(brief);
                failed.chain(slow.into_iter().filter(|(_, error)| error.is_none())).take(LISTED).collect()
            }
        }
    }

    pub fn names(&self, tasks: &[TaskId]) -> Vec<Option<Input>> {
        let name = |task: &TaskId| Some(self.results.inputs.get(task.index())?.abridged(SHORT_ARGUMENTS));
        tasks.iter().take(PAGE).map(name).collect()
    }

    /// The next page of a task's log but for its chunk, and what to read for that. Nothing if there is no such task.
    pub fn log(
        &self,
        task: TaskId,
        LogCursor(mut cursor): LogCursor,
        last: u64,
    ) -> Option<(LogPage, Option<(Stream, Extent)>)> {
        self.results.result(task)?;
        let (state, latest) = self.state(task);
        let Completed { mut output, errors, .. } = latest.map_or(Completed::bare(task), |(_, attempt)| attempt);
        let lacks_output = self.is_reduced && !std::mem::take(&mut output).is_empty();
        let mut unread = None;
        for (stream, blob) in
            [(Stream::Errors, errors), (Stream::Output, output)].into_iter().filter(|(_, blob)| !blob.is_empty())
        {
            let (which, had) = &mut cursor[stream as usize];
            if std::mem::replace(which, identity(&blob)) != *which {
                *had = 0;
            }
            *had = blob.checksum.length.saturating_sub(last).max(*had);
            let length = blob.checksum.length.saturating_sub(*had).min(CHUNK as u64) as usize;
            if length > 0 {
                unread = Some((stream, Extent { file: blob.file, offset: blob.offset + *had, length }));
            }
        }
        let is_open = self.running.is_some() && matches!(state, TaskState::Waiting | TaskState::Running);
        Some((LogPage { chunk: None, next: LogCursor(cursor), is_open, lacks_output }, unread))
    }
}

/// The same while a stream grows, and when it has ended, and not for another attempt's.
fn identity(blob: &Blob) -> u64 {
    let (FileName::Part(number) | FileName::Log(number) | FileName::Earlier(number)) = blob.file else { return 0 };
    number.rotate_left(40) ^ blob.offset
}
