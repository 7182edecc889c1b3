//! Things that break in the middle of a job. Each job must end as an undisturbed one does, or with
//! a clear error.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use evenkeel::messages::mapreduce::{ClientToServer, Interest, Position};
use rustix::process::Signal;

use crate::harness::{Cluster, Lab, eventually};

/// A node that completes at most 20 tasks a second.
const SLOW: &str = "--load-probability 1 --delay 100ms --slots 2";

/// Does something to a cluster once its job is under way. The job cannot end before that, because
/// a node of the cluster is holding one task back until it is killed.
fn survives(disturb: impl FnOnce(&mut Cluster)) {
    let lab = Lab::new();
    let expected = lab.texts(100);
    let mut cluster = lab.cluster("", &["--load-probability 1 --delay 1h --slots 1", SLOW, SLOW]);
    let mut submit = cluster.spawn("submit in --format json");
    cluster.completes(10);
    disturb(&mut cluster);
    cluster.nodes[0].kill();
    let ended = submit.end().exits(0);
    assert_eq!((ended.ranking(), ended.by_node("completed").iter().sum()), (expected, 100u64));
}

#[test]
fn a_killed_node_loses_nothing() {
    survives(|cluster| cluster.nodes[1].kill());
}

#[test]
fn a_frozen_node_is_dropped_and_comes_back() {
    survives(|cluster| {
        cluster.nodes[1].signal(Signal::STOP);
        cluster.server.logs("lost node n1 (silent");
        cluster.nodes[1].signal(Signal::CONT);
        eventually("it joins again", || (cluster.server.stderr().matches("node n1 joined").count() == 2).then_some(()));
    });
}

#[test]
fn a_frozen_server_comes_back() {
    survives(|cluster| {
        cluster.server.signal(Signal::STOP);
        cluster.nodes[1].logs("lost the server (silent");
        cluster.server.signal(Signal::CONT);
    });
}

#[test]
fn a_killed_server_resumes_from_its_journal() {
    survives(|cluster| {
        cluster.completes(30);
        cluster.restart_server();
        let kept: u64 = cluster.server.logs("resuming, with ").split(' ').next().unwrap().parse().unwrap();
        assert!(kept >= 10, "only {kept} tasks were journalled");
    });
}

#[test]
fn a_drained_node_leaves_in_good_order() {
    survives(|cluster| {
        cluster.nodes[1].signal(Signal::TERM);
        cluster.nodes[1].end().exits(0);
        cluster.server.logs("node n1 has left");
    });
}

#[test]
fn cut_connections_are_made_again() {
    survives(|cluster| {
        let (relay, open) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (through, server, opened) = (relay.local_addr().unwrap(), cluster.address.clone(), open.clone());
        std::thread::spawn(move || {
            for (near, far) in
                relay.incoming().flatten().map_while(|near| Some((near, TcpStream::connect(&server).ok()?)))
            {
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                }
                opened.lock().unwrap().extend([near, far]);
            }
        });
        cluster.add_node(":", &format!("{SLOW} --server {through}"));
        for joins in 2..5 {
            open.lock().unwrap().drain(..).for_each(|socket: TcpStream| drop(socket.shutdown(Shutdown::Both)));
            eventually("it joins again", || {
                (cluster.server.stderr().matches("node n3 joined").count() >= joins).then_some(())
            });
        }
    });
}

#[test]
fn missing_and_torn_intermediate_files_are_mapped_again() {
    survives(|cluster| {
        let parts = cluster.lab.parts();
        std::fs::File::options().write(true).open(&parts[0]).unwrap().write_all(b"on").unwrap();
    });
    survives(|cluster| std::fs::remove_file(&cluster.lab.parts()[0]).unwrap());
    survives(|cluster| {
        std::fs::File::options().write(true).open(&cluster.lab.parts()[0]).unwrap().set_len(10).unwrap()
    });
}

#[test]
fn a_killed_sort_node_loses_nothing() {
    let lab = Lab::new();
    let expected = lab.texts(20);
    let mut cluster = lab.cluster("--policy random", &["--load-probability 1 --delay 3s -v"; 2]);
    let mut submit = cluster.spawn("submit in --format json");
    let sorter = eventually("a node has the sort", || {
        cluster.nodes.iter().position(|node| node.stderr().contains("delays the sort"))
    });
    cluster.nodes[sorter].kill();
    assert_eq!(submit.end().exits(0).ranking(), expected);
    cluster.nodes[1 - sorter].logs("runs the sort");
}

#[test]
fn few_file_descriptors_are_enough() {
    let lab = Lab::new();
    let expected = lab.texts(1500);
    let cluster = lab.cluster_after("ulimit -n 256", "--policy random", &["", ""]);
    assert_eq!(cluster.run("submit in --format json").exits(0).ranking(), expected);
}

/// A limit on the size of files makes writes fail as a full disk does, and needs no privileges.
#[test]
fn a_full_disk_gives_an_error_and_no_output_and_the_job_can_be_retried() {
    let lab = Lab::new();
    lab.run("mkdir in; echo small > in/a; head -c 2000000 /dev/zero > in/b");
    lab.write("result", "precious");
    let mut cluster = lab.cluster_after("trap '' XFSZ; ulimit -f 1024", "", &["--allow-commands --threads 1"]);
    cluster.run("submit in --map 'echo {/} >> runs; cat {}' --output result").refuses(1, "File too large");
    assert_eq!(lab.read("result"), "precious");

    cluster.restart_server();
    cluster.run(&format!("retry {} --output result", cluster.completes(1))).exits(0);
    lab.run("cat in/* | cmp - result").exits(0);
    assert_eq!(lab.take_runs(), "a b b");
}

#[test]
fn a_server_whose_journal_is_full_refuses_the_job() {
    let lab = Lab::new();
    (0..1000).for_each(|file| lab.write(format!("in/{file:0200}"), ""));
    let cluster = lab.cluster_after("trap '' XFSZ; ulimit -f 128", "", &[""]);
    cluster.run("submit in").refuses(1, "cannot use the journal");
    assert_eq!(cluster.run("jobs").exits(0).out.lines().count(), 1);
}

#[test]
fn a_client_gives_up_on_a_server_that_stays_away() {
    let lab = Lab::new();
    lab.texts(1);
    let mut cluster = lab.cluster("", &[]);
    let mut submit = cluster.spawn("submit in --patience 200ms");
    submit.logs("waiting for a compute node");
    cluster.server.kill();
    submit.end().refuses(1, "gave up waiting");
}

#[tokio::test]
async fn a_peer_that_stops_reading_is_dropped_before_it_costs_much_memory() {
    use tokio::io::AsyncWriteExt;

    let lab = Lab::new();
    lab.write("large", vec![b'x'; 2 << 20]);
    let cluster = lab.cluster("", &["--allow-commands"]);
    cluster.run("submit large --map cat").exits(0);
    let key = cluster.key();
    let mut connection =
        evenkeel::net::connect::<ClientToServer>(&cluster.address.parse().unwrap(), &key).await.unwrap();
    let (fetch, mut frame) = (
        ClientToServer::Follow {
            job: cluster.completes(1).parse().unwrap(),
            from: Position::default(),
            interest: Interest::Result,
        },
        Vec::new(),
    );
    evenkeel::net::encode(&fetch, &mut frame).unwrap();
    let mut sent = 0;
    while connection.writer.write_all(&frame).await.is_ok() {
        sent += 1;
        assert!(sent < 50_000, "the server never dropped the peer");
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    assert!(cluster.server.peak_memory() < 300);
    cluster.run("status").exits(0);
}
