//! What a simulation is to do.

use std::time::Duration;

use evenkeel::mapreduce::server::PolicyName;
use evenkeel::messages::mapreduce::JobSpec;
use evenkeel::work::command::{ByKey, Commands, Reducers};
use evenkeel::work::{Resources, Work};

#[derive(Clone)]
pub struct NodePlan {
    pub threads: usize,
    pub memory: u64,
    pub gpus: u32,
    pub slots: usize,
    pub load_probability: f64,
    /// Its time for a task, over the task's cost.
    pub slowness: f64,
    /// It can do no map task.
    pub lacks_mount: bool,
    /// It must fetch its tasks' files, and returns those that its commands write.
    pub shares_nothing: bool,
    /// Its tasks are stuck in the kernel, where an abort cannot reach them.
    pub ignores_aborts: bool,
}

impl Default for NodePlan {
    fn default() -> Self {
        Self {
            threads: 2,
            memory: 0,
            gpus: 0,
            slots: 16384,
            load_probability: 0.0,
            slowness: 1.0,
            lacks_mount: false,
            shares_nothing: false,
            ignores_aborts: false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct FilePlan {
    pub size: u64,
    pub cost: Duration,
    /// How much its task writes.
    pub lines: usize,
    pub is_bad: bool,
}

impl FilePlan {
    /// A file that is counted at 1 GB/s.
    pub fn of_size(size: u64) -> Self {
        Self { size, cost: Duration::from_nanos(size + 12_000), lines: 1, is_bad: false }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum JobKind {
    #[default]
    Ranking,
    Commands {
        reduces: bool,
        backups: bool,
    },
}

impl JobKind {
    pub fn spec(self) -> JobSpec {
        let spec = |work| JobSpec::new(work, Default::default(), String::new());
        match self {
            Self::Ranking => spec(Work::Sentiment(Default::default())),
            Self::Commands { reduces, backups } => JobSpec {
                backups,
                ..spec(Work::Command(Commands { reduce: reduces.then(String::new), ..Commands::default() }.into()))
            },
        }
    }
}

#[derive(Clone, Default)]
pub struct JobPlan {
    pub files: Vec<FilePlan>,
    pub kind: JobKind,
    /// Nothing for one thread.
    pub needs: Option<Resources>,
    pub halt: Option<u32>,
    /// For commands that are reduced by key.
    pub reducers: Option<Reducers>,
    pub is_unordered: bool,
    pub submit_after: Duration,
    /// Its user then retries it.
    pub cancel_after: Option<Duration>,
    /// Whether its user mends the bad files when it has failed, and retries it.
    pub is_mended: bool,
    /// The longest that its user takes over one message.
    pub reading_time: Duration,
}

impl JobPlan {
    pub fn spec(&self) -> JobSpec {
        let mut spec = self.kind.spec();
        if let Work::Command(commands) = &mut spec.work {
            commands.by_key = self.reducers.map(|reducers| ByKey { reducers, combine: None });
        }
        JobSpec {
            needs: self.needs.unwrap_or(Resources::ONE_THREAD),
            halt: self.halt,
            is_unordered: self.is_unordered,
            ..spec
        }
    }
}

pub struct Scenario {
    pub seed: u64,
    pub policy: PolicyName,
    pub nodes: Vec<NodePlan>,
    pub jobs: Vec<JobPlan>,
    pub faults: usize,
    /// Whether to check the server's books at every step, which takes time in proportion to the job.
    pub audit: bool,
}

impl Scenario {
    pub fn new(policy: PolicyName, nodes: Vec<NodePlan>, files: Vec<FilePlan>) -> Self {
        Self { seed: 1, policy, nodes, jobs: vec![JobPlan { files, ..JobPlan::default() }], faults: 0, audit: false }
    }
}
