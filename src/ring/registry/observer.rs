//! What the registry has seen of the ring, for someone who watches. No decision depends on any of it.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::ops::Range;

use crate::messages::Time;
use crate::messages::ring::{Gift, Glimpse, Ledger, Row, count_tasks};

/// How many of the latest are kept.
const BATCHES: usize = 48;
const ROUNDS: usize = 12;
const INCIDENTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Gathering,
    Wiring,
    Ready,
    Running,
    Repairing,
    Finished,
    Failed,
}

/// The ring at one moment.
#[derive(Clone, Debug)]
pub struct Picture {
    pub phase: Phase,
    pub now: Time,
    /// In ring order. Those that were lost in this run keep their places.
    pub nodes: Vec<(SocketAddr, Row)>,
    /// Those of the latest run.
    pub rounds: Range<u32>,
    pub seen: Observer,
}

#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// It counts the batches.
    pub number: u64,
    pub at: Time,
    pub from: SocketAddr,
    pub gift: Gift,
}

/// One node's part in one round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    pub generated: u64,
    pub mined: u64,
    pub given: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Observer {
    pub glimpses: BTreeMap<SocketAddr, Glimpse>,
    pub batches: VecDeque<Batch>,
    /// With a turn for each node that has finished it.
    pub rounds: BTreeMap<u32, Vec<Turn>>,
    pub incidents: VecDeque<(Time, String)>,
    /// Since the registry started.
    pub total: Turn,
}

impl Observer {
    pub fn on_start(&mut self) {
        self.rounds.clear();
        self.incidents.clear();
    }

    pub fn on_glimpse(&mut self, from: SocketAddr, mut glimpse: Glimpse, at: Time) {
        for gift in glimpse.gifts.drain(..) {
            let number = self.batches.back().map_or(0, |last| last.number + 1);
            keep(&mut self.batches, Batch { number, at, from, gift }, BATCHES);
        }
        self.glimpses.insert(from, glimpse);
    }

    pub fn on_round_done(&mut self, node: SocketAddr, round: u32, ledger: &Ledger) {
        let own = ledger.lots.iter().filter(|lot| lot.origin == node);
        let turn = Turn {
            generated: own.map(|lot| u64::from(lot.count)).sum(),
            mined: count_tasks(&ledger.spans),
            given: count_tasks(ledger.pushed.iter().map(|(span, _)| span)),
        };
        self.total.mined += turn.mined;
        self.total.given += turn.given;
        self.rounds.entry(round).or_default().push(turn);
        if self.rounds.len() > ROUNDS {
            self.rounds.pop_first();
        }
    }

    pub fn on_lost(&mut self, node: SocketAddr, why: &str, at: Time) {
        self.glimpses.remove(&node);
        self.note(format!("Lost {node}: {why}"), at);
    }

    pub fn note(&mut self, incident: String, at: Time) {
        keep(&mut self.incidents, (at, incident), INCIDENTS);
    }
}

fn keep<T>(latest: &mut VecDeque<T>, item: T, most: usize) {
    if latest.len() == most {
        latest.pop_front();
    }
    latest.push_back(item);
}
