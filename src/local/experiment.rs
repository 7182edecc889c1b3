//! One sentiment job, run on clusters with injected load.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::cluster::{LocalCluster, Setup, node_options};
use crate::mapreduce::compute::InjectedLoad;
use crate::mapreduce::server::PolicyName;
use crate::messages::mapreduce::{Input, JobSpec, Summary};
use crate::messages::{Probability, Slots, Threads};
use crate::store::host_name;
use crate::work::Work;
use crate::work::sentiment::{self, Analysis, Record, Scorer};

pub const POLICIES: [PolicyName; 3] = [PolicyName::Random, PolicyName::LoadBalancing, PolicyName::Adaptive];

pub struct Experiment {
    /// What the inputs' paths are relative to.
    pub directory: PathBuf,
    pub inputs: Vec<Input>,
    pub delay: Duration,
}

impl Experiment {
    /// Runs the job on a new cluster with one node for each probability. Returns its output too.
    pub fn run(
        &self,
        policy: PolicyName,
        probabilities: &[Probability],
        slots: Slots,
        seed: u64,
    ) -> io::Result<(Box<Summary>, Vec<u8>)> {
        let nodes = (1..).zip(probabilities).map(|(number, &probability)| {
            let mut node = node_options(format!("compute-{number}"), Threads::clamped(1));
            node.load = InjectedLoad { probability, delay: self.delay, seed: seed.wrapping_add(number) };
            node.introduction.slots = slots;
            node
        });
        let folder = tempfile::tempdir()?;
        let cluster = LocalCluster::start(Setup::new(policy, seed, nodes.collect(), folder.path()))?;
        let spec = JobSpec::new(Work::Sentiment(Analysis::default()), self.directory.clone().into(), host_name());
        let gathered = cluster.run(spec, self.inputs.clone())?;
        Ok((gathered.summary, gathered.output))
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
