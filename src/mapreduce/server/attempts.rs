//! One node's try at some tasks of one job.

use smallvec::SmallVec;

use super::intake::Intake;
use crate::machine::LinkId;
use crate::messages::Time;
use crate::messages::mapreduce::{JobId, TaskId};
use crate::work::Resources;

/// An attempt keeps them sorted. Long tasks go one to an attempt.
pub type Tasks = SmallVec<[TaskId; 4]>;

pub struct Attempt {
    pub job: JobId,
    pub node: LinkId,
    /// What each of its job's tasks needs. It reserves that while it is busy.
    pub needs: Resources,
    /// Its node's place among the job's tallies.
    pub tally: usize,
    pub since: Time,
    /// When a thread came free for it, as far as we can tell. It is only shown.
    pub began: Time,
    /// What it counts for in its job's fair share, in half threads. Short assignments go two to a thread.
    pub claim: usize,
    /// How many other attempts its first task had. A backup has at least one.
    pub rivals: usize,
    pub is_reduce: bool,
    pub is_overdue: bool,
    /// Its node has asked for its files.
    pub fetches: bool,
    /// The tasks that are on a thread or queued for one.
    pub prompt: Tasks,
    /// The tasks that the node holds off its pool.
    pub stalled: Tasks,
    /// What it may yet ask to be sent.
    pub intake: Option<Box<Intake>>,
}

/// Some of an attempt's tasks.
#[derive(Default)]
pub struct Share {
    pub prompt: Tasks,
    pub stalled: Tasks,
}

/// What an attempt adds to the loads of its node and its job.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub held: usize,
    pub is_busy: bool,
}

impl Share {
    pub fn all(&self) -> impl Iterator<Item = TaskId> {
        self.prompt.iter().chain(&self.stalled).copied()
    }

    pub fn has(&self, task: TaskId) -> bool {
        self.prompt.binary_search(&task).is_ok() || self.stalled.binary_search(&task).is_ok()
    }

    pub fn len(&self) -> usize {
        self.prompt.len() + self.stalled.len()
    }
}

impl Attempt {
    pub fn tasks(&self) -> Vec<TaskId> {
        [&self.prompt[..], &self.stalled].concat()
    }

    /// Whether it counts against its node's threads.
    pub fn is_busy(&self) -> bool {
        !self.prompt.is_empty()
    }

    pub fn held(&self) -> usize {
        self.prompt.len() + self.stalled.len()
    }

    pub fn load(&self) -> Load {
        Load { held: self.held(), is_busy: self.is_busy() }
    }

    /// Removes those of `tasks` that it has.
    pub fn take(&mut self, tasks: impl Iterator<Item = TaskId> + Clone) -> Share {
        if tasks.clone().eq(self.prompt.iter().copied()) {
            return Share { prompt: std::mem::take(&mut self.prompt), stalled: Tasks::new() };
        }
        let mut tasks = Vec::from_iter(tasks);
        tasks.sort_unstable();
        let take_from = |list: &mut Tasks| {
            let taken;
            (taken, *list) = list.iter().copied().partition(|task| tasks.binary_search(task).is_ok());
            taken
        };
        Share { prompt: take_from(&mut self.prompt), stalled: take_from(&mut self.stalled) }
    }

    /// Returns the tasks that were prompt until now.
    pub fn stall(&mut self, tasks: Vec<TaskId>) -> Tasks {
        let share = self.take(tasks.into_iter());
        self.stalled.extend(share.all());
        self.stalled.sort_unstable();
        share.prompt
    }
}
