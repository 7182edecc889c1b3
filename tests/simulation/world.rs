//! Virtual time, and a network whose links can be delayed, cut and partitioned.
//!
//! It keeps the promises that sessions make and no more: a link delivers in order, loses messages
//! only by closing, and each living end learns of that within the time that heartbeats take.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel::machine::{LinkEvent, LinkId, Rng};
use evenkeel::messages::Time;
use evenkeel::messages::{Ends, HEARTBEAT, SILENCE};
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

pub type Process = usize;
/// A process, and which of its outgoing calls.
type Call = (Process, usize);

pub const START: Time = Duration::from_secs(1_000_000);

pub enum Happening<M, E> {
    OnCall(usize, LinkEvent<M>),
    Inbound(LinkId, Process, LinkEvent<M>),
    Local(E),
    Alarm,
}

enum Item<M, E> {
    Arrive(LinkId, usize, LinkEvent<M>),
    Dial(Call, u64),
    Local(Process, u32, E),
    Alarm(Process),
}

struct Link {
    call: Call,
    /// The caller, then the callee.
    ends: [Process; 2],
    open: [bool; 2],
    last_arrival: [Time; 2],
    broken: bool,
}

#[derive(Clone, Default)]
struct Host {
    down: bool,
    life: u32,
    cut_off_until: Time,
    alarm: Option<Time>,
    links: BTreeSet<LinkId>,
}

pub struct World<M, E> {
    pub now: Time,
    pub rng: Rng,
    /// Whether a process may take several events before it settles, as an actor with a full mailbox does.
    pub has_bursts: bool,
    /// The most that a message normally takes.
    latency: Duration,
    agenda: BTreeMap<(Time, u64), Item<M, E>>,
    serial: u64,
    hosts: Vec<Host>,
    links: BTreeMap<LinkId, Link>,
    /// Each call's callee, serial number and current link.
    calls: BTreeMap<Call, (Process, u64, Option<LinkId>)>,
}

pub fn address(process: Process) -> std::net::SocketAddr {
    (std::net::Ipv4Addr::from_bits(process as u32), 1).into()
}

impl<M, E> World<M, E> {
    pub fn new(seed: u64, processes: usize, latency: Duration) -> Self {
        let (agenda, links, calls) = Default::default();
        Self {
            now: START,
            rng: Rng::seed_from_u64(seed),
            has_bursts: false,
            latency,
            agenda,
            serial: 0,
            hosts: vec![Host::default(); processes],
            links,
            calls,
        }
    }

    pub fn up_to(&mut self, most: Duration) -> Duration {
        most.mul_f64(self.rng.random())
    }

    fn plan(&mut self, at: Time, item: Item<M, E>) {
        self.serial += 1;
        self.agenda.insert((at.max(self.now), self.serial), item);
    }

    /// It does not happen if the process crashes first.
    pub fn after(&mut self, wait: Duration, process: Process, event: E) {
        self.plan(self.now + wait, Item::Local(process, self.hosts[process].life, event));
    }

    pub fn set_alarm(&mut self, process: Process, at: Option<Time>) {
        if let Some(at) = at.filter(|&at| self.hosts[process].alarm.is_none_or(|set| at < set)) {
            self.hosts[process].alarm = Some(at);
            self.plan(at, Item::Alarm(process));
        }
    }

    /// If so, the process gets an alarm to settle at.
    pub fn is_mid_burst(&mut self, process: Process) -> bool {
        let is_mid_burst = self.has_bursts && self.rng.random_bool(0.25);
        if is_mid_burst {
            let wait = self.up_to(2 * self.latency);
            self.set_alarm(process, Some(self.now + wait));
        }
        is_mid_burst
    }

    /// Ends a call, and starts one to `callee` if there is one.
    pub fn call(&mut self, call: Call, callee: Option<Process>) {
        if let Some((_, _, Some(link))) = self.calls.remove(&call) {
            self.hang_up(call.0, link);
        }
        if let Some(callee) = callee {
            self.serial += 1;
            self.calls.insert(call, (callee, self.serial, None));
            self.plan(self.now, Item::Dial(call, self.serial));
        }
    }

    pub fn send_on_call(&mut self, call: Call, message: M) {
        if let Some(&(_, _, Some(link))) = self.calls.get(&call) {
            self.transmit(link, 1, LinkEvent::Received(message));
        }
    }

    pub fn reply(&mut self, link: LinkId, message: M) {
        self.transmit(link, 0, LinkEvent::Received(message));
    }

    fn transmit(&mut self, id: LinkId, to: usize, event: LinkEvent<M>) {
        let delay = self.up_to(self.latency);
        let Some(link) = self.links.get_mut(&id).filter(|link| link.open[1 - to] && !link.broken) else { return };
        let healed = link.ends.map(|end| self.hosts[end].cut_off_until);
        let at = (self.now.max(healed[0]).max(healed[1]) + delay).max(link.last_arrival[to]);
        link.last_arrival[to] = at;
        self.plan(at, Item::Arrive(id, to, event));
    }

    pub fn hang_up(&mut self, process: Process, id: LinkId) {
        let Some(side) = self.links.get(&id).map(|link| usize::from(link.ends[0] != process)) else { return };
        self.transmit(id, 1 - side, LinkEvent::Closed("it hung up".into()));
        self.close_end(id, side);
    }

    fn close_end(&mut self, id: LinkId, side: usize) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.open[side] = false;
        if link.open == [false; 2] {
            link.ends.iter().for_each(|&end| _ = self.hosts[end].links.remove(&id));
            self.links.remove(&id);
        }
    }

    /// Loses what is in flight. Each end finds out at once, or only from the silence.
    fn break_link(&mut self, id: LinkId, silently: bool) {
        if self.links.get_mut(&id).is_some_and(|link| !std::mem::replace(&mut link.broken, true)) {
            for side in 0..2 {
                let wait = if silently || self.rng.random() { SILENCE + self.up_to(HEARTBEAT) } else { Duration::ZERO };
                self.plan(self.now + wait, Item::Arrive(id, side, LinkEvent::Closed("cut".into())));
            }
        }
    }

    pub fn cut_a_link(&mut self, process: Process) {
        if let Some(id) = self.hosts[process].links.iter().copied().choose(&mut self.rng) {
            self.break_link(id, false);
        }
    }

    /// A short partition only delays messages.
    pub fn partition(&mut self, process: Process, length: Duration) {
        let host = &mut self.hosts[process];
        let is_long = length >= SILENCE || host.cut_off_until > self.now;
        host.cut_off_until = host.cut_off_until.max(self.now + length);
        host.links.clone().into_iter().filter(|_| is_long).for_each(|id| self.break_link(id, true));
    }

    pub fn crash(&mut self, process: Process) {
        self.calls.retain(|call, _| call.0 != process);
        for id in self.hosts[process].links.clone() {
            self.break_link(id, false);
            let ends = self.links[&id].ends;
            (0..2).filter(|&side| ends[side] == process).for_each(|side| self.close_end(id, side));
        }
        let host = &mut self.hosts[process];
        (host.down, host.life, host.alarm) = (true, host.life + 1, None);
    }

    pub fn restart(&mut self, process: Process) {
        self.hosts[process].down = false;
    }

    pub fn is_up(&self, process: Process) -> bool {
        !self.hosts[process].down
    }

    pub fn advance(&mut self) -> Option<(Process, Happening<M, E>)> {
        loop {
            let ((at, _), item) = self.agenda.pop_first()?;
            self.now = at;
            let happening = match item {
                Item::Arrive(link, side, event) => self.arrive(link, side, event),
                Item::Dial(call, serial) => self.dial(call, serial),
                Item::Local(process, life, event) => {
                    (self.hosts[process].life == life).then_some((process, Happening::Local(event)))
                }
                Item::Alarm(process) => {
                    self.hosts[process].alarm.take_if(|set| *set <= at).map(|_| (process, Happening::Alarm))
                }
            };
            if happening.is_some() {
                return happening;
            }
        }
    }

    fn arrive(&mut self, id: LinkId, side: usize, event: LinkEvent<M>) -> Option<(Process, Happening<M, E>)> {
        let closes = matches!(event, LinkEvent::Closed(_));
        let &Link { call, ends, .. } =
            self.links.get(&id).filter(|link| link.open[side] && (closes || !link.broken))?;
        if closes {
            self.close_end(id, side);
            if let Some((_, serial, link)) = self.calls.get_mut(&call).filter(|_| side == 0) {
                let (serial, _) = (*serial, link.take());
                self.redial(call, serial);
            }
        }
        Some((
            ends[side],
            if side == 0 { Happening::OnCall(call.1, event) } else { Happening::Inbound(id, ends[0], event) },
        ))
    }

    fn redial(&mut self, call: Call, serial: u64) {
        let backoff = self.up_to(Duration::from_secs(1));
        self.plan(self.now + backoff, Item::Dial(call, serial));
    }

    fn dial(&mut self, call: Call, serial: u64) -> Option<(Process, Happening<M, E>)> {
        let &(callee, ..) = self.calls.get(&call).filter(|current| current.1 == serial)?;
        let ends = [call.0, callee];
        if ends.iter().any(|&end| self.hosts[end].down || self.hosts[end].cut_off_until > self.now) {
            self.redial(call, serial);
            return Some((call.0, Happening::OnCall(call.1, LinkEvent::Unreachable("no answer".into()))));
        }
        self.serial += 1;
        let id = LinkId(self.serial);
        self.links.insert(id, Link { call, ends, open: [true; 2], last_arrival: [self.now; 2], broken: false });
        self.calls.insert(call, (callee, serial, Some(id)));
        ends.iter().for_each(|&end| _ = self.hosts[end].links.insert(id));
        let opened =
            |side: usize| LinkEvent::Opened(Ends { local: address(ends[side]), remote: address(ends[1 - side]) });
        self.transmit(id, 1, opened(1));
        Some((call.0, Happening::OnCall(call.1, opened(0))))
    }
}

/// Gives a link's event the type of message that its receiver takes.
pub fn narrow<M, N>(event: LinkEvent<M>, pick: impl FnOnce(M) -> Option<N>) -> LinkEvent<N> {
    match event {
        LinkEvent::Received(message) => LinkEvent::Received(pick(message).expect("a message went to the wrong role")),
        LinkEvent::Opened(ends) => LinkEvent::Opened(ends),
        LinkEvent::Closed(why) => LinkEvent::Closed(why),
        LinkEvent::Unreachable(why) => LinkEvent::Unreachable(why),
        LinkEvent::Refused(why) => LinkEvent::Refused(why),
    }
}
