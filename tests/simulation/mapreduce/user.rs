//! Someone who submits a job, may cancel and retry it, and checks all that comes back.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel::mapreduce::client::{ClientError, Event, Request};
use evenkeel::messages::mapreduce::*;
use evenkeel::store::records::Entry;

use super::disk::Disk;
use super::plan::{JobKind, JobPlan};
use super::pool::LINE;

pub struct User<'a> {
    job: JobId,
    plan: &'a JobPlan,
    pub is_mended: bool,
    is_accepted: bool,
    wants_to_cancel: bool,
    is_cancelling: bool,
    has_cancelled: bool,
    retries: usize,
    seen: Seen,
    /// The job's end, once the user is content with it.
    pub summary: Option<Summary>,
    pub progress: Option<JobStatus>,
}

/// Since the user last began to follow the job.
#[derive(Default)]
struct Seen {
    output: Vec<u8>,
    errors: Vec<u8>,
    failures: Vec<Failure>,
    end: Option<Summary>,
}

impl<'a> User<'a> {
    pub fn new(job: JobId, plan: &'a JobPlan) -> Self {
        let (is_mended, is_accepted, wants_to_cancel, is_cancelling, has_cancelled, retries, seen, summary, progress) =
            Default::default();
        Self {
            job,
            plan,
            is_mended,
            is_accepted,
            wants_to_cancel,
            is_cancelling,
            has_cancelled,
            retries,
            seen,
            summary,
            progress,
        }
    }

    pub fn submit(&mut self) -> Vec<Event> {
        let inputs =
            self.plan.files.iter().map(|file| Input { size: file.size, ..Input::of_values(Vec::new()) }).collect();
        vec![
            Event::Ask(Request::Submit { job: self.job, spec: Arc::new(self.plan.spec()), inputs, is_whole: true }),
            self.follow(),
        ]
    }

    fn follow(&mut self) -> Event {
        self.seen = Seen::default();
        Event::Follow { job: self.job, interest: Interest::Result }
    }

    /// It waits its turn if another request is open.
    pub fn cancel(&mut self) -> Vec<Event> {
        self.wants_to_cancel = !self.is_accepted;
        if self.wants_to_cancel || self.summary.is_some() {
            return Vec::new();
        }
        (self.is_cancelling, self.has_cancelled) = (true, true);
        vec![Event::Ask(Request::Other(ClientToServer::Cancel(self.job)))]
    }

    fn retry(&mut self) -> Vec<Event> {
        (self.is_accepted, self.retries) = (false, self.retries + 1);
        let retry =
            ClientToServer::Retry { job: self.job, id: RetryId(self.retries as u64), changes: Changes::default() };
        vec![Event::Ask(Request::Other(retry))]
    }

    pub fn read(&mut self, delivered: Result<ServerToClient, ClientError>, disk: &Disk) -> Vec<Event> {
        let mut events = Vec::new();
        match delivered {
            Ok(ServerToClient::Accepted) => {
                assert_eq!(disk.count(self.job, |entry| *entry == Entry::Sealed), 1, "accepted before it was durable");
                self.is_accepted = true;
                if self.retries > 0 {
                    events.push(self.follow());
                }
                if self.wants_to_cancel {
                    events.extend(self.cancel());
                }
            }
            Ok(ServerToClient::Stopped(_)) => self.is_cancelling = false,
            Ok(ServerToClient::Progress(status)) => self.progress = Some(*status),
            Ok(ServerToClient::Chunk(Chunk { stream: Stream::Output, bytes })) => self.seen.output.extend(bytes),
            Ok(ServerToClient::Chunk(Chunk { stream: Stream::Errors, bytes })) => self.seen.errors.extend(bytes),
            Ok(ServerToClient::Failed(failure)) => self.seen.failures.push(failure),
            Ok(ServerToClient::Ended(summary)) => self.seen.end = Some(*summary),
            Err(ClientError::Refused(why)) if disk.is_damaged => return self.take_advice(&why),
            other => panic!("the client got {other:?}"),
        }
        if let Some(summary) = self.seen.end.take_if(|_| self.is_accepted && !self.is_cancelling) {
            events.extend(self.on_end(summary, disk));
        }
        events
    }

    /// The refusal has ended both the request and the following.
    fn take_advice(&mut self, why: &str) -> Vec<Event> {
        self.is_cancelling = false;
        if why.ends_with("`retry` makes it again") {
            self.retry()
        } else if why.ends_with("`wait` prints it afresh") {
            vec![self.follow()]
        } else if why.ends_with("nothing to retry") {
            // A crash made the server forget the damage that it had found. It will find it again.
            (self.is_accepted, self.retries) = (true, self.retries - 1);
            vec![self.follow()]
        } else {
            panic!("the client was refused: {why}")
        }
    }

    fn on_end(&mut self, summary: Summary, disk: &Disk) -> Vec<Event> {
        assert_eq!(
            disk.count(self.job, |entry| matches!(entry, Entry::Retried { .. })),
            self.retries,
            "a retry ran twice"
        );
        if summary.status.state == JobState::Cancelled {
            assert!(std::mem::take(&mut self.has_cancelled), "nobody cancelled it");
            return self.retry();
        }
        self.check(&summary, disk);
        // While only a node without the mount is up, tasks rightly fail.
        let is_unlucky = self.seen.failures.iter().any(|failure| !self.is_bad(failure.task));
        let was_cut_short =
            summary.error.as_ref().is_some_and(|error| error.contains("time after time") || error.contains("--halt"));
        if is_unlucky || was_cut_short || (summary.status.state == JobState::Failed && self.plan.is_mended) {
            self.is_mended = self.plan.is_mended;
            return self.retry();
        }
        self.summary = Some(summary);
        Vec::new()
    }

    fn is_bad(&self, task: TaskId) -> bool {
        self.plan.files[task.index()].is_bad && !self.is_mended
    }

    /// Each task has failed for a true reason, or has its output exactly once and in its place.
    fn check(&self, summary: &Summary, disk: &Disk) {
        let Seen { output, errors, failures, .. } = &self.seen;
        if summary.error.as_ref().is_some_and(|error| !error.contains("because tasks failed")) {
            return assert!(
                disk.is_damaged || self.plan.halt.is_some_and(|most| failures.len() >= most as usize),
                "{:?}",
                summary.error
            );
        }
        let failed = BTreeSet::from_iter(failures.iter().map(|failure| failure.task));
        assert!(failures.iter().all(|it| self.is_bad(it.task) || it.error == "not mounted"), "{failures:?}");
        let good = Vec::from_iter((0..self.plan.files.len() as u32).map(TaskId).filter(|task| !failed.contains(task)));
        assert!(good.iter().all(|&task| !self.is_bad(task)), "a bad file is not reported");
        assert_eq!(
            (summary.status.completed, summary.status.failed, failures.len()),
            (good.len(), failed.len(), failed.len())
        );
        assert_eq!(summary.nodes.iter().map(|node| node.completed).sum::<u64>(), good.len() as u64);
        assert_eq!(summary.status.state == JobState::Done, failed.is_empty());

        let mut runs = Vec::from_iter(output.chunks(LINE));
        if self.plan.is_unordered {
            assert!(runs.chunk_by(|a, b| a[..6] == b[..6]).count() <= good.len(), "outputs are mixed");
            runs.sort_by_key(|line| &line[..6]);
        }
        let mut rest = &runs.concat()[..];
        for &task in good.iter().filter(|_| summary.error.is_none()) {
            let lines = rest.split_off(..self.plan.files[task.index()].lines * LINE).expect("output is missing");
            assert!(
                lines.is_empty() || lines.starts_with(format!("{:06} ", task.0).as_bytes()),
                "{task:?} is misplaced"
            );
            assert!(lines.chunks(LINE).all(|line| line == &lines[..LINE]), "{task:?} is spliced");
        }
        assert!(rest.is_empty(), "output is repeated");

        let mut spoke =
            Vec::from_iter(String::from_utf8_lossy(errors).lines().map(|line| line.parse::<u32>().unwrap()));
        spoke.sort_unstable();
        if disk.is_damaged {
            spoke.dedup();
        }
        let speaks = |task: &u32| self.plan.kind != JobKind::Ranking && task.is_multiple_of(3);
        assert_eq!(
            spoke,
            Vec::from_iter((0..self.plan.files.len() as u32).filter(speaks)),
            "standard error is lost or repeated"
        );
    }
}
