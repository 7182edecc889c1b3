//! Takes what a command prints, and gives it back sorted.

use std::io::{self, Write};

use super::groups::Groups;
use super::merge::Merge;
use super::runs::Runs;
use crate::work::cancel::Cancel;

/// A merge holds a line of each of its runs.
const LONGEST_LINE: usize = 16 << 20;
const MOST_MEMORY: usize = 2 << 30;

pub struct Sorter {
    groups: Groups,
    /// For the groups. The rest is for merging.
    memory: usize,
    spilled: Runs,
    /// The start of a line whose end has yet to come.
    begun: Vec<u8>,
}

impl Sorter {
    /// It needs `memory` bytes, and room for its longest lines.
    pub fn new(memory: usize, cancel: &Cancel) -> Self {
        let (groups, spilled) = (Groups::default(), Runs::new(memory / 4, cancel));
        Self { groups, memory: (memory / 4 * 3).min(MOST_MEMORY), spilled, begun: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.spilled.is_empty() && self.begun.is_empty()
    }

    fn add_lines(&mut self, mut lines: &[u8]) -> io::Result<()> {
        while let Some(key_length) = memchr::memchr2(b'\t', b'\n', lines) {
            let rest =
                if lines[key_length] == b'\n' { 0 } else { memchr::memchr(b'\n', &lines[key_length..]).unwrap_or(0) };
            let (line, later) = lines.split_at(key_length + rest + 1);
            self.groups.add(line, key_length);
            if self.groups.memory() > self.memory {
                self.spill()?;
            }
            lines = later;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        self.spilled.add(|to| self.groups.drain(to))
    }

    fn end_last_line(&mut self) -> io::Result<()> {
        if self.begun.is_empty() { Ok(()) } else { self.write_all(b"\n") }
    }

    pub fn into_merge(mut self) -> io::Result<Merge> {
        self.end_last_line()?;
        self.spill()?;
        drop(self.groups);
        self.spilled.merge()
    }

    pub fn write_run(mut self, to: &mut dyn Write) -> io::Result<()> {
        self.end_last_line()?;
        if self.spilled.is_empty() { self.groups.drain(to) } else { self.into_merge()?.write_run(to) }
    }
}

impl Write for Sorter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(LONGEST_LINE)];
        let (end_of_begun, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |end| end + 1));
        let (lines, start_of_next) = rest.split_at(memchr::memrchr(b'\n', rest).map_or(0, |end| end + 1));
        if self.begun.len() + if end_of_begun.is_empty() { bytes.len() } else { end_of_begun.len() - 1 } > LONGEST_LINE
        {
            let limit = LONGEST_LINE >> 20;
            return Err(io::Error::other(format!("it printed a line of over {limit} MiB, which is --by-key's limit")));
        }
        if !end_of_begun.is_empty() {
            let mut line = std::mem::take(&mut self.begun);
            line.extend(end_of_begun);
            self.add_lines(&line)?;
        }
        self.add_lines(lines)?;
        self.begun.extend(start_of_next);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
