//! `--by-key`.

use rand::{RngExt, SeedableRng};

use crate::harness::{Cluster, Lab, POLICIES};

/// Writes files of any bytes into `in/`, and into `sorted` what `sort` makes of their lines.
pub fn awkward_lines(lab: &Lab) {
    let mut rng = rand::rngs::StdRng::seed_from_u64(15);
    let parts = [&b"\n"[..], b"\n", b"\t", b"\0", b"\r", b"a", b"B", b" ", b"\xff", b"https://example.org/"];
    for file in 0..12 {
        let mut part =
            |_| if rng.random_bool(0.05) { vec![rng.random()] } else { parts[rng.random_range(0..parts.len())].into() };
        lab.write(format!("in/{file:02}"), Vec::from_iter((0..file * 1500).flat_map(&mut part)));
    }
    lab.run("LC_ALL=C sort -s -t \"$(printf '\\t')\" -k1,1 in/* > sorted").exits(0);
}

#[test]
fn the_result_is_that_of_sort_whatever_the_reducers_and_the_memory() {
    let lab = Lab::new();
    awkward_lines(&lab);
    for options in [
        "--reduce cat",
        "",
        "--reducers 5 --reduce cat --sort-memory 8K",
        "--reducers auto -j3 --split 3K",
        "--reducers 200 --combine cat --sort-memory 8K",
    ] {
        lab.run(&format!("node run in --map cat --by-key {options} -o out && cmp out sorted")).exits(0);
    }
    for policy in POLICIES {
        let cluster =
            lab.cluster(&format!("--policy {policy}"), &["--allow-commands --sort-memory 8K", "--allow-commands"]);
        cluster.run("submit in --map cat --by-key --reducers 3 --reduce cat -o out").exits(0);
        lab.run("cmp out sorted && rm out").exits(0);
    }
}

#[test]
fn each_reducer_has_whole_keys_and_none_is_run_without_any() {
    let lab = Lab::new();
    lab.run("seq 2000 | sed 's/.*\\(.\\)/\\1\\t&/' > digits; yes same | head -n 5000 > same; : > empty").exits(0);
    let run = |input: &str| {
        let reduce = "cut -f1 | uniq -c | xargs echo";
        lab.run(&format!("node run {input} --split 1K --map cat --by-key --reducers 4 --reduce '{reduce}'"))
            .exits(0)
            .out
    };
    let shares = run("digits");
    assert_eq!(shares.lines().count(), 4);
    assert_eq!(shares.replace('\n', " "), String::from_iter((0..10).map(|key| format!("200 {key} "))));
    assert_eq!([run("same"), run("empty")], ["5000 same\n", "\n"]);
}

#[test]
fn a_combiner_is_given_sorted_lines_and_may_print_in_any_order() {
    let lab = Lab::new();
    lab.run("mkdir in; printf 'b\\t1\\na\\t2\\nb\\t3' > in/1; printf 'c\\t4\\na\\t5\\n' > in/2; : > in/3").exits(0);
    let run = |combine: &str| lab.run(&format!("node run in --map cat --by-key --combine '{combine}'"));
    assert_eq!(run("tac").exits(0).out, "a\t2\na\t5\nb\t3\nb\t1\nc\t4\n");
    assert_eq!(run("cut -f2 | xargs echo").exits(0).out, "2 1 3\n5 4\n");
    run("exit 3").exits(1).says("--combine: exit status 3").says("the reduce command was not run");
}

#[test]
fn a_failed_reducer_is_named_and_a_retry_maps_nothing_again() {
    let lab = Lab::new();
    awkward_lines(&lab);
    let cluster = lab.cluster("", &["--allow-commands"]);
    let job = "--map 'echo >> runs; cat' --by-key --reducers 3 --reduce '! grep -a ^https'";
    assert!(cluster.run(&format!("submit in {job}")).exits(1).says("of 3 failed on n0: exit status 1").out.is_empty());
    lab.run("rm runs; find ~/.local/state -path '*/parts/*' -size +20k | head -n1 | xargs truncate -s 100").exits(0);
    cluster.run(&format!("retry {} --reduce '' -o out", cluster.completes(12))).exits(0);
    lab.run("cmp out sorted && test -s runs && test $(wc -l < runs) -lt 12").exits(0);
}

#[test]
fn a_sort_that_cannot_spill_says_where() {
    let lab = Lab::new();
    awkward_lines(&lab);
    lab.run("TMPDIR=missing node run in --map cat --by-key --sort-memory 8K").exits(1).says("set the node's TMPDIR");
}

/// Kills something while each thread has a task of one stage, and returns how often commands of each stage ran.
fn runs_after(stage: &str, kill: impl Fn(&mut Cluster)) -> [usize; 2] {
    let lab = Lab::new();
    awkward_lines(&lab);
    let mut cluster = lab.cluster("", &["--allow-commands", "--allow-commands"]);
    lab.write("step", format!("echo >> $1; cat; if test $1 = {stage} && test $(wc -l < $1) -gt 4; then echo >> held; until test -e go; do sleep 0.01; done; fi"));
    let mut client =
        cluster.spawn("submit in --map 'sh step maps' --by-key --reducers 30 --reduce 'sh step reduces' -o out");
    crate::harness::eventually("every thread is held", || (lab.read("held").len() == 4).then_some(()));
    kill(&mut cluster);
    lab.write("go", "");
    client.end().exits(0);
    lab.run("cmp out sorted").exits(0);
    ["maps", "reduces"].map(|stage| lab.read(stage).len())
}

#[test]
fn a_lost_node_costs_only_its_running_tasks() {
    let [in_maps, in_reduces] = std::thread::scope(|scope| {
        let runs = ["maps", "reduces"].map(|stage| scope.spawn(move || runs_after(stage, |it| it.nodes[0].kill())));
        runs.map(|run| run.join().unwrap())
    });
    assert_eq!((in_maps[0], in_reduces), (14, [12, in_maps[1] + 2]));
}

#[test]
fn a_server_that_is_killed_among_the_maps_goes_on() {
    assert!(runs_after("maps", |it| it.restart_server())[0] <= 20);
}

#[test]
fn a_server_that_is_killed_among_the_reducers_maps_nothing_again() {
    assert_eq!(runs_after("reduces", |it| it.restart_server())[0], 12);
}
