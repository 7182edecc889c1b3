//! Runs the manual's recipes, as they are written there.

use rustix::process::Signal;

use crate::harness::Lab;

fn recipe(heading: &str) -> &'static str {
    let manual = concat!(include_str!("../../docs/commands.md"), include_str!("../../docs/large-inputs.md"));
    let section = manual.split_once(heading).unwrap().1;
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

pub fn line(heading: &str) -> String {
    recipe(heading).replace("evenkeel ", "node ")
}

fn run(lab: &Lab, heading: &str) -> String {
    lab.run(&line(heading)).exits(0).out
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

#[test]
fn a_sweep_goes_on_with_only_its_failed_task_once_the_script_is_mended() {
    let lab = Lab::new();
    let script = "#!/bin/sh\necho $2/$4/$6 >> runs\necho $2 $4 $6 on $OMP_NUM_THREADS\n";
    lab.write("train.sh", format!("{script}test $2/$4/$6 != 0.01/8/2 || {{ echo the loss diverged >&2; exit 3; }}"));
    let sweep = format!("chmod +x train.sh; export EVENKEEL_THREADS=4; {}", line("### Sweep"));
    let failed = lab.run(&sweep).exits(1).says("the loss diverged");
    assert_eq!((failed.out.lines().count(), lab.take_runs().split(' ').count()), (23, 24));
    let log = lab.read("sweep.csv");
    assert!(log.lines().any(|row| row.starts_with("14,0.01 8 2,failed,") && row.ends_with(",3")), "{log}");
    let job = failed.err.split_once(" logs ").expect(&failed.err).1;
    lab.run(&format!("node logs {} 14", job.split(' ').next().unwrap())).exits(0).says("the loss diverged");

    lab.write("train.sh", script);
    lab.run(&sweep).refuses(2, "train.sh");
    let mended = lab.run(&sweep.replace("--resume", "--resume-failed")).exits(0).out;
    assert_eq!(lab.take_runs(), "0.01/8/2");
    assert_eq!((mended.lines().count(), mended.lines().nth(13)), (24, Some("0.01 8 2 on 2")));
}

#[test]
#[ignore = "needs ImageMagick"]
fn thumbnails_are_whole_after_an_interrupt_or_a_kill() {
    for signal in [Signal::INT, Signal::KILL] {
        let lab = Lab::new();
        lab.run("mkdir -p photos/trip/day; touch photos/notes.txt hold").exits(0);
        lab.run("for name in a trip/b trip/day/c; do convert -size 800x600 plasma: photos/$name.jpg; done").exits(0);
        // The real program, but caught halfway through one file.
        let halts = "if test -e hold -a $1 = photos/trip/b.jpg; then truncate -s 999 $4; touch held; sleep 999; fi";
        lab.write(
            "bin/convert",
            format!("#!/bin/sh\necho $1 | tee -a runs\nPATH=${{PATH#*:}} convert \"$@\"\n{halts}"),
        );
        let setup = "chmod +x bin/convert; export PATH=$PWD/bin:$PATH EVENKEEL_THREADS=1";
        let mut first = lab.spawn_after(setup, recipe("### Make thumbnails").trim_start_matches("evenkeel "));
        first.prints("photos/a.jpg\n");
        lab.awaits("held");
        first.signal(signal);
        first.end();

        lab.run(&format!("rm hold runs; {setup}; {}", line("### Make thumbnails"))).exits(0);
        assert_eq!(lab.take_runs(), "photos/trip/b.jpg photos/trip/day/c.jpg");
        let sizes = lab.run("find thumbs -type f | sort | xargs -I@ convert -regard-warnings @ -format '%f %w,' info:");
        assert_eq!(sizes.exits(0).out, "a.jpg 200,b.jpg 200,c.jpg 200,");
    }
}

#[test]
fn found_files_are_searched_in_batches() {
    let lab = Lab::new();
    for number in 0..300 {
        lab.write(format!("day {}/it's\n{number}.log", number % 7), "ERROR\n".repeat(number % 3));
    }
    let alone = lab.run("find . -name '*.log' -print0 | xargs -0 -n1 grep -Hc ERROR").out;
    assert_eq!((run(&lab, "### Search many files"), alone.lines().count()), (alone.clone(), 600));
}

#[test]
fn a_large_table_is_cleaned() {
    let lab = Lab::new();
    lab.run("printf 'Name,Town\\nAda,LONDON\\n' > big.csv");
    run(&lab, "### Clean a large table");
    assert_eq!(lab.read("clean.csv"), "name,town\nada,london\n");
}

#[test]
fn a_stream_is_filtered() {
    let lab = Lab::new();
    lab.run("printf 'ok\\nERROR a\\n' | gzip > logs.gz");
    assert_eq!(run(&lab, "### Filter a stream"), "ERROR a\n");
}

#[test]
fn words_are_counted_and_indexed() {
    let lab = Lab::new();
    lab.run("mkdir books; printf '\"The cat, the hat' > books/a; echo 'A cat' > 'books/b c'");
    assert_eq!(run(&lab, "### Count words").replace("  ", ""), "1 a\n2 cat\n1 hat\n2 the\n");
    assert_eq!(
        run(&lab, "### Make an inverted index"),
        "a\tbooks/b c\ncat\tbooks/a\tbooks/b c\nhat\tbooks/a\nthe\tbooks/a\n"
    );
}
