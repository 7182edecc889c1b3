//! A registry and ring nodes.

use std::collections::HashSet;

use rustix::process::Signal;
use sha2::{Digest, Sha256};

use crate::harness::{Lab, Process, eventually};

struct Ring {
    registry: Process,
    nodes: Vec<Process>,
}

#[derive(Debug)]
struct Row {
    name: String,
    pushed: u64,
    completed: u64,
}

impl Ring {
    fn start(lab: &Lab, options: &str, nodes: usize) -> Self {
        let mut ring =
            Self { registry: lab.spawn(&format!("--role registry --listen 127.0.0.1:0 {options}")), nodes: Vec::new() };
        (0..nodes).for_each(|_| ring.add_node(lab, ""));
        ring
    }

    fn add_node(&mut self, lab: &Lab, options: &str) {
        self.nodes.push(lab.spawn(&format!("--role ring --registry {} {options}", self.registry.address())));
    }

    /// The last table's rows, once they are seen to add up.
    fn table(&self) -> Vec<Row> {
        let printed = self.registry.stdout();
        let (mut rows, mut sums) = (Vec::new(), [0; 4]);
        for line in printed.rsplit_once("Percent\n").unwrap().1.lines() {
            let [name, numbers @ .., _percent]: [&str; 6] = Vec::from_iter(line.split_whitespace()).try_into().unwrap();
            let numbers @ [generated, pulled, pushed, completed] = numbers.map(|number| number.parse::<u64>().unwrap());
            assert_eq!(completed + pushed, generated + pulled, "{printed}");
            if name == "Total" {
                assert!(numbers == sums && pulled == pushed, "{printed}");
                return rows;
            }
            sums = std::array::from_fn(|column| sums[column] + numbers[column]);
            rows.push(Row { name: name.into(), pushed, completed });
        }
        panic!("no total in {printed}");
    }

    /// Waits for all to exit. Each node must have printed its completed count, and no task twice.
    fn finish(&mut self) -> Vec<Row> {
        self.registry.end().exits(0);
        let (rows, mut tasks) = (self.table(), HashSet::new());
        for node in &mut self.nodes {
            let (name, lines) = (node.logs("neighbour on "), node.end().exits(0).out);
            assert_eq!(
                Some(lines.lines().count() as u64),
                rows.iter().find(|row| row.name == name).map(|row| row.completed)
            );
            assert!(lines.lines().all(|line| tasks.insert(task(line))));
        }
        rows
    }
}

fn task(line: &str) -> String {
    line.rsplitn(4, ':').last().unwrap().into()
}

fn total(rows: &[Row]) -> u64 {
    rows.iter().map(|row| row.completed).sum()
}

fn run_even(nodes: usize, rounds: usize, difficulty: u8) -> Vec<Row> {
    let lab = Lab::new();
    let mut ring =
        Ring::start(&lab, &format!("--nodes {nodes} --threads 2 --rounds {rounds} --difficulty {difficulty}"), 0);
    (0..nodes).for_each(|_| ring.add_node(&lab, "--seed 1"));
    let rows = ring.finish();
    let mean = total(&rows) as f64 / nodes as f64;
    assert!(rows.len() == nodes && rows.iter().all(|row| (row.completed as f64 - mean).abs() <= 10.0), "{rows:?}");
    rows
}

#[test]
fn ten_nodes_end_a_hundred_rounds_even_and_move_few_tasks() {
    let rows = run_even(10, 100, 4);
    assert!(rows.iter().map(|row| row.pushed).sum::<u64>() * 100 <= 26 * total(&rows));
}

#[test]
fn rings_of_any_size_end_even_when_mining_outruns_messages() {
    for (nodes, rounds) in [(1, 20), (2, 20), (3, 20), (100, 3)] {
        run_even(nodes, rounds, 0);
    }
}

#[test]
fn every_line_at_the_default_difficulty_starts_with_17_zero_bits() {
    let lab = Lab::new();
    let mut ring = Ring::start(&lab, "--nodes 2 --threads 16 --rounds 1 --balance speed", 2);
    ring.finish();
    let lines = ring.nodes[0].stdout() + &ring.nodes[1].stdout();
    assert!(lines.lines().all(|line| matches!(Sha256::digest(line)[..3], [0, 0, 0..0x80])));

    lab.write("mined", &lines);
    assert_eq!(
        lab.run("node verify mined").exits(0).out,
        format!("{} good, 0 bad, 0 duplicate\n", lines.lines().count())
    );
    let flawed =
        lab.run("(head -2 mined; head -1 mined; echo 1.2.3.4:5:1:2:3:4:5; echo nonsense) | node verify").exits(1).out;
    assert!(
        ["line 3: duplicate", "line 4: bad", "line 5: bad", "2 good, 2 bad, 1 duplicate"]
            .iter()
            .all(|text| flawed.contains(text)),
        "{flawed}"
    );
}

#[test]
fn the_console_explains_each_mistake_and_carries_on() {
    let lab = Lab::new();
    let mut ring = Ring::start(&lab, "--difficulty 1", 0);
    let say = |ring: &mut Ring, line, reply| {
        ring.registry.type_line(line);
        ring.registry.logs(reply);
    };
    say(&mut ring, "start 1", "give `setup-overlay THREADS` first");
    say(&mut ring, "setup-overlay 0", "a pool cannot have 0 threads");
    say(&mut ring, "setup-overlay 2", "no nodes have registered");
    say(&mut ring, "strat 1", "unknown command \"strat 1\"");
    ring.add_node(&lab, "");
    ring.registry.logs("registered (1 in all)");
    say(&mut ring, "setup-overlay 2\r", "the ring of 1 nodes is ready");

    // The run cannot end while its only node is stopped.
    ring.nodes[0].signal(Signal::STOP);
    ring.registry.type_line("start 2");
    ring.add_node(&lab, "");
    ring.registry.logs("it joins the ring at the next setup-overlay");
    ring.nodes[0].signal(Signal::CONT);
    say(&mut ring, "setup-overlay 3", "pools have 2 threads");
    assert_eq!(ring.table().len(), 1);

    ring.registry.type_line("help\nlist\nsetup-overlay 2\nstart 1\nstart 1\nquit");
    let printed = ring.registry.end().exits(0).out;
    assert!(printed.contains("start ROUNDS") && printed.contains("in the ring") && ring.table().len() == 2);
    let lines = String::from_iter(ring.nodes.iter_mut().map(|node| node.end().exits(0).out));
    assert_eq!(
        HashSet::from_iter(lines.lines().map(|line| line.split(':').nth(2).unwrap())),
        HashSet::from(["1", "2", "3", "4"])
    );
}

#[test]
fn neighbours_use_the_advertised_address_or_are_told_that_it_fails() {
    let lab = Lab::new();
    for (advertised, status) in [(lab.ip.clone(), 0), (format!("{}:1", lab.ip), 1)] {
        let mut ring = Ring::start(&lab, "--nodes 2 --threads 1 --rounds 1 --difficulty 1", 1);
        ring.add_node(&lab, &format!("--listen {} --advertise {advertised}", lab.ip));
        let ended = ring.registry.end().exits(status);
        assert!(if status == 0 {
            ended.out.contains(&lab.ip)
        } else {
            ended.err.contains(&format!("cannot reach node {advertised}"))
        });
    }
}

#[test]
fn a_ring_works_over_ipv6() {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    }
    let lab = Lab::new();
    let mut ring = Ring::start(&lab, "--listen '[::1]:0' --nodes 2 --threads 1 --rounds 2 --difficulty 1", 2);
    ring.finish();
    assert!(ring.nodes[0].stdout().lines().all(|line| line.starts_with("[::1]:")));
}

#[test]
fn the_survivors_finish_when_a_node_is_killed_or_frozen() {
    for signal in [Signal::KILL, Signal::STOP] {
        let lab = Lab::new();
        let mut ring = Ring::start(&lab, "--nodes 4 --threads 1 --rounds 30 --difficulty 12", 4);
        eventually("it is in its third round", || {
            ring.nodes[1].stdout().lines().any(|line| line.split(':').nth(2) == Some("3")).then_some(())
        });
        ring.nodes[1].signal(signal);
        ring.registry.end().exits(0);
        let (rows, lost) = (ring.table(), ring.nodes.remove(1));
        let credited = rows.iter().find(|row| row.name == lost.logs("neighbour on ") + "(lost)").unwrap().completed;
        let lines = String::from_iter(ring.nodes.iter_mut().map(|node| node.end().exits(0).out));
        let mut tasks: HashSet<_> = lines.lines().map(task).collect();
        assert_eq!([lines.lines().count(), tasks.len()].map(|count| count as u64 + credited), [total(&rows); 2]);
        tasks.extend(lost.stdout().lines().take(credited as usize).map(task));
        assert_eq!(tasks.len() as u64, total(&rows));
    }
}

#[test]
fn losing_the_registry_ends_the_nodes() {
    let lab = Lab::new();
    let mut ring = Ring::start(&lab, "--nodes 2 --threads 1 --rounds 1000", 2);
    ring.registry.logs("is ready");
    ring.registry.kill();
    ring.nodes.iter_mut().for_each(|node| drop(node.end().exits(1).says("error: lost the registry")));
}
