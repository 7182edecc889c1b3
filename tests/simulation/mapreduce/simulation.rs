//! Joins the machines and the models, and brings the faults.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use evenkeel::local::node_options;
use evenkeel::machine::{LinkEvent, Machine};
use evenkeel::mapreduce::client::{self, Client, ClientError};
use evenkeel::mapreduce::compute::{self, Compute, InjectedLoad, Reservation, Ticket};
use evenkeel::mapreduce::server::{self, PolicyName, Retention, Server};
use evenkeel::messages::mapreduce::{self as wire, *};
use evenkeel::messages::*;
use evenkeel::store::records::{Recovered, Request, Supply};
use evenkeel::work::{GRACE, Resources};
use rand::RngExt;

use super::disk::Disk;
use super::plan::{FilePlan, JobKind, JobPlan, NodePlan, Scenario};
use super::pool::{Pool, RETURNED, Run};
use super::user::User;
use crate::world::{Happening, Process, START, World, narrow};

/// Brings the faults. Then come the server, the nodes, and a client for each job.
const FATE: Process = 0;
const SERVER: Process = 1;
const FIRST_NODE: Process = 2;

#[derive(Default)]
pub struct Report {
    pub summaries: BTreeMap<JobId, Summary>,
    /// When each task first finished, from the start.
    pub finished: BTreeMap<(JobId, TaskId), Duration>,
    /// The node that each task was first assigned to.
    pub first_nodes: BTreeMap<(JobId, TaskId), usize>,
    /// Each run on a thread: its job, its start, its length and its cores.
    pub runs: Vec<(usize, Duration, Duration, u32)>,
    /// Real time spent in the server's machine.
    pub server_time: Duration,
}

enum Message {
    FromClient(ClientToServer),
    ToClient(ServerToClient),
    FromNode(ComputeToServer),
    ToNode(ServerToCompute),
}

enum Local {
    Fault,
    Restart(Process),
    Store(Request),
    Commit,
    Server(server::Event),
    Advance(Ticket),
    Submit,
    Cancel,
    Read,
}

struct Node {
    machine: Compute,
    pool: Pool,
    /// Until then its threads are stuck, though it still talks.
    hung_until: Time,
}

struct Desk<'a> {
    client: Client,
    user: User<'a>,
    unread: VecDeque<Result<ServerToClient, ClientError>>,
    unread_cost: usize,
}

struct Simulation<'a> {
    scenario: &'a Scenario,
    world: World<Message, Local>,
    server: Server,
    nodes: Vec<Node>,
    desks: Vec<Desk<'a>>,
    disk: Disk,
    store_free_at: Time,
    report: Report,
}

impl Scenario {
    /// Panics if an invariant is broken, or a job does not end.
    pub fn run(&self) -> Report {
        let mut world =
            World::new(self.seed, FIRST_NODE + self.nodes.len() + self.jobs.len(), Duration::from_micros(400));
        world.has_bursts = self.faults > 0;
        for _ in 0..self.faults {
            let scale = [0.02, 1.0, 15.0][world.rng.random_range(0..3)];
            let wait = world.up_to(Duration::from_secs_f64(scale));
            world.after(wait, FATE, Local::Fault);
        }
        let (server, (nodes, desks, disk, report)) = (self.server(Vec::new(), START), Default::default());
        let mut it = Simulation { scenario: self, world, server, nodes, desks, disk, store_free_at: START, report };
        for index in 0..self.nodes.len() {
            let node = it.boot(FIRST_NODE + index);
            it.nodes.push(node);
        }
        for (index, job) in self.jobs.iter().enumerate() {
            let (process, client) =
                (FIRST_NODE + self.nodes.len() + index, Client::new(String::new(), Duration::MAX, START));
            it.desks.push(Desk {
                client,
                user: User::new(JobId(index as u64), job),
                unread: VecDeque::new(),
                unread_cost: 0,
            });
            it.world.call((process, 0), Some(SERVER));
            it.world.after(job.submit_after + Duration::from_millis(1), process, Local::Submit);
            if let Some(wait) = job.cancel_after {
                it.world.after(job.submit_after + wait, process, Local::Cancel);
            }
        }
        while it.report.summaries.len() < self.jobs.len() {
            let (process, happening) = it.world.advance().expect("nothing is left to happen");
            let progress = || Vec::from_iter(it.desks.iter().map(|desk| &desk.user.progress));
            assert!(it.world.now < START + Duration::from_secs(20_000), "a job never ends: {:?}", progress());
            it.step(process, happening);
        }
        it.report
    }

    fn server(&self, recovered: Vec<Recovered>, now: Time) -> Server {
        let (policy, seed, retention) = (self.policy, self.seed, Retention { jobs: usize::MAX, time: Duration::MAX });
        Server::new(
            server::Options { policy, retention, folder: Default::default(), notes_starts: false, seed },
            recovered,
            now,
        )
    }
}

impl Simulation<'_> {
    fn boot(&mut self, process: Process) -> Node {
        let plan = &self.scenario.nodes[process - FIRST_NODE];
        let mut options = node_options(format!("node-{}", process - FIRST_NODE), Threads::clamped(plan.threads));
        (options.introduction.instance, options.introduction.slots) =
            (self.world.rng.random(), Slots::clamped(plan.slots));
        (options.introduction.memory, options.introduction.gpus) = (plan.memory, plan.gpus);
        options.gpus = (0..plan.gpus).map(|id| id.to_string()).collect();
        let probability = plan.load_probability.to_string().parse().unwrap();
        options.load = InjectedLoad {
            probability,
            delay: Duration::from_secs(3),
            seed: self.world.rng.random(),
            ..Default::default()
        };
        options.drain = Duration::from_secs(1);
        self.world.call((process, 0), Some(SERVER));
        Node { machine: Compute::new(options, String::new()), pool: Pool::default(), hung_until: START }
    }

    fn step(&mut self, process: Process, happening: Happening<Message, Local>) {
        match (process, happening) {
            (FATE, Happening::Local(Local::Restart(process))) => {
                self.world.restart(process);
                match process {
                    SERVER => self.server = self.scenario.server(self.disk.recover(), self.world.now),
                    _ => self.nodes[process - FIRST_NODE] = self.boot(process),
                }
            }
            (FATE, _) => self.strike(),
            (SERVER, happening) => self.step_server(happening),
            (_, happening) if process < FIRST_NODE + self.nodes.len() => self.step_node(process, happening),
            (_, happening) => self.step_desk(process, happening),
        }
    }

    fn strike(&mut self) {
        let victim = self.world.rng.random_range(SERVER..FIRST_NODE + self.nodes.len());
        match self.world.rng.random_range(0..7) {
            0 => {
                let anyone = self.world.rng.random_range(SERVER..FIRST_NODE + self.nodes.len() + self.desks.len());
                self.world.cut_a_link(anyone);
            }
            1 => {
                let length = self.world.up_to(Duration::from_secs(10));
                self.world.partition(victim, length);
            }
            2 => self.disk.damage(self.world.rng.random_range(0..1_000_000)),
            3 if victim != SERVER && self.world.is_up(victim) => self.feed_node(victim, Some(compute::Event::Drain)),
            4 if victim != SERVER => {
                self.nodes[victim - FIRST_NODE].hung_until = self.world.now + self.world.up_to(Duration::from_secs(30))
            }
            _ if self.world.is_up(victim) => self.crash(victim),
            _ => {}
        }
    }

    fn crash(&mut self, process: Process) {
        self.world.crash(process);
        if let Some(node) = process.checked_sub(FIRST_NODE) {
            self.nodes[node].pool = Pool::default();
        }
        let downtime = self.world.up_to(Duration::from_secs(8));
        self.world.after(downtime, FATE, Local::Restart(process));
    }

    // The server.

    fn step_server(&mut self, happening: Happening<Message, Local>) {
        let had_gathered = self.disk.has_gathered();
        let is_the_stores = matches!(happening, Happening::Local(Local::Store(_)));
        let events: Vec<_> = match happening {
            Happening::Inbound(link, from, event) if from < FIRST_NODE + self.nodes.len() => {
                vec![server::Event::Node(
                    link,
                    narrow(event, |it| if let Message::FromNode(it) = it { Some(it) } else { None }),
                )]
            }
            Happening::Inbound(link, _, event) => {
                vec![server::Event::Client(
                    link,
                    narrow(event, |it| if let Message::FromClient(it) = it { Some(it) } else { None }),
                )]
            }
            Happening::Local(Local::Store(request)) => {
                self.disk.perform(request).into_iter().map(server::Event::Store).collect()
            }
            Happening::Local(Local::Commit) => self.disk.commit().into_iter().map(server::Event::Store).collect(),
            Happening::Local(Local::Server(event)) => vec![event],
            _ => Vec::new(),
        };
        if self.disk.has_gathered() && !had_gathered {
            self.world.after(Duration::from_millis(10), SERVER, Local::Commit);
        }
        // The store has a thread of its own, and wakes the server only with a reply.
        if is_the_stores && events.is_empty() {
            return;
        }
        let began = Instant::now();
        for event in events {
            self.server.step(self.world.now, event);
        }
        let effects = (!self.world.is_mid_burst(SERVER)).then(|| self.server.settle(self.world.now));
        self.report.server_time += began.elapsed();
        let Some(effects) = effects else { return };
        if self.scenario.audit {
            self.server.check_invariants();
        }
        for effect in effects {
            self.carry_out(effect);
        }
        self.world.set_alarm(SERVER, self.server.deadline());
    }

    fn carry_out(&mut self, effect: server::Effect) {
        let wait = self.world.up_to(Duration::from_millis(1));
        match effect {
            server::Effect::ToNode(link, message) => {
                if let ServerToCompute::Assign(Assignment { job, tasks, .. }) = &message {
                    assert!(tasks.iter().all(|&(task, _)| !self.disk.is_done(*job, task)), "a task is mapped again");
                }
                self.world.reply(link, Message::ToNode(message));
            }
            server::Effect::ToClient(link, message) => self.world.reply(link, Message::ToClient(message)),
            server::Effect::HangUpOnNode(link) => self.world.hang_up(SERVER, link),
            server::Effect::Store(request) => {
                self.store_free_at = self.store_free_at.max(self.world.now + wait);
                self.world.after(self.store_free_at - self.world.now, SERVER, Local::Store(request));
            }
            server::Effect::Supply(link, Supply::Order(order)) => {
                self.world.reply(link, Message::ToNode(ServerToCompute::Parcel(vec![Fragment::Order(order.number)])));
            }
            server::Effect::Land(returned) => {
                assert!(!self.disk.is_done(returned.job, returned.task), "a loser's files land");
                let can_land = returned.files.checksum.length == RETURNED[0] as u64;
                let landed = server::Event::Landed(
                    returned.job,
                    returned.task,
                    if can_land { Ok(None) } else { Err("bad".into()) },
                );
                let wait = self.store_free_at.saturating_sub(self.world.now) + 100 * wait;
                self.world.after(wait, SERVER, Local::Server(landed));
            }
            server::Effect::Supply(..) | server::Effect::Survey(..) | server::Effect::Mirror { .. } => {}
            server::Effect::ReadPiece { .. } | server::Effect::StorePiece(..) => panic!("no task is a piece"),
            server::Effect::Read { reader, folder, extents } => {
                self.world.after(
                    wait,
                    SERVER,
                    Local::Server(server::Event::Read(reader, self.disk.read(&folder, &extents))),
                );
            }
        }
    }

    // The nodes.

    fn step_node(&mut self, process: Process, happening: Happening<Message, Local>) {
        let event = match happening {
            Happening::OnCall(_, event) => {
                let event = narrow(event, |it| if let Message::ToNode(it) = it { Some(it) } else { None });
                if let LinkEvent::Received(ServerToCompute::Assign(Assignment { job, tasks, .. })) = &event {
                    for &(task, _) in tasks {
                        self.report.first_nodes.entry((*job, task)).or_insert(process - FIRST_NODE);
                    }
                }
                Some(compute::Event::Server(event))
            }
            Happening::Local(Local::Advance(ticket)) => self.advance(process, ticket),
            _ => None,
        };
        self.feed_node(process, event);
    }

    fn advance(&mut self, process: Process, ticket: Ticket) -> Option<compute::Event> {
        let (node, now) = (&mut self.nodes[process - FIRST_NODE], self.world.now);
        let run = node.pool.running.get_mut(&ticket)?;
        if now < node.hung_until {
            run.has_hung = true;
            self.world.after(node.hung_until - now, process, Local::Advance(ticket));
            return None;
        }
        let event = run.next(ticket);
        if let compute::Event::Finished(_, wire::Report { outcomes, .. }) = &event {
            for outcome in outcomes.iter().filter(|_| !run.is_aborted) {
                self.report.finished.entry((run.assignment.job, outcome.task)).or_insert(now - START);
            }
            node.pool.running.remove(&ticket);
        }
        Some(event)
    }

    fn feed_node(&mut self, process: Process, event: Option<compute::Event>) {
        let (index, mut events) = (process - FIRST_NODE, Vec::from_iter(event));
        loop {
            for event in events.drain(..) {
                self.nodes[index].machine.step(self.world.now, event);
            }
            if self.world.is_mid_burst(process) {
                return;
            }
            for effect in self.nodes[index].machine.settle(self.world.now) {
                if let compute::Effect::Exit(_) = effect {
                    return self.crash(process);
                }
                events.extend(self.carry_out_on_node(process, effect));
            }
            while self.nodes[index].pool.running.len() < self.scenario.nodes[index].threads
                && let Some((ticket, assignment, reservation)) = self.nodes[index].pool.queued.pop_front()
            {
                events.extend(self.start(process, ticket, assignment, reservation));
            }
            if events.is_empty() {
                return self.world.set_alarm(process, self.nodes[index].machine.deadline());
            }
        }
    }

    fn carry_out_on_node(&mut self, process: Process, effect: compute::Effect) -> Option<compute::Event> {
        let (pool, plan) = (&mut self.nodes[process - FIRST_NODE].pool, &self.scenario.nodes[process - FIRST_NODE]);
        match effect {
            compute::Effect::Send(message) => self.world.send_on_call((process, 0), Message::FromNode(message)),
            compute::Effect::Run(ticket, assignment, reservation) => {
                pool.queued.push_back((ticket, assignment, reservation))
            }
            compute::Effect::Fetch(_, order) => {
                pool.files.insert(Ticket(order.number), false);
                assert!(pool.files.len() <= 16 * plan.threads, "files pile up on a node");
            }
            compute::Effect::Unpack(fragments) => {
                let [Fragment::Order(number)] = fragments[..] else { panic!("it is not an answer to an order") };
                *pool.files.get_mut(&Ticket(number))? = true;
                return Some(compute::Event::Fetched(Ticket(number)));
            }
            compute::Effect::Discard(ticket) => drop(pool.files.remove(&ticket)),
            compute::Effect::Proceed(ticket) => self.world.after(Duration::ZERO, process, Local::Advance(ticket)),
            compute::Effect::Input(ticket, bytes) => {
                let run = pool.running.get_mut(&ticket).expect("input comes only on credit");
                let credit = run.feed(
                    &bytes.expect("a reduce's input is mended, and never lost"),
                    &self.scenario.jobs[run.assignment.job.0 as usize],
                );
                if !run.wants_input() {
                    self.world.after(run.took, process, Local::Advance(ticket));
                }
                return credit.map(|credit| compute::Event::WantsInput(ticket, credit));
            }
            compute::Effect::Recall(ticket) | compute::Effect::Abort(ticket) if pool.recall(ticket) => {
                return Some(compute::Event::Recalled(ticket));
            }
            compute::Effect::Abort(ticket) if !plan.ignores_aborts => {
                // It may have finished in the same burst.
                let run = pool.running.get_mut(&ticket)?;
                run.is_aborted = true;
                let is_ranking = self.scenario.jobs[run.assignment.job.0 as usize].kind == JobKind::Ranking;
                let wait = self.world.up_to(if is_ranking { Duration::from_millis(20) } else { GRACE });
                self.world.after(wait, process, Local::Advance(ticket));
            }
            _ => {}
        }
        None
    }

    fn start(
        &mut self,
        process: Process,
        ticket: Ticket,
        assignment: Assignment,
        reservation: Reservation,
    ) -> Option<compute::Event> {
        let (index, job) = (process - FIRST_NODE, assignment.job.0 as usize);
        let plan = &self.scenario.jobs[job];
        let needs_files = plan.kind != JobKind::Ranking || matches!(assignment.tasks[0].1, Payload::Input(_));
        match self.nodes[index].pool.files.get(&ticket) {
            None if self.scenario.nodes[index].shares_nothing && needs_files => {
                let scope = if plan.kind == JobKind::Ranking { Scope::Inputs } else { Scope::Everything };
                let lack = Lack { is_lasting: job != 1, ..Lack::of_all(assignment.task_ids(), scope) };
                return Some(compute::Event::Lacks(ticket, assignment, lack));
            }
            has_files => assert_ne!(has_files, Some(&false), "a task starts before its files have come"),
        }
        if let JobKind::Commands { backups, .. } = plan.kind
            && self.scenario.audit
        {
            let tasks = assignment.task_ids();
            let mut rivals = self
                .nodes
                .iter()
                .filter(|node| node.hung_until <= self.world.now)
                .flat_map(|node| node.pool.running.values());
            let is_twice = rivals
                .any(|run| !run.has_hung && run.assignment.job == assignment.job && run.assignment.task_ids() == tasks);
            let may_be_twice = backups && tasks[0].index() < plan.files.len();
            assert!(
                tasks.len() == 1 && (may_be_twice || !is_twice),
                "{tasks:?} is a command, and runs in a batch or twice at once"
            );
        }
        let run = Run::start(
            assignment,
            reservation,
            &self.scenario.nodes[index],
            plan,
            self.desks[job].user.is_mended,
            self.world.rng.random(),
        );
        let wants_input = run.wants_input();
        if !wants_input {
            self.world.after(run.took, process, Local::Advance(ticket));
        }
        self.report.runs.push((job, self.world.now - START, run.took, run.reservation.needs.cpus));
        self.nodes[index].pool.running.insert(ticket, run);
        self.nodes[index].pool.check_reservations(&self.scenario.nodes[index]);
        wants_input.then_some(compute::Event::WantsInput(ticket, WINDOW))
    }

    // The clients.

    fn step_desk(&mut self, process: Process, happening: Happening<Message, Local>) {
        let index = process - FIRST_NODE - self.nodes.len();
        let desk = &mut self.desks[index];
        let mut is_reading = !desk.unread.is_empty();
        let events =
            match happening {
                Happening::OnCall(_, event) => vec![client::Event::Server(narrow(event, |it| {
                    if let Message::ToClient(it) = it { Some(it) } else { None }
                }))],
                Happening::Local(Local::Submit) => desk.user.submit(),
                Happening::Local(Local::Cancel) => desk.user.cancel(),
                Happening::Local(Local::Read) => {
                    let message = desk.unread.pop_front().unwrap();
                    let cost = message.as_ref().map_or(0, ServerToClient::cost);
                    (desk.unread_cost, is_reading) = (desk.unread_cost - cost, false);
                    [client::Event::Consumed(cost)].into_iter().chain(desk.user.read(message, &self.disk)).collect()
                }
                _ => Vec::new(),
            };
        for event in events {
            desk.client.step(self.world.now, event);
        }
        let effects = if self.world.is_mid_burst(process) { Vec::new() } else { desk.client.settle(self.world.now) };
        for effect in effects {
            match effect {
                client::Effect::Send(message) => self.world.send_on_call((process, 0), Message::FromClient(message)),
                client::Effect::Wanted(_) => {}
                client::Effect::Deliver(message) => {
                    desk.unread_cost += message.as_ref().map_or(0, ServerToClient::cost);
                    desk.unread.push_back(message);
                }
            }
        }
        assert!(desk.unread_cost <= WINDOW + 2 * CHUNK, "a slow reader is sent more than its credit");
        if !is_reading && !desk.unread.is_empty() {
            let wait = self.world.up_to(self.scenario.jobs[index].reading_time);
            self.world.after(wait, process, Local::Read);
        }
        if let Some(summary) = &desk.user.summary {
            self.report.summaries.entry(summary.status.id).or_insert_with(|| summary.clone());
        }
    }
}

/// Runs tasks of 0.1 to 1 s on nodes that differ tenfold in speed and fourfold in threads. Returns the
/// job's time over the ideal, which is all the work spread evenly and then the sort, and the report.
pub fn unequal_cluster(nodes: usize, tasks: usize) -> (f64, Report) {
    let mut rng = World::<(), ()>::new(7, 0, Duration::ZERO).rng;
    let node = |_| NodePlan {
        threads: rng.random_range(1..=4),
        slowness: 10f64.powf(rng.random_range(-0.5..0.5)),
        ..NodePlan::default()
    };
    let nodes: Vec<_> = (0..nodes).map(node).collect();
    let files: Vec<_> = (0..tasks).map(|_| FilePlan::of_size(rng.random_range(100_000_000..1_000_000_000))).collect();
    let capacity: f64 = nodes.iter().map(|node| node.threads as f64 / node.slowness).sum();
    let fastest = nodes.iter().map(|node| node.slowness).fold(f64::MAX, f64::min);
    let ideal =
        files.iter().map(|file| file.cost.as_secs_f64()).sum::<f64>() / capacity + tasks as f64 * 1e-6 * fastest;
    let report = Scenario::new(PolicyName::Adaptive, nodes, files).run();
    (report.summaries[&JobId(0)].status.elapsed.as_secs_f64() / ideal, report)
}

/// Runs jobs whose tasks need 1 to 8 cores, and some of them memory or a GPU, on nodes of 8 to 32 threads.
/// Returns the share of all cores that was busy until the last task started, and the report.
pub fn mixed_cluster(nodes: usize) -> (f64, Report) {
    let mut rng = World::<(), ()>::new(7, 0, Duration::ZERO).rng;
    let node = |index| {
        let threads = [8, 12, 16, 32][rng.random_range(0..4)];
        NodePlan {
            threads,
            memory: 4 * threads as u64,
            gpus: if index % 4 == 0 { 2 } else { 0 },
            ..NodePlan::default()
        }
    };
    let nodes: Vec<_> = (0..nodes).map(node).collect();
    let cores: usize = nodes.iter().map(|node| node.threads).sum();
    let job = |(index, (cpus, memory, gpus)): (usize, (u32, u64, u32))| {
        let file = |_| FilePlan {
            cost: Duration::from_secs_f64(rng.random_range(2.0..20.0)),
            lines: 0,
            ..FilePlan::of_size(0)
        };
        let files = (0..cores * 2 / cpus as usize / if gpus > 0 { 4 } else { 1 }).map(file).collect();
        let (kind, submit_after) =
            (JobKind::Commands { reduces: false, backups: false }, Duration::from_secs(index as u64));
        JobPlan { files, kind, needs: Some(Resources { cpus, memory, gpus }), submit_after, ..JobPlan::default() }
    };
    let jobs: Vec<_> =
        [(1, 0, 0), (2, 4, 0), (3, 16, 0), (4, 8, 1), (8, 24, 0)].into_iter().enumerate().map(job).collect();
    let scenario = Scenario { jobs, ..Scenario::new(PolicyName::Adaptive, nodes, Vec::new()) };
    let report = scenario.run();
    let until = report.runs.iter().map(|&(_, start, ..)| start).max().unwrap();
    let busy = report
        .runs
        .iter()
        .map(|&(_, start, took, cpus)| took.min(until.saturating_sub(start)).as_secs_f64() * f64::from(cpus));
    (busy.sum::<f64>() / until.as_secs_f64() / cores as f64, report)
}
