//! Streams a text, in any encoding, through the counter.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use encoding_rs::{CoderResult, Encoding, UTF_8};

use super::counter::{Counter, Progress, drop_invisible};
use super::encoding::TextEncoding;
use super::matcher::Matcher;
use super::not_text::NotText;
use super::tally::Tally;
use crate::work::cancel::Cancel;
use crate::work::fault::Fault;

/// The bytes that decide whether a file is text.
pub const HEAD: usize = 8 << 10;
/// The bytes read at a time. They should still be in the L2 cache when they are counted.
pub const CHUNK: usize = 128 << 10;

struct Scratch {
    counter: Counter,
    utf8: Vec<u8>,
    encoded: Vec<u8>,
}

thread_local! {
    static SCRATCH: RefCell<Option<Box<Scratch>>> = const { RefCell::new(None) };
}

/// Lends this thread's scratch space. A reader that itself counts text gets its own.
fn with_scratch<T>(use_it: impl FnOnce(&mut Scratch) -> T) -> T {
    let new = || Box::new(Scratch { counter: Counter::new(), utf8: vec![0; CHUNK], encoded: vec![0; CHUNK] });
    let mut scratch = SCRATCH.take().unwrap_or_else(new);
    let result = use_it(&mut scratch);
    SCRATCH.set(Some(scratch));
    result
}

/// Counts texts that lie one after another, each up to its end and with a NUL there. They are UTF-8, and have lost
/// their invisible characters. Short ones go far quicker together than singly.
pub fn count_each(matcher: &Matcher, texts: &mut [u8], ends: &[usize], mut take: impl FnMut(Tally)) {
    let (mut tally, mut ends) = (Tally::default(), ends.iter().peekable());
    with_scratch(|scratch| {
        scratch.counter.count(matcher, &mut Progress::new(true), texts, true, |offset, id| {
            while ends.next_if(|&&end| end < offset as usize).is_some() {
                take(std::mem::take(&mut tally));
            }
            tally.add(matcher, id);
        })
    });
    for _ in ends {
        take(std::mem::take(&mut tally));
    }
}

/// Counts a whole text.
pub fn count(matcher: &Matcher, mut source: impl Read, cancel: &Cancel) -> Result<Tally, Fault> {
    with_scratch(|scratch| {
        let filled = fill(&mut source, &mut scratch.utf8)?;
        let encoding = sniff(&scratch.utf8[..filled], matcher.encoding)?;
        if encoding == UTF_8 {
            return scratch.count_utf8(matcher, filled, source, cancel);
        }
        std::mem::swap(&mut scratch.utf8, &mut scratch.encoded);
        scratch.count_encoded(matcher, encoding, filled, source, cancel)
    })
}

/// Counts part of a text that is known to be UTF-8.
pub fn count_utf8(matcher: &Matcher, mut source: impl Read, cancel: &Cancel) -> Result<Tally, Fault> {
    with_scratch(|scratch| {
        let filled = fill(&mut source, &mut scratch.utf8)?;
        scratch.count_utf8(matcher, filled, source, cancel)
    })
}

/// Whether a file of at least 8 KiB is text that will be read as UTF-8, just as it is.
pub fn is_utf8(file: &File, fallback: TextEncoding) -> Result<bool, Fault> {
    let mut head = [0; HEAD];
    file.read_exact_at(&mut head, 0)?;
    Ok(sniff(&head, fallback) == Ok(UTF_8))
}

/// The encoding of a text that starts in this way. Fails if it is not text.
pub fn sniff(start: &[u8], fallback: TextEncoding) -> Result<&'static Encoding, Fault> {
    let head = &start[..start.len().min(HEAD)];
    let encoding = Encoding::for_bom(head).map_or(fallback.0, |(marked, _)| marked);
    match NotText::of(head, encoding) {
        Some(cause) => Err(Fault::Failed(cause.to_string())),
        None => Ok(encoding),
    }
}

struct Reading {
    progress: Progress,
    tally: Tally,
}

impl Reading {
    fn new(matcher: &Matcher) -> Self {
        Self { progress: Progress::new(matcher.needs_hits()), tally: Tally::default() }
    }

    fn finish(mut self) -> Tally {
        self.tally.counts += self.progress.counts;
        self.tally
    }
}

impl Scratch {
    /// The text's first `filled` bytes are in `self.utf8`.
    fn count_utf8(
        &mut self,
        matcher: &Matcher,
        mut filled: usize,
        mut source: impl Read,
        cancel: &Cancel,
    ) -> Result<Tally, Fault> {
        let mut reading = Reading::new(matcher);
        loop {
            let last = filled < CHUNK;
            let kept = self.consume(matcher, &mut reading, filled, last);
            if last {
                return Ok(reading.finish());
            }
            cancel.check()?;
            filled = kept + fill(&mut source, &mut self.utf8[kept..])?;
        }
    }

    /// The text's first `filled` bytes are in `self.encoded`.
    fn count_encoded(
        &mut self,
        matcher: &Matcher,
        encoding: &'static Encoding,
        filled: usize,
        mut source: impl Read,
        cancel: &Cancel,
    ) -> Result<Tally, Fault> {
        let (mut reading, mut decoder) = (Reading::new(matcher), encoding.new_decoder());
        let (mut unread, mut kept) = (0..filled, 0);
        loop {
            let last = unread.end < CHUNK;
            let (state, read, written, replaced) =
                decoder.decode_to_utf8(&self.encoded[unread.clone()], &mut self.utf8[kept..], last);
            reading.progress.counts.undecodable |= replaced;
            let drained = state == CoderResult::InputEmpty;
            kept = self.consume(matcher, &mut reading, kept + written, last && drained);
            if last && drained {
                return Ok(reading.finish());
            }
            cancel.check()?;
            unread = if drained { 0..fill(&mut source, &mut self.encoded)? } else { unread.start + read..unread.end };
        }
    }

    /// Counts what it can of `self.utf8[..filled]`, moves the rest to the front, and returns its length.
    fn consume(&mut self, matcher: &Matcher, reading: &mut Reading, filled: usize, last: bool) -> usize {
        let filled = if matcher.has_phrases() { drop_invisible(&mut self.utf8[..filled]) } else { filled };
        let Reading { progress, tally } = reading;
        let unused =
            self.counter.count(matcher, progress, &mut self.utf8[..filled], last, |_, id| tally.add(matcher, id));
        self.utf8.copy_within(unused.clone(), 0);
        unused.len()
    }
}

/// Reads until the buffer is full or the source ends.
fn fill(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match source.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
