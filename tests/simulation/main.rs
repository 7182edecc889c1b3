//! All four roles' real state machines, in virtual time, with invariants checked at every step.
//!
//! `SEEDS=0..100000` tries more seeds than the default, and `SEEDS=17..18` replays one.

mod mapreduce;
mod ring;
mod transcripts;
mod world;

use std::time::Duration;

use evenkeel::machine::Rng;
use evenkeel::mapreduce::server::PolicyName;
use evenkeel::messages::mapreduce::{JobId, NodeTally, TaskId};
use evenkeel::messages::ring::Balance;
use evenkeel::work::Resources;
use evenkeel::work::command::Reducers;
use mapreduce::{FilePlan, JobKind, JobPlan, NodePlan, Report, Scenario};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

fn for_each_seed(test: impl Fn(u64, &mut Rng) + std::panic::RefUnwindSafe) {
    let seeds = std::env::var("SEEDS").unwrap_or("0..400".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range such as 0..400");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let passed = std::panic::catch_unwind(|| test(seed, &mut Rng::seed_from_u64(!seed))).is_ok();
        assert!(passed, "replay this with: SEEDS={seed}..{} cargo test --test simulation", seed + 1);
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

#[test]
fn no_file_is_lost_or_counted_twice_whatever_fails() {
    for_each_seed(|seed, rng| {
        let faults = pick(rng, &[0, 1, 3, 8]);
        let node = |index| NodePlan {
            // The first can hold any job's tasks.
            threads: rng.random_range(if index == 0 { 2 } else { 1 }..4),
            memory: if index == 0 { 3 } else { rng.random_range(0..4) },
            gpus: if index == 0 { 2 } else { rng.random_range(0..3) },
            slots: pick(rng, &[1, 3, 16384, 16384]),
            load_probability: pick(rng, &[0.0, 0.0, 0.3, 0.8]),
            slowness: pick(rng, &[1.0, 1.0, 20.0]),
            lacks_mount: index > 0 && rng.random_bool(0.2),
            shares_nothing: rng.random_bool(0.4),
            ignores_aborts: false,
        };
        let nodes = (0..1 + seed % 5).map(node).collect();
        let job = |_| {
            let (largest, bad) = (pick(rng, &[1000, 3_000_000, 500_000_000]), pick(rng, &[0.0, 0.1]));
            // A few jobs write enough to use up their credit.
            let most_lines = if rng.random_bool(0.01) { 30_000 } else { 6 };
            let file = |_| FilePlan {
                is_bad: rng.random_bool(bad),
                lines: rng.random_range(0..most_lines),
                ..FilePlan::of_size(rng.random_range(0..largest))
            };
            let files = (0..1 + seed / 15 % 39).map(file).collect();
            let commands = JobKind::Commands { reduces: rng.random(), backups: rng.random_bool(0.3) };
            let milliseconds = [[0, 0, 500, 500], [3, 10, 300, 5000], [0, 0, 1, 2000]];
            let [submit_after, cancel_after, reading_time] =
                milliseconds.map(|choices| Duration::from_millis(pick(rng, &choices)));
            let (cancel_after, is_mended) = (rng.random_bool(0.3).then_some(cancel_after), rng.random());
            let kind = pick(rng, &[JobKind::Ranking, commands]);
            let needs = Resources {
                cpus: rng.random_range(1..3),
                memory: rng.random_range(0..4),
                gpus: rng.random_range(0..3),
            };
            let needs = (kind == commands && rng.random()).then_some(needs);
            let halt = (kind == commands && is_mended && rng.random_bool(0.3)).then(|| rng.random_range(1..3));
            let is_unordered = matches!(kind, JobKind::Commands { reduces: false, .. }) && rng.random();
            let reducers = pick(rng, &[None, Some(Reducers::Auto), "3".parse().ok()]);
            let reducers = reducers.filter(|_| matches!(kind, JobKind::Commands { reduces: true, .. }));
            JobPlan {
                files,
                kind,
                needs,
                halt,
                reducers,
                is_unordered,
                submit_after,
                cancel_after,
                is_mended,
                reading_time,
            }
        };
        let jobs = (0..1 + seed / 5 % 3).map(job).collect();
        let policy =
            pick(rng, &[PolicyName::Adaptive, PolicyName::Adaptive, PolicyName::Random, PolicyName::LoadBalancing]);
        Scenario { seed, policy, nodes, jobs, faults, audit: true }.run();
    });
}

#[test]
fn the_ring_mines_every_task_and_its_table_adds_up_whatever_fails() {
    for_each_seed(|seed, rng| {
        let task_times = (0..1 + seed % 6).map(|_| Duration::from_micros(pick(rng, &[1, 300, 2000]))).collect();
        let starts = (0..pick(rng, &[1, 1, 2])).map(|_| rng.random_range(1..5)).collect();
        let (balance, faults) =
            (pick(rng, &[Balance::Count, Balance::Count, Balance::Speed, Balance::None]), pick(rng, &[0, 1, 2, 5]));
        ring::Scenario { seed, task_times, threads: rng.random_range(1..4), starts, balance, difficulty: 10, faults }
            .run();
    });
}

fn loaded(probabilities: [f64; 4]) -> Vec<NodePlan> {
    probabilities.map(|load_probability| NodePlan { load_probability, ..NodePlan::default() }).into()
}

fn books(count: u64) -> Vec<FilePlan> {
    (0..count).map(|book| FilePlan::of_size(20_000 + book * 7919 % 800_000)).collect()
}

fn tallies(report: &Report, of: fn(&NodeTally) -> u64) -> Vec<u64> {
    let mut nodes = report.summaries[&JobId(0)].nodes.clone();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    nodes.iter().map(of).collect()
}

fn seconds(report: &Report, job: u64) -> f64 {
    report.summaries[&JobId(job)].status.elapsed.as_secs_f64()
}

#[test]
fn random_spreads_tasks_evenly_and_load_balancing_spares_loaded_nodes() {
    let run = |policy| Scenario::new(policy, loaded([0.8, 0.6, 0.5, 0.2]), books(4000)).run();
    let random = run(PolicyName::Random);
    assert!(tallies(&random, |node| node.completed).iter().all(|completed| completed.abs_diff(1000) < 100));
    assert_eq!(tallies(&random, |node| node.rejected), [0; 4]);
    assert!(tallies(&run(PolicyName::LoadBalancing), |node| node.completed).is_sorted());
}

#[test]
fn adaptive_waits_out_no_delay_and_rejects_nothing() {
    for probabilities in [[0.2; 4], [0.8; 4], [0.1, 0.5, 0.2, 0.9], [1.0, 1.0, 1.0, 0.5]] {
        let report = Scenario::new(PolicyName::Adaptive, loaded(probabilities), books(500)).run();
        assert!(seconds(&report, 0) < 0.5, "{probabilities:?} took {} s", seconds(&report, 0));
        assert_eq!(tallies(&report, |node| node.rejected), [0; 4]);
    }
}

#[test]
fn adaptive_stops_backing_up_when_every_attempt_is_delayed() {
    let report = Scenario::new(PolicyName::Adaptive, loaded([1.0; 4]), books(500)).run();
    assert!(seconds(&report, 0) < 6.5 && tallies(&report, |node| node.attempts).iter().sum::<u64>() < 1500);
}

#[test]
fn adaptive_gives_few_fresh_tasks_to_a_node_that_stalls_most() {
    for kind in [JobKind::Ranking, JobKind::Commands { reduces: false, backups: false }] {
        let mut scenario =
            Scenario::new(PolicyName::Adaptive, loaded([0.9, 0.0, 0.0, 0.0]), vec![FilePlan::of_size(5_000_000); 4000]);
        scenario.jobs[0].kind = kind;
        let given = scenario.run().first_nodes.values().filter(|&&node| node == 0).count();
        assert!(given < 400, "it was given {given} of 4000");
    }
}

#[test]
fn a_big_file_starts_first_and_is_not_a_straggler() {
    let files = [books(200), vec![FilePlan::of_size(10_000_000_000)]].concat();
    let report = Scenario::new(PolicyName::Adaptive, loaded([0.0; 4]), files).run();
    assert_eq!(tallies(&report, |node| node.attempts).iter().sum::<u64>(), 202);
    assert!(seconds(&report, 0) < 10.01);
}

#[test]
fn a_node_whose_threads_hang_does_not_hang_the_job() {
    for (hung, slowness) in [(0, 1.0), (1, 1.0), (0, 5.0), (1, 5.0)] {
        let mut nodes = vec![NodePlan::default(), NodePlan::default()];
        (nodes[hung].slowness, nodes[hung].ignores_aborts, nodes[1 - hung].slowness) = (1e7, true, slowness);
        assert!(seconds(&Scenario::new(PolicyName::Adaptive, nodes, books(200)).run(), 0) < 3.0);
    }
}

#[test]
fn slow_nodes_do_not_back_each_other_up_for_ever_on_an_unreadable_file() {
    let mut files = books(2);
    files[1] = FilePlan { cost: Duration::from_secs(1), is_bad: true, ..FilePlan::of_size(1) };
    assert!(seconds(&Scenario::new(PolicyName::Adaptive, vec![NodePlan::default(); 2], files).run(), 0) < 10.0);
}

#[test]
fn a_long_command_does_not_hold_up_short_ones() {
    for (nodes, threads) in [(1, 2), (2, 1)] {
        let mut files = vec![FilePlan { cost: Duration::from_millis(1), ..FilePlan::of_size(10) }; 201];
        files[100].cost = Duration::from_secs(10);
        let mut scenario =
            Scenario::new(PolicyName::Adaptive, vec![NodePlan { threads, ..NodePlan::default() }; nodes], files);
        scenario.jobs[0].kind = JobKind::Commands { reduces: false, backups: false };
        let late = Vec::from_iter(
            scenario.run().finished.into_iter().filter(|(_, at)| at.as_secs() >= 2).map(|((_, task), _)| task),
        );
        assert_eq!(late, [TaskId(100)], "{nodes} nodes");
    }
}

#[test]
fn a_small_job_is_not_starved_by_a_large_one() {
    for (large, small) in [(1_000_000, 500_000_000), (500_000_000, 1_000_000)] {
        let mut scenario = Scenario::new(
            PolicyName::Adaptive,
            loaded([0.0; 4]),
            vec![FilePlan::of_size(large); (160_000_000_000 / large) as usize],
        );
        let files = vec![FilePlan::of_size(small); (4_000_000_000 / small) as usize];
        scenario.jobs.push(JobPlan { files, submit_after: Duration::from_secs(1), ..JobPlan::default() });
        // With half of the eight threads, its four seconds of work take one.
        let took = seconds(&scenario.run(), 1);
        assert!(took < 2.0, "tasks of {small} bytes took {took} s");
    }
}

#[test]
fn a_node_without_the_mount_is_named_and_bad_files_get_no_node_named() {
    let mut scenario = Scenario::new(PolicyName::Adaptive, loaded([0.0; 4]), books(300));
    scenario.jobs[0].files.iter_mut().step_by(3).for_each(|file| file.is_bad = true);
    assert_eq!(scenario.run().summaries[&JobId(0)].warnings, [""; 0]);
    scenario.nodes[2].lacks_mount = true;
    assert!(
        matches!(&scenario.run().summaries[&JobId(0)].warnings[..], [only] if only.starts_with("node node-2 was set aside"))
    );
}

#[test]
fn unequal_nodes_finish_within_five_percent_of_the_ideal() {
    let (over_ideal, report) = mapreduce::unequal_cluster(50, 50_000);
    assert!(over_ideal < 1.05, "{over_ideal}, with {:?} in the server", report.server_time);
}

/// Tasks of these lengths in seconds, which each need so many cores.
fn commands(cpus: u32, seconds: impl IntoIterator<Item = f64>, submit_after: f64) -> JobPlan {
    let files = seconds
        .into_iter()
        .map(|cost| FilePlan { cost: Duration::from_secs_f64(cost), ..FilePlan::of_size(0) })
        .collect();
    let (kind, needs) =
        (JobKind::Commands { reduces: false, backups: false }, Some(Resources { cpus, ..Resources::ONE_THREAD }));
    JobPlan { files, kind, needs, submit_after: Duration::from_secs_f64(submit_after), ..JobPlan::default() }
}

fn on_nodes_of_four(nodes: usize, jobs: Vec<JobPlan>) -> Report {
    let nodes = vec![NodePlan { threads: 4, ..NodePlan::default() }; nodes];
    Scenario { jobs, ..Scenario::new(PolicyName::Adaptive, nodes, Vec::new()) }.run()
}

#[test]
fn a_flood_of_small_tasks_does_not_starve_large_ones_or_starve_for_them() {
    for (nodes, length) in [(1, 0.002), (1, 1.0), (5, 1.0)] {
        let flood =
            (0..(100.0 * nodes as f64 / length) as u32).map(|task| length * (0.5 + f64::from(task % 11) / 10.0));
        let report = on_nodes_of_four(nodes, vec![commands(1, flood, 0.0), commands(4, [1.0; 3], 2.0)]);
        // A hold lets in small tasks for no longer than the longest takes, so each large one waits for two at most.
        assert!(
            seconds(&report, 1) < 3.0 * (2.0 * 1.5 * length + 1.1) && seconds(&report, 0) < 33.0,
            "{} s and {} s",
            seconds(&report, 1),
            seconds(&report, 0)
        );
    }
}

#[test]
fn small_tasks_fill_the_gap_beside_large_ones_and_while_one_is_blocked() {
    let beside = on_nodes_of_four(1, vec![commands(3, [10.0; 3], 0.0), commands(1, [1.0; 20], 0.5)]);
    assert!(seconds(&beside, 0) < 30.5 && seconds(&beside, 1) < 20.5);
    let blocked =
        on_nodes_of_four(1, vec![commands(1, [100.0], 0.0), commands(4, [1.0], 1.0), commands(1, [1.0; 600], 2.0)]);
    let filled = blocked.finished.iter().filter(|&(&(job, _), at)| job == JobId(2) && at.as_secs() < 100).count();
    assert!(filled > 280 && seconds(&blocked, 1) < 102.0, "{filled} tasks, {} s", seconds(&blocked, 1));
}

#[test]
fn a_thousand_nodes_with_tasks_of_mixed_sizes_keep_over_90_percent_of_their_cores_busy() {
    let (busy, report) = mapreduce::mixed_cluster(1000);
    println!("{busy:.3} busy, with {:?} in the server for {} tasks", report.server_time, report.runs.len());
    assert!(busy > 0.9);
}

#[test]
fn ten_ring_nodes_move_at_most_26_percent_of_their_tasks() {
    let table = &ring::Scenario::new(10, 100).run()[0];
    assert!(table.rows.iter().map(|(_, row)| row.pushed).sum::<u64>() * 100 <= 26 * table.completed());
}

#[test]
fn a_ring_of_a_hundred_stays_even() {
    assert_eq!(ring::Scenario::new(100, 5).run()[0].rows.len(), 100);
}

#[test]
fn balancing_by_speed_finishes_within_15_percent_of_the_ideal() {
    for (rounds, seed) in [5, 20].into_iter().flat_map(|rounds| (0..10).map(move |seed| (rounds, seed))) {
        let task_times = [4, 1, 1, 1].map(|slowness| slowness * Duration::from_micros(1500)).into();
        let table = &ring::Scenario {
            seed,
            task_times,
            balance: Balance::Speed,
            difficulty: 17,
            ..ring::Scenario::new(4, rounds)
        }
        .run()[0];
        let over_ideal = table.elapsed.as_secs_f64() / (table.completed() as f64 * 0.0015 / (2.0 * 3.25));
        println!("{rounds} rounds, seed {seed}: {over_ideal:.3} of the ideal time");
        assert!(over_ideal < 1.15);
    }
}
