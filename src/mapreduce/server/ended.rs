//! The jobs that have ended, and when each expires.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::messages::Time;
use crate::messages::mapreduce::JobId;
use crate::store::records::EndedJob;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// A job whose result has been collected expires when this many such have ended after it.
    pub jobs: usize,
    /// Any job expires after this long.
    pub time: Duration,
}

#[derive(Default)]
pub struct EndedJobs {
    jobs: BTreeMap<JobId, Box<EndedJob>>,
    /// Oldest first: those that have not been collected, and those that have.
    by_age: [BTreeSet<(Time, JobId)>; 2],
}

impl EndedJobs {
    pub fn insert(&mut self, job: Box<EndedJob>) {
        self.remove(job.id());
        self.by_age[usize::from(job.is_collected)].insert((job.ended_at(), job.id()));
        self.jobs.insert(job.id(), job);
    }

    pub fn remove(&mut self, id: JobId) -> Option<Box<EndedJob>> {
        let job = self.jobs.remove(&id)?;
        self.by_age[usize::from(job.is_collected)].remove(&(job.ended_at(), id));
        Some(job)
    }

    pub fn get(&self, id: JobId) -> Option<&EndedJob> {
        self.jobs.get(&id).map(|job| &**job)
    }

    pub fn iter(&self) -> impl Iterator<Item = &EndedJob> {
        self.jobs.values().map(|job| &**job)
    }

    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn latest(&self, most: usize) -> impl Iterator<Item = &EndedJob> {
        let mut latest = Vec::from_iter(self.by_age.iter().flat_map(|jobs| jobs.iter().rev().take(most)));
        latest.sort_unstable();
        latest.into_iter().rev().take(most).filter_map(|&(_, job)| self.get(job))
    }

    pub fn uncollected(&self) -> usize {
        self.by_age[0].len()
    }

    pub fn expired(&self, retention: Retention, now: Time) -> Vec<JobId> {
        let surplus = [0, self.by_age[1].len().saturating_sub(retention.jobs)];
        let expired = self.by_age.iter().zip(surplus).flat_map(|(jobs, surplus)| {
            jobs.iter()
                .enumerate()
                .take_while(move |&(older, &(at, _))| older < surplus || now.saturating_sub(at) > retention.time)
        });
        expired.map(|(_, &(_, job))| job).collect()
    }
}
