use std::io::{Read, Write};

use bstr::ByteSlice;
use proptest::prelude::*;

use super::*;
use crate::work::Cancel;

fn by_the_book(outputs: &[Vec<u8>]) -> Vec<u8> {
    let lines = outputs.iter().flat_map(|output| output.lines_with_terminator());
    let mut lines = Vec::from_iter(lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line)));
    lines.sort_by_key(|line| line.split_str("\t").next());
    lines.iter().flat_map(|line| [line, &b"\n"[..]]).flatten().copied().collect()
}

/// Each output is sorted as a map's is, in writes of `step` bytes, and all are merged as a reducer's are.
fn sorted(outputs: &[Vec<u8>], memory: usize, step: usize) -> Vec<u8> {
    let (cancel, mut runs, mut lines) = (Cancel::default(), Vec::new(), Vec::new());
    for output in outputs {
        let mut sorter = Sorter::new(memory, &cancel);
        output.chunks(step).try_for_each(|bytes| sorter.write_all(bytes)).unwrap();
        let mut run = Vec::new();
        sorter.write_run(&mut run).unwrap();
        runs.push(run);
    }
    let lengths = Vec::from_iter(runs.iter().map(|run| run.len() as u64));
    let runs = Runs::receive(&mut &runs.concat()[..], &lengths, memory, &cancel).unwrap();
    runs.merge().unwrap().read_to_end(&mut lines).unwrap();
    lines
}

/// Its keys often repeat, share long starts, and differ only by a NUL or by their length.
fn output() -> impl Strategy<Value = Vec<u8>> {
    let parts = [&b"\n"[..], b"\n", b"\n", b"\t", b"\0", b"\r", b"a", b"1", b"\xff", b"abcdefghij", b"abcdefghijklmn"];
    let part = prop_oneof![9 => prop::sample::select(parts.to_vec()).prop_map(Vec::from), 1 => any::<[u8; 1]>().prop_map(Vec::from)];
    prop::collection::vec(part, 0..200).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn any_bytes_come_back_stably_sorted_in_any_memory(
        outputs in prop::collection::vec(output(), 0..6),
        memory in prop::sample::select(vec![0, 200, 1000, 1 << 20]),
        step in 1..300usize,
    ) {
        let (ours, expected) = (sorted(&outputs, memory, step), by_the_book(&outputs));
        prop_assert_eq!(ours.as_bstr(), expected.as_bstr());
    }

    #[test]
    fn a_damaged_run_is_an_error_and_no_panic(run in output()) {
        let mut reader = RunReader::new(&run[..], 4);
        while reader.advance().unwrap_or(false) {
            prop_assert!(reader.current().times > 0 && reader.current().line.starts_with(reader.current().key));
        }
    }
}

#[test]
fn keys_that_repeat_only_after_grouping_is_given_up_stay_in_order() {
    let output = Vec::from_iter((0..200_000u64).flat_map(|n| format!("{}\t{n}\n", n * 7919 % 90_001).into_bytes()));
    let outputs = [output];
    assert!(sorted(&outputs, 64 << 20, 1 << 16) == by_the_book(&outputs));
}

#[test]
fn a_repeated_line_takes_no_room() {
    let (mut sorter, mut run, outputs) =
        (Sorter::new(1000, &Cancel::default()), Vec::new(), ["b\na\t1\n".repeat(100_000).into_bytes()]);
    sorter.write_all(&outputs[0]).and_then(|()| sorter.write_run(&mut run)).unwrap();
    assert_eq!(run.as_bstr(), "100000\ta\t1\n100000\tb\n");
    assert!(sorted(&outputs, 1000, 1 << 16) == by_the_book(&outputs));
}

#[test]
fn the_longest_line_can_be_reached_and_not_passed() {
    let mut outputs = [vec![b'x'; 16 << 20]];
    assert!(sorted(&outputs, 1000, 1 << 16) == by_the_book(&outputs));
    outputs[0].extend(b"x\n");
    let error = Sorter::new(1000, &Cancel::default()).write_all(&outputs[0]).unwrap_err();
    assert!(error.to_string().contains("a line of over 16 MiB"));
}
