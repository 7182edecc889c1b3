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

    pub fn of_ended(self, share: &Share, ending: Ending, mut keep: impl FnMut(Trace)) {
        let mut add = |stretch: Self, fate, tasks: &mut dyn Iterator<Item = TaskId>| {
            if let Some(trace) = stretch.trace(fate, tasks) {
                keep(trace);
            }
        };
        let (mut prompt, mut stalled) = (share.prompt.iter().copied(), share.stalled.iter().copied());
        match ending {
            Ending::Rejected => add(self, Fate::Rejected, &mut share.all()),
            Ending::Dropped => {
                add(self, Fate::Delayed, &mut stalled);
                add(self, Fate::Dropped, &mut prompt);
            }
            Ending::Reported(report) => {
                // The wait for a thread is not drawn, unless it was a delay.
                let began = (self.0.end - report.took.as_secs_f32()).max(self.0.start);
                add(Self(Trace { end: began, ..self.0 }), Fate::Delayed, &mut stalled);
                for (fate, has_failed) in [(Fate::Done, false), (Fate::Failed, true)] {
                    let outcomes = report.outcomes.iter().filter(|outcome| outcome.error.is_some() == has_failed);
                    let mut tasks = outcomes.map(|outcome| outcome.task).filter(|&task| share.has(task));
                    add(Self(Trace { start: began, ..self.0 }), fate, &mut tasks);
                }
            }
        }
    }
}
