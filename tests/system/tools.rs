//! The demo, the evaluation, the timeline, the filters, and help.

use crate::harness::Lab;

#[test]
fn the_demo_shows_both_systems() {
    let lab = Lab::new();
    let both = lab.run("node demo --delay 10ms --rounds 1").exits(0).says("every line was verified").out;
    assert!(["bakery.txt", "load-balancing", "Total"].iter().all(|text| both.contains(text)));
    for nodes in [1, 3] {
        assert_eq!(
            lab.run(&format!("node demo ring --nodes {nodes} --threads 3 --rounds 2 --difficulty 5"))
                .exits(0)
                .out
                .lines()
                .count(),
            nodes + 2
        );
    }
}

#[test]
fn the_evaluation_runs_a_users_scenarios_on_a_users_corpus() {
    let lab = Lab::new();
    lab.texts(12);
    lab.write(
        "mine.toml",
        "scenarios = [[0, 0.5], [0.1]]\ndelay = '5ms'\npools = [1, 3]\nrepeats = 2\nrounds = 1\ndifficulty = 4",
    );
    lab.run("node evaluate in --config mine.toml --out results").exits(0).says("[19/19]");
    assert_eq!(
        ["straggler", "policies", "ring"].map(|name| lab.read(format!("results/{name}.csv")).lines().count() - 1),
        [3 * 2, 2 * 2 * 3 * 2, 2 * 2 * 2]
    );
    let page = lab.read("results/index.html");
    assert_eq!([page.matches("<svg").count(), page.matches("Measured here: ").count()], [6, 6]);
    assert!(lab.read("results/few-slots.svg").contains("Loads 0 0.5") && !page.contains("src="));
    lab.run("node evaluate --scenarios '1, 1'").refuses(2, "would never finish");
}

#[test]
fn a_timeline_stays_small_and_keeps_names_as_text() {
    let lab = Lab::new();
    lab.texts(3000);
    let mut cluster = lab.cluster("--policy load-balancing", &["--load-probability 0.5 --delay 20ms"]);
    cluster.nodes.push(cluster.spawn("--role compute --name '<script>&'"));
    cluster.server.logs("& joined");
    cluster.run("submit in --timeline t.svg").exits(0);
    let svg = lab.read("t.svg");
    assert!(svg.contains("&lt;script&gt;&amp;") && svg.len() < 500_000, "{}", svg.len());
    for kind in ["done", "delayed", "rejected", "sort"] {
        assert!(svg.contains(&format!(">{kind}</text>")), "{kind}");
    }
}

#[test]
fn a_timeline_of_commands_names_each_task_and_has_no_sort() {
    let lab = Lab::new();
    lab.run("node run --timeline t.svg --map 'test {} != \"<b>\"' ::: first '<b>'").exits(1);
    let svg = lab.read("t.svg");
    assert!(
        svg.contains("<title>Task 1: first\ndone on ") && svg.contains("<title>Task 2: &lt;b&gt;\nfailed on "),
        "{svg}"
    );
    assert!(!svg.contains("sort") && !svg.contains(">reduce<"));
}

#[test]
fn score_and_rank_agree_with_run() {
    let lab = Lab::new();
    lab.texts(50);
    lab.write("in/odd\n\\name", "great");
    lab.write("in/binary", "\0");
    let expected = lab.run("node run in --format csv").exits(1).out;
    for scores in [
        "node score in",
        "find in -type f -print0 | node score -0",
        "(ls in/0* | node score; node score in/[bo]* in/0001)",
        r"node score in | tr '\n' '\r'",
        r"node score in | sed 's/$/\t\t/'",
    ] {
        assert_eq!(lab.run(&format!("{scores} | node rank --format csv")).exits(1).out, expected, "{scores}");
    }
    lab.run("echo nonsense | node rank").refuses(2, "standard input: line 1 is not a record");
    lab.run(r#"node score in/0001 | sed 's/[^\t]*/"&"/g' | node rank"#).refuses(2, "line 1 has quotes");
}

#[test]
fn help_and_completions_use_the_name_that_we_were_called_by() {
    let lab = Lab::new();
    std::os::unix::fs::symlink(crate::harness::NODE, lab.path("evenkeel")).unwrap();
    assert!(lab.run("./evenkeel --help").exits(0).out.contains("evenkeel run books/"));
    assert!(lab.run("./evenkeel completions bash").exits(0).out.contains("_evenkeel()"));
    assert_eq!(lab.run("./evenkeel --version").out, format!("evenkeel {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn short_help_fits_a_screen_and_long_help_has_every_option_in_a_group() {
    let lab = Lab::new();
    let commands = lab.run("node -h | sed -n '/^Commands/,/^  help/s/^  \\([a-z]*\\) .*/\\1/p' | grep -vx help").out;
    assert_eq!(commands.lines().count(), 17);
    for command in commands.lines().chain([""]) {
        let help = lab.run(&format!("node {command} -h")).exits(0).out;
        assert!(help.lines().count() <= 40, "{help}");
    }
    for command in ["", "run", "submit"] {
        let help = lab.run(&format!("node {command} --help")).exits(0).out;
        let ungrouped = help.split_once("\nOptions:\n").unwrap().1.lines().take_while(|line| !line.ends_with(':'));
        assert!(ungrouped.filter(|line| line.trim_start().starts_with('-')).count() <= 2, "{help}");
        assert!(help.contains("--threads") || help.contains("--detach"));
    }
}
