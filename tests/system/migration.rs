//! What release 0.1 stored. It wrote the fixtures itself, and they must never be written again.
//!
//! Its server was killed, with the seven jobs below. Their inputs and its work directory were named through
//! `/proc/self/cwd`, so that they can be anywhere.

use evenkeel::store::journal::{self, Durability, Journal};
use evenkeel::store::records::{Entry, Recovered};

use crate::harness::{Cluster, Lab};

const DONE_RANKING: &str = "7de8089d9989";
const DONE_COMMANDS: &str = "62ba73f296c4";
const FAILED_COMMANDS: &str = "f188e719537a";
const FAILED_RANKING: &str = "9dc6bc1e28c8";
const CANCELLED: &str = "2dafe3b0e635";
const HALF_DONE_COMMANDS: &str = "739e720a546a";
const HALF_DONE_RANKING: &str = "f22f0333003a";

/// A server that has just started on the old journal, once `meddle` has been run.
fn upgraded<'a>(lab: &'a Lab, meddle: &str) -> Cluster<'a> {
    let mut cluster = lab.cluster("--keep-for 36500d", &[]);
    cluster.server.kill();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/release-0.1");
    lab.run(&format!(
        "cp -r '{fixtures}/shared' .; {meddle}; cd ~/.local/state/evenkeel/* && rm * && cp '{fixtures}'/journal* ."
    ))
    .exits(0);
    lab.run("mkdir in; echo good good bad > in/a; echo bad > in/b; echo good > in/c; echo awful > binary; touch go");
    cluster.restart_server();
    cluster
}

fn counts(cluster: &Cluster, arguments: &str, status: i32) -> Vec<(u64, u64)> {
    let ranking = cluster.run(&format!("{arguments} --format json")).exits(status).ranking();
    ranking.into_iter().map(|(_, positive, negative)| (positive, negative)).collect()
}

#[test]
fn ended_jobs_give_their_results_after_one_migration() {
    let lab = Lab::new();
    let mut cluster = upgraded(&lab, ":");
    for _ in 0..2 {
        assert_eq!(counts(&cluster, &format!("wait {DONE_RANKING} --timeline t.svg"), 0), [(1, 1), (1, 1), (0, 0)]);
        assert_eq!(lab.read("t.svg").matches("<title>Some tasks\ndone on ").count(), 3);
        assert_eq!(cluster.run(&format!("wait {DONE_COMMANDS}")).exits(0).out, "3\n1\n1\n");
        assert_eq!(counts(&cluster, &format!("wait {FAILED_RANKING}"), 1), [(1, 0), (2, 1), (0, 1)]);
        cluster.run(&format!("wait {FAILED_COMMANDS}")).exits(1).says("in/b failed on n0: exit status 1");
        cluster.run(&format!("wait {CANCELLED}")).refuses(1, "was cancelled");
        cluster.run(&format!("retry {CANCELLED}")).refuses(1, "submit it again");
        cluster.restart_server();
    }
}

#[test]
fn failed_and_half_done_jobs_go_on_without_repeating_a_task() {
    let lab = Lab::new();
    let mut cluster = upgraded(&lab, ":");
    cluster.add_node(":", "--allow-commands");
    assert_eq!(cluster.run(&format!("wait {HALF_DONE_COMMANDS}")).exits(0).out, "good good bad\nbad\ngood\n");
    assert_eq!(cluster.run(&format!("retry {FAILED_COMMANDS}")).exits(0).out, "good good bad\tbad\tgood\n");
    assert_eq!(lab.take_runs(), "bad bad");
    assert_eq!(counts(&cluster, &format!("wait {HALF_DONE_RANKING}"), 0), [(1, 0), (2, 1), (0, 1)]);
    lab.run("rm -r in");
    assert_eq!(counts(&cluster, &format!("retry {FAILED_RANKING}"), 0), [(1, 0), (2, 1), (0, 1), (0, 1)]);
    assert_eq!(cluster.run("status --format json").json()["nodes"][0]["completed"], 4);
}

#[test]
fn a_task_whose_old_file_is_damaged_or_missing_runs_again() {
    let lab = Lab::new();
    let meddle = format!("set shared/*/{HALF_DONE_COMMANDS}/parts/*; sed -i s/good/evil/ $1; rm $2");
    let mut cluster = upgraded(&lab, &meddle);
    cluster.add_node(":", "--allow-commands");
    assert_eq!(cluster.run(&format!("wait {HALF_DONE_COMMANDS}")).exits(0).out, "good good bad\nbad\ngood\n");
    assert_eq!(lab.read("runs").lines().count(), 3);
}

#[test]
fn a_journal_that_was_closed_in_good_order_opens_whole() {
    let lab = Lab::new();
    lab.write("journal", include_bytes!("../fixtures/journal-1.sqlite"));
    let jobs = journal::recover(&Journal::open(&lab.path("journal"), Durability::Crash).unwrap()).unwrap().jobs;
    let [Recovered::Open(_, unfinished), Recovered::Ended(failed)] = &jobs[..] else { panic!("{jobs:?}") };
    assert_eq!((failed.summary.status.completed, failed.summary.status.failed, failed.result.is_some()), (1, 1, true));
    assert!(
        matches!(&unfinished[..], [Entry::Submitted { .. }, Entry::Sealed, Entry::Inputs(inputs)] if inputs.len() == 2)
    );
}
