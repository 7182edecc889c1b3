//! A ring node's links, to the registry and to its successor.

use std::time::Duration;

use super::glimpses::Glimpses;
use super::output::Output;
use super::queue::Queue;
use super::state::{Effect, Event, RingNode, Successor};
use crate::machine::{BOTH_ENDS_KNOW, LinkEvent, Machine};
use crate::messages::Time;
use crate::messages::ring::{Glimpse, RegistryToRing, RingToRegistry, RingToRing, Wiring};

impl RingNode {
    fn exit(&mut self, result: Result<(), String>) {
        self.rewire(None);
        self.effects.push(Effect::Exit(result));
    }

    fn on_registry(&mut self, now: Time, event: LinkEvent<RegistryToRing>) {
        match event {
            LinkEvent::Opened(ends) => {
                self.lost_registry = None;
                self.effects.push(Effect::Listen(ends.local.ip()));
            }
            LinkEvent::Closed(why) => {
                // If the registry is alive, it has given our tasks to others, and we join as a new node.
                tracing::warn!("lost the registry ({why}); calling it again");
                self.rewire(None);
                (self.queue, self.last_generated, self.lost_registry) = (Queue::default(), 0, Some(now));
            }
            LinkEvent::Unreachable(why) => match self.lost_registry {
                Some(since) if now - since >= Duration::from_secs(2) => {
                    self.exit(Err(format!(
                        "lost the registry at {} ({why}); a ring cannot go on without it",
                        self.registry
                    )));
                }
                None if !std::mem::replace(&mut self.complained, true) => {
                    tracing::info!("cannot reach the registry at {} ({why}); calling until it is there", self.registry);
                }
                _ => {}
            },
            LinkEvent::Refused(why) | LinkEvent::Received(RegistryToRing::Dismiss(Some(why))) => {
                self.exit(Err(format!("turned away by the registry at {}: {why}", self.registry)));
            }
            LinkEvent::Received(RegistryToRing::Dismiss(None)) => self.exit(Ok(())),
            LinkEvent::Received(RegistryToRing::Wire(wiring)) => {
                tracing::debug!(
                    "wired as node {} of {}, before {}",
                    wiring.position + 1,
                    wiring.size,
                    wiring.successor
                );
                if self.pool.is_none() {
                    self.pool = Some(wiring.threads);
                    self.effects.push(Effect::StartPool(wiring.threads));
                }
                self.rewire(Some(wiring));
                self.successor = Successor::ToCall;
            }
            LinkEvent::Received(RegistryToRing::Run(orders)) => self.obey(orders),
        }
    }

    fn rewire(&mut self, wiring: Option<Wiring>) {
        (self.wiring, self.successor, self.round) = (wiring, Successor::None, None);
        self.glimpses = wiring.filter(|wiring| wiring.is_watched).map(|_| Glimpses::default());
        self.counts.clear();
        self.outbox.clear();
        self.effects.push(Effect::Call(wiring.map(|wiring| wiring.successor)));
    }

    fn give_a_glimpse(&mut self, now: Time) {
        let Some(glimpses) = &mut self.glimpses else { return };
        let round = self.round.as_ref().map(|round| round.orders.from);
        let current = Glimpse { round, own: self.queue.movable(), received: self.queue.unmovable(), gifts: Vec::new() };
        if let Some(glimpse) = glimpses.next(current, now) {
            self.report(RingToRegistry::Glimpse(glimpse));
        }
    }

    fn on_successor(&mut self, now: Time, event: LinkEvent<RingToRing>) {
        let Some(Wiring { epoch, .. }) = self.wiring else { return };
        let (successor, message) = match (event, &self.successor) {
            (LinkEvent::Opened(_), Successor::Calling { .. }) => (
                Successor::Connected,
                RingToRegistry::Wired { epoch, last_generated: self.last_generated, ledger: self.queue.holdings() },
            ),
            // By now the registry would have noticed if the successor had died.
            (LinkEvent::Unreachable(why) | LinkEvent::Refused(why), &Successor::Calling { since })
                if now - since >= BOTH_ENDS_KNOW =>
            {
                (Successor::None, RingToRegistry::Unreachable { epoch, why })
            }
            (LinkEvent::Refused(why), Successor::Calling { .. }) => {
                (Successor::None, RingToRegistry::Unreachable { epoch, why })
            }
            (LinkEvent::Closed(_), Successor::Connected) => (Successor::None, RingToRegistry::Broken(epoch)),
            _ => return,
        };
        if matches!(successor, Successor::None) {
            self.effects.push(Effect::Call(None));
        }
        self.successor = successor;
        self.report(message);
    }
}

impl Machine for RingNode {
    type Event = Event;
    type Effect = Effect;

    fn step(&mut self, now: Time, event: Event) {
        match event {
            Event::Registry(event) => self.on_registry(now, event),
            Event::Successor(event) => self.on_successor(now, event),
            Event::Predecessor(RingToRing { epoch, notes }) => {
                if let Some(wiring) = self.wiring.filter(|wiring| wiring.epoch == epoch) {
                    for note in notes {
                        self.on_note(&wiring, note);
                    }
                }
            }
            Event::Listening { port, advertise } => {
                self.report(RingToRegistry::Register { port, advertise, pool: self.pool });
                if self.output != Output::Flowing {
                    self.report(RingToRegistry::OutputBlocked);
                }
            }
            Event::Mined { hashes } => {
                self.on_pool = self.on_pool.saturating_sub(1);
                self.throughput.observe(now, hashes);
                self.on_printed(now);
            }
            Event::OutputBlocked => self.on_output_blocked(),
        }
    }

    fn settle(&mut self, now: Time) -> Vec<Effect> {
        if self.output.flows_at().is_some_and(|at| at <= now) {
            self.on_output_flowing();
        }
        if matches!(self.successor, Successor::ToCall) {
            self.successor = Successor::Calling { since: now };
        }
        if let Some(wiring) = self.wiring {
            self.advance(&wiring, now);
            if !self.outbox.is_empty() {
                self.effects.push(Effect::ToSuccessor(RingToRing {
                    epoch: wiring.epoch,
                    notes: std::mem::take(&mut self.outbox),
                }));
            }
        }
        self.give_a_glimpse(now);
        std::mem::take(&mut self.effects)
    }

    fn deadline(&self) -> Option<Time> {
        self.output.flows_at().into_iter().chain(self.glimpses.as_ref().and_then(Glimpses::deadline)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::ring::Epoch;
    use crate::messages::{Ends, RingSize, Threads};

    /// What the node tells the registry at `second`.
    fn reports(node: &mut RingNode, second: u64, event: Option<Event>) -> Vec<RingToRegistry> {
        let now = Time::from_secs(second);
        if let Some(event) = event {
            node.step(now, event);
        }
        let report = |effect| if let Effect::ToRegistry(report) = effect { Some(report) } else { None };
        node.settle(now).into_iter().filter_map(report).collect()
    }

    #[test]
    fn a_call_that_opens_just_after_a_new_wiring_is_not_taken_for_the_new_one() {
        let wire = |epoch| {
            let (address, successor) = (([127, 0, 0, 1], 1).into(), ([127, 0, 0, 1], 2).into());
            let (epoch, size, threads) = (Epoch(epoch), RingSize::clamped(2), Threads::clamped(1));
            let wiring = Wiring { epoch, size, position: 0, address, successor, threads, is_watched: false };
            Event::Registry(LinkEvent::Received(RegistryToRing::Wire(wiring)))
        };
        let opened = || Some(Event::Successor(LinkEvent::Opened(Ends::NONE)));
        let node = &mut RingNode::new(String::new(), 1);
        reports(node, 1, Some(wire(1)));
        node.step(Time::from_secs(2), wire(2));
        assert!(reports(node, 2, opened()).is_empty());
        assert!(matches!(reports(node, 3, opened())[..], [RingToRegistry::Wired { epoch: Epoch(2), .. }]));
    }

    #[test]
    fn a_reader_that_takes_a_little_now_and_then_is_one_stall() {
        let node = &mut RingNode::new(String::new(), 1);
        assert!(matches!(reports(node, 2, Some(Event::OutputBlocked))[..], [RingToRegistry::OutputBlocked]));
        for second in [10, 20, 30] {
            assert!(reports(node, second, Some(Event::Mined { hashes: 1 })).is_empty());
            assert!(reports(node, second + 3, Some(Event::OutputBlocked)).is_empty());
        }
        assert!(reports(node, 40, Some(Event::Mined { hashes: 1 })).is_empty());
        assert_eq!(node.deadline(), Some(Time::from_secs(44)));
        assert!(matches!(reports(node, 44, None)[..], [RingToRegistry::OutputFlowing]));
        assert!(matches!(reports(node, 50, Some(Event::OutputBlocked))[..], [RingToRegistry::OutputBlocked]));
    }

    #[test]
    fn a_node_that_registers_again_says_that_it_is_still_blocked() {
        let node = &mut RingNode::new(String::new(), 1);
        reports(node, 2, Some(Event::OutputBlocked));
        assert!(matches!(
            reports(node, 9, Some(Event::Listening { port: 1, advertise: None }))[..],
            [RingToRegistry::Register { .. }, RingToRegistry::OutputBlocked]
        ));
    }
}
