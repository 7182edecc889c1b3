//! What each client is waiting for. A client attends to one job at a time.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::follower::Follower;
use crate::machine::LinkId;
use crate::messages::mapreduce::{JobId, Listing, LogCursor, TaskId};

#[derive(Clone, PartialEq)]
pub enum Awaited {
    /// With the offset of the inputs that it was last asked for.
    Acceptance(Option<usize>),
    End,
    Tasks {
        from: TaskId,
        without_done: bool,
    },
    Log {
        task: TaskId,
        from: LogCursor,
        last: u64,
    },
    Detail(Listing),
    Names(Vec<TaskId>),
}

pub struct ClientState {
    pub job: JobId,
    pub awaited: Option<Awaited>,
    /// With the number that its reads carry.
    pub follower: Option<(u64, Follower)>,
}

#[derive(Default)]
pub struct Clients {
    clients: BTreeMap<LinkId, ClientState>,
    by_job: BTreeSet<(JobId, LinkId)>,
}

impl Clients {
    /// The client must not be attending to another job.
    pub fn attend(&mut self, link: LinkId, job: JobId) -> &mut ClientState {
        self.by_job.insert((job, link));
        self.clients.entry(link).or_insert(ClientState { job, awaited: None, follower: None })
    }

    /// Returns its job.
    pub fn remove(&mut self, link: LinkId) -> Option<JobId> {
        let job = self.clients.remove(&link)?.job;
        self.by_job.remove(&(job, link));
        Some(job)
    }

    pub fn get(&self, link: LinkId) -> Option<&ClientState> {
        self.clients.get(&link)
    }

    pub fn get_mut(&mut self, link: LinkId) -> Option<&mut ClientState> {
        self.clients.get_mut(&link)
    }

    pub fn of_job(&self, job: JobId) -> SmallVec<[LinkId; 2]> {
        self.by_job.range((job, LinkId(0))..=(job, LinkId(u64::MAX))).map(|&(_, link)| link).collect()
    }

    pub fn attends(&self, job: JobId) -> bool {
        !self.of_job(job).is_empty()
    }

    pub fn is_submitting(&self, job: JobId) -> bool {
        self.of_job(job).iter().any(|link| matches!(self.clients[link].awaited, Some(Awaited::Acceptance(_))))
    }

    pub fn all(&self) -> Vec<LinkId> {
        self.clients.keys().copied().collect()
    }
}
