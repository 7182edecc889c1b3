//! The registry: knows who is in the ring, wires it, and collects what each node did.
//!
//! It takes no part in balancing. When a node or a link is lost it wires the survivors anew, works
//! out from their answers which tasks nobody holds, and gives a lost node's share to the next node
//! clockwise. The ring's own plan spreads it from there.

mod accounts;
mod command;
mod observer;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use crate::machine::{LinkEvent, LinkId, Machine};
use crate::messages::ring::{Balance, Epoch, Ledger, Orders, RegistryToRing, RingToRegistry, Row, Wiring, count_tasks};
use crate::messages::{RingSize, Rounds, Threads, Time};
use crate::work::mining::Difficulty;
use accounts::Accounts;
pub use command::{Command, HELP};
pub use observer::{Batch, Observer, Phase, Picture, Turn};

/// With no number of nodes to wait for, an unattended run starts when none has come for this long.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub nodes: Option<RingSize>,
    pub unattended: bool,
    pub difficulty: Difficulty,
    pub balance: Balance,
    /// Whether someone may ask for a [`Picture`].
    pub is_watched: bool,
}

pub enum Event {
    Node(LinkId, LinkEvent<RingToRegistry>),
    /// Answered by `Answer`. Only `Quit` may come before the last command's answer.
    Command(Command),
}

pub enum Effect {
    Send(LinkId, RegistryToRing),
    Answer(Answer),
}

#[derive(Debug)]
pub enum Answer {
    Wired(usize),
    Table(Table),
    /// Each node, and whether it is in the ring.
    List(Vec<(SocketAddr, bool)>),
    Help,
    /// The command could not be begun.
    Refused(String),
    /// It was begun, and could not be finished.
    Failed(String),
    Quit,
}

#[derive(Clone, Debug)]
pub struct Table {
    /// In ring order.
    pub rows: Vec<(SocketAddr, Row)>,
    pub elapsed: Duration,
}

impl Table {
    pub fn completed(&self) -> u64 {
        self.rows.iter().map(|(_, row)| row.completed).sum()
    }
}

struct Node {
    address: SocketAddr,
    pool: Option<Threads>,
}

/// A node's place in the ring.
struct Member {
    link: LinkId,
    address: SocketAddr,
    /// Its answer to the current wiring: the last round that it generated, and what it holds.
    wired: Option<(u32, Ledger)>,
    finished: bool,
}

struct Run {
    rounds: Range<u32>,
    /// The ring as the run began.
    nodes: Vec<SocketAddr>,
    accounts: Accounts,
    began: Time,
    /// Whether the members have their orders for the current wiring.
    ordered: bool,
}

impl Run {
    fn rows(&self) -> Vec<(SocketAddr, Row)> {
        self.nodes.iter().map(|&node| (node, self.accounts.row(node))).collect()
    }
}

enum Activity {
    Idle,
    Gathering(Threads),
    Wiring,
    Running(Run),
}

pub struct Registry {
    options: Options,
    /// Where each connection came from.
    callers: BTreeMap<LinkId, IpAddr>,
    nodes: BTreeMap<LinkId, Node>,
    last_arrival: Time,
    ring: Vec<Member>,
    threads: Option<Threads>,
    epoch: Epoch,
    needs_wiring: bool,
    next_round: u32,
    activity: Activity,
    /// The run that has ended, and how, until the next command that changes anything.
    last_run: Option<(Run, Phase)>,
    observer: Observer,
    now: Time,
    effects: Vec<Effect>,
}

impl Registry {
    pub fn new(options: Options, now: Time) -> Self {
        Self {
            options,
            callers: BTreeMap::new(),
            nodes: BTreeMap::new(),
            last_arrival: now,
            ring: Vec::new(),
            threads: None,
            // Nodes can outlive a registry, and so can what they sent each other.
            epoch: Epoch(now.as_micros() as u64),
            needs_wiring: false,
            next_round: 1,
            activity: Activity::Idle,
            last_run: None,
            observer: Observer::default(),
            now,
            effects: Vec::new(),
        }
    }

    pub fn picture(&self, now: Time) -> Picture {
        let (phase, run) = match (&self.activity, &self.last_run) {
            (Activity::Running(run), _) if run.ordered => (Phase::Running, Some(run)),
            (Activity::Running(run), _) => (Phase::Repairing, Some(run)),
            (Activity::Wiring, _) => (Phase::Wiring, None),
            (Activity::Idle, Some((run, ended))) => (*ended, Some(run)),
            (Activity::Idle, None) if !self.ring.is_empty() => (Phase::Ready, None),
            (Activity::Idle | Activity::Gathering(_), _) => (Phase::Gathering, None),
        };
        let registered = || self.nodes.values().map(|node| (node.address, Row::default())).collect();
        let (nodes, rounds) = run.map_or_else(|| (registered(), 0..0), |run| (run.rows(), run.rounds.clone()));
        Picture { phase, now, nodes, rounds, seen: self.observer.clone() }
    }

    fn answer(&mut self, answer: Answer) {
        if let Activity::Running(run) = std::mem::replace(&mut self.activity, Activity::Idle) {
            let ended = if matches!(answer, Answer::Table(_)) { Phase::Finished } else { Phase::Failed };
            self.last_run = Some((run, ended));
        }
        self.effects.push(Effect::Answer(answer));
    }

    fn on_command(&mut self, now: Time, command: Command) {
        match command {
            Command::SetupOverlay(threads) => {
                if let Some(wanted) = self.options.nodes.filter(|wanted| self.nodes.len() < wanted.get()) {
                    tracing::info!("waiting for {wanted} nodes; {} have registered", self.nodes.len());
                } else if self.options.nodes.is_none() && self.options.unattended {
                    tracing::info!(
                        "waiting for nodes; the run starts {} s after the last one registers",
                        QUIET.as_secs()
                    );
                }
                (self.activity, self.last_run) = (Activity::Gathering(threads), None);
            }
            Command::Start(rounds) => match self.start(now, rounds) {
                Ok(run) => {
                    self.observer.on_start();
                    self.activity = Activity::Running(run);
                }
                Err(why) => self.answer(Answer::Refused(why.into())),
            },
            Command::List => {
                let in_ring = |link| self.ring.iter().any(|member| member.link == link);
                self.answer(Answer::List(
                    self.nodes.iter().map(|(&link, node)| (node.address, in_ring(link))).collect(),
                ));
            }
            Command::Help => self.answer(Answer::Help),
            Command::Quit => {
                let why = matches!(self.activity, Activity::Running(_))
                    .then(|| "it was stopped in the middle of a run".to_owned());
                self.effects
                    .extend(self.callers.keys().map(|&link| Effect::Send(link, RegistryToRing::Dismiss(why.clone()))));
                (self.ring, self.nodes) = Default::default();
                self.answer(Answer::Quit);
            }
        }
    }

    fn start(&mut self, now: Time, rounds: Rounds) -> Result<Run, &'static str> {
        if self.ring.is_empty() {
            return Err("there is no ring to start; give `setup-overlay THREADS` first");
        }
        let end = self
            .next_round
            .checked_add(rounds.get() as u32)
            .ok_or("the round numbers have run out; restart the registry")?;
        let rounds = std::mem::replace(&mut self.next_round, end)..end;
        let nodes: Vec<_> = self.ring.iter().map(|member| member.address).collect();
        Ok(Run {
            accounts: Accounts::new(nodes.iter().copied(), rounds.start),
            rounds,
            nodes,
            began: now,
            ordered: false,
        })
    }

    fn on_register(&mut self, now: Time, link: LinkId, address: SocketAddr, pool: Option<Threads>) {
        // A node that calls again before we miss it has still dropped its tasks.
        let earlier = self.nodes.iter().find(|(_, node)| node.address == address).map(|(&link, _)| link);
        if let Some(earlier) = earlier.filter(|&earlier| earlier != link) {
            self.dismiss(earlier, format!("another node has registered as {address}"));
        }
        if self.nodes.len() >= RingSize::MAX {
            return self.dismiss(link, format!("it has {} nodes, which is its limit", RingSize::MAX));
        }
        self.nodes.insert(link, Node { address, pool });
        self.last_arrival = now;
        let later = if self.ring.is_empty() { "" } else { "; it joins the ring at the next setup-overlay" };
        tracing::info!("node {address} registered ({} in all){later}", self.nodes.len());
    }

    fn dismiss(&mut self, link: LinkId, why: String) {
        self.on_lost(link, &why);
        self.effects.push(Effect::Send(link, RegistryToRing::Dismiss(Some(why))));
    }

    fn on_lost(&mut self, link: LinkId, why: &str) {
        self.callers.remove(&link);
        let Some(Node { address, .. }) = self.nodes.remove(&link) else { return };
        tracing::warn!("lost node {address} ({why})");
        self.observer.on_lost(address, why, self.now);
        if self.ring.extract_if(.., |member| member.link == link).count() > 0 {
            self.needs_wiring = true;
            if let Activity::Running(run) = &mut self.activity {
                run.accounts.mark_lost(address);
            }
        }
    }

    fn on_report(&mut self, position: usize, report: RingToRegistry) {
        let member = &mut self.ring[position];
        match report {
            RingToRegistry::Wired { epoch, last_generated, ledger } if epoch == self.epoch => {
                member.wired = Some((last_generated, ledger))
            }
            RingToRegistry::Broken(epoch) if epoch == self.epoch => self.needs_wiring = true,
            RingToRegistry::Unreachable { epoch, why } if epoch == self.epoch && !self.needs_wiring => {
                let (caller, successor) = (member.address, &self.ring[(position + 1) % self.ring.len()]);
                let why = format!("node {caller} cannot reach node {} ({why})", successor.address);
                if matches!(self.activity, Activity::Wiring) {
                    self.ring.clear();
                    self.answer(Answer::Failed(format!(
                        "{why}; give that node an address that others can call, with --advertise"
                    )));
                } else {
                    self.dismiss(successor.link, why);
                }
            }
            RingToRegistry::RoundDone { round, ledger } => {
                if let Activity::Running(run) = &mut self.activity {
                    run.accounts.credit(member.address, &ledger);
                    self.observer.on_round_done(member.address, round, &ledger);
                    member.finished = run.ordered && round == run.rounds.end - 1;
                }
            }
            RingToRegistry::Glimpse(glimpse) => self.observer.on_glimpse(member.address, glimpse, self.now),
            _ => {}
        }
    }

    fn form_ring(&mut self, threads: Threads) {
        if self.nodes.is_empty() {
            return self.answer(Answer::Refused("no nodes have registered; start some with `--role ring`".into()));
        }
        if let Some(pool) = self.nodes.values().filter_map(|node| node.pool).find(|&pool| pool != threads) {
            let why = format!(
                "the nodes' pools have {pool} threads, and a pool is made only once; give `setup-overlay {pool}`, or restart the nodes"
            );
            return self.answer(Answer::Refused(why));
        }
        for node in self.nodes.values_mut() {
            node.pool = Some(threads);
        }
        self.ring = self
            .nodes
            .iter()
            .map(|(&link, node)| Member { link, address: node.address, wired: None, finished: false })
            .collect();
        (self.threads, self.needs_wiring, self.activity) = (Some(threads), true, Activity::Wiring);
    }

    fn wire(&mut self, threads: Threads) {
        self.epoch.0 += 1;
        let size = self.ring.len();
        for position in 0..size {
            let successor = self.ring[(position + 1) % size].address;
            let member = &mut self.ring[position];
            (member.wired, member.finished) = (None, false);
            let wiring = Wiring {
                epoch: self.epoch,
                size: RingSize::clamped(size),
                position,
                address: member.address,
                successor,
                threads,
                is_watched: self.options.is_watched,
            };
            self.effects.push(Effect::Send(member.link, RegistryToRing::Wire(wiring)));
        }
        if let Activity::Running(run) = &mut self.activity {
            tracing::info!("repairing the ring, with {size} nodes");
            self.observer.note(format!("Wired the ring anew, with {size} nodes"), self.now);
            run.ordered = false;
        }
    }

    fn give_orders(&mut self) {
        let Activity::Running(run) = &mut self.activity else { return };
        // What a node held is spent here: at the next start it will hold nothing.
        let answers = self.ring.iter_mut().filter_map(|member| member.wired.as_mut().map(std::mem::take));
        let (generated, holdings): (Vec<_>, Vec<_>) = answers.unzip();
        let from = generated.into_iter().max().unwrap_or(0).clamp(run.rounds.start, run.rounds.end - 1);

        let mut orphans: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for span in run.accounts.orphans(&holdings) {
            let owner = span.inherited_from.unwrap_or(span.lot.origin);
            let clockwise = run.nodes.iter().chain(&run.nodes).skip_while(|&&node| node != owner);
            if let Some(heir) = clockwise.copied().find(|&node| !run.accounts.row(node).lost) {
                run.accounts.hand(&span, heir);
                orphans.entry(heir).or_default().push(span);
            }
        }
        for (heir, spans) in &orphans {
            self.observer.note(format!("{heir} took over {} tasks that nobody held", count_tasks(spans)), self.now);
        }
        for member in &mut self.ring {
            let orders = Orders {
                rounds: run.rounds.clone(),
                from,
                difficulty: self.options.difficulty,
                balance: self.options.balance,
                completed: run.accounts.row(member.address).completed,
                orphans: orphans.remove(&member.address).unwrap_or_default(),
            };
            member.finished = false;
            self.effects.push(Effect::Send(member.link, RegistryToRing::Run(orders)));
        }
        run.ordered = true;
    }

    fn has_gathered(&self, now: Time) -> bool {
        match self.options.nodes {
            Some(wanted) => self.nodes.len() >= wanted.get(),
            None => !self.options.unattended || self.deadline().is_some_and(|quiet| quiet <= now),
        }
    }
}

impl Machine for Registry {
    type Event = Event;
    type Effect = Effect;

    fn step(&mut self, now: Time, event: Event) {
        self.now = now;
        match event {
            Event::Command(command) => self.on_command(now, command),
            Event::Node(link, LinkEvent::Opened(ends)) => drop(self.callers.insert(link, ends.remote.ip())),
            Event::Node(link, LinkEvent::Closed(why)) => self.on_lost(link, &why),
            Event::Node(link, LinkEvent::Received(RingToRegistry::Register { port, advertise, pool })) => {
                if let Some(&seen) = self.callers.get(&link) {
                    self.on_register(now, link, SocketAddr::new(advertise.unwrap_or(seen), port), pool);
                }
            }
            Event::Node(link, LinkEvent::Received(RingToRegistry::OutputBlocked)) => {
                if let Some(Node { address, .. }) = self.nodes.get(&link) {
                    tracing::warn!(
                        "the standard output of node {address} is not being read, and the ring waits for it; \
                         read it, or stop that node"
                    );
                }
            }
            Event::Node(link, LinkEvent::Received(RingToRegistry::OutputFlowing)) => {
                if let Some(Node { address, .. }) = self.nodes.get(&link) {
                    tracing::info!("the standard output of node {address} is being read again, and it goes on");
                }
            }
            Event::Node(link, LinkEvent::Received(report)) => {
                if let Some(position) = self.ring.iter().position(|member| member.link == link) {
                    self.on_report(position, report);
                }
            }
            Event::Node(..) => {}
        }
    }

    fn settle(&mut self, now: Time) -> Vec<Effect> {
        if let Activity::Gathering(threads) = self.activity
            && self.has_gathered(now)
        {
            self.form_ring(threads);
        }
        if let (true, Some(threads)) = (std::mem::take(&mut self.needs_wiring), self.threads) {
            self.wire(threads);
        }
        let all_wired = self.ring.iter().all(|member| member.wired.is_some());
        match &self.activity {
            Activity::Wiring | Activity::Running(_) if self.ring.is_empty() => {
                self.answer(Answer::Failed("every node was lost".into()))
            }
            Activity::Wiring if all_wired => self.answer(Answer::Wired(self.ring.len())),
            Activity::Running(run) if all_wired && !run.ordered => self.give_orders(),
            Activity::Running(run) if self.ring.iter().all(|member| member.finished) && run.ordered => {
                self.answer(Answer::Table(Table { rows: run.rows(), elapsed: now - run.began }));
            }
            _ => {}
        }
        std::mem::take(&mut self.effects)
    }

    fn deadline(&self) -> Option<Time> {
        let awaits_quiet =
            matches!(self.activity, Activity::Gathering(_)) && self.options.nodes.is_none() && !self.nodes.is_empty();
        awaits_quiet.then(|| self.last_arrival + QUIET)
    }
}
