//! `--split`.

use crate::harness::{Lab, eventually};

/// Lines of many lengths, with CRLF, one that is longer than a piece, and no end to the last.
pub fn awkward_text(lab: &Lab) -> String {
    let line = |n: usize| {
        format!("{n} {}{}", "é\"x".repeat(if n == 50 { 9000 } else { n % 40 }), ["\n", "\r\n", "\n\n"][n % 3])
    };
    let text = String::from_iter((0..1500).map(line)) + "the end";
    lab.write("text", &text);
    text
}

#[test]
fn pieces_add_up_to_the_input_wherever_it_comes_from() {
    let lab = Lab::new();
    let (text, cluster) = (awkward_text(&lab), lab.cluster("", &["--allow-commands"]));
    lab.run("head -c 7000 text | gzip > text.gz; tail -c +7001 text | gzip >> text.gz; : > empty; mkfifo pipe")
        .exits(0);
    for verb in ["run".into(), format!("submit --server {}", cluster.address)] {
        for (before, paths) in [
            ("", "text"),
            ("cat text |", "-"),
            ("cat text.gz |", ""),
            ("", "empty text.gz"),
            ("cat text > pipe &", "pipe"),
        ] {
            let ended = lab.run(&format!("{before} node {verb} {paths} --split 8K --map cat")).exits(0);
            assert!(ended.out == text && ended.err.contains(" tasks completed"), "{verb} {paths}");
        }
        let sizes = lab.run(&format!("node {verb} text --split 8K --map 'wc -c'")).exits(0).out;
        let large = sizes.lines().filter(|size| !(8192..8400).contains(&size.parse::<u32>().unwrap()));
        assert!(sizes.lines().count() > 10 && large.count() == 2, "{sizes}");
    }
    assert_eq!(lab.run("node run text --split 8K --map cat --dry-run | sh").exits(0).out, text);
    lab.run("echo old > out; : | node run --split 1K --map cat -o out; test ! -s out").exits(0);
    assert_eq!(lab.run("ls ~/.local/state/evenkeel/evenkeel@runs").out, "");
}

#[test]
fn a_table_keeps_its_rows_whole_and_its_header_once() {
    let lab = Lab::new();
    let rows = String::from_iter((0..300).map(|n| format!("{n},5\" disk,\"a \"\"b\"\"\nc, d\"\r\n")));
    let table = format!("id,size,\"the\nnote\"\r\n{rows}");
    lab.write("t.csv", &table);
    lab.write("plain.txt", format!("id,size,note\n{rows}"));
    let starts = lab.run("node run t.csv --split 100 --map 'head -n1 | cut -d, -f2'").exits(0).out;
    assert!(starts.lines().count() > 50 && starts.lines().skip(1).all(|cell| cell == "5\" disk"), "{starts}");
    let repeated = lab.run("gzip -k t.csv; node run t.csv t.csv.gz --split 100 --header --map cat").exits(0).out;
    assert_eq!(repeated.replace("id,size,\"the\nnote\"\r\n", ""), rows.repeat(2));
    assert_eq!(repeated.matches("id,size").count(), 2 * 75);
    for options in ["--map cat", "--map cat --reduce cat", "--map cat --unordered -j1"] {
        let once = lab.run(&format!("node run plain.txt --split 100 --header --output-header {options}"));
        assert_eq!(once.exits(0).out, lab.read("plain.txt"), "{options}");
    }
    let filter = "--map 'test {#} = 1 || head -n2 | cut -d, -f1'";
    let late = lab.run(&format!("node run plain.txt --split 3K --header --output-header {filter}")).exits(0).out;
    assert!(late.starts_with("id\n") && late.matches("id").count() == 1, "{late}");

    lab.run("printf 'a,b\\n1,2' > 1.csv; printf 'a,b\\r\\n3,4' > 2.csv; printf 'b,a\\n5,6\\n' > 3.csv").exits(0);
    let joined = |more: &str| {
        lab.run(&format!("node run 1.csv --split 1M --header --output-header --map 'cat; echo x >&2' {more}"))
    };
    for more in ["2.csv", "2.csv --reduce cat"] {
        assert_eq!(joined(more).exits(0).out, "a,b\n1,2\n3,4");
    }
    joined("3.csv").exits(2).says("its header is not that of 1.csv");
}

#[test]
fn what_cannot_be_split_is_refused_with_its_cause() {
    let lab = Lab::new();
    awkward_text(&lab);
    lab.run("gzip -c text | head -c 900 > short.gz; printf '\\377\\376a\\0\\n\\0' > wide; truncate -s 1G sparse; echo kept > out").exits(0);
    for (arguments, cause) in [
        ("text --split 1K --map 'cat {}'", "reads its piece from standard input"),
        ("text --split 1K --map 'cat {/}'", "reads its piece from standard input"),
        ("--split 1K --map cat ::: a", "and not lists"),
        ("short.gz --split 1M --map cat -o out", "cannot split short.gz: it is cut short"),
        ("wide --split 1K --map cat", "it is UTF-16"),
        ("sparse --split 1 --map cat", "give --split a larger size"),
        ("sparse --split 1M --header --map cat", "a header's limit of 1 MiB"),
    ] {
        lab.run(&format!("node run {arguments}")).refuses(2, cause);
    }
    assert_eq!(lab.read("out"), "kept\n");
}

#[test]
fn a_file_may_grow_meanwhile_but_not_be_rewritten() {
    let lab = Lab::new();
    let run = |change: &str| {
        lab.run(&format!("seq 1000 > log; node run log -j1 --split 1K --map 'cat; test {{#}} != 1 || {change}'"))
    };
    assert_eq!(run("seq 5 >> log").exits(0).out, lab.run("seq 1000").out);
    run("seq 2 1001 > log")
        .exits(1)
        .says("piece 2 (from byte 1024 of log) failed")
        .says("has changed since it was cut");
}

#[test]
fn standard_input_is_read_only_as_fast_as_its_output_is_taken() {
    let lab = Lab::new();
    // Each time that `wc` has counted 30 MB, it lists what is on disk.
    let reader =
        "for _ in 1 2 3; do head -c 30000000 | wc -c; sleep 0.2; du -sk ~/.local/state 2>/dev/null | cut -f1; done";
    let ended = lab.run(&format!("yes 0123456789 | node run -j2 --split 100K --map cat | ({reader})")).exits(0);
    let numbers = Vec::from_iter(ended.out.lines().map(|line| line.parse::<u64>().unwrap()));
    assert!(numbers.len() == 6 && numbers.chunks(2).all(|pair| pair[0] == 30_000_000 && pair[1] < 8000), "{ended:?}");
}

#[test]
fn a_failed_piece_is_retried_and_the_others_are_not_run_again() {
    let lab = Lab::new();
    let (text, cluster) = (awkward_text(&lab), lab.cluster("", &["--allow-commands"]));
    let job = "--split 8K --map 'echo {#} >> runs; cat; test {#} != 3 || test -e mended || ! touch mended'";
    let again = |first: &str, second: &dyn Fn(&str) -> String| {
        let failed = lab.run(&format!("rm -f mended; {first} {job}")).exits(1).says("piece 3 (from byte");
        lab.take_runs();
        assert!(lab.run(&second(&failed.err)).exits(0).out == text, "{first}");
        assert_eq!(lab.take_runs(), "3");
    };
    for first in ["node run text --resume", "cat text | node run - --resume"] {
        again(first, &|_| format!("{first} {job}"));
    }
    for first in ["node submit text", "cat text | node submit -"] {
        let retry = |_: &str| format!("node retry {} --server {}", cluster.completes(1), cluster.address);
        again(&format!("{first} --server {}", cluster.address), &retry);
    }
    assert!(lab.run(&format!("rm mended; cat text | node run --retries 1 {job}")).exits(0).out == text);
    let tasks = cluster.run(&format!("tasks {} --format json", cluster.completes(1))).json();
    assert_eq!(tasks["tasks"][1]["arguments"], serde_json::json!(["-", "39527..47799"]));
    eventually("the pieces are removed", || {
        lab.run("find ~/.local/state -path '*/pieces/*'").out.is_empty().then_some(())
    });
}

#[test]
fn a_stream_outlasts_a_killed_node_and_a_killed_server() {
    let lab = Lab::new();
    let (text, mut cluster) = (awkward_text(&lab), lab.cluster("", &["--allow-commands", "--allow-commands"]));
    let map = "cat; case {#} in 2[0-3]) touch reached-{#}; until test -e go; do sleep 0.01; done; esac";
    let mut client = cluster.spawn(&format!("submit - --split 1K --map '{map}' < text"));
    lab.awaits("reached-23");
    cluster.nodes[0].kill();
    cluster.restart_server();
    lab.write("go", "");
    assert!(client.end().exits(0).out == text);
}
