//! One sentiment job, run on clusters with injected load.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cluster::{Gathered, LocalCluster, Setup, node_options};
use crate::mapreduce::compute::InjectedLoad;
use crate::mapreduce::server::PolicyName;
use crate::messages::mapreduce::{Input, JobId, JobSpec};
use crate::messages::{Probability, Slots, Threads};
use crate::store::host_name;
use crate::work::Work;
use crate::work::sentiment::{self, Analysis, Record, Scorer};

pub const POLICIES: [PolicyName; 3] = [PolicyName::Random, PolicyName::LoadBalancing, PolicyName::Adaptive];

pub struct Experiment {
    /// What the inputs' paths are relative to.
    pub directory: PathBuf,
    pub inputs: Vec<Input>,
}

/// Nodes of one thread, each with a load.
#[derive(Clone)]
pub struct Scenario {
    /// Their seeds are not used.
    pub loads: Vec<InjectedLoad>,
    pub slots: Slots,
}

impl Scenario {
    /// As the specification has it.
    pub fn of_delays(probabilities: &[Probability], delay: Duration, slots: Slots) -> Self {
        let load = |&probability| InjectedLoad { probability, delay, ..InjectedLoad::default() };
        Self { loads: probabilities.iter().map(load).collect(), slots }
    }

    pub fn of_task_times(times: &[Duration]) -> Self {
        let load = |&task_time| InjectedLoad { task_time, ..InjectedLoad::default() };
        Self { loads: times.iter().map(load).collect(), slots: Slots::clamped(Slots::MAX) }
    }

    /// Jobs get their folders in `folder`.
    pub fn setup(&self, policy: PolicyName, seed: u64, folder: &Path) -> Setup {
        let nodes = (1..).zip(&self.loads).map(|(number, &load)| {
            let mut node = node_options(format!("compute-{number}"), Threads::clamped(1));
            node.load = InjectedLoad { seed: seed.wrapping_add(number), ..load };
            node.introduction.slots = self.slots;
            node.introduction.load_probability = load.probability.get();
            node
        });
        Setup::new(policy, seed, nodes.collect(), folder)
    }
}

impl Experiment {
    /// Runs the job on a new cluster.
    pub fn run(&self, policy: PolicyName, scenario: &Scenario, seed: u64) -> io::Result<Gathered> {
        let folder = tempfile::tempdir()?;
        let cluster = LocalCluster::start(scenario.setup(policy, seed, folder.path()))?;
        cluster.gather(self.submit_to(&cluster))
    }

    pub fn submit_to(&self, cluster: &LocalCluster) -> JobId {
        let spec = JobSpec::new(Work::Sentiment(Analysis::default()), self.directory.clone().into(), host_name());
        cluster.submit(spec, self.inputs.clone())
    }

    /// The output that every run must give, worked out with no cluster.
    pub fn expected_output(&self) -> Vec<u8> {
        let scorer = Scorer::new(&Analysis::default());
        let score = |Input { arguments: path, .. }: &Input| {
            let sentiment = scorer.score_path(&self.directory.join(path.as_path()), 1).ok()?;
            Some(Record::new(path.clone(), Ok(sentiment)))
        };
        let mut records: Vec<_> = self.inputs.iter().filter_map(score).collect();
        sentiment::rank(&mut records);
        records.iter().flat_map(|record| record.to_line().into_bytes()).collect()
    }
}
