//! Feeds the same bytes to everything that reads what we do not control.
//!
//! Run it with `-detect_leaks=0`: a scoped thread may still be exiting after its scope, and is then taken for a leak.

#![no_main]

use std::io::{Cursor, Read, Write};
use std::sync::LazyLock;

use evenkeel::files::fragments::read_framed;
use evenkeel::messages::mapreduce::*;
use evenkeel::messages::ring::*;
use evenkeel::messages::*;
use evenkeel::net::{Frames, Hosts};
use evenkeel::sources::lines::{LineEnd, Lines};
use evenkeel::sources::table::Table;
use evenkeel::work::Cancel;
use evenkeel::work::command::{Columns, Commands, MapLine, Shell, check_filter};
use evenkeel::work::keyed::{RunReader, Sorter};
use evenkeel::{Analysis, Method, Record, RowFormat, RowOptions, Scorer, WeightedList, WordList, WordRule};
use tokio_util::codec::Decoder;

fn read_both_ways<M: Wire>(frame: &[u8]) {
    let _ = (cbor::read::<M>(frame), cbor::read::<M::Reply>(frame));
}

fn frames(bytes: &[u8]) {
    let (mut decoder, mut stream) = (Frames::default(), bytes.into());
    // The bytes also stand as one frame's body, which spares the fuzzer finding its length.
    for frame in std::iter::from_fn(|| decoder.decode(&mut stream).ok()?).chain([bytes.into()]) {
        read_both_ways::<ClientToServer>(&frame);
        read_both_ways::<ComputeToServer>(&frame);
        read_both_ways::<RingToRegistry>(&frame);
        read_both_ways::<RingToRing>(&frame);
    }
}

fn intermediate_file(bytes: &[u8]) {
    Record::read_all(bytes).for_each(drop);
    let _ = evenkeel::work::sentiment::rank_lines(&mut &bytes[..], &mut std::io::sink());
}

fn list_and_counter(bytes: &[u8], rule: WordRule) {
    let Ok((list, _)) = WordList::read(bytes, rule) else { return };
    let scorer =
        Scorer::new(&Analysis { rule, positive: Some(list.clone()), negative: Some(list), ..Analysis::default() });
    // Where a window's edge falls in a text must not matter.
    let count = |padding: usize| scorer.count(&[&b" ".repeat(padding), bytes].concat()[..]);
    if let Ok(counts) = count(8192) {
        assert_eq!(count(16384 - bytes.len() / 2 % 8192), Ok(counts));
    }
}

fn lexicon_and_vader(bytes: &[u8]) {
    static VADER: LazyLock<Scorer> =
        LazyLock::new(|| Scorer::new(&Analysis { method: Method::Vader, explain: 3, ..Analysis::default() }));
    if let Ok(sentiment) = VADER.score(bytes) {
        assert!(sentiment.score.is_none_or(|score| (-1.0..=1.0).contains(&score)));
    }
    if let Ok((list, _)) = WeightedList::read(bytes, WordRule::Letters) {
        let _ =
            Scorer::new(&Analysis { method: Method::Weights(list), explain: 3, ..Analysis::default() }).score(bytes);
    }
}

/// Whatever is accepted comes out as JSON Lines that read back.
fn rows(bytes: &[u8], extension: &str, start: &str) {
    let mut file = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
    file.write_all(&[start.as_bytes(), bytes].concat()).unwrap();
    let column = (extension != ".txt").then(|| "t".into());
    let (options, mut scored) =
        (RowOptions { column, keep: Vec::new(), format: Some(RowFormat::JsonLines) }, Vec::new());
    if evenkeel::score_rows(&[file.path().into()], &Analysis::default(), &options, &mut scored).is_ok() {
        for line in scored.split_inclusive(|&byte| byte == b'\n') {
            serde_json::from_slice::<&serde_json::value::RawValue>(line).unwrap();
        }
    }
}

fn lists_and_tables(bytes: &[u8]) {
    for end in [LineEnd::Newline, LineEnd::Nul] {
        Lines::new(bytes, end).map_while(Result::ok).for_each(drop);
    }
    let _ = Table::read(Cursor::new(bytes.to_vec()));
    let _ = String::from_utf8_lossy(bytes).parse::<Hosts>();
}

/// The command, and after a byte of 1 its argument.
fn command_line(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (map, argument) = text.split_once('\u{1}').unwrap_or((&text, "a b"));
    let _ = check_filter("--reduce", map, &Shell::usual());
    let commands = Commands {
        map: map.into(),
        reduce: None,
        timeout: None,
        ok_exit: Vec::new(),
        shell: Shell::usual(),
        columns: Columns::Files,
        marker: None,
        is_batched: false,
        creates: Vec::new(),
        send: Vec::new(),
        environment: Vec::new(),
        threads: None,
        tags: false,
        is_split: false,
        by_key: None,
    };
    if let Ok(line) = MapLine::new(&commands) {
        let argument = argument.replace('\0', "").into_bytes().into();
        let call = line.call(&argument, 1);
        let _ = (line.shown(&call, None), line.mentions(&call));
    }
}

fn keys(bytes: &[u8]) {
    let mut run = RunReader::new(bytes, 64);
    while run.advance().is_ok_and(|has_more| has_more) {}

    let (mut sorter, mut sorted) = (Sorter::new(1 << 20, &Cancel::default()), Vec::new());
    sorter.write_all(bytes).unwrap();
    sorter.into_merge().unwrap().read_to_end(&mut sorted).unwrap();
    let mut expected =
        Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n').map(|it| it.strip_suffix(b"\n").unwrap_or(it)));
    expected.sort_by_key(|line| line.split(|&byte| byte == b'\t').next());
    assert_eq!(sorted, Vec::from_iter(expected.into_iter().flat_map(|line| line.iter().chain(b"\n").copied())));
}

// The first byte chooses the reader, so that a slow one does not hold up the others.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((reader, bytes)) = input.split_first() else { return };
    match reader % 14 {
        0 => frames(bytes),
        1 => drop(read_framed::<Fragment>(&mut &bytes[..])),
        2 => intermediate_file(bytes),
        3 => list_and_counter(bytes, WordRule::Letters),
        4 => list_and_counter(bytes, WordRule::Hyphenated),
        5 => lexicon_and_vader(bytes),
        6 => rows(bytes, ".csv", "id,t\n"),
        7 => rows(bytes, ".tsv", ""),
        8 => rows(bytes, ".jsonl", r#"{"t":"#),
        9 => rows(bytes, ".json", r#"[{"t":"#),
        10 => rows(bytes, ".txt", ""),
        11 => lists_and_tables(bytes),
        12 => command_line(bytes),
        _ => keys(bytes),
    }
});
