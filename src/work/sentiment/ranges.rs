//! Counts one large UTF-8 file on several threads.
//!
//! The file is cut into ranges of equal length, and each cut is moved forward to the next white
//! space, which no word or character spans, or if there are phrases to a full stop or a comma. Threads take ranges until none is left.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};

use super::matcher::Matcher;
use super::tally::Tally;
use super::text;
use crate::work::cancel::Cancel;
use crate::work::fault::Fault;
use crate::work::input::InputFile;
use crate::work::parallel::{Divisible, Surroundings};

/// A few milliseconds of counting, which is how long a helper keeps other tasks waiting.
pub const RANGE: u64 = 4 << 20;

pub fn count(matcher: &Matcher, input: InputFile, range: u64, surroundings: &Surroundings) -> Result<Tally, Fault> {
    let (results, finished) = channel();
    let total = input.size.div_ceil(range);
    let (matcher, cancel) = (matcher.clone(), surroundings.cancel.clone());
    let ranges = Arc::new(Ranges { matcher, file: input.file, range, total, next: AtomicU64::new(0), results, cancel });
    (surroundings.ask_for_help)(ranges.clone());
    while ranges.help() {}

    let mut tally = Tally::default();
    for result in finished.iter().take(total as usize) {
        tally += result?;
    }
    Ok(tally)
}

struct Ranges {
    matcher: Matcher,
    file: File,
    range: u64,
    total: u64,
    next: AtomicU64,
    /// Gets one result for each range that was taken.
    results: Sender<Result<Tally, Fault>>,
    cancel: Cancel,
}

impl Divisible for Ranges {
    fn help(&self) -> bool {
        let index = self.next.fetch_add(1, Ordering::Relaxed);
        if index < self.total {
            // Nobody listens once an earlier range has failed.
            let _ = self.results.send(self.count(index));
        }
        index < self.total
    }
}

impl Ranges {
    fn count(&self, index: u64) -> Result<Tally, Fault> {
        self.cancel.check()?;
        let (from, to) = (index * self.range, (index + 1) * self.range);
        let start = if index == 0 { 0 } else { self.next_cut(from, to)? };
        if start == to {
            return Ok(Tally::default());
        }
        let end = self.next_cut(to, u64::MAX)?;
        text::count_utf8(&self.matcher, self.reader(start, end), &self.cancel)
    }

    /// The offset of the first place to cut in `from..to`, or else `to`.
    fn next_cut(&self, from: u64, to: u64) -> io::Result<u64> {
        let mut reader = BufReader::new(self.reader(from, to));
        let (mut at, [one, other]) = (from, if self.matcher.has_phrases() { *b".," } else { *b" \n" });
        loop {
            let bytes = reader.fill_buf()?;
            match (memchr::memchr2(one, other, bytes), bytes.len()) {
                (Some(cut), _) => return Ok(at + cut as u64),
                (None, 0) => return Ok(to),
                (None, length) => {
                    reader.consume(length);
                    at += length as u64;
                }
            }
        }
    }

    fn reader(&self, from: u64, to: u64) -> impl Read {
        ReadAt { file: &self.file, at: from }.take(to - from)
    }
}

/// Reads without the file's cursor, which the threads share.
struct ReadAt<'a> {
    file: &'a File,
    at: u64,
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|&read| self.at += read as u64)
    }
}
