//! The real registry and ring node machines, on modelled thread pools.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use evenkeel::machine::Machine;
use evenkeel::messages::ring::*;
use evenkeel::messages::*;
use evenkeel::ring::node::{self, RingNode};
use evenkeel::ring::registry::{self, Answer, Command, Registry, Table};
use rand::RngExt;

use crate::world::{Happening, Process, START, World, address, narrow};

const FATE: Process = 0;
const REGISTRY: Process = 1;
const FIRST_NODE: Process = 2;
const TO_REGISTRY: usize = 0;
const TO_SUCCESSOR: usize = 1;
const HASHES_A_TASK: f64 = 1000.0;

pub struct Scenario {
    pub seed: u64,
    /// Each node's mean time for a task.
    pub task_times: Vec<Duration>,
    pub threads: usize,
    /// The rounds of each `start`.
    pub starts: Vec<usize>,
    pub balance: Balance,
    /// It sets only how many tasks go to a thread at a time.
    pub difficulty: u8,
    pub faults: usize,
}

enum Message {
    FromNode(RingToRegistry),
    ToNode(RegistryToRing),
    Round(RingToRing),
}

enum Local {
    Fault,
    Command(Command),
    Listening,
    Mined(Span, u64),
}

struct Node {
    machine: RingNode,
    pool: VecDeque<Span>,
    busy: usize,
    has_pool: bool,
    /// The batches that have come since it last settled.
    relayed: Vec<Vec<Span>>,
}

struct Simulation<'a> {
    scenario: &'a Scenario,
    world: World<Message, Local>,
    registry: Registry,
    nodes: Vec<Node>,
    /// For each lot of the current run, who printed which of its tasks.
    printed: BTreeMap<(SocketAddr, u32), Vec<(Span, SocketAddr)>>,
    first_round: u32,
    tables: Vec<Table>,
    over: bool,
}

impl Scenario {
    pub fn new(nodes: usize, rounds: usize) -> Self {
        let task_times = vec![Duration::from_millis(1); nodes];
        Self {
            seed: 1,
            task_times,
            threads: 2,
            starts: vec![rounds],
            balance: Balance::Count,
            difficulty: 10,
            faults: 0,
        }
    }

    /// Returns a table for each `start`, or fewer if every node was lost. Panics if an invariant is broken.
    pub fn run(&self) -> Vec<Table> {
        let size = self.task_times.len();
        let mut world = World::new(self.seed, FIRST_NODE + size, Duration::from_micros(400));
        world.has_bursts = self.faults > 0;
        let options = registry::Options {
            nodes: Some(RingSize::clamped(size)),
            unattended: true,
            difficulty: self.difficulty.try_into().unwrap(),
            balance: self.balance,
            is_watched: self.seed.is_multiple_of(4),
        };
        world.after(Duration::ZERO, REGISTRY, Local::Command(Command::SetupOverlay(Threads::clamped(self.threads))));
        let node = |process| {
            world.call((process, TO_REGISTRY), Some(REGISTRY));
            Node {
                machine: RingNode::new(String::new(), world.rng.random()),
                pool: VecDeque::new(),
                busy: 0,
                has_pool: false,
                relayed: Vec::new(),
            }
        };
        let nodes = (FIRST_NODE..FIRST_NODE + size).map(node).collect();
        let (registry, printed, tables) = (Registry::new(options, START), BTreeMap::new(), Vec::new());
        let mut simulation =
            Simulation { scenario: self, world, registry, nodes, printed, first_round: 1, tables, over: false };
        while !simulation.over {
            let (process, happening) = simulation.world.advance().expect("the ring is stuck");
            assert!(simulation.world.now < START + Duration::from_secs(2000), "the ring never finishes");
            match process {
                FATE => simulation.strike(),
                REGISTRY => simulation.step_registry(happening),
                _ => simulation.step_node(process, happening),
            }
        }
        simulation.tables
    }
}

impl Simulation<'_> {
    fn strike(&mut self) {
        let victim = self.world.rng.random_range(FIRST_NODE..FIRST_NODE + self.nodes.len());
        let length = self.world.up_to(Duration::from_secs(8));
        match self.world.rng.random_range(0..7) {
            0 => self.world.partition(REGISTRY, length / 4),
            1 | 2 => self.world.partition(victim, length),
            3 | 4 => self.world.cut_a_link(victim),
            _ => self.world.crash(victim),
        }
    }

    fn step_registry(&mut self, happening: Happening<Message, Local>) {
        let event = match happening {
            Happening::Inbound(link, _, event) => registry::Event::Node(
                link,
                narrow(event, |message| if let Message::FromNode(it) = message { Some(it) } else { None }),
            ),
            Happening::Local(Local::Command(command)) => registry::Event::Command(command),
            Happening::Alarm => return self.settle_registry(),
            _ => unreachable!("the registry calls nobody"),
        };
        self.registry.step(self.world.now, event);
        if !self.world.is_mid_burst(REGISTRY) {
            self.settle_registry();
        }
    }

    fn settle_registry(&mut self) {
        for effect in self.registry.settle(self.world.now) {
            match effect {
                registry::Effect::Send(link, message) => self.world.reply(link, Message::ToNode(message)),
                registry::Effect::Answer(Answer::Wired(_)) => {
                    for _ in 0..self.scenario.faults {
                        let scale = [0.002, 0.5, 6.0][self.world.rng.random_range(0..3)];
                        let wait = self.world.up_to(Duration::from_secs_f64(scale));
                        self.world.after(wait, FATE, Local::Fault);
                    }
                    self.start_next();
                }
                registry::Effect::Answer(Answer::Table(table)) => {
                    self.check(&table);
                    self.first_round += self.scenario.starts[self.tables.len()] as u32;
                    self.tables.push(table);
                    self.start_next();
                }
                registry::Effect::Answer(other) => {
                    assert!(self.scenario.faults > 0, "the registry answered {other:?}");
                    self.over = true;
                }
            }
        }
    }

    fn start_next(&mut self) {
        self.printed.clear();
        match self.scenario.starts.get(self.tables.len()) {
            Some(&rounds) => {
                self.world.after(Duration::ZERO, REGISTRY, Local::Command(Command::Start(Rounds::clamped(rounds))))
            }
            None => self.over = true,
        }
    }

    fn check(&self, table: &Table) {
        let is_lost = |node: SocketAddr| table.rows.iter().all(|(address, row)| *address != node || row.lost);
        let sum = |of: fn(&Row) -> u64| table.rows.iter().map(|(_, row)| of(row)).sum::<u64>();
        assert_eq!(
            (sum(|row| row.pulled), sum(|row| row.generated)),
            (sum(|row| row.pushed), sum(|row| row.completed))
        );

        let mut generated: BTreeMap<SocketAddr, Vec<u64>> = BTreeMap::new();
        let mut lines: BTreeMap<SocketAddr, u64> = BTreeMap::new();
        for prints in self.printed.values() {
            let lot = prints[0].0.lot;
            assert!((1..=1000).contains(&lot.count));
            // For each task, how often survivors and lost nodes printed it.
            let mut times = vec![[0; 2]; lot.count.into()];
            for (span, miner) in prints {
                *lines.entry(*miner).or_default() += span.range.len() as u64;
                span.range.clone().for_each(|task| times[usize::from(task)][usize::from(is_lost(*miner))] += 1);
            }
            assert!(
                times.iter().all(|[by_survivors, _]| *by_survivors <= 1),
                "survivors mined a task of {lot:?} twice"
            );
            if times.iter().all(|times| *times != [0, 0]) {
                generated.entry(lot.origin).or_default().push(lot.count.into());
            } else {
                // A node can be lost before anyone hears of its last lot.
                assert!(
                    prints.iter().all(|(_, miner)| is_lost(*miner)) && is_lost(lot.origin),
                    "a task of {lot:?} was never mined"
                );
            }
        }
        for (node, row) in &table.rows {
            assert_eq!(row.completed + row.pushed, row.generated + row.pulled, "{node}: {row:?}");
            let (lots, lines) = (generated.remove(node).unwrap_or_default(), lines.remove(node).unwrap_or_default());
            if row.lost {
                assert!(
                    lines >= row.completed && lots.iter().sum::<u64>() >= row.generated,
                    "{node} is credited with more than was mined"
                );
            } else {
                assert_eq!(
                    (lines, lots.len(), lots.iter().sum()),
                    (row.completed, self.scenario.starts[self.tables.len()], row.generated),
                    "{node}"
                );
            }
            if self.scenario.balance == Balance::Count && self.scenario.faults == 0 {
                assert!(
                    (row.completed as f64 - table.completed() as f64 / table.rows.len() as f64).abs() <= 10.0,
                    "{node} is far from the mean"
                );
            }
        }
    }

    fn step_node(&mut self, process: Process, happening: Happening<Message, Local>) {
        let node = &mut self.nodes[process - FIRST_NODE];
        let on_ring = |event| narrow(event, |message| if let Message::Round(it) = message { Some(it) } else { None });
        let event =
            match happening {
                Happening::OnCall(TO_REGISTRY, event) => node::Event::Registry(narrow(event, |message| {
                    if let Message::ToNode(it) = message { Some(it) } else { None }
                })),
                Happening::OnCall(_, event) => node::Event::Successor(on_ring(event)),
                Happening::Inbound(_, _, event) => {
                    let evenkeel::machine::LinkEvent::Received(lap) = on_ring(event) else { return };
                    node.relayed.extend(batches(&lap).cloned());
                    node::Event::Predecessor(lap)
                }
                Happening::Local(Local::Listening) => {
                    node::Event::Listening { port: address(process).port(), advertise: None }
                }
                Happening::Local(Local::Mined(span, hashes)) => {
                    node.busy -= 1;
                    if span.lot.round >= self.first_round {
                        self.printed
                            .entry((span.lot.origin, span.lot.round))
                            .or_default()
                            .push((span, address(process)));
                    }
                    node::Event::Mined { hashes }
                }
                Happening::Alarm => return self.settle_node(process),
                Happening::Local(_) => unreachable!("it is for the registry, or brings a fault"),
            };
        node.machine.step(self.world.now, event);
        if !self.world.is_mid_burst(process) {
            self.settle_node(process);
        }
    }

    fn settle_node(&mut self, process: Process) {
        let node = &mut self.nodes[process - FIRST_NODE];
        let relayed = std::mem::take(&mut node.relayed);
        for effect in node.machine.settle(self.world.now) {
            match effect {
                node::Effect::ToRegistry(message) => {
                    self.world.send_on_call((process, TO_REGISTRY), Message::FromNode(message))
                }
                node::Effect::ToSuccessor(lap) => {
                    for gift in batches(&lap).filter(|spans| !relayed.contains(spans)) {
                        assert!(count_tasks(gift) >= 10, "a batch is too small");
                        assert!(
                            gift.iter()
                                .all(|span| span.lot.origin == address(process) || span.inherited_from.is_some()),
                            "a task migrates twice"
                        );
                    }
                    self.world.send_on_call((process, TO_SUCCESSOR), Message::Round(lap));
                }
                node::Effect::Listen(_) => self.world.after(Duration::ZERO, process, Local::Listening),
                node::Effect::Call(successor) => {
                    let callee = successor.map(|address| {
                        if let IpAddr::V4(ip) = address.ip() { ip.to_bits() as Process } else { unreachable!() }
                    });
                    self.world.call((process, TO_SUCCESSOR), callee);
                }
                node::Effect::StartPool(_) => {
                    assert!(!std::mem::replace(&mut node.has_pool, true), "a pool is made twice")
                }
                node::Effect::Mine(span, _) => node.pool.push_back(span),
                node::Effect::Exit(_) => return self.world.crash(process),
            }
        }
        while let Some(span) = node.pool.pop_front_if(|_| node.busy < self.scenario.threads) {
            // The work that a task takes is exponentially distributed.
            let work: f64 = span.range.clone().map(|_| -(1.0 - self.world.rng.random::<f64>()).ln()).sum();
            node.busy += 1;
            self.world.after(
                self.scenario.task_times[process - FIRST_NODE].mul_f64(work),
                process,
                Local::Mined(span, (work * HASHES_A_TASK) as u64 + 1),
            );
        }
    }
}

fn batches(lap: &RingToRing) -> impl Iterator<Item = &Vec<Span>> {
    lap.notes.iter().filter_map(|note| if let Note::Batch { spans, .. } = note { Some(spans) } else { None })
}
