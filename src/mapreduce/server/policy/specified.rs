//! The specification's two policies. Each task goes, alone, to a node drawn at random. Under
//! `load-balancing` the node may reject it, and it is then drawn another.
//!
//! The draw is blind. If the drawn node is swamped, the job waits for it; drawing again would
//! quietly make this a better policy than the one that it is here to be compared with.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::SeedableRng;
use rand::seq::IndexedRandom;

use super::interface::{News, Placement, Policy, Standing};
use crate::machine::{LinkId, Rng};
use crate::mapreduce::server::cluster::Cluster;
use crate::mapreduce::server::job::{Job, Manner};
use crate::mapreduce::server::queue::Demand;
use crate::messages::Time;
use crate::messages::mapreduce::{JobId, Terms};

/// How many tasks can queue at one node, beyond its threads. This bounds the memory of a large job.
const QUEUE: usize = 128;
/// After this many rejections and no acceptance, a job offers only a few tasks between pauses.
const SHUNNED_AFTER: usize = 1000;
const PAUSE: Duration = Duration::from_millis(500);
const OFFERS_WHEN_SHUNNED: usize = 32;

pub struct Specified {
    terms: Terms,
    rng: Rng,
    jobs: BTreeMap<JobId, JobState>,
}

#[derive(Default)]
struct JobState {
    /// The node that it is waiting for.
    drawn: Option<LinkId>,
    rejections_in_a_row: usize,
    paused_until: Time,
}

impl Specified {
    pub fn new(terms: Terms, seed: u64) -> Self {
        Self { terms, rng: Rng::seed_from_u64(seed), jobs: BTreeMap::new() }
    }
}

impl Policy for Specified {
    fn manner(&self) -> Manner {
        Manner { backups: false, largest_first: false, file_for_each_task: true, notes_starts: false }
    }

    fn on_news(&mut self, job: JobId, _: LinkId, news: News, now: Time) {
        let job = self.jobs.entry(job).or_default();
        match news {
            News::Rejected => {
                job.rejections_in_a_row += 1;
                if job.rejections_in_a_row >= SHUNNED_AFTER
                    && job.rejections_in_a_row.is_multiple_of(OFFERS_WHEN_SHUNNED)
                {
                    job.paused_until = now + PAUSE;
                }
            }
            News::Stalled { .. } | News::Finished { .. } => job.rejections_in_a_row = 0,
            News::Assigned { .. } | News::Returned | News::Fetches => {}
        }
    }

    fn on_job_ended(&mut self, job: JobId) {
        self.jobs.remove(&job);
    }

    fn place(&mut self, job: &mut Job, standing: Standing, cluster: Cluster) -> Option<Placement> {
        let is_throttled = self.is_shunned(job.id()) && standing.busy >= OFFERS_WHEN_SHUNNED;
        let state = self.jobs.entry(job.id()).or_default();
        if is_throttled || cluster.now < state.paused_until {
            return None;
        }
        let demand = first_demand_with_taker(job, cluster)?;
        let takers = job.takers(cluster.nodes);
        let draws = std::iter::from_fn(|| cluster.nodes.offering(takers.requirement()).choose(&mut self.rng).copied());
        let id =
            state.drawn.take().into_iter().chain(draws).find(|&node| takers.includes(node) && demand.admits(node))?;
        let node = cluster.nodes.get(id)?;
        let may_queue = job.stage().rules.queues && node.busy() < node.threads + QUEUE;
        if !may_queue && !node.has_room_for(takers.requirement().needs) {
            state.drawn = Some(id);
            return None;
        }
        Some(Placement { node: id, demand, terms: self.terms, most_tasks: 1, most_weight: 0.0, takes_last_room: false })
    }

    fn is_shunned(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|job| job.rejections_in_a_row >= SHUNNED_AFTER)
    }
}

fn first_demand_with_taker(job: &mut Job, cluster: Cluster) -> Option<Demand> {
    let mut previous = None;
    loop {
        let demand = job.stage().queues().after(previous.as_ref())?;
        if job.peek(&demand, cluster).is_some() && job.takers(cluster.nodes).any_besides(&demand.avoid) {
            return Some(demand);
        }
        previous = Some(demand);
    }
}
