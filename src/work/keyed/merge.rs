//! Merges runs. Of equal keys, the earlier run's come first.

use std::hint::select_unpredictable;
use std::io::{self, BufRead, Cursor, Read, Write};

use super::run::{BLOCK, Repeated, RunReader, RunWriter, Tag};
use crate::work::cancel::Cancel;

type Run = RunReader<Box<dyn Read>>;

/// Reading it gives the lines themselves, each as often as it came.
pub struct Merge {
    runs: Vec<Run>,
    /// A tournament among the runs' next lines. The winner is first, and each other place has the loser of a match
    /// between its two children, so a new line replays only the matches on its way to the top. Run `n` is the leaf at
    /// `runs.len() + n`.
    tree: Vec<Tag>,
    /// How often the first line has been read.
    given: u64,
    block: Cursor<Vec<u8>>,
    cancel: Cancel,
}

fn next_tag(run: &mut Run, number: usize) -> io::Result<Tag> {
    Ok(if run.advance()? { Tag::new(run.current().key, number) } else { Tag::LAST })
}

impl Merge {
    pub(super) fn new(runs: impl Iterator<Item = Run>, cancel: &Cancel) -> io::Result<Self> {
        let runs = Vec::from_iter(runs);
        let (count, mut winners) = (runs.len(), vec![Tag::LAST; 2 * runs.len().max(1)]);
        let mut merge = Self {
            runs,
            tree: vec![Tag::LAST; count.max(1)],
            given: 0,
            block: Cursor::default(),
            cancel: cancel.clone(),
        };
        for (number, run) in merge.runs.iter_mut().enumerate() {
            winners[count + number] = next_tag(run, number)?;
        }
        for place in (1..count).rev() {
            (winners[place], merge.tree[place]) = merge.play(winners[2 * place], winners[2 * place + 1]);
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    /// The earlier and the later.
    #[inline(always)]
    fn play(&self, a: Tag, b: Tag) -> (Tag, Tag) {
        let whole = |tag: Tag| (self.runs[tag.index()].current().key, tag);
        let is_in_order = if a.ties_with(b) { whole(a) < whole(b) } else { a < b };
        select_unpredictable(is_in_order, (a, b), (b, a))
    }

    fn first(&self) -> Option<Repeated<'_>> {
        self.runs.get(self.tree[0].index()).map(Run::current)
    }

    fn drop_first(&mut self) -> io::Result<()> {
        self.cancel.check().map_err(io::Error::other)?;
        let number = self.tree[0].index();
        let (mut winner, mut place) = (next_tag(&mut self.runs[number], number)?, self.runs.len() + number);
        while place > 1 {
            place /= 2;
            (winner, self.tree[place]) = self.play(winner, self.tree[place]);
        }
        self.tree[0] = winner;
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
