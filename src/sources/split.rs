//! Cuts a job's inputs into pieces, for `--split` or for their rows to be scored.
//!
//! A piece of a plain file is only a range of it. What cannot be read twice, or from the middle, is passed to the
//! server a piece at a time: standard input, a pipe, a compressed file, or a file that the server cannot see.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use super::cutting::Cutting;
pub use super::cutting::Depot;
use super::error::SourceError;
use super::opening::{Opened, RowOptions};
use crate::messages::mapreduce::{Input, MOST_TASKS, STANDARD_INPUT, TaskId};
use crate::work::packing::Packing;
use crate::work::path::BytePath;
use crate::work::piece::{Kept, Piece};
use crate::work::rows::RowJob;
use crate::work::sentiment::Analysis;

/// A few milliseconds of scoring.
const PIECE_OF_ROWS: u64 = 1 << 20;

/// For a dry run.
struct Nowhere;

impl Depot for Nowhere {
    fn sees(&mut self, _: &Input) -> io::Result<bool> {
        Ok(true)
    }

    fn store(&mut self, _: TaskId, _: u64, _: Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}

/// What each input's first row is to a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Headers {
    None,
    Repeated,
    /// The result has one header for all of the inputs, so they must agree.
    Shared,
}

/// What the pieces are for.
enum Purpose {
    Command { headers: Headers, first: Option<(BytePath, Vec<u8>)> },
    Rows(RowJob),
}

pub struct Splitter {
    /// A piece ends with the first row that brings it to this size.
    size: u64,
    purpose: Purpose,
    inputs: std::vec::IntoIter<Input>,
    current: Option<Cutting>,
    count: u32,
    pub depot: Box<dyn Depot>,
}

/// Whether it might give any amount, or take any time over it. A stream's size is zero.
fn is_unbounded(input: &Input) -> bool {
    input.size == 0 || Packing::of(input.arguments.as_path(), b"").is_some()
}

fn open(input: &Input) -> io::Result<File> {
    match input.arguments.as_bytes() {
        STANDARD_INPUT => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => File::open(input.arguments.as_path()),
    }
}

/// Calls `check` with the start of an input's rows.
fn open_rows(
    input: Input,
    analysis: &Analysis,
    column: Option<&str>,
    check: impl FnOnce(&Input, &Opened) -> io::Result<()>,
) -> Result<Cutting, SourceError> {
    let name = input.arguments.clone();
    let opened = open(&input).and_then(|file| Cutting::new(input, file)).and_then(|cutting| {
        cutting.for_rows(|input, stream| {
            let opened = Opened::new(input.arguments.as_path(), stream, analysis, column)?;
            check(input, &opened).map(|()| opened)
        })
    });
    opened.map_err(|error| SourceError::Unscored(name, error))
}

fn tell_of_skipped_rows(input: &Input, opened: &Opened) {
    match opened.skipped_rows {
        0 => {}
        1 => tracing::warn!("the row above the header of {} is skipped", input.arguments),
        rows => tracing::warn!("the {rows} rows above the header of {} are skipped", input.arguments),
    }
}

impl Splitter {
    pub fn for_command(inputs: Vec<Input>, size: u64, headers: Headers) -> Result<Self, SourceError> {
        Self::new(inputs, size, Purpose::Command { headers, first: None })
    }

    /// The first input settles the job. The others are checked now too, unless that would use them up.
    pub fn for_rows(
        mut inputs: Vec<Input>,
        size: Option<u64>,
        analysis: &Analysis,
        options: &RowOptions,
    ) -> Result<(Self, RowJob), SourceError> {
        let (first, column, mut job) = (inputs.drain(..inputs.len().min(1)).next(), options.column.as_deref(), None);
        let current = first.map(|first| {
            open_rows(first, analysis, column, |input, opened| {
                tell_of_skipped_rows(input, opened);
                opened.check(job.insert(opened.job(analysis.clone(), options.clone())?))
            })
        });
        let (current, job) = (current.transpose()?, job.ok_or_else(|| io::Error::other("there is no input"))?);
        for input in inputs.iter().filter(|input| input.size > 0) {
            open_rows(input.clone(), analysis, column, |_, opened| opened.check(&job))?;
        }
        Ok((Self { current, ..Self::new(inputs, size.unwrap_or(PIECE_OF_ROWS), Purpose::Rows(job.clone()))? }, job))
    }

    fn new(inputs: Vec<Input>, size: u64, purpose: Purpose) -> Result<Self, SourceError> {
        if inputs.iter().map(|input| input.size / size).sum::<u64>() > MOST_TASKS as u64 {
            return Err(SourceError::TooManyPieces);
        }
        Ok(Self { size, purpose, inputs: inputs.into_iter(), current: None, count: 0, depot: Box::new(Nowhere) })
    }

    /// Whether some pieces will not be ranges of files.
    pub fn has_streams(&self) -> bool {
        self.is_streaming() || self.inputs.as_slice().iter().any(is_unbounded)
    }

    /// Whether the next piece must be read whole, and perhaps waited for.
    pub fn is_streaming(&self) -> bool {
        self.current
            .as_ref()
            .map_or_else(|| self.inputs.as_slice().first().is_some_and(is_unbounded), Cutting::is_stream)
    }

    /// Every input gives at least one, even if it is empty.
    pub fn next_piece(&mut self) -> Result<Option<Input>, SourceError> {
        loop {
            let Some(mut cutting) = self.current.take() else {
                let Some(input) = self.inputs.next() else { return Ok(self.depot.finish().map(|()| None)?) };
                self.current = self.begin(input.clone())?;
                if self.current.is_some() {
                    continue;
                }
                let whole = Piece { header: 0, offset: 0, length: input.size, kept: Kept::InFile(0), rows: None };
                return Ok(Some(self.number(input, whole)));
            };
            let piece = cutting.next(self.size, TaskId(self.count), &mut *self.depot);
            if let Some(piece) = piece.map_err(|error| self.explain(&cutting.input, error))? {
                let input = cutting.input.clone();
                self.current = Some(cutting).filter(|cutting| !cutting.is_known_to_be_over());
                return Ok(Some(self.number(input, piece)));
            }
        }
    }

    /// Nothing for a command's input that cannot be opened. Its task then fails with the reason, and the others go on.
    fn begin(&mut self, input: Input) -> Result<Option<Cutting>, SourceError> {
        match &mut self.purpose {
            Purpose::Command { headers, first } => {
                let cutting = |file| {
                    let cutting = Cutting::new(input.clone(), file)?.for_command(*headers != Headers::None)?;
                    if *headers == Headers::Shared && !cutting.header().is_empty() {
                        let (name, header) =
                            first.get_or_insert_with(|| (input.arguments.clone(), cutting.header().into()));
                        if header != cutting.header() {
                            let why = format!(
                                "its header is not that of {name}, and --output-header would put the rows of both under one"
                            );
                            return Err(io::Error::other(why));
                        }
                    }
                    Ok(cutting)
                };
                open(&input).ok().map(cutting).transpose().map_err(|error| self.explain(&input, error))
            }
            Purpose::Rows(job) => Ok(Some(open_rows(input, &job.analysis, job.column.as_deref(), |input, opened| {
                tell_of_skipped_rows(input, opened);
                opened.check(job)
            })?)),
        }
    }

    fn explain(&self, input: &Input, error: io::Error) -> SourceError {
        match self.purpose {
            Purpose::Command { .. } => SourceError::Unsplit(input.arguments.clone(), error),
            Purpose::Rows(_) => SourceError::Unscored(input.arguments.clone(), error),
        }
    }

    fn number(&mut self, input: Input, piece: Piece) -> Input {
        self.count += 1;
        Input { size: piece.size(), piece: Some(piece.into()), ..input }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::io::Read;
    use std::sync::{Arc, Mutex};

    use proptest::prelude::*;

    use super::*;
    use crate::messages::mapreduce::Checksum;
    use crate::work::piece::PieceReader;

    #[derive(Clone, Default)]
    struct Shelf {
        is_blind: bool,
        pieces: Arc<Mutex<BTreeMap<TaskId, Vec<u8>>>>,
    }

    impl Depot for Shelf {
        fn sees(&mut self, _: &Input) -> io::Result<bool> {
            Ok(!self.is_blind)
        }

        fn store(&mut self, task: TaskId, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
            let mut pieces = self.pieces.lock().unwrap();
            assert_eq!(pieces.entry(task).or_default().len() as u64, offset);
            pieces.entry(task).or_default().extend(bytes);
            Ok(())
        }
    }

    /// What each task would read.
    fn split(name: &str, content: &[u8], size: u64, has_header: bool, is_blind: bool) -> Vec<Vec<u8>> {
        let (folder, shelf) = (tempfile::tempdir().unwrap(), Shelf { is_blind, ..Shelf::default() });
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        let input = Input::of_file(path.clone().into(), path.metadata().ok().as_ref());
        let mut splitter = Splitter {
            depot: Box::new(shelf.clone()),
            ..Splitter::for_command(vec![input], size, if has_header { Headers::Repeated } else { Headers::None })
                .unwrap()
        };
        let read = |(task, input): (u32, Input)| {
            let (piece, mut bytes) = (input.piece.unwrap(), Vec::new());
            if let Some(stored) = shelf.pieces.lock().unwrap().remove(&TaskId(task)) {
                assert_eq!(piece.kept, Kept::Stored(Checksum::of(&stored).crc));
                return stored;
            }
            PieceReader::open(File::open(&path).unwrap(), &piece).unwrap().read_to_end(&mut bytes).unwrap();
            bytes
        };
        (0..).zip(std::iter::from_fn(|| splitter.next_piece().unwrap())).map(read).collect()
    }

    fn rows(table: &[u8], delimiter: u8) -> Vec<csv::ByteRecord> {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true);
        reader.from_reader(table).into_byte_records().map(Result::unwrap).collect()
    }

    fn text_of(alphabet: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(alphabet), 0..120)
    }

    proptest! {
        #![proptest_config(crate::seeded(400))]

        #[test]
        fn pieces_are_whole_lines_that_add_up_to_the_input(text in text_of(b"ab\"\r\n\n\0\xc3"), size in 1..40u64, is_blind: bool) {
            let pieces = split("text", &text, size, false, is_blind);
            prop_assert_eq!(pieces.concat(), text);
            for piece in &pieces[..pieces.len() - 1] {
                prop_assert_eq!(piece[size as usize - 1..].iter().position(|&byte| byte == b'\n'), Some(piece.len() - size as usize));
            }
        }

        #[test]
        fn pieces_of_a_table_have_its_rows(
            body in text_of(b"a ,;\"\"\r\n\n"),
            (header, delimiter) in prop::sample::select(vec![("a,b\n", b','), ("\u{feff}\"a;\n\",b\r\n", b','), ("\"a,\";b\n", b';')]),
            size in 1..40u64,
            has_header: bool,
            is_blind: bool,
        ) {
            // A first line that ends inside quotes does not show the delimiter, so any may be it.
            let body = Vec::from_iter(body.into_iter().filter(|&byte| byte != b';' || header.starts_with(['a', '"'])));
            let table = [header.as_bytes(), &body].concat();
            let pieces = split("table.CSV", &table, size, has_header, is_blind);
            prop_assert!(!has_header || pieces.iter().all(|piece| piece.starts_with(header.as_bytes())));
            let ours = pieces.iter().flat_map(|piece| rows(piece, delimiter).into_iter().skip(has_header.into()));
            prop_assert_eq!(Vec::from_iter(ours), &rows(&table, delimiter)[has_header.into()..]);
        }
    }
}
