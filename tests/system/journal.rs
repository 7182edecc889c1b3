//! The journal on disk, and damage to it.

use std::fs;
use std::path::PathBuf;

use evenkeel::messages::mapreduce::{Input, JobId, TaskId};
use evenkeel::store::journal::{Change, Durability, Journal};
use evenkeel::store::records::{Completed, Entry};
use rustix::process::Signal;

use crate::harness::{Cluster, Lab};

/// Stops the server, and returns its journal, which holds a job that has not begun.
fn journal_of_waiting_job(cluster: &mut Cluster) -> PathBuf {
    cluster.lab.texts(300);
    cluster.run("submit in --detach").exits(0);
    cluster.server.signal(Signal::TERM);
    cluster.server.end().exits(0);
    cluster.lab.run("printf %s ~/.local/state/evenkeel/*/journal.sqlite").out.into()
}

#[test]
fn a_damaged_journal_stops_the_server_and_is_left_as_it_is() {
    let lab = Lab::new();
    let mut cluster = lab.cluster("", &[]);
    let journal = journal_of_waiting_job(&mut cluster);
    let sound = fs::read(&journal).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.windows(7).position(|bytes| bytes == b"in/0150").unwrap()] ^= 1;
    for damaged in [vec![b'?'; 9000], sound[..sound.len() - 5000].to_vec(), flipped] {
        fs::write(&journal, &damaged).unwrap();
        cluster.restart_server();
        cluster.server.end().refuses(1, "is damaged");
        assert!(fs::read(&journal).unwrap() == damaged);
    }
}

#[test]
fn a_job_resumes_even_if_its_work_directory_was_cleared() {
    let lab = Lab::new();
    let mut cluster = lab.cluster("--work-dir scratch", &[]);
    journal_of_waiting_job(&mut cluster);
    fs::remove_dir_all(lab.path("scratch")).unwrap();
    cluster.restart_server();
    cluster.add_node(":", "");
    assert_eq!(cluster.run(&format!("wait {} --format json", cluster.completes(0))).exits(0).ranking().len(), 300);
}

#[test]
fn a_journal_from_a_later_version_is_refused() {
    let lab = Lab::new();
    let mut cluster = lab.cluster("", &[]);
    rusqlite::Connection::open(journal_of_waiting_job(&mut cluster))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    cluster.restart_server();
    cluster.server.end().refuses(1, "has format 99");
}

#[test]
fn a_server_whose_journal_was_unlinked_accepts_no_job() {
    for file in ["journal.sqlite", "journal.sqlite-wal"] {
        let lab = Lab::new();
        lab.texts(1);
        let cluster = lab.cluster("", &[]);
        cluster.run("submit in --detach").exits(0);
        lab.run(&format!("rm ~/.local/state/evenkeel/*/{file}")).exits(0);
        cluster.run("submit in --detach").refuses(1, "has been removed or replaced");
        assert_eq!(cluster.jobs(), 1);
    }
}

#[test]
fn a_damaged_write_ahead_log_stops_the_server_and_is_left_as_it_is() {
    let lab = Lab::new();
    lab.texts(1);
    let mut cluster = lab.cluster("", &[]);
    cluster.run("submit in --detach").exits(0);
    let log = lab.run("printf %s ~/.local/state/evenkeel/*/journal.sqlite-wal").out;
    let after_first_job = fs::read(&log).unwrap().len();
    cluster.run("submit in --detach").exits(0);
    cluster.server.kill();
    let mut damaged = fs::read(&log).unwrap();
    damaged[after_first_job + 100] ^= 1;
    fs::write(&log, &damaged).unwrap();
    cluster.restart_server();
    cluster.server.end().refuses(1, "has lost the last 1 of the jobs");
    assert!(fs::read(&log).unwrap() == damaged);

    lab.run("rm ~/.local/state/evenkeel/*/journal.accepted").exits(0);
    cluster.restart_server();
    assert_eq!(cluster.jobs(), 1);
}

/// A power cut can take the files of a job that has just ended. Nothing had been removed by then.
#[test]
fn a_result_that_was_lost_before_it_was_synced_is_made_again() {
    let lab = Lab::new();
    let expected = lab.numbered(5);
    let mut cluster = lab.cluster("", &["--allow-commands"]);
    cluster.run("submit in --map cat").exits(0);
    cluster.server.signal(Signal::TERM);
    cluster.server.end().exits(0);
    let journal = lab.run("printf %s ~/.local/state/evenkeel/*/journal.sqlite").out;
    rusqlite::Connection::open(journal).unwrap().execute("UPDATE jobs SET is_settled = 0", []).unwrap();
    fs::write(&lab.parts()[0], "").unwrap();
    cluster.restart_server();
    assert_eq!(cluster.run(&format!("wait {}", cluster.completes(0))).exits(0).out, expected);
}

#[test]
fn pages_of_inputs_come_back_as_one_and_before_any_of_their_results() {
    let (lab, job) = (Lab::new(), JobId(1));
    let page = |values: &[u8]| Entry::Inputs(values.iter().map(|&value| Input::of_values(vec![value])).collect());
    let done = |task| Entry::Done { node: "n".into(), tasks: vec![Completed::bare(TaskId(task))] };
    let journal = Journal::open(&lab.path("journal"), Durability::Crash).unwrap();
    let (first, second) = ([page(b"ab"), done(1)], [page(b"c"), done(2), page(b"d"), Entry::Sealed]);
    journal.write(&[Change::Open, Change::append(&first), Change::append(&second)].map(|it| (job, it))).unwrap();
    assert_eq!(journal.entries(job).unwrap(), [page(b"abcd"), done(1), done(2), Entry::Sealed]);
}
