//! Runs the recipes of docs/commands.md, as they are written there.

use crate::harness::Lab;

fn recipe(heading: &str) -> &'static str {
    let section = include_str!("../../docs/commands.md").split_once(heading).unwrap().1;
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

fn run(lab: &Lab, heading: &str) -> String {
    lab.run(&format!("evenkeel() {{ node \"$@\"; }}; {}", recipe(heading))).exits(0).out
}

#[test]
fn errors_are_counted() {
    let lab = Lab::new();
    lab.run("mkdir logs; printf 'ERROR a\\nok\\nERROR b\\n' > logs/1; echo ok > logs/2; echo ERROR > 'logs/day 3'");
    assert_eq!(run(&lab, "### Count the errors"), "logs/1:2\nlogs/day 3:1\nlogs/2:0\n");
}

#[test]
fn files_are_compressed_into_another_folder() {
    let lab = Lab::new();
    lab.run("mkdir tables; echo a > \"tables/it's.csv\"; echo b > tables/-b.csv");
    run(&lab, "### Compress");
    assert_eq!(lab.run("zcat \"packed/it's.csv.gz\" packed/-b.csv.gz").out, "a\nb\n");
}

#[test]
fn duplicates_are_found() {
    let lab = Lab::new();
    lab.run("mkdir photos; echo same > photos/a; echo other > photos/b; echo same > photos/c");
    assert_eq!(
        Vec::from_iter(run(&lab, "### Find duplicate").lines().map(|line| &line[66..])),
        ["photos/a", "photos/c"]
    );
}
