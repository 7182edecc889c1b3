//! Inputs, texts, lists and results, through `run`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::harness::{Counted, Lab, POLICIES};

fn counted(files: &[(&str, u64, u64)]) -> Vec<Counted> {
    files.iter().map(|&(path, positive, negative)| (path.into(), positive, negative)).collect()
}

#[test]
fn every_policy_gives_the_same_ranking_and_leaves_only_the_output_file() {
    let lab = Lab::new();
    let expected = lab.texts(60);
    for policy in POLICIES {
        let ended = lab
            .run(&format!("node run in --format json --policy {policy} --load-probability 0.5 --delay 10ms"))
            .exits(0)
            .says("elapsed");
        assert_eq!(ended.ranking(), expected);
        let output = lab.read(ended.json()["output"].as_str().unwrap());
        assert!(output.lines().map(|line| line.split('\t').next().unwrap()).eq(expected.iter().map(|file| &file.0)));
        assert!(lab.parts().is_empty());
    }
}

#[test]
fn a_text_scores_the_same_however_it_was_saved() {
    let (lab, text) = (Lab::new(), "A GOOD, naïve\n“good” idea\nbad");
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
    let saved = [
        text.into(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{text}"),
        text.replace('ï', "i\u{308}"),
    ];
    for (index, bytes) in
        saved.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]).enumerate()
    {
        lab.write(format!("in/{index}"), bytes);
    }
    let ended = lab.run("node run in --format json").exits(0);
    assert_eq!(ended.ranking(), Vec::from_iter((0..7).map(|index| (format!("in/{index}"), 2, 2))));
    assert!(!ended.err.contains("warning"));
}

#[test]
fn latin1_bytes_separate_words_until_the_encoding_is_given() {
    let lab = Lab::new();
    lab.write("old", b"na\xefve good\xa0good");
    assert_eq!(
        lab.run("node run old --format json").exits(0).says("in old; give their --encoding").ranking(),
        counted(&[("old", 2, 0)])
    );
    assert_eq!(lab.run("node run old --format json --encoding latin1").exits(0).ranking(), counted(&[("old", 2, 1)]));
    lab.run("node run old --encoding klingon").refuses(2, "expected an encoding label");
}

#[test]
fn files_with_no_score_come_last_and_unreadable_ones_are_listed() {
    let lab = Lab::new();
    [("a-empty", ""), ("b-plain", "the of"), ("c.pdf", "%PDF\0"), ("z", "bad")]
        .iter()
        .for_each(|(name, text)| lab.write(format!("in/{name}"), text));
    symlink("nowhere", lab.path("in/dangling")).unwrap();
    symlink("/proc/self/mem", lab.path("in/unreadable")).unwrap();
    let result = lab.run("node run in --format json").exits(1).says("in/c.pdf failed").json();
    let files = json!([
        {"path": "in/z", "positive": 0, "negative": 1, "score": -1.0},
        {"path": "in/a-empty", "positive": 0, "negative": 0, "score": null},
        {"path": "in/b-plain", "positive": 0, "negative": 0, "score": null},
    ]);
    assert_eq!(result["files"], files);
    let errors =
        Vec::from_iter(result["failed"].as_array().unwrap().iter().map(|failed| failed["error"].as_str().unwrap()));
    assert_eq!(errors, ["not text", "No such file or directory (os error 2)", "Input/output error (os error 5)"]);
}

#[test]
fn any_name_works_and_stays_text_in_every_format() {
    let lab = Lab::new();
    let mut names = ["-rf", "=1+1", "@a;=b", "[x] y", "a\tb", "a\nb", "\u{1b}[31m", "\u{9b}x", "q\"uote,s"];
    names.iter().for_each(|name| lab.write(name, "good"));
    lab.write(OsStr::from_bytes(b"\xff"), "good");
    names.sort();
    let [json, csv, table] =
        ["json", "csv", "table"].map(|format| lab.run(&format!("node run --format {format} -- *")).exits(0));
    assert!(json.ranking().iter().map(|file| file.0.as_str()).eq(names.into_iter().chain(["\u{fffd}"])));
    for ended in [&json, &csv, &table] {
        assert!(!ended.out.contains(|character: char| character.is_control() && character != '\n'), "{}", ended.out);
    }
    let cells = Vec::from_iter(
        csv::Reader::from_reader(csv.out.as_bytes()).records().map(|record| record.unwrap()[0].to_owned()),
    );
    assert_eq!(
        cells,
        ["\\x1b[31m", "./-rf", "./=1+1", "./@a;=b", "[x] y", "a\\tb", "a\\nb", "q\"uote,s", "\\xc2\\x9bx", "\\xff"]
    );
    assert_eq!(table.out.lines().count(), 11);
}

#[test]
fn each_file_is_listed_once_without_hidden_ones_loops_or_pipes() {
    let lab = Lab::new();
    ["d/x/same", "d/y/same", "d/.hidden", "d/.git/a", "outside/linked"].iter().for_each(|name| lab.write(name, "good"));
    let ended = lab.run(r#"ln -s .. d/x/loop; ln -s self d/self; ln -s ../outside d/z; mkfifo d/pipe; node run d d/ ./d "$PWD/d/x/same" --format json"#);
    let ranking = ended.exits(0).says("d/x/loop is a loop").says("d/self is a loop").ranking();
    assert_eq!(ranking, counted(&[("d/x/same", 1, 0), ("d/y/same", 1, 0), ("d/z/linked", 1, 0)]));
}

#[test]
fn our_own_files_are_never_input() {
    let lab = Lab::new();
    lab.write("text", "good");
    for _ in 0..2 {
        lab.run("XDG_STATE_HOME=$PWD/state node run . --output result --timeline t.svg --format csv --work-dir scratch >out 2>err").exits(0);
        assert_eq!(lab.read("result"), "path,positive,negative,score,error\n./text,1,0,1,\n");
    }
}

#[test]
fn a_users_list_replaces_the_built_in_one() {
    let lab = Lab::new();
    lab.write("text", "Хорошо good both bad well-made");
    lab.write("yes", "\u{feff}; header\r\n\r\nХОРОШО\r\n both \r\nnot good\r\nwell-made\r\n");
    lab.write("no", "both");
    let run = |options| lab.run(&format!("node run text --format json --positive yes {options}")).exits(0);
    assert_eq!(run("").says("2 entries are not one word, such as \"not good\"").ranking(), counted(&[("text", 2, 1)]));
    assert_eq!(run("--negative no --words hyphenated").ranking(), counted(&[("text", 3, 1)]));
    lab.run("echo 'a+' > useless; node run text --negative useless").refuses(2, "useless: it has no usable entry");
}

#[test]
fn a_large_file_counts_the_same_on_any_number_of_threads() {
    let lab = Lab::new();
    lab.write("large", "good naïve, and great ".repeat(1_000_000));
    for threads in [1, 3] {
        assert_eq!(
            lab.run(&format!("node run large --format json --threads {threads}")).ranking(),
            counted(&[("large", 2_000_000, 1_000_000)])
        );
    }
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let lab = Lab::new();
    lab.texts(3000);
    let ended = lab.run("(node run in; echo $? > status) | head -1");
    assert_eq!((ended.out.lines().count(), ended.err.as_str(), lab.read("status").as_str()), (1, "", "0\n"));
}

#[test]
fn bad_paths_are_refused_before_any_work_and_an_old_output_is_kept() {
    let lab = Lab::new();
    lab.texts(1);
    lab.write("old", "precious");
    lab.run("node run in missing --output old").refuses(2, "cannot read missing: No such file");
    lab.run("mkdir empty; node run empty --output old").refuses(2, "no input files in empty");
    lab.run("mkfifo pipe; node run pipe").refuses(2, "not a regular file");
    lab.run("node run in --output nowhere/result").refuses(2, "cannot write nowhere/result");
    lab.run("node run in --work-dir old").refuses(2, "cannot create old");
    lab.run("node run in --output /dev/full").refuses(1, "No space left");
    lab.run("node run in old --output ./old").refuses(2, "old is both read and written");
    lab.run("node run in --positive old --output old").refuses(2, "old is both read and written");
    lab.run("node run in --map no-such-program --output old").refuses(1, "cannot start");
    assert_eq!(lab.read("old"), "precious");
}

#[test]
fn old_runs_are_pruned() {
    let lab = Lab::new();
    lab.texts(1);
    assert_eq!(
        lab.run(
            "for run in $(seq 23); do node run in -q >/dev/null; done; ls ~/.local/state/evenkeel/evenkeel@runs | wc -l"
        )
        .out,
        "20\n"
    );
}
