//! The undecided tasks of one stage. Each is in a queue, in quarantine, or with a node.

use std::collections::{BTreeSet, VecDeque};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::history::{History, Live, Need, Pace, Setback};
use super::job_nodes::Takers;
use super::queue::{Demand, Queues, Reason};
use crate::messages::Time;
use crate::messages::mapreduce::{AttemptId, Rules, TaskId};

#[derive(Clone, Copy, PartialEq)]
pub enum StageKind {
    Map,
    Reduce,
}

pub struct Stage {
    pub kind: StageKind,
    pub rules: Rules,
    /// Of the tasks that have been tried.
    histories: IndexMap<TaskId, History, RandomState>,
    queues: Queues,
    quarantine: BTreeSet<(Time, TaskId)>,
    /// Tasks that the job has yet to record as failed.
    hopeless: VecDeque<(TaskId, Setback)>,
    undecided: usize,
    running: usize,
}

impl Stage {
    pub fn new(kind: StageKind, rules: Rules) -> Self {
        let (histories, queues, quarantine, hopeless) = Default::default();
        Self { kind, rules, histories, queues, quarantine, hopeless, undecided: 0, running: 0 }
    }

    /// Tasks of a higher rank start first.
    pub fn add(&mut self, task: TaskId, rank: u32) {
        self.undecided += 1;
        self.queues.push_fresh(rank, task);
    }

    pub fn undecided(&self) -> usize {
        self.undecided
    }

    /// The tasks that are with a node.
    pub fn running(&self) -> usize {
        self.running
    }

    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    pub fn quarantined_until(&self) -> Option<Time> {
        self.quarantine.last().map(|&(until, _)| until)
    }

    /// The first task that still has this demand. Those ahead of it are sent where they now belong.
    pub fn peek(&mut self, demand: &Demand, takers: Takers, now: Time) -> Option<TaskId> {
        if !demand.is_fresh() {
            self.move_misplaced(demand, takers, now);
        }
        self.queues.front(demand)
    }

    fn move_misplaced(&mut self, demand: &Demand, takers: Takers, now: Time) {
        while let Some(task) = self.queues.front(demand) {
            let need = self.histories.get(&task).map(|history| history.need(&self.rules, takers, now));
            if matches!(need, Some(Need::Node(current)) if current == *demand) {
                return;
            }
            self.queues.pop(demand);
            self.reconsider(task, takers, now);
        }
    }

    /// Gives the task that `peek` found to an attempt. Returns how many others it has. `untried` is its history if
    /// this is its first.
    pub fn start(&mut self, demand: &Demand, task: TaskId, untried: History, live: Live) -> usize {
        self.queues.pop(demand);
        let history = self.histories.entry(task).or_insert(untried);
        self.running += usize::from(history.live.is_empty());
        history.live.push(live);
        history.attempts += 1;
        history.live.len() - 1
    }

    pub fn history(&self, task: TaskId) -> Option<&History> {
        self.histories.get(&task)
    }

    /// Forgets every task that is not with a node. The others may still get backups.
    pub fn drop_waiting(&mut self, takers: Takers, now: Time) {
        self.histories.retain(|_, history| !history.live.is_empty());
        (self.queues, self.quarantine, self.undecided) = (Queues::default(), BTreeSet::new(), self.running);
        for task in BTreeSet::from_iter(self.histories.keys().copied()) {
            self.reconsider(task, takers, now);
        }
    }

    pub fn live(&self, task: TaskId) -> &[Live] {
        self.histories.get(&task).map_or(&[], |history| &history.live)
    }

    pub fn is_with(&self, task: TaskId, attempt: AttemptId) -> bool {
        self.history(task).is_some_and(|history| history.is_with(attempt))
    }

    pub fn set_pace(&mut self, task: TaskId, attempt: AttemptId, pace: Pace) {
        let all_live = self.histories.get_mut(&task).into_iter().flat_map(|history| &mut history.live);
        for live in all_live.filter(|live| live.attempt == attempt) {
            live.pace = pace;
        }
    }

    /// Takes an attempt off a task, and returns the history to record the reason in.
    pub fn end(&mut self, task: TaskId, attempt: AttemptId) -> Option<&mut History> {
        let history = self.histories.get_mut(&task)?;
        history.live.remove(history.live.iter().position(|live| live.attempt == attempt)?);
        self.running -= usize::from(history.live.is_empty());
        Some(history)
    }

    /// Puts a task where its history says.
    pub fn reconsider(&mut self, task: TaskId, takers: Takers, now: Time) {
        let Some(history) = self.histories.get(&task) else { return };
        match history.need(&self.rules, takers, now) {
            Need::Nothing => {}
            Need::Node(demand) => self.queues.push_tried(demand, task),
            Need::Pause(until) => _ = self.quarantine.insert((until, task)),
            Need::GiveUp(setback) => self.hopeless.push_back((task, setback.clone())),
        }
    }

    /// Deals with what time, or the coming and going of nodes, has changed.
    pub fn review(&mut self, takers: Takers, now: Time) {
        while let Some(&(_, task)) = self.quarantine.first().filter(|&&(until, _)| until <= now) {
            self.quarantine.pop_first();
            self.reconsider(task, takers, now);
        }
        let again = self.queues.tried().take_while(|(demand, _)| demand.reason == Reason::Again);
        let without_takers = again.filter(|(demand, _)| !takers.any_besides(&demand.avoid));
        for (demand, length) in Vec::from_iter(without_takers.map(|(demand, tasks)| (demand.clone(), tasks.len()))) {
            for _ in 0..length {
                let Some(task) = self.queues.front(&demand) else { break };
                self.queues.pop(&demand);
                self.reconsider(task, takers, now);
            }
        }
    }

    pub fn next_hopeless(&mut self) -> Option<(TaskId, Setback)> {
        self.hopeless.pop_front()
    }

    /// Forgets a task, which has its result or has failed for good. Nothing if that was done already.
    pub fn decide(&mut self, task: TaskId) -> Option<History> {
        let history = self.histories.swap_remove(&task)?;
        self.undecided -= 1;
        self.running -= usize::from(!history.live.is_empty());
        Some(history)
    }

    /// Drops every task, and returns the attempts that they had.
    pub fn abandon(&mut self) -> Vec<(TaskId, Live)> {
        let abandoned = std::mem::replace(self, Self::new(self.kind, self.rules));
        abandoned
            .histories
            .into_iter()
            .flat_map(|(task, it)| it.live.into_iter().map(move |live| (task, live)))
            .collect()
    }

    /// Panics if a task has been lost track of.
    pub fn check_invariants(&self, takers: Takers, now: Time) {
        assert_eq!(self.undecided, self.queues.count_fresh() + self.histories.len());
        assert_eq!(self.running, self.histories.values().filter(|history| !history.live.is_empty()).count());
        let queued = self.queues.tried().flat_map(|(_, tasks)| tasks);
        let waiting: BTreeSet<_> = queued.chain(self.quarantine.iter().map(|(_, task)| task)).collect();
        for (task, history) in &self.histories {
            let needs_nothing = matches!(history.need(&self.rules, takers, now), Need::Nothing);
            assert!(needs_nothing || waiting.contains(task), "{task:?} has a need, and is in no queue");
        }
    }
}
