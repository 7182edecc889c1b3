//! Runs every command of the README and the manual, as it is written there. `recipes` also checks what they give.

use std::fs;
use std::path::Path;

use crate::harness::{Lab, NODE, eventually};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// Commands that start in these ways are run by something else.
const RUN_ELSEWHERE: [(&str, &str); 10] = [
    ("RUSTFLAGS=", "deploy/test/package"),
    ("mkdir -p ~/.local/bin", "deploy/test/package"),
    ("sbatch ", "deploy/test/slurm"),
    ("spark-submit ", "deploy/test/spark"),
    ("systemctl ", "deploy/test/systemd"),
    ("loginctl ", "deploy/test/systemd"),
    ("deploy/local-cluster ", "deploy/test/local-cluster"),
    ("cargo test", ".ci/run"),
    (".ci/run", ".ci/run"),
    ("benches/run", "benches/run"),
];

/// The files that the examples speak of, and stand-ins for the programs.
const FILES: &str = r#"
    mkdir bin data logs photos tables; cp -r "$REPOSITORY/data/samples" data; cp -r "$REPOSITORY/settings" "$REPOSITORY/deploy" .
    for folder in books scans speeches; do cp -r data/samples $folder; done
    echo 'ERROR here' | tee logs/1.log | gzip > logs.gz; convert -size 300x300 xc:red photos/a.jpg
    printf 'id,text\n1,good\n' | tee tables/a.csv big.csv > reviews.csv; printf 'good\t3\n' > AFINN-111.txt
    echo '{"id": 1, "text": "good"}' | gzip > tweets.jsonl.gz
    printf '#!/bin/sh\necho "$@"\n' | tee train.sh ocr.sh ocr.py train.py > bin/python
    printf '#!/bin/sh\nexec sh -c "$2"\n' > bin/login; chmod +x *.sh bin/*; ln -s "$NODE" bin/evenkeel"#;

fn blocks() -> Vec<String> {
    let docs = fs::read_dir(Path::new(REPOSITORY).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.is_file()).chain([Path::new(REPOSITORY).join("README.md")]);
    let text = String::from_iter(pages.map(|page| fs::read_to_string(page).unwrap()));
    text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.replace("\\\n", "")).collect()
}

fn run_block(block: &str) -> usize {
    let lab = Lab::new();
    lab.run(&format!("set -e; REPOSITORY='{REPOSITORY}' NODE='{NODE}'; {FILES}")).exits(0);
    let setup = format!(
        "export PATH=$PWD/bin:$PATH EVENKEEL_SSH=login EVENKEEL_LISTEN={0} EVENKEEL_SERVER={0} EVENKEEL_REGISTRY={0} \
         EVENKEEL_THREADS=2 EVENKEEL_DELAY=1ms EVENKEEL_REPEATS=1 EVENKEEL_FILES=8 EVENKEEL_POOLS=1 EVENKEEL_DIFFICULTY=2",
        lab.ip
    );
    let (mut lasting, mut job, mut commands) = (Vec::new(), String::new(), 0);
    if !block.contains("--role server") && !block.contains("server.toml") {
        for role in ["server", "compute --allow-commands"] {
            lasting.push(lab.spawn_after(&setup, &format!("--role {role}")));
        }
        let failed = lab
            .run(&format!("{setup}; evenkeel submit --map 'test -e mended -a {{}}' ::: 1 2 3 4 5 6 7; touch mended"));
        job = failed.err.split_once(" retry ").expect(&failed.err).1[..12].into();
    }
    for line in block.lines().filter(|line| !line.is_empty()) {
        if let Some((_, script)) = RUN_ELSEWHERE.iter().find(|(start, _)| line.starts_with(start)) {
            assert!(Path::new(REPOSITORY).join(script).exists());
            continue;
        }
        let line = line.split_once("$ evenkeel").map_or(line.into(), |(_, rest)| format!("evenkeel{rest}"));
        let line = ["127.0.0.1", "0.0.0.0", "lab-1"].iter().fold(line, |line, host| line.replace(host, &lab.ip));
        let line = line.replace("JOB", &job).replace("cargo run --release --", "evenkeel");
        commands += 1;
        if ["evenkeel --", "evenkeel dashboard", "demo --dashboard"].iter().any(|start| line.contains(start)) {
            let process = lab.start(&mut lab.shell(&format!("{setup}; exec {line}")));
            let has_begun = |said: String| ["listening", "http://", "joined"].iter().any(|it| said.contains(it));
            eventually(&line, || has_begun(process.stdout() + &process.stderr()).then_some(()));
            lasting.push(process);
        } else {
            let ended = lab.run(&format!("{setup}; {line}"));
            assert_eq!(ended.status, Some(0), "{line}: {}", ended.err);
        }
    }
    commands
}

#[test]
#[ignore = "needs ImageMagick"]
fn every_command_of_the_manual_runs() {
    assert!(blocks().iter().map(|block| run_block(block)).sum::<usize>() > 40);
}
