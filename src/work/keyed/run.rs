//! A *run*: lines in the order of their keys, each after the number of times that it comes and a tab.

use std::io::{self, Read, Write};
use std::ops::Range;

use crate::work::prefetch;

/// How much is gathered for one write.
pub const BLOCK: usize = 256 << 10;

/// A line, and how often it comes in a row.
#[derive(Clone, Copy)]
pub struct Repeated<'a> {
    pub times: u64,
    /// With its newline.
    pub line: &'a [u8],
    pub key: &'a [u8],
}

/// A key's first bytes, its length up to one more than those, and an index, in one number. Comparing two orders their
/// keys, and equal keys by index, unless they tie.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(u128);

impl Tag {
    /// How much of a key it has.
    pub const BYTES: usize = 11;
    /// It comes after every key's, ties with none, and has no index that is in use.
    pub const LAST: Self = Self(u128::MAX);

    #[inline]
    pub fn new(key: &[u8], index: usize) -> Self {
        let (mut bytes, length) = ([0; 16], key.len().min(Self::BYTES));
        match key.first_chunk::<{ Self::BYTES }>() {
            Some(start) => bytes[..Self::BYTES].copy_from_slice(start),
            None => bytes[..length].copy_from_slice(key),
        }
        bytes[Self::BYTES] = key.len().min(Self::BYTES + 1) as u8;
        Self(u128::from_be_bytes(bytes) | u128::from(index as u32))
    }

    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }

    /// Whether only the rest of their keys can tell them apart.
    #[inline]
    pub fn ties_with(self, other: Self) -> bool {
        self.0 >> 32 == other.0 >> 32 && usize::from((self.0 >> 32) as u8) == Self::BYTES + 1
    }
}

pub struct RunWriter<'a> {
    to: &'a mut dyn Write,
    block: Vec<u8>,
}

impl<'a> RunWriter<'a> {
    pub fn new(to: &'a mut dyn Write) -> Self {
        Self { to, block: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, times: u64, line: &[u8]) -> io::Result<()> {
        match times {
            ..10 => self.block.push(b'0' + times as u8),
            _ => self.block.extend(itoa::Buffer::new().format(times).as_bytes()),
        }
        self.block.push(b'\t');
        self.block.extend(line);
        if self.block.len() >= BLOCK {
            self.to.write_all(&self.block)?;
            self.block.clear();
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        self.to.write_all(&self.block)
    }
}

/// It starts before the first line.
pub struct RunReader<R> {
    from: R,
    /// It grows to hold a longer line.
    buffer: Vec<u8>,
    filled: usize,
    /// How much of the run came before the buffer.
    passed: u64,
    times: u64,
    line: Range<usize>,
    key_end: usize,
}

impl<R: Read> RunReader<R> {
    pub fn new(from: R, capacity: usize) -> Self {
        Self { from, buffer: vec![0; capacity.max(1)], filled: 0, passed: 0, times: 0, line: 0..0, key_end: 0 }
    }

    #[inline]
    pub fn current(&self) -> Repeated<'_> {
        let (line, key) = (&self.buffer[self.line.clone()], &self.buffer[self.line.start..self.key_end]);
        Repeated { times: self.times, line, key }
    }

    /// Where in the run the current line ends.
    pub fn position(&self) -> u64 {
        self.passed + self.line.end as u64
    }

    /// Returns false at the end.
    #[inline]
    pub fn advance(&mut self) -> io::Result<bool> {
        loop {
            let start = self.line.end;
            if let Some(length) = memchr::memchr(b'\n', &self.buffer[start..self.filled]) {
                // Many runs' buffers do not fit the nearer caches. This comes while the others take turns.
                if let Some(ahead) = self.buffer.get(start + length + 64) {
                    prefetch(ahead);
                }
                return self.parse(start..start + length + 1).map(|()| true).ok_or_else(damaged);
            } else if !self.refill()? {
                return if self.filled == 0 { Ok(false) } else { Err(damaged()) };
            }
        }
    }

    #[inline]
    fn parse(&mut self, whole: Range<usize>) -> Option<()> {
        let (mut times, mut at) = (0u64, whole.start);
        while let digit @ b'0'..=b'9' = self.buffer[at] {
            (times, at) = (times.checked_mul(10)?.checked_add((digit - b'0').into())?, at + 1);
        }
        if times == 0 || self.buffer[at] != b'\t' {
            return None;
        }
        (self.times, self.line) = (times, at + 1..whole.end);
        self.key_end = memchr::memchr(b'\t', &self.buffer[self.line.clone()]).map_or(whole.end - 1, |tab| at + 1 + tab);
        Some(())
    }

    /// Returns false if there is no more.
    fn refill(&mut self) -> io::Result<bool> {
        let used = self.line.end;
        self.buffer.copy_within(used..self.filled, 0);
        (self.filled, self.passed, self.line, self.key_end) = (self.filled - used, self.passed + used as u64, 0..0, 0);
        if self.filled == self.buffer.len() {
            self.buffer.resize(2 * self.filled, 0);
        }
        let read = self.from.read(&mut self.buffer[self.filled..])?;
        self.filled += read;
        Ok(read > 0)
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a map's sorted output has been damaged")
}
