//! Between ring nodes, and between them and the registry.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::numbers::{RingSize, Threads};
use crate::work::mining::{Difficulty, Task};

/// Counts the wirings of the ring. What was sent under an earlier one is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// What the ring evens out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Balance {
    /// The number of tasks that each node completes
    Count,
    /// The time that each node takes
    Speed,
    /// Nothing: each node mines what it generates
    None,
}

/// The tasks that one node generated in one round. Anyone who knows it can rebuild them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lot {
    pub origin: SocketAddr,
    pub round: u32,
    pub count: u16,
    pub seed: u32,
}

/// Consecutive tasks of a lot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub lot: Lot,
    pub range: Range<u16>,
    /// The lost node whose share they were.
    pub inherited_from: Option<SocketAddr>,
}

impl Span {
    pub fn tasks(&self) -> impl Iterator<Item = Task> + use<> {
        const MASK: u32 = u32::MAX >> 1;
        let Lot { origin, round, seed, .. } = self.lot;
        self.range.clone().map(move |index| {
            // Each step permutes the 31-bit numbers, so a lot's payloads are distinct.
            let mixed = seed.wrapping_add(index.into()).wrapping_mul(0x9e37_79b9) & MASK;
            Task { origin, round, payload: (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) & MASK }
        })
    }
}

pub fn count_tasks<'a>(spans: impl IntoIterator<Item = &'a Span>) -> u64 {
    spans.into_iter().map(|span| span.range.len() as u64).sum()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RegistryToRing {
    /// Stop balancing, connect to a new successor, and answer `Wired`.
    Wire(Wiring),
    Run(Orders),
    /// Exit: because the work is done, or for this reason.
    Dismiss(Option<String>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wiring {
    pub epoch: Epoch,
    pub size: RingSize,
    pub position: usize,
    pub address: SocketAddr,
    pub successor: SocketAddr,
    pub threads: Threads,
    /// Whether to send the registry glimpses.
    pub is_watched: bool,
}

/// Starts a run, or resumes one after a repair.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orders {
    /// The node generates a lot for each of these rounds that it has not yet.
    pub rounds: Range<u32>,
    /// The round to balance first.
    pub from: u32,
    pub difficulty: Difficulty,
    pub balance: Balance,
    /// The tasks of this run that the node has been credited with.
    pub completed: u64,
    /// Tasks that nobody holds. The node treats them as its own.
    pub orphans: Vec<Span>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RingToRegistry {
    Register {
        port: u16,
        advertise: Option<IpAddr>,
        pool: Option<Threads>,
    },
    /// The ledger's spans are those that the node holds, mined or not.
    Wired {
        epoch: Epoch,
        last_generated: u32,
        ledger: Ledger,
    },
    Unreachable {
        epoch: Epoch,
        why: String,
    },
    /// The link to the successor closed.
    Broken(Epoch),
    /// The ledger's spans are mined and printed.
    RoundDone {
        round: u32,
        ledger: Ledger,
    },
    /// Nobody reads what the node prints, so it can finish no round.
    OutputBlocked,
    /// It is being read again.
    OutputFlowing,
    Glimpse(Glimpse),
}

/// What a node is doing just now. It is only shown, and decides nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Glimpse {
    /// Nothing between runs, and during a repair.
    pub round: Option<u32>,
    /// The tasks in its queue.
    pub own: u64,
    pub received: u64,
    /// The latest batches that it has sent since the last glimpse.
    pub gifts: Vec<Gift>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gift {
    pub to: SocketAddr,
    pub tasks: u64,
    pub is_pulled: bool,
}

/// What a node has learnt and done since its last report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub lots: Vec<Lot>,
    pub pushed: Vec<(Span, SocketAddr)>,
    pub spans: Vec<Span>,
}

/// One node's tasks in one run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub generated: u64,
    pub pulled: u64,
    pub pushed: u64,
    pub completed: u64,
    pub lost: bool,
}

/// Everything between ring nodes travels clockwise, so nothing overtakes what was sent before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RingToRing {
    pub epoch: Epoch,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    /// Goes all the way round.
    Count(Count),
    /// Relayed, unopened, until it reaches the node at position `to`.
    Batch { to: usize, pulled: bool, spans: Vec<Span> },
    /// Relayed until a node can spare tasks. If none can, it comes back.
    Pull { round: u32, from: usize, speed: u64 },
}

/// A node's state as it begins a round.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Count {
    pub position: usize,
    pub address: SocketAddr,
    pub round: u32,
    /// What it has just generated: one lot, except after a repair.
    pub lots: Vec<Lot>,
    /// The tasks that it could give away.
    pub movable: u64,
    /// The tasks of this run that it has mined or must mine itself.
    pub fixed: u64,
    /// Hashes a second, or zero before it has mined anything.
    pub speed: u64,
}
