//! Merges runs. Of equal keys, the earlier run's come first.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::io::{self, BufRead, Cursor, Read, Write};

use super::run::{BLOCK, Repeated, RunReader, RunWriter, goes_on, prefix};
use crate::work::cancel::Cancel;

const PREFIX: usize = 15;

type Run = RunReader<Box<dyn Read>>;

/// A run, by its next line. The greatest is the one that comes first.
struct Head {
    prefix: u128,
    number: usize,
    run: Box<Run>,
}

impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_rest = || match goes_on::<PREFIX>(self.prefix) {
            true => other.run.current().key.cmp(self.run.current().key),
            false => Ordering::Equal,
        };
        other.prefix.cmp(&self.prefix).then_with(by_rest).then(other.number.cmp(&self.number))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Head {}

/// Reading it gives the lines themselves, each as often as it came.
pub struct Merge {
    heads: BinaryHeap<Head>,
    /// How often the first line has been read.
    given: u64,
    block: Cursor<Vec<u8>>,
    cancel: Cancel,
}

impl Merge {
    pub(super) fn new(runs: impl Iterator<Item = Run>, cancel: &Cancel) -> io::Result<Self> {
        let mut heads = BinaryHeap::new();
        for (number, mut run) in runs.enumerate() {
            if run.advance()? {
                heads.push(Head { prefix: prefix::<PREFIX>(run.current().key), number, run: run.into() });
            }
        }
        Ok(Self { heads, given: 0, block: Cursor::default(), cancel: cancel.clone() })
    }

    fn first(&self) -> Option<Repeated<'_>> {
        self.heads.peek().map(|head| head.run.current())
    }

    fn drop_first(&mut self) -> io::Result<()> {
        self.cancel.check().map_err(io::Error::other)?;
        let Some(mut head) = self.heads.peek_mut() else { return Ok(()) };
        if head.run.advance()? {
            head.prefix = prefix::<PREFIX>(head.run.current().key);
        } else {
            PeekMut::pop(head);
        }
        Ok(())
    }

    pub fn write_run(mut self, to: &mut dyn Write) -> io::Result<()> {
        let mut run = RunWriter::new(to);
        while let Some(Repeated { times, line, .. }) = self.first() {
            run.add(times, line)?;
            self.drop_first()?;
        }
        run.finish()
    }

    fn fill(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        while block.len() < BLOCK
            && let Some(Repeated { times, line, .. }) = self.first()
        {
            let (start, left) = (block.len(), times - self.given);
            block.extend(line);
            let copies = if left == 1 { 1 } else { left.min((BLOCK / line.len()).max(1) as u64) };
            let end = start + copies as usize * line.len();
            while block.len() < end {
                block.extend_from_within(start..block.len().min(start + end - block.len()));
            }
            self.given += copies;
            if self.given == times {
                self.given = 0;
                self.drop_first()?;
            }
        }
        Ok(())
    }
}

impl BufRead for Merge {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.block.fill_buf()?.is_empty() {
            let mut block = std::mem::take(&mut self.block).into_inner();
            block.clear();
            self.fill(&mut block)?;
            self.block = Cursor::new(block);
        }
        self.block.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.block.consume(length);
    }
}

impl Read for Merge {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.block.read(to)
    }
}
