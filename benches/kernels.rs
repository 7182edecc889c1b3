//! The kernels alone, on one core, for `benches/run`.
//!
//! `kernels count RULE FILE [POSITIVE-LIST]` prints the counts of a file in memory, and its best seconds.
//! `kernels vader FILE` scores CSV or JSON Lines with the crate vader-sentimental, as a peer.
//! `kernels spawn N` runs `/bin/true 1` that often, on all cores, as the limit for short commands.
//! `kernels mine` prints hashes a second for each back end, and the CPU's limit.

use std::hint::black_box;
use std::io::Write;
use std::time::Instant;

use clap::ValueEnum;
use evenkeel::work::mining::Miner;
use evenkeel::{Analysis, Scorer, WordList, WordRule};

fn best_seconds(times: usize, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64()
    };
    (0..times).map(time).fold(f64::MAX, f64::min)
}

fn count(rule: &str, file: &str, positive: Option<&String>) {
    let rule = WordRule::from_str(rule, false).unwrap();
    let positive = positive.map(|list| WordList::read(std::fs::File::open(list).unwrap(), rule).unwrap().0);
    let (scorer, text) =
        (Scorer::new(&Analysis { rule, positive, ..Analysis::default() }), std::fs::read(file).unwrap());
    let counts = scorer.count(&text[..]).unwrap();
    println!(
        "{} {} {}",
        counts.positive,
        counts.negative,
        best_seconds(15, || drop(black_box(scorer.count(&text[..]))))
    );
}

fn vader(file: &str) {
    let (analyser, out) = (vader_sentimental::SentimentIntensityAnalyzer::new(), std::io::stdout().lock());
    let score = |text: &str| {
        let scores = analyser.polarity_scores(text);
        [scores.pos, scores.neg, scores.compound, scores.neu]
    };
    if file.ends_with(".csv") {
        let (mut rows, mut out) = (csv::Reader::from_path(file).unwrap(), csv::Writer::from_writer(out));
        let mut row = csv::StringRecord::new();
        while rows.read_record(&mut row).unwrap() {
            out.serialize((&row[0], &row[1], score(&row[1]))).unwrap();
        }
        return;
    }
    let mut out = std::io::BufWriter::new(out);
    for line in std::fs::read_to_string(file).unwrap().lines() {
        let row: serde_json::Value = line.parse().unwrap();
        writeln!(out, "{},\"scores\":{:?}}}", &line[..line.len() - 1], score(row["text"].as_str().unwrap())).unwrap();
    }
}

fn spawn(times: usize) {
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let mut command = std::process::Command::new("/bin/true");
                command.arg("1");
                for _ in 0..times / threads {
                    assert!(command.status().unwrap().success());
                }
            });
        }
    });
}

fn mine() {
    for (name, miner) in [("fastest", Miner::fastest()), ("vector", Miner::Vector(fearless_simd::Level::new()))] {
        let mut hashes = 0;
        let seconds = best_seconds(5, || {
            hashes = (0..100)
                .map(|task| miner.append_nonce(&mut format!("{task}:").into_bytes(), 17.try_into().unwrap()))
                .sum();
        });
        println!("{name} {}", hashes as f64 / seconds);
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("sha") {
        const HASHES: usize = 20_000_000;
        // SAFETY: the CPU has the SHA extensions.
        println!("limit {}", HASHES as f64 / best_seconds(5, || unsafe { rounds_only(HASHES) }));
    }
}

/// The 32 `sha256rnds2` of a whole block for each hash, four hashes at a time, and nothing else.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sha")]
fn rounds_only(hashes: usize) {
    use std::arch::x86_64::{_mm_set1_epi32, _mm_sha256rnds2_epu32};
    let (mut states, words) = black_box(([[_mm_set1_epi32(1); 2]; 4], _mm_set1_epi32(2)));
    for _ in 0..hashes / 4 * 16 {
        states = states.map(|[abef, cdgh]| [_mm_sha256rnds2_epu32(cdgh, abef, words), abef]);
        states = states.map(|[abef, cdgh]| [_mm_sha256rnds2_epu32(cdgh, abef, words), abef]);
    }
    black_box(states);
}

fn main() {
    match &Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"))[..] {
        [command, rule, file, list @ ..] if command == "count" => count(rule, file, list.first()),
        [command, file] if command == "vader" => vader(file),
        [command, times] if command == "spawn" => spawn(times.parse().unwrap()),
        _ => mine(),
    }
}
