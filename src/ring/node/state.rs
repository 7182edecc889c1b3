//! What a ring node knows, and what goes into it and comes out.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rand::{RngExt, SeedableRng};

use super::glimpses::Glimpses;
use super::output::Output;
use super::queue::Queue;
use crate::machine::{LinkEvent, Rng};
use crate::messages::ring::{
    Balance, Count, Lot, Note, Orders, RegistryToRing, RingToRegistry, RingToRing, Span, Wiring,
};
use crate::messages::{Threads, Time};
use crate::work::mining::Difficulty;

const LARGEST_LOT: u16 = 1000;

pub enum Event {
    Registry(LinkEvent<RegistryToRing>),
    Successor(LinkEvent<RingToRing>),
    Predecessor(RingToRing),
    /// Where neighbours can call this node.
    Listening {
        port: u16,
        advertise: Option<IpAddr>,
    },
    Mined {
        hashes: u64,
    },
    /// Mined lines have waited `BLOCKED_AFTER` to be printed. It comes again while that lasts.
    OutputBlocked,
}

pub enum Effect {
    ToRegistry(RingToRegistry),
    ToSuccessor(RingToRing),
    /// Answered by `Listening`. The address is our end of the link to the registry.
    Listen(IpAddr),
    /// Hang up on the successor, and call this one.
    Call(Option<SocketAddr>),
    StartPool(Threads),
    /// Mine and print these tasks, on one thread. Answered by `Mined`.
    Mine(Span, Difficulty),
    Exit(Result<(), String>),
}

pub(super) enum Successor {
    None,
    /// The call is made when the node settles. What happens until then is on the call that it replaces.
    ToCall,
    Calling {
        since: Time,
    },
    Connected,
}

pub struct RingNode {
    pub(super) registry: String,
    pub(super) seed: u64,
    /// When the registry was lost, while it is.
    pub(super) lost_registry: Option<Time>,
    pub(super) complained: bool,
    pub(super) wiring: Option<Wiring>,
    pub(super) successor: Successor,
    pub(super) pool: Option<Threads>,
    pub(super) on_pool: usize,
    pub(super) throughput: Throughput,
    pub(super) output: Output,
    /// While it is wired by a registry that is watched.
    pub(super) glimpses: Option<Glimpses>,
    pub(super) queue: Queue,
    pub(super) last_generated: u32,
    pub(super) round: Option<Round>,
    /// By round and position. Those of the next round can come early.
    pub(super) counts: BTreeMap<u32, BTreeMap<usize, Count>>,
    pub(super) outbox: Vec<Note>,
    pub(super) effects: Vec<Effect>,
}

impl RingNode {
    pub fn new(registry: String, seed: u64) -> Self {
        Self {
            registry,
            seed,
            lost_registry: None,
            complained: false,
            wiring: None,
            successor: Successor::None,
            pool: None,
            on_pool: 0,
            throughput: Throughput::default(),
            output: Output::Flowing,
            glimpses: None,
            queue: Queue::default(),
            last_generated: 0,
            round: None,
            counts: BTreeMap::new(),
            outbox: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub(super) fn report(&mut self, message: RingToRegistry) {
        self.effects.push(Effect::ToRegistry(message));
    }

    /// A lot depends on the position too, so that one `--seed` can serve every node.
    pub(super) fn generate(&mut self, wiring: &Wiring, round: u32) -> Lot {
        let mut rng = Rng::seed_from_u64(self.seed ^ (wiring.position as u64) << 32 ^ u64::from(round));
        let lot = Lot { origin: wiring.address, round, count: rng.random_range(1..=LARGEST_LOT), seed: rng.random() };
        self.queue.add_own(Span { lot, range: 0..lot.count, inherited_from: None });
        self.last_generated = round;
        lot
    }

    pub(super) fn on_output_blocked(&mut self) {
        if self.output == Output::Flowing {
            tracing::warn!(
                "this node's standard output is not being read, and the ring waits for it; read it, or send it to a file"
            );
            self.report(RingToRegistry::OutputBlocked);
        }
        self.output = Output::Blocked;
    }

    pub(super) fn on_printed(&mut self, now: Time) {
        if self.output == Output::Blocked {
            self.output = Output::Easing { since: now };
        }
    }

    pub(super) fn on_output_flowing(&mut self) {
        if self.output != Output::Flowing {
            tracing::info!("this node's standard output is being read again, and it goes on");
            self.report(RingToRegistry::OutputFlowing);
        }
        self.output = Output::Flowing;
    }
}

pub struct Round {
    /// `orders.from` is this round's number.
    pub(super) orders: Orders,
    /// Set once the node has sent its count.
    pub(super) begun: bool,
    /// How many of its own tasks the node has mined since.
    pub(super) started_own: u64,
    /// How many tasks the plan sends here, once there is a plan.
    pub(super) expected: Option<u64>,
    pub(super) arrived: u64,
    pub(super) pull: Pull,
}

#[derive(PartialEq)]
pub(super) enum Pull {
    Allowed,
    Circling,
    Over,
}

impl Round {
    pub(super) fn new(orders: Orders) -> Self {
        let pull = if orders.balance == Balance::Speed { Pull::Allowed } else { Pull::Over };
        Self { orders, begun: false, started_own: 0, expected: None, arrived: 0, pull }
    }
}

/// Hashes, and the time in which the pool had work. Hashes measure speed without the luck that
/// tasks have in them.
#[derive(Default)]
pub struct Throughput {
    pub(super) hashes: u64,
    pub(super) time: Duration,
    pub(super) counted_to: Time,
}

impl Throughput {
    pub fn observe(&mut self, now: Time, hashes: u64) {
        self.hashes += hashes;
        self.time += now - std::mem::replace(&mut self.counted_to, now);
        if self.time > Duration::from_secs(2) {
            (self.hashes, self.time) = (self.hashes / 2, self.time / 2);
        }
    }

    pub(super) fn speed(&self) -> u64 {
        (self.hashes as f64 / self.time.as_secs_f64().max(1e-6)) as u64
    }
}
