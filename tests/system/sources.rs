//! Where tasks come from, and the options that shape their commands.

use crate::harness::{Lab, eventually};

const ALLOW: &str = "--allow-commands";

#[test]
fn every_source_gives_the_same_tasks_to_run_and_submit() {
    let lab = Lab::new();
    lab.write("letters", "\u{feff}a\r\n\r\n \r\nb c\r\n");
    lab.write("nuls", "a\0\0b c\0");
    lab.write("table", "\u{feff}x;n\r\na;-1\r\na;2\r\n;\r\nb c;-1\r\n\"b c\";2\r\n");
    let cluster = lab.cluster("", &[ALLOW]);
    let (one, two) = ("<a><b c>", "<a><-1><a><2><b c><-1><b c><2>");
    let cases = [
        ("< letters", one),
        ("-0 < nuls", one),
        (":::: letters", one),
        ("-0 :::: nuls ::: -1 2", two),
        (":::: - ::: -1 2 < letters", two),
        ("--table table", two),
        ("::: a a 'b c' 'b c' :::+ -1 2 -1 2", two),
        ("::: 1 2 ::::+ letters ::: x", "<1><a><x><2><b c><x>"),
    ];
    for (source, expected) in cases {
        assert_eq!(lab.run(&format!("node run --map \"printf '<%s>'\" {source}")).exits(0).out, expected, "{source}");
        assert_eq!(cluster.run(&format!("submit --map \"printf '<%s>'\" {source}")).exits(0).out, expected, "{source}");
    }
    assert_eq!(
        lab.run("node run --table table --map 'echo {#}:{N}:{x/}:{2}:{3}:{y}' | tail -1").says("{y} stays as text").out,
        "4:2:b c:2:{3}:{y}\n"
    );
    assert_eq!(lab.run("node run -I @@ --map 'echo {} {#} @@.@@' ::: a").out, "{} {#} a.a\n");
    assert_eq!(lab.run("node run letters --map 'echo a{1} {#} {//}; wc -l' </dev/null").out, "a{1} 1 .\n0\n");
}

#[test]
fn a_source_that_makes_no_sense_is_refused_before_anything_runs() {
    let lab = Lab::new();
    lab.run("echo a,b > table; echo 1,2 >> table; printf 'a\\0b\\0' > nuls; printf 'a\\rb\\r' > old");
    let causes = [
        ("--map 'touch ran' ::: 1 2 :::+ 1", "has 1 items, and the one that it is paired with has 2"),
        ("--map 'touch ran' :::+ 1", "there is none"),
        ("--map 'touch ran' :::: absent", "cannot read absent"),
        (
            "--map 'touch ran' ::: $(seq 1000) ::: $(seq 1000) ::: $(seq 1000) ::: $(seq 1000)",
            "more than 5000000 tasks",
        ),
        ("--map 'touch ran' --batch auto ::: $(seq 1000) ::: $(seq 1000) ::: $(seq 1000)", "2 GiB of arguments"),
        ("--map 'touch ran' < nuls", "give -0"),
        ("--map 'touch ran' < old", "carriage return"),
        ("--map 'touch ran' < /dev/zero", "past the limit"),
        ("--map 'touch ran {= s/a/b/ =}' ::: a", "{= =} is one of GNU parallel's"),
        ("--map 'touch ran {-1}' ::: a", "{-1} is one of GNU parallel's"),
        ("--map 'touch ran;' ::: true", "put {} where they go"),
        ("--map 'touch ran # note' ::: a", "put {} where they go"),
        ("--map 'touch ran > {}' --batch 2 ::: a", "with --batch"),
        ("--map 'touch ran' --env NO_SUCH ::: a", "no such variable"),
        ("--map 'touch ran' --table table -o table", "both read and written"),
        ("touch ran ::: a", "a command goes after --map"),
        ("::: a ::: b", "give one list"),
    ];
    for (arguments, cause) in causes {
        lab.run(&format!("node run {arguments}")).refuses(2, cause);
    }
    assert!(!lab.path("ran").exists());
}

#[test]
fn an_empty_list_is_a_success_that_leaves_the_output_alone() {
    let lab = Lab::new();
    lab.run("echo kept > result; echo a,b > table");
    for source in ["< /dev/null", "::: a :::", "--table table"] {
        lab.run(&format!("node run --map echo -o result {source}")).exits(0).says("the list is empty");
    }
    assert_eq!(lab.read("result"), "kept\n");
}

#[test]
fn tasks_start_while_the_list_is_arriving_and_a_restart_loses_none() {
    let lab = Lab::new();
    let mut cluster = lab.cluster("", &[ALLOW]);
    let mut clients =
        [lab.spawn("run --map echo"), lab.spawn("run --map echo --batch auto"), cluster.spawn("submit --map echo")];
    for client in &mut clients {
        client.type_line("1");
        client.prints("1\n");
    }
    cluster.restart_server();
    for client in &mut clients {
        client.type_line("2");
        assert_eq!(client.end().exits(0).out, "1\n2\n");
    }
}

#[test]
fn a_list_that_goes_wrong_half_way_cancels_its_job() {
    let lab = Lab::new();
    let cluster = lab.cluster("", &[ALLOW]);
    let mut submit = cluster.spawn("submit --map echo");
    submit.type_line("1");
    submit.prints("1\n");
    submit.type_line("a\0b");
    submit.end().exits(2).says("line 2 of standard input has a NUL");
    assert_eq!(cluster.run("jobs --format json").json()["jobs"][0]["state"], "cancelled");
}

#[test]
fn without_a_command_the_arguments_are_files_to_score_and_a_dash_is_standard_input() {
    let lab = Lab::new();
    let expected = lab.texts(5);
    let cluster = lab.cluster("", &[ALLOW]);
    assert_eq!(lab.run("find in -type f | node run --format json").exits(0).ranking(), expected);
    assert_eq!(cluster.run("submit --format json ::: in/*").exits(0).ranking(), expected);
    assert_eq!(lab.run("echo good | node run - --format json").exits(0).ranking(), [("-".into(), 1, 0)]);
    assert_eq!(cluster.run("submit in/0000 - --map 'wc -w < {}' < in/0001").exits(0).out, "2\n4\n");
    assert_eq!(lab.run("ls -A").out, "in\n");
}

#[test]
fn a_folders_files_come_in_the_order_of_their_paths_bytes_after_those_of_the_one_before() {
    let lab = Lab::new();
    let name = |number: usize| format!("in/{}{number}", ["a/", "a.", "a-b/", "a/0/", "B", "é"][number % 6]);
    let mut files = Vec::from_iter((1..2000).map(name));
    for file in &files {
        lab.write(file, "");
    }
    lab.write("later/0", "");
    files.sort();
    let listed = lab.run("node run later in --batch 500 --map 'printf \"%s\\n\" {}'").exits(0).out.clone();
    assert_eq!(listed, format!("later/0\n{}\n", files.join("\n")));
}

#[test]
fn globs_follow_ripgreps_rules() {
    let lab = Lab::new();
    for file in ["a.jpg", "a.png", "sub/b.jpg", "sub/c.txt", "skip/d.jpg", ".e.jpg"] {
        lab.write(format!("in/{file}"), "");
    }
    let cases = [
        ("-g '*.jpg' -g '!skip'", "in/a.jpg in/sub/b.jpg"),
        ("-g '!*.jpg'", "in/a.png in/sub/c.txt"),
        ("-g 'in/*.{jpg,png}' in/sub/c.txt", "in/a.jpg in/a.png in/sub/c.txt"),
        ("-g '!b.*' -g 'in/sub/*'", "in/sub/b.jpg in/sub/c.txt"),
    ];
    for (globs, expected) in cases {
        assert_eq!(lab.run(&format!("node run in {globs} --batch 9 --map echo")).exits(0).out.trim(), expected);
    }
    lab.run("node run in -g '*.gif'").refuses(2, "no input file matches --glob");
    lab.run("node run in -g '[a'").refuses(2, "--glob: ");
}

#[test]
fn batches_keep_the_order_the_systems_limit_and_every_thread_busy() {
    let lab = Lab::new();
    assert_eq!(lab.run("seq 7 | node run --batch 3 --map 'echo {#}: x{}'").out, "1: x1 x2 x3\n2: x4 x5 x6\n3: x7\n");
    assert_eq!(lab.run("seq 7 | node run --batch auto -j 3 --map echo").out, "1 2 3\n4 5\n6 7\n");
    lab.run("seq -f 'a rather long value, number %.0f' 150000 > list").exits(0);
    for (limit, options) in [("8192", "--batch auto"), ("8192", "--batch 1000000"), ("1024", "--batch auto")] {
        for end in ["", " | cat"] {
            let run = format!("node run {options} --map 'printf \"%s\\n\" {{}}{end}' < list");
            lab.run(&format!("ulimit -s {limit}; {run} > printed && cmp printed list")).exits(0);
        }
    }
}

#[test]
fn a_dry_run_prints_lines_that_do_the_same_and_runs_nothing() {
    let lab = Lab::new();
    for name in ["it's", "-n", "a b", "$(touch RAN)", "two\nlines"] {
        lab.write(format!("in/{name}"), format!("{name}\n"));
    }
    for map in ["cat", "tr a-z A-Z | rev # note", "cat {}", "echo \"{#} {/}\" >> ../log; cat '{}'"] {
        let run = |more: &str| {
            lab.start(lab.shell(&format!("cd in; node run -j1 --map \"$1\" {more}")).arg(map)).end().exits(0).out
        };
        lab.write("script", run("--dry-run -- *"));
        assert!(!lab.path("log").exists());
        assert_eq!(lab.run("cd in; bash ../script").exits(0).out, run("-- *"), "{map}");
    }
    assert_eq!(
        lab.run("node submit --dry-run --map 'sim --lr={1} {2} > {2}.log' ::: -0.1 ::: 'a b'").out,
        "sim --lr=-0.1 'a b' > 'a b'.log\n"
    );
}

#[test]
fn variables_reach_the_commands_and_no_listing_or_log() {
    let lab = Lab::new();
    lab.run("mkdir bin; echo 'echo $A $B' > bin/tool; chmod +x bin/tool");
    let cluster = lab.cluster("-v", &["--allow-commands -v"]);
    let submit =
        format!("A=sesame node submit -v --server {} --env A --env B=x=y --env PATH=$PWD/bin:$PATH", cluster.address);
    let ended = lab.run(&format!("{submit} --map tool --reduce 'cat; tool' --joblog log ::: 1")).exits(0);
    assert_eq!(ended.out, "sesame x=y\nsesame x=y\n");
    let listings =
        ["status", "status --format json", &format!("tasks {}", cluster.completes(1))].map(|it| cluster.run(it).out);
    assert!(
        ![ended.err, listings.concat(), lab.read("log"), cluster.server.stderr(), cluster.nodes[0].stderr()]
            .concat()
            .contains("sesame")
    );
}

#[test]
fn halt_starts_no_more_lets_running_tasks_end_and_can_be_gone_on_from() {
    let lab = Lab::new();
    let map = "--map 'echo {} >> runs; test $(({} % 20)) != 0 -o -e fixed'";
    for policy in ["adaptive", "random"] {
        lab.run(&format!("seq 9000 | node run -j 1 --policy {policy} --halt 2 {map}"))
            .exits(1)
            .says("--halt started no more");
        assert_eq!(lab.take_runs().split(' ').count(), 40);
    }
    let cluster = lab.cluster("", &[ALLOW]);
    let mut submit = cluster.spawn("submit --halt 1 --map 'echo {} >> runs; test {} = 1 -o -e go && until test -e go; do sleep 0.01; done; test {} != 2 -o -e fixed && echo {}' ::: 1 2 3");
    submit.logs("task 2 (2) failed");
    lab.write("go", "");
    assert_eq!((submit.end().exits(1).out, lab.take_runs()), ("1\n".into(), "1 2".into()));
    lab.write("fixed", "");
    assert_eq!(cluster.run(&format!("retry {}", cluster.completes(1))).exits(0).out, "1\n2\n3\n");

    let mut endless = lab.spawn("run --halt 1 --map false");
    endless.type_line("1");
    eventually("it stops waiting for the list", || endless.stderr().contains("--halt started no more").then_some(()));
    endless.end().exits(1);
}
