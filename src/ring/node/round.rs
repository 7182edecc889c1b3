//! One round at one node, from its count to its report.

use super::plan::{self, Transfer};
use super::state::{Effect, Pull, RingNode, Round};
use crate::messages::Time;
use crate::messages::ring::{Count, Gift, Note, Orders, RingToRegistry, Wiring, count_tasks};

/// Easy tasks go to a thread several at a time, so that mining costs more than handing them over.
const MOST_AT_A_TIME: u64 = 16;

impl RingNode {
    pub(super) fn obey(&mut self, mut orders: Orders) {
        for span in orders.orphans.drain(..) {
            self.queue.add_own(span);
        }
        self.round = Some(Round::new(orders));
    }

    pub(super) fn on_note(&mut self, wiring: &Wiring, note: Note) {
        let is_member = |position: usize| position < wiring.size.get();
        match note {
            Note::Count(count) if is_member(count.position) => self.pass_on(wiring, count),
            Note::Batch { to, pulled, spans } if to == wiring.position => {
                if let Some(round) = &mut self.round {
                    if pulled {
                        round.pull = Pull::Allowed
                    } else {
                        round.arrived += count_tasks(&spans)
                    }
                    self.queue.receive(spans);
                }
            }
            Note::Pull { from, .. } if from == wiring.position => {
                if let Some(round) = &mut self.round {
                    round.pull = Pull::Over;
                }
            }
            Note::Pull { round, from, speed } if is_member(from) => {
                let has_planned =
                    self.round.as_ref().is_some_and(|ours| ours.orders.from == round && ours.expected.is_some());
                match plan::grant(
                    self.queue.movable() + self.queue.unmovable(),
                    self.throughput.speed(),
                    speed,
                    wiring.size.get(),
                ) {
                    Some(tasks) if has_planned && self.queue.movable() >= plan::SMALLEST_BATCH => {
                        self.give(round, from, tasks, true)
                    }
                    _ => self.outbox.push(note),
                }
            }
            Note::Batch { to, .. } if is_member(to) => self.outbox.push(note),
            // It names no node, and would circle for ever.
            _ => {}
        }
    }

    /// Keeps a count, and sends it on unless the next node is where it started.
    fn pass_on(&mut self, wiring: &Wiring, count: Count) {
        if count.position != (wiring.position + 1) % wiring.size.get() {
            self.outbox.push(Note::Count(count.clone()));
        }
        self.queue.note_lots(&count.lots);
        self.counts.entry(count.round).or_default().insert(count.position, count);
        self.plan_if_ready(wiring);
    }

    fn give(&mut self, round: u32, to: usize, tasks: u64, pulled: bool) {
        if let Some(receiver) = self.counts.get(&round).and_then(|counts| counts.get(&to)) {
            let spans = self.queue.give(tasks, receiver.address);
            if let Some(glimpses) = &mut self.glimpses {
                glimpses.on_gift(Gift { to: receiver.address, tasks: count_tasks(&spans), is_pulled: pulled });
            }
            self.outbox.push(Note::Batch { to, pulled, spans });
        }
    }

    fn plan_if_ready(&mut self, wiring: &Wiring) {
        let Some(round) = self.round.as_mut().filter(|round| round.expected.is_none()) else { return };
        let number = round.orders.from;
        let Some(counts) = self.counts.get(&number).filter(|counts| counts.len() == wiring.size.get()) else { return };
        let transfers = plan::plan(round.orders.balance, &Vec::from_iter(counts.values()));
        round.expected = Some(
            transfers
                .iter()
                .filter(|transfer| transfer.receiver == wiring.position)
                .map(|transfer| transfer.tasks)
                .sum(),
        );
        for Transfer { receiver, tasks, .. } in
            transfers.into_iter().filter(|transfer| transfer.donor == wiring.position)
        {
            tracing::debug!("round {number}: pushing {tasks} tasks to node {}", receiver + 1);
            self.give(number, receiver, tasks, false);
        }
    }

    pub(super) fn advance(&mut self, wiring: &Wiring, now: Time) {
        loop {
            self.begin(wiring);
            self.feed_pool(wiring, now);
            if !self.finish(wiring) {
                return;
            }
        }
    }

    fn begin(&mut self, wiring: &Wiring) {
        let Some(round) = self.round.as_mut().filter(|round| !round.begun) else { return };
        round.begun = true;
        let (number, first, completed) = (round.orders.from, round.orders.rounds.start, round.orders.completed);
        let lots = (first.max(self.last_generated + 1)..=number).map(|round| self.generate(wiring, round)).collect();
        let (movable, fixed) = (self.queue.movable(), completed + self.queue.taken() + self.queue.unmovable());
        let speed = self.throughput.speed();
        self.pass_on(
            wiring,
            Count { position: wiring.position, address: wiring.address, round: number, lots, movable, fixed, speed },
        );
    }

    /// Keeps one task waiting behind each thread, so that none idles while we hear of the last.
    fn feed_pool(&mut self, wiring: &Wiring, now: Time) {
        let Some(round) = &mut self.round else { return };
        let threads = self.pool.unwrap_or(wiring.threads).get();
        let Orders { from, balance, difficulty, .. } = round.orders;
        let sure = match (round.expected, self.counts.get(&from)) {
            (None, Some(counts)) => counts
                .get(&wiring.position)
                .map_or(0, |ours| plan::sure_to_keep(balance, ours, plan::total(counts.values()), wiring.size.get())),
            _ => u64::MAX,
        };
        while self.on_pool < 2 * threads {
            let own = self.queue.movable().min(sure.saturating_sub(round.started_own));
            let available = if own > 0 { own } else { self.queue.unmovable() };
            let most = (0x1_0000u64 >> difficulty.bits()).min(available / threads as u64).clamp(1, MOST_AT_A_TIME);
            let Some(span) = self.queue.take(own > 0, most) else { return };
            round.started_own += if own > 0 { span.range.len() as u64 } else { 0 };
            if self.on_pool == 0 {
                self.throughput.counted_to = now;
            }
            self.on_pool += 1;
            self.effects.push(Effect::Mine(span, difficulty));
        }
    }

    /// Pulls if the queue is dry, and reports if the round is over. Returns whether it is.
    fn finish(&mut self, wiring: &Wiring) -> bool {
        let is_dry = self.queue.movable() + self.queue.unmovable() == 0;
        let Some(round) =
            self.round.as_mut().filter(|round| is_dry && round.expected.is_some_and(|tasks| tasks <= round.arrived))
        else {
            return false;
        };
        if round.pull == Pull::Allowed {
            round.pull = Pull::Circling;
            self.outbox.push(Note::Pull {
                round: round.orders.from,
                from: wiring.position,
                speed: self.throughput.speed(),
            });
        }
        let Some(Round { mut orders, .. }) = self.round.take_if(|round| round.pull == Pull::Over && self.on_pool == 0)
        else {
            return false;
        };
        // All of the round is printed, and the run may end with it.
        self.on_output_flowing();
        let ledger = self.queue.close_ledger();
        orders.completed += count_tasks(&ledger.spans);
        self.counts.remove(&orders.from);
        self.report(RingToRegistry::RoundDone { round: orders.from, ledger });
        orders.from += 1;
        self.round = orders.rounds.contains(&orders.from).then(|| Round::new(orders));
        true
    }
}
