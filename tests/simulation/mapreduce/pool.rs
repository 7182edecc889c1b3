//! A compute node's thread pool, and what its tasks write.
//!
//! Each line of a task's output has the task's number and one that is drawn for the run, so a result that
//! is spliced from two runs can be told.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use evenkeel::mapreduce::compute::{Event, Reservation, Ticket};
use evenkeel::messages::mapreduce::*;
use evenkeel::work::{Resources, TaskError};

use super::plan::{JobKind, JobPlan, NodePlan};

pub const LINE: usize = 12;
/// The lengths of returned files that can land, and that cannot.
pub const RETURNED: [usize; 2] = [1, 2];

/// An assignment on a thread.
pub struct Run {
    pub assignment: Assignment,
    pub reservation: Reservation,
    pub took: Duration,
    /// A reduce's, until it is whole.
    input: Option<(Vec<u8>, Owed)>,
    /// What it has yet to hand over, once its time has passed.
    chunks: VecDeque<(TaskId, Chunk)>,
    report: Report,
    pub is_aborted: bool,
    /// It was stuck for a while, so nothing could be promised of when it would stop.
    pub has_hung: bool,
}

#[derive(Default)]
pub struct Pool {
    pub queued: VecDeque<(Ticket, Assignment, Reservation)>,
    pub running: BTreeMap<Ticket, Run>,
    /// The runs for which files were ordered, and whether they have come.
    pub files: BTreeMap<Ticket, bool>,
}

impl Pool {
    /// Panics if what is on its threads is more than the node has.
    pub fn check_reservations(&self, node: &NodePlan) {
        let reservations = || self.running.values().map(|run| &run.reservation);
        let used: Resources = reservations().map(|it| it.needs).sum();
        assert!(
            used.fits_in(Resources { cpus: node.threads as u32, memory: node.memory, gpus: node.gpus }),
            "{used:?} is in use"
        );
        let gpus = BTreeSet::from_iter(reservations().flat_map(|it| &it.gpus));
        assert_eq!(gpus.len(), used.gpus as usize, "a GPU is shared, or a task lacks one");
    }

    /// Returns false if a thread has started it.
    pub fn recall(&mut self, ticket: Ticket) -> bool {
        let place = self.queued.iter().position(|(queued, ..)| *queued == ticket);
        place.and_then(|place| self.queued.remove(place)).is_some()
    }
}

impl Run {
    pub fn start(
        assignment: Assignment,
        reservation: Reservation,
        node: &NodePlan,
        job: &JobPlan,
        is_mended: bool,
        draw: u16,
    ) -> Self {
        let cost = |task: &TaskId| {
            job.files.get(task.index()).map_or(Duration::from_micros(job.files.len() as u64), |file| file.cost)
        };
        let is_reduce = !matches!(assignment.tasks[0].1, Payload::Input(_));
        let tasks = assignment.task_ids();
        let took =
            tasks.iter().map(cost).sum::<Duration>().mul_f64(if node.lacks_mount { 0.001 } else { node.slowness });
        let (input, report) = (is_reduce.then(Default::default), Report { took, ..Report::default() });
        let mut run = Self {
            assignment,
            reservation,
            took,
            input,
            chunks: VecDeque::new(),
            report,
            is_aborted: false,
            has_hung: false,
        };
        for task in tasks.into_iter().filter(|_| !is_reduce) {
            let file = job.files[task.index()];
            let (returns, is_bad) = (node.shares_nothing && job.kind != JobKind::Ranking, file.is_bad && !is_mended);
            if returns {
                let bytes = vec![0; RETURNED[usize::from(is_bad)]];
                run.chunks.push_back((task, Chunk { stream: Stream::Files, bytes }));
            }
            let error = match is_bad {
                _ if node.lacks_mount => Some(TaskError::Unable("not mounted".into())),
                true if returns && task.0 % 4 == 0 => None,
                true if task.0 % 2 == 0 => Some(TaskError::Failed("bad".into())),
                true => Some(TaskError::Unable("bad".into())),
                false => None,
            };
            let output = format!("{:06} {draw:04x}\n", task.0).repeat(file.lines);
            let errors =
                if job.kind != JobKind::Ranking && task.0 % 3 == 0 { format!("{}\n", task.0) } else { String::new() };
            run.write(task, [output.as_bytes(), errors.as_bytes()], error);
        }
        run
    }

    /// A short stream is cut into chunks too, to try that path cheaply.
    fn write(&mut self, task: TaskId, streams: [&[u8]; 2], error: Option<TaskError>) {
        let mut tails = [0; 2];
        for (stream, bytes) in [Stream::Output, Stream::Errors].into_iter().zip(streams) {
            let mut pieces = bytes.chunks(if bytes.len() > 10 * LINE { CHUNK } else { 2 * LINE + 1 });
            let tail = pieces.next_back().unwrap_or_default();
            self.chunks.extend(pieces.map(|bytes| (task, Chunk { stream, bytes: bytes.into() })));
            self.report.tails.extend(tail);
            tails[stream as usize] = tail.len() as u32;
        }
        self.report.outcomes.push(Outcome { task, error, tails, seconds: 0.0, command: None });
    }

    pub fn wants_input(&self) -> bool {
        self.input.is_some()
    }

    /// Returns the credit to give back.
    pub fn feed(&mut self, bytes: &[u8], job: &JobPlan) -> Option<usize> {
        let (input, owed) = self.input.as_mut().expect("input comes only to a reduce, and not after its end");
        if !bytes.is_empty() {
            input.extend(bytes);
            return owed.add(bytes.len());
        }
        let input = self.input.take()?.0;
        let mut lines = Vec::from_iter(input.chunks(LINE));
        if job.kind == JobKind::Ranking {
            lines.sort_unstable();
        }
        self.write(self.assignment.tasks[0].0, [&lines.concat(), b""], None);
        None
    }

    /// What its thread says next.
    pub fn next(&mut self, ticket: Ticket) -> Event {
        match self.chunks.pop_front() {
            _ if self.is_aborted => Event::Finished(
                ticket,
                Report::of_error(self.assignment.task_ids(), &TaskError::Failed("cancelled".into())),
            ),
            Some((task, chunk)) => Event::Wrote(ticket, task, chunk),
            None => Event::Finished(ticket, std::mem::take(&mut self.report)),
        }
    }
}
