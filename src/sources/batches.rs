//! `--batch`: several rows to a task, within the system's limit on a command's arguments.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::str::FromStr;

use rustix::process::{Resource, getrlimit};

use crate::messages::mapreduce::Input;
use crate::work::Fingerprint;
use crate::work::command::BatchCost;

/// Linux allows a quarter of the stack's limit, as execve(2) says. We count on no more than the usual 2 MiB,
/// since a node's limit may be lower than ours.
const USUAL_LIMIT: u64 = 2 << 20;
/// For a node's larger environment, a shell's script, and whatever a wrapper adds.
const HEADROOM: usize = 256 << 10;
const LEAST_ROOM: usize = 32 << 10;

#[derive(Clone, Copy)]
pub enum Batch {
    Rows(NonZeroUsize),
    Auto,
}

impl FromStr for Batch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "auto" {
            Ok(Self::Auto)
        } else {
            text.parse().map(Self::Rows).map_err(|_| "expected a number above 0, or auto")
        }
    }
}

impl Batch {
    pub fn most_rows(self) -> usize {
        if let Self::Rows(rows) = self { rows.get() } else { usize::MAX }
    }
}

/// Under `auto` it holds back a full batch for each thread, so that what is left at the end can be shared
/// out evenly. The same rows then make the same batches, which `--resume` needs.
pub struct Batcher {
    cost: BatchCost,
    most_rows: usize,
    room: usize,
    /// Only under `auto`.
    threads: Option<usize>,
    /// Each row's length, and the size and fingerprint of its file.
    rows: VecDeque<(usize, u64, Fingerprint)>,
    /// The rows, each with a NUL after it.
    bytes: VecDeque<u8>,
    total_cost: usize,
}

impl Batcher {
    /// The job adds `variables` bytes to the environment.
    pub fn new(batch: Batch, cost: BatchCost, variables: usize, threads: usize) -> Self {
        let limit = getrlimit(Resource::Stack).current.map_or(USUAL_LIMIT, |stack| USUAL_LIMIT.min(stack / 4)) as usize;
        let environment: usize = std::env::vars_os().map(|(name, value)| name.len() + value.len() + 10).sum();
        let room = limit.saturating_sub(environment + variables + HEADROOM).max(LEAST_ROOM);
        let (most_rows, threads) =
            (batch.most_rows().min(cost.most_rows), matches!(batch, Batch::Auto).then_some(threads.max(1)));
        Self { cost, most_rows, room, threads, rows: VecDeque::new(), bytes: VecDeque::new(), total_cost: 0 }
    }

    /// Whether it has rows that it would rather give up than keep threads waiting.
    pub fn is_impatient(&self) -> bool {
        self.threads.is_some() && !self.rows.is_empty()
    }

    pub fn push(&mut self, Input { arguments, size, fingerprint, .. }: &Input) -> Option<Input> {
        let length = arguments.as_bytes().len() + 1;
        self.bytes.extend(arguments.as_bytes());
        self.bytes.push_back(0);
        self.rows.push_back((length, *size, *fingerprint));
        self.total_cost += self.cost.of_row(length);
        let held = self.threads.unwrap_or(1);
        let is_full = self.total_cost > self.room * held || self.rows.len() >= self.most_rows.saturating_mul(held);
        is_full.then(|| self.take(self.most_rows))
    }

    /// Gives up all that it holds.
    pub fn flush(&mut self) -> Vec<Input> {
        let mut batches = Vec::new();
        while !self.rows.is_empty() {
            let batches_left = self.threads.unwrap_or(1).saturating_sub(batches.len()).max(1);
            batches.push(self.take(self.rows.len().div_ceil(batches_left).min(self.most_rows)));
        }
        batches
    }

    /// At least one row, however large it is.
    fn take(&mut self, most_rows: usize) -> Input {
        let (mut rows, mut bytes, mut cost, mut size) = (0, 0, 0, 0u64);
        let mut fingerprint = Fingerprint::default();
        while let Some((length, more, file)) = self.rows.pop_front_if(|(length, ..)| {
            rows == 0 || (rows < most_rows && cost + self.cost.of_row(*length) <= self.room)
        }) {
            (rows, bytes, cost, size) =
                (rows + 1, bytes + length, cost + self.cost.of_row(length), size.saturating_add(more));
            fingerprint = fingerprint + file;
        }
        self.total_cost -= cost;
        let mut arguments = Vec::from_iter(self.bytes.drain(..bytes));
        arguments.pop();
        Input { arguments: arguments.into(), size, fingerprint, piece: None }
    }
}
