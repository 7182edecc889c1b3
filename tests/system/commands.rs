//! Users' own map and reduce commands.

use rustix::process::Signal;

use crate::harness::{Cluster, Lab, Process, eventually};

const ALLOW: &str = "--allow-commands";

/// Starts a child, and a grandchild that leaves the process group, and notes their ids.
const FAMILY: &str = r#"--map 'sleep 300 & echo $! >> pids; setsid sleep 300 & echo $! >> pids; wait'"#;

fn family_starts(lab: &Lab) {
    eventually("the command starts", || (lab.read("pids").lines().count() >= 2).then_some(()));
}

fn family_is_gone(lab: &Lab) {
    let is_gone =
        |pid: &str| std::fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|stat| stat.contains(") Z "));
    eventually("no process remains", || lab.read("pids").lines().take(2).all(is_gone).then_some(()));
}

#[test]
fn hostile_names_reach_the_right_file_and_run_nothing() {
    let lab = Lab::new();
    let names = ["$(touch x)", "-rf", "`touch x`", "a\nb", "a b", "it's", "q\";touch x;\""];
    names.iter().for_each(|name| lab.write(format!("in/{name}"), format!("<{name}>")));
    for map in ["cat {}", "cat '{}'", "cat \"{}\" | cat", "cat < {}", "cat {/}", "printf %s \"$(cat {})\"", "cat"] {
        let ended = lab.start(lab.shell("cd in; LC_ALL=C; node run --map \"$1\" -- *").arg(map)).end().exits(0);
        assert_eq!(ended.out, names.map(|name| format!("<{name}>")).concat(), "{map}");
    }
    assert!(!lab.path("in/x").exists());
}

#[test]
fn outputs_are_joined_in_input_order_and_reduced_once() {
    let lab = Lab::new();
    (0..30).for_each(|n| lab.write(format!("in/{n:02}"), format!("{n}\n").repeat(1 + n * 3000)));
    let cluster = lab.cluster("", &[ALLOW, ALLOW]);
    cluster.run("submit in --map cat --output joined").exits(0);
    lab.run("cat in/* | cmp - joined").exits(0);
    let ended = cluster.run("submit in/29 in/03 --map 'head -1' --reduce 'echo once >> runs; paste -s'").exits(0);
    assert_eq!((ended.out.as_str(), lab.read("runs").as_str()), ("29\t3\n", "once\n"));
}

#[test]
fn a_command_has_the_submitters_directory_and_the_nodes_environment() {
    let lab = Lab::new();
    lab.write("a", "");
    lab.run("echo 'echo $WHO \"$1\"' > script; chmod +x script");
    let mut cluster = lab.cluster("", &[]);
    cluster.add_node("cd /; export WHO=node", ALLOW);
    assert_eq!(cluster.run("submit a --map './script {}'").exits(0).out, "node a\n");
}

#[test]
fn a_failure_is_explained_blocks_the_reduce_and_alone_is_retried() {
    let lab = Lab::new();
    lab.run("mkdir in; echo a > in/a; echo b > in/b; echo c > in/c");
    let mut cluster = lab.cluster("", &[ALLOW, ALLOW]);
    let map = "echo {/} >> runs; cat {}; test {/} != b -o -e fixed || { seq 5000 >&2; echo broken >&2; exit 3; }";
    let ended = cluster.run(&format!("submit in --map '{map}' --reduce 'paste -s'")).exits(1);
    assert!(
        ended
            .says("in/b failed on n")
            .says("exit status 3")
            .says("5000\\nbroken")
            .says("reduce command was not run")
            .out
            .is_empty()
    );
    let job = cluster.completes(2);
    cluster.restart_server();
    lab.write("fixed", "");
    assert_eq!(cluster.run(&format!("retry {job}")).exits(0).out, "a\tb\tc\n");
    assert_eq!(lab.run("sort runs | paste -s").out, "a\tb\tb\tc\n");
    assert!(lab.parts().is_empty());
}

#[test]
fn retries_and_ok_exit_apply_to_the_map_and_a_failed_reduce_prints_nothing() {
    let lab = Lab::new();
    lab.write("a", "");
    lab.run("node run a --map 'echo >> runs; false' --retries 2").exits(1);
    assert_eq!(lab.read("runs").len(), 3);
    assert_eq!(lab.run("node run a --map 'grep -c x {}' --ok-exit 1").exits(0).out, "0\n");
    lab.run("node run a --map true --ok-exit 1 --reduce 'echo half; false'").refuses(1, "exit status 1");
    lab.run("node run a --map 'exec env --default-signal sh -c \"kill -TTIN $$\"'")
        .refuses(1, "tried to use the terminal");
    lab.run("node run a --map 'kill -SEGV $$'").refuses(1, "killed by signal 11");
    lab.run("node run a --map \"echo 'open\"").refuses(2, "a quote is not closed");
    lab.run("node run a --map 'no-such-program {} | wc -l'").refuses(1, "cannot start no-such-program");
}

#[test]
fn a_timeout_leaves_no_process() {
    let lab = Lab::new();
    lab.write("a", "");
    lab.run(&format!("node run a {FAMILY} --timeout 2s")).refuses(1, "timed out after 2s");
    family_starts(&lab);
    family_is_gone(&lab);
}

#[test]
fn interrupting_run_leaves_no_process() {
    for signal in [Signal::INT, Signal::TERM] {
        let lab = Lab::new();
        lab.write("a", "");
        let mut run = lab.spawn(&format!("run a {FAMILY}"));
        family_starts(&lab);
        run.signal(signal);
        run.end().refuses(1, "was cancelled");
        family_is_gone(&lab);
    }
}

#[test]
fn a_cancel_a_stopped_node_and_a_lost_server_leave_no_process() {
    let ways: [fn(&mut Cluster, &Process); 4] = [
        |_, submit| submit.signal(Signal::INT),
        |cluster, _| cluster.nodes[0].signal(Signal::TERM),
        |cluster, _| cluster.nodes[0].signal(Signal::INT),
        |cluster, _| cluster.server.kill(),
    ];
    for stop in ways {
        let lab = Lab::new();
        lab.write("a", "");
        let mut cluster = lab.cluster("", &["--allow-commands --drain 200ms"]);
        let submit = cluster.spawn(&format!("submit a {FAMILY}"));
        family_starts(&lab);
        stop(&mut cluster, &submit);
        family_is_gone(&lab);
    }
}

#[test]
fn a_draining_node_finishes_what_it_is_running() {
    let lab = Lab::new();
    lab.write("a", "");
    let mut cluster = lab.cluster("", &["--allow-commands --drain 1h"]);
    let mut submit = cluster.spawn("submit a --map 'echo >> runs; until test -e go; do sleep 0.01; done; echo done'");
    eventually("the command starts", || lab.path("runs").exists().then_some(()));
    cluster.nodes[0].signal(Signal::TERM);
    cluster.nodes[0].logs("leaving once");
    lab.write("go", "");
    cluster.nodes[0].end().exits(0);
    cluster.add_node(":", ALLOW);
    assert_eq!((submit.end().exits(0).out, lab.read("runs")), ("done\n".into(), "\n".into()));
}

#[test]
fn a_long_silent_command_runs_once() {
    let lab = Lab::new();
    lab.run("echo 0 > short; echo 25 > long");
    let ended = lab.cluster("", &[ALLOW, ALLOW]).run("submit short long --map 'echo {} >> runs; sleep $(cat {})'");
    assert_eq!((ended.status, lab.run("sort runs").out), (Some(0), "long\nshort\n".into()));
}

#[test]
fn a_long_command_does_not_hold_up_short_ones() {
    let lab = Lab::new();
    (0..201).for_each(|n| lab.write(format!("in/{n:03}"), ""));
    // The long one ends only when all the short ones have run.
    let map = "if test {/} = 050; then until test $(wc -l < runs) = 200; do sleep 0.05; done; else echo >> runs; fi";
    lab.run(&format!("node run in --threads 2 --map '{map}'")).exits(0);
}

#[test]
fn large_input_and_output_stream_through_files() {
    let lab = Lab::new();
    lab.write("large", vec![b'x'; 5 << 20]);
    let cluster = lab.cluster("", &[ALLOW]);
    let ended = cluster
        .run("submit large --map 'head -c 200000000 /dev/zero; head -c 50000000 /dev/zero >&2' --reduce 'wc -c'");
    assert_eq!(ended.exits(0).out, "200000000\n");
    assert!(cluster.nodes[0].peak_memory() < 64);
}

#[test]
fn a_node_that_lacks_the_program_is_named_and_the_job_completes() {
    let lab = Lab::new();
    (0..60).for_each(|n| lab.write(format!("in/{n}"), "x"));
    lab.run("mkdir bin; ln -s \"$(command -v cat)\" bin/special");
    // Under `adaptive`, the others might finish before this node is given anything.
    let mut cluster = lab.cluster("--policy random", &[ALLOW]);
    (0..3).for_each(|_| cluster.add_node("export PATH=$PWD/bin:$PATH", ALLOW));
    for map in ["special {}", "special {} | cat"] {
        assert_eq!(
            cluster.run(&format!("submit in --map '{map}'")).exits(0).says("node n0 ").says("cannot start special").out,
            "x".repeat(60)
        );
    }
}

#[test]
fn a_node_runs_commands_only_if_allowed() {
    let lab = Lab::new();
    lab.write("a", "");
    let cluster = lab.cluster("", &[""]);
    assert!(
        cluster.spawn("submit a --map 'touch ran'").logs("no node will take this job").contains("--allow-commands")
    );
    assert!(!lab.path("ran").exists());
}
