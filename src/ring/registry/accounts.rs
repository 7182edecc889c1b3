//! The books of one run: which tasks exist, who mined them, and, after a fault, which nobody holds.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Range;

use crate::messages::ring::{Ledger, Lot, Row, Span};

/// A lot that is not all mined, or that follows one.
struct OpenLot {
    lot: Lot,
    mined: Vec<Range<u16>>,
    /// Who was sent which of its tasks, oldest first.
    handed: Vec<(Range<u16>, SocketAddr)>,
}

struct Account {
    row: Row,
    /// All its lots of earlier rounds are mined, and forgotten.
    first_open: u32,
    open: BTreeMap<u32, OpenLot>,
}

pub struct Accounts(BTreeMap<SocketAddr, Account>);

impl Accounts {
    pub fn new(nodes: impl Iterator<Item = SocketAddr>, first_round: u32) -> Self {
        Self(
            nodes
                .map(|node| (node, Account { row: Row::default(), first_open: first_round, open: BTreeMap::new() }))
                .collect(),
        )
    }

    pub fn row(&self, node: SocketAddr) -> Row {
        self.0.get(&node).map(|account| account.row.clone()).unwrap_or_default()
    }

    fn change(&mut self, node: SocketAddr, change: impl FnOnce(&mut Row)) {
        if let Some(account) = self.0.get_mut(&node) {
            change(&mut account.row);
        }
    }

    pub fn mark_lost(&mut self, node: SocketAddr) {
        self.change(node, |row| row.lost = true);
    }

    /// A lot counts as generated when anyone first mentions it.
    fn lot(&mut self, lot: Lot) -> Option<&mut OpenLot> {
        let account = self.0.get_mut(&lot.origin).filter(|account| lot.round >= account.first_open)?;
        Some(account.open.entry(lot.round).or_insert_with(|| {
            account.row.generated += u64::from(lot.count);
            OpenLot { lot, mined: Vec::new(), handed: Vec::new() }
        }))
    }

    pub fn hand(&mut self, span: &Span, to: SocketAddr) {
        if let Some(open) = self.lot(span.lot) {
            open.handed.push((span.range.clone(), to));
        }
    }

    fn learn(&mut self, ledger: &Ledger) {
        for &lot in &ledger.lots {
            self.lot(lot);
        }
        for (span, to) in &ledger.pushed {
            self.hand(span, *to);
        }
    }

    /// Enters a finished round. A lost node's share counts as having come to it, and then from it.
    pub fn credit(&mut self, miner: SocketAddr, ledger: &Ledger) {
        self.learn(ledger);
        for Span { lot, range, inherited_from } in &ledger.spans {
            let tasks = range.len() as u64;
            self.change(miner, |row| row.completed += tasks);
            let owners = Vec::from_iter([lot.origin].into_iter().chain(*inherited_from).chain([miner]));
            for pair in owners.windows(2).filter(|pair| pair[0] != pair[1]) {
                self.change(pair[0], |row| row.pushed += tasks);
                self.change(pair[1], |row| row.pulled += tasks);
            }
            if let Some(open) = self.lot(*lot) {
                open.mined.push(range.clone());
            }

            let Some(account) = self.0.get_mut(&lot.origin) else { continue };
            let is_mined = |open: &OpenLot| open.mined.iter().map(Range::len).sum::<usize>() >= open.lot.count.into();
            while account.open.get(&account.first_open).is_some_and(is_mined) {
                account.open.remove(&account.first_open);
                account.first_open += 1;
            }
        }
    }

    /// The tasks that are neither mined nor in any survivor's `holdings`. Those that were a lost
    /// node's say so; the others were on their way between survivors.
    pub fn orphans(&mut self, holdings: &[Ledger]) -> Vec<Span> {
        for ledger in holdings {
            self.learn(ledger);
        }
        let mut held: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for span in holdings.iter().flat_map(|ledger| &ledger.spans) {
            held.entry((span.lot.origin, span.lot.round)).or_default().push(span.range.clone());
        }

        let is_lost = |node: &SocketAddr| self.row(*node).lost;
        let mut orphans = Vec::new();
        for OpenLot { lot, mined, handed } in self.0.values().flat_map(|account| account.open.values()) {
            let covered: Vec<_> =
                mined.iter().chain(held.get(&(lot.origin, lot.round)).into_iter().flatten()).collect();
            // Between two neighbouring cuts, all tasks have had the same fate.
            let ranges = covered.iter().copied().chain(handed.iter().map(|(range, _)| range));
            let cuts = Vec::from_iter(
                ranges.flat_map(|range| [range.start, range.end]).chain([0, lot.count]).collect::<BTreeSet<_>>(),
            );
            for range in cuts.windows(2).map(|pair| pair[0]..pair[1]) {
                if !covered.iter().any(|covered| covered.contains(&range.start)) {
                    let holders =
                        handed.iter().rev().filter(|(handed, _)| handed.contains(&range.start)).map(|&(_, to)| to);
                    orphans.push(Span { lot: *lot, inherited_from: holders.chain([lot.origin]).find(is_lost), range });
                }
            }
        }
        orphans
    }
}
