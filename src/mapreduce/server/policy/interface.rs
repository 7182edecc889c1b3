//! What the scheduler asks of a policy, and what it tells it.

use std::time::Duration;

use crate::machine::LinkId;
use crate::mapreduce::server::attempts::{Attempt, Load};
use crate::mapreduce::server::cluster::Cluster;
use crate::mapreduce::server::job::{Job, Manner};
use crate::mapreduce::server::nodes::{Node, Requirement};
use crate::mapreduce::server::queue::Demand;
use crate::messages::Time;
use crate::messages::mapreduce::{JobId, Terms};

pub trait Policy {
    fn manner(&self) -> Manner;

    /// A node has joined, or its load has changed. It is nothing if the node has gone.
    fn on_node(&mut self, _id: LinkId, _node: Option<&Node>) {}

    fn on_news(&mut self, job: JobId, node: LinkId, news: News, now: Time);

    fn on_job_ended(&mut self, job: JobId);

    /// No job has it any more.
    fn on_requirement_gone(&mut self, _requirement: Requirement) {}

    /// Comes before each run of calls to `place`.
    fn begin_round(&mut self) {}

    /// The job's next assignment, unless it should wait. The job has queued tasks, and a taker.
    fn place(&mut self, job: &mut Job, standing: Standing, cluster: Cluster) -> Option<Placement>;

    /// Whether the job's slow attempts are worth backing up just now.
    fn looks_for_overdue(&self, _job: &Job) -> bool {
        false
    }

    /// If so, how long an attempt may take before it is overdue.
    fn patience(&self, _job: &Job, _attempt: &Attempt) -> Duration {
        Duration::MAX
    }

    /// Whether every node keeps rejecting the job.
    fn is_shunned(&self, _job: JobId) -> bool {
        false
    }
}

/// How much of the cluster a job has.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    /// Its attempts that are on a thread or queued for one.
    pub busy: usize,
    /// The sum of their claims, in half threads.
    pub claim: usize,
}

impl Standing {
    /// Takes note of a change to one of the job's attempts.
    pub fn follow(&mut self, attempt: &Attempt, before: Load) {
        let [was_busy, is_busy] = [before.is_busy, attempt.is_busy()].map(usize::from);
        self.busy = self.busy + is_busy - was_busy;
        self.claim = self.claim + is_busy * attempt.claim - was_busy * attempt.claim;
    }
}

/// An assignment to be made: tasks from the front of one queue, at least one and within these bounds.
pub struct Placement {
    pub node: LinkId,
    pub demand: Demand,
    pub terms: Terms,
    pub most_tasks: usize,
    pub most_weight: f64,
    /// The job need not look for another node until one has more room.
    pub takes_last_room: bool,
}

/// What has happened between a job and a node.
pub enum News {
    Assigned {
        tasks: usize,
        are_fresh: bool,
    },
    Rejected,
    Returned,
    /// The node lacks some of the job's files.
    Fetches,
    Stalled {
        tasks: usize,
    },
    /// `prompt` of the tasks had not stalled.
    Finished {
        prompt: usize,
        measured: Option<Measurement>,
    },
}

/// Map tasks that all ran to their ends.
#[derive(Clone, Copy)]
pub struct Measurement {
    pub tasks: usize,
    pub weight: f64,
    pub took: Duration,
}
