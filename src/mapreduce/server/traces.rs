//! Turns what becomes of attempts into the traces of a timeline.

use super::attempts::{Attempt, Share};
use crate::messages::Time;
use crate::messages::mapreduce::{AttemptTotals, Fate, Report, TaskId, Trace};

/// How some tasks leave an attempt.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    Reported(&'a Report),
    Rejected,
    Dropped,
}

impl Ending<'_> {
    pub fn count(self, tasks: usize, totals: &mut AttemptTotals) {
        match self {
            Self::Reported(report) => {
                let failed = report.outcomes.iter().filter(|outcome| outcome.error.is_some()).count().min(tasks);
                totals.failed += failed as u64;
                totals.done += (tasks - failed) as u64;
            }
            Self::Rejected => totals.rejected += tasks as u64,
            Self::Dropped => totals.dropped += tasks as u64,
        }
    }
}

/// An attempt from when it began until now, before it is known for which tasks, and with what fate.
#[derive(Clone, Copy)]
pub struct Stretch(Trace);

impl Stretch {
    pub fn of(attempt: &Attempt, submitted: Time, now: Time) -> Self {
        let [start, end] = [attempt.began, now].map(|time| time.saturating_sub(submitted).as_secs_f32());
        let (node, is_backup, is_reduce) = (attempt.tally, attempt.rivals > 0, attempt.is_reduce);
        Self(Trace { node, start, end, task: TaskId(0), tasks: 0, fate: Fate::Running, is_backup, is_reduce })
    }

    /// Nothing if there are no tasks.
    fn trace(self, fate: Fate, mut tasks: impl Iterator<Item = TaskId>) -> Option<Trace> {
        let task = tasks.next()?;
        Some(Trace { task, tasks: 1 + tasks.count() as u32, fate, ..self.0 })
    }

    pub fn of_live(self, attempt: &Attempt) -> impl Iterator<Item = Trace> + use<> {
        let running = self.trace(Fate::Running, attempt.prompt.iter().copied());
        running.into_iter().chain(self.trace(Fate::Delayed, attempt.stalled.iter().copied()))
    }

    pub fn of_ended(self, share: &Share, ending: Ending) -> impl Iterator<Item = Trace> + use<> {
        let (prompt, stalled) = (share.prompt.iter().copied(), share.stalled.iter().copied());
        let traces = match ending {
            Ending::Rejected => [self.trace(Fate::Rejected, share.all()), None, None],
            Ending::Dropped => [self.trace(Fate::Delayed, stalled), self.trace(Fate::Dropped, prompt), None],
            Ending::Reported(report) => {
                // The wait for a thread is not drawn, unless it was a delay.
                let began = (self.0.end - report.took.as_secs_f32()).max(self.0.start);
                let (waiting, running) = (Self(Trace { end: began, ..self.0 }), Self(Trace { start: began, ..self.0 }));
                let tasks = |has_failed: bool| {
                    let outcomes = report.outcomes.iter().filter(move |outcome| outcome.error.is_some() == has_failed);
                    outcomes.map(|outcome| outcome.task).filter(|&task| share.has(task))
                };
                let (done, failed) =
                    (running.trace(Fate::Done, tasks(false)), running.trace(Fate::Failed, tasks(true)));
                [waiting.trace(Fate::Delayed, stalled), done, failed]
            }
        };
        traces.into_iter().flatten()
    }
}
