//! Runs that wait to be merged: in memory while they are small, and then in a temporary file.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::rc::Rc;

use tempfile::SpooledTempFile;

use super::merge::Merge;
use super::run::RunReader;
use crate::work::cancel::Cancel;
use crate::work::path::shown;

/// How much of a run is read at a time.
const BUFFER: usize = 16 << 10;

pub struct Runs {
    memory: usize,
    spool: Spool,
    /// Those that are not empty, in input order.
    ranges: Vec<Range<u64>>,
    cancel: Cancel,
}

impl Runs {
    pub fn new(memory: usize, cancel: &Cancel) -> Self {
        let spool = Spool { file: RefCell::new(SpooledTempFile::new(memory / 2)).into(), range: 0..0 };
        Self { memory, spool, ranges: Vec::new(), cancel: cancel.clone() }
    }

    /// Takes runs of these lengths, which come one after another.
    pub fn receive(from: &mut dyn io::BufRead, lengths: &[u64], memory: usize, cancel: &Cancel) -> io::Result<Self> {
        let mut runs = Self::new(memory, cancel);
        while let bytes @ [_, ..] = from.fill_buf()? {
            let written = runs.spool.write(bytes)?;
            from.consume(written);
        }
        let mut end = 0u64;
        for &length in lengths {
            let start = end;
            end = start.saturating_add(length);
            runs.ranges.push(start..end);
        }
        if end == runs.spool.range.end { Ok(runs) } else { Err(io::Error::other("its input was cut short")) }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn add(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let start = self.spool.range.end;
        write(&mut self.spool)?;
        if self.spool.range.end > start {
            self.ranges.push(start..self.spool.range.end);
        }
        Ok(())
    }

    /// If there are more than memory allows, neighbours are first merged into longer runs.
    pub fn merge(mut self) -> io::Result<Merge> {
        let at_once = (self.memory / 2 / BUFFER).max(2);
        while self.ranges.len() > at_once {
            let mut longer = Self::new(self.memory / 2, &self.cancel);
            for neighbours in self.ranges.chunks(at_once) {
                longer.add(|to| self.merge_of(neighbours)?.write_run(to))?;
            }
            (self.spool, self.ranges) = (longer.spool, longer.ranges);
        }
        self.merge_of(&self.ranges)
    }

    fn merge_of(&self, ranges: &[Range<u64>]) -> io::Result<Merge> {
        let reader = |range: &Range<u64>| {
            let run: Box<dyn Read> = Box::new(Spool { file: self.spool.file.clone(), range: range.clone() });
            RunReader::new(run, (range.end - range.start).min(BUFFER as u64) as usize)
        };
        Merge::new(ranges.iter().map(reader), &self.cancel)
    }
}

/// A part of the file, which is read from its start and written at its end. All writes come before any read.
struct Spool {
    file: Rc<RefCell<SpooledTempFile>>,
    range: Range<u64>,
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.borrow_mut().write(bytes).map_err(|error| {
            let folder = shown(std::env::temp_dir());
            io::Error::other(format!("cannot keep lines for sorting in {folder}: {error}; set the node's TMPDIR"))
        })?;
        self.range.end += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Spool {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.borrow_mut();
        file.seek(SeekFrom::Start(self.range.start))?;
        let read = (&mut *file).take(self.range.end - self.range.start).read(to)?;
        self.range.start += read as u64;
        Ok(read)
    }
}
