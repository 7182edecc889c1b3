//! Scores rows on this machine's threads, with no server: for `score`, and for the library.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use ignore::overrides::Override;

use crate::messages::mapreduce::{Input, TaskId};
use crate::sources::opening::RowOptions;
use crate::sources::split::{Depot, Splitter};
use crate::sources::{SourceError, paths};
use crate::work::InputFile;
use crate::work::lock;
use crate::work::piece::{Kept, PieceReader};
use crate::work::process::Outputs;
use crate::work::rows::{Brackets, RowScorer, Shape};
use crate::work::sentiment::Analysis;

/// Has the latest piece that was cut from a stream.
#[derive(Clone, Default)]
struct Tray(Arc<Mutex<Vec<u8>>>);

impl Depot for Tray {
    fn sees(&mut self, _: &Input) -> io::Result<bool> {
        Ok(true)
    }

    fn store(&mut self, _: TaskId, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
        match offset {
            0 => *lock(&self.0) = bytes,
            _ => lock(&self.0).extend(bytes),
        }
        Ok(())
    }
}

/// Each thread cuts a piece, scores it, and waits for its turn to write it.
pub struct RowRun {
    /// With the number of the next piece.
    splitter: Mutex<(Splitter, u64)>,
    tray: Tray,
    scorer: RowScorer,
    is_array: bool,
}

struct Writing<'a> {
    to: &'a mut (dyn Write + Send),
    brackets: Option<Brackets>,
    /// The number of the piece whose turn it is.
    turn: u64,
    result: io::Result<()>,
}

/// Holds a piece's output until its turn. Very short rows grow a hundredfold, so it may have to wait for that early.
struct Pen<'a, 'b> {
    writing: &'a Mutex<Writing<'b>>,
    turned: &'a Condvar,
    number: u64,
    held: Vec<u8>,
}

impl<'a, 'b> Pen<'a, 'b> {
    const MOST_HELD: usize = 8 << 20;

    fn await_turn(&self) -> MutexGuard<'a, Writing<'b>> {
        let is_early = |writing: &mut Writing| writing.turn < self.number && writing.result.is_ok();
        self.turned.wait_while(lock(self.writing), is_early).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Pen<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend(bytes);
        if self.held.len() > Self::MOST_HELD {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    /// A failure is kept in `Writing`.
    fn flush(&mut self) -> io::Result<()> {
        let mut writing = self.await_turn();
        if writing.result.is_ok() {
            writing.result = writing.add(&self.held);
        }
        self.held.clear();
        Ok(())
    }
}

impl RowRun {
    /// Fails if an input lacks a column. `own` are files that are not inputs.
    pub fn new(
        paths: &[PathBuf],
        own: &[&Path],
        analysis: &Analysis,
        options: &RowOptions,
    ) -> Result<Self, SourceError> {
        let inputs = paths::list_with_streams(paths, own, &Override::empty())?;
        let ((mut splitter, job), tray) = (Splitter::for_rows(inputs, None, analysis, options)?, Tray::default());
        splitter.depot = Box::new(tray.clone());
        Ok(Self {
            splitter: (splitter, 0).into(),
            tray,
            scorer: RowScorer::new(&job),
            is_array: job.shape == Shape::JsonArray,
        })
    }

    /// Stops at the first piece that has a broken row.
    pub fn write(&self, to: &mut (dyn Write + Send), threads: usize) -> io::Result<()> {
        let writing = Writing { to, brackets: self.is_array.then(Brackets::default), turn: 0, result: Ok(()) };
        let (writing, turned) = (Mutex::new(writing), Condvar::new());
        let work = || {
            let (mut pen, mut errors) =
                (Pen { writing: &writing, turned: &turned, number: 0, held: Vec::new() }, Vec::new());
            while let Some(scored) = self.score_next(&mut pen, &mut errors) {
                let mut writing = pen.await_turn();
                if writing.result.is_ok() {
                    writing.result = scored.and_then(|()| writing.add(&pen.held));
                    writing.turn += 1;
                    let _ = io::stderr().write_all(&errors);
                }
                turned.notify_all();
                if writing.result.is_err() {
                    return;
                }
                pen.held.clear();
                errors.clear();
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // This thread does the share of any that cannot be started.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        let Writing { to, brackets, result, .. } = writing.into_inner().unwrap_or_else(PoisonError::into_inner);
        result.and_then(|()| to.write_all(brackets.map_or(b"", Brackets::end))).and_then(|()| to.flush())
    }

    /// Nothing once there are no more pieces.
    fn score_next(&self, pen: &mut Pen, errors: &mut Vec<u8>) -> Option<io::Result<()>> {
        let mut splitter = lock(&self.splitter);
        let (input, number) = (splitter.0.next_piece().transpose()?, splitter.1);
        let stored = std::mem::take(&mut *lock(&self.tray.0));
        splitter.1 += 1;
        drop(splitter);
        pen.number = number;
        let to = Outputs { output: pen, errors };
        let score = |Input { arguments: name, piece, .. }: Input| {
            let piece = piece.ok_or(io::ErrorKind::InvalidInput)?;
            let scored = match piece.kept {
                Kept::Stored(_) => self.scorer.score(&name, &piece, &stored[..], number == 0, to),
                Kept::InFile(_) => {
                    let from = PieceReader::open(InputFile::open(name.as_path())?.file, &piece)?;
                    self.scorer.score(&name, &piece, from, number == 0, to)
                }
            };
            scored.map_err(io::Error::other)
        };
        Some(input.map_err(io::Error::other).and_then(score))
    }
}

impl Writing<'_> {
    fn add(&mut self, output: &[u8]) -> io::Result<()> {
        match &mut self.brackets {
            Some(brackets) => self.to.write_all(&brackets.rewrite(output)),
            None => self.to.write_all(output),
        }
    }
}
