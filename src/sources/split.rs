//! `--split`: cuts inputs into pieces, at the ends of rows.
//!
//! A piece of a plain file is only a range of it. What cannot be read twice, or from the middle, is passed to the
//! server a piece at a time: standard input, a pipe, a compressed file, or a file that the server cannot see.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use super::error::SourceError;
use super::row_ends::RowEnds;
use crate::messages::mapreduce::{CHUNK, Checksum, Input, MOST_TASKS, STANDARD_INPUT, TaskId, WINDOW};
use crate::work::packing::{MAGIC, Packing, inner_extension};
use crate::work::piece::{Kept, Piece, seam};
use crate::work::process::enlarge_pipe;

const LONGEST_HEADER: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy)]
pub struct Splitting {
    /// A piece ends with the first row that brings it to this size.
    pub size: u64,
    /// Whether each piece is to start with its input's first row.
    pub has_header: bool,
}

/// The server, as far as pieces are concerned.
pub trait Depot: Send {
    fn sees(&mut self, file: &Input) -> io::Result<bool>;

    /// Keeps more of a task's piece.
    fn store(&mut self, task: TaskId, offset: u64, bytes: Vec<u8>) -> io::Result<()>;

    /// There are no more.
    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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

pub struct Splitter {
    splitting: Splitting,
    inputs: std::vec::IntoIter<Input>,
    current: Option<Cutting>,
    count: u32,
    pub depot: Box<dyn Depot>,
}

/// Whether it might give any amount, or take any time over it.
pub fn is_unbounded(input: &Input) -> bool {
    input.size == 0 || Packing::of(input.arguments.as_path(), b"").is_some()
}

impl Splitter {
    /// A stream's size is zero.
    pub fn new(inputs: Vec<Input>, splitting: Splitting) -> Result<Self, SourceError> {
        if inputs.iter().map(|input| input.size / splitting.size).sum::<u64>() > MOST_TASKS as u64 {
            return Err(SourceError::TooManyPieces);
        }
        Ok(Self { splitting, inputs: inputs.into_iter(), current: None, count: 0, depot: Box::new(Nowhere) })
    }

    /// Whether the next piece must be read whole, and perhaps waited for.
    pub fn is_streaming(&self) -> bool {
        match &self.current {
            Some(cutting) => matches!(cutting.origin, Origin::Stream(_)),
            None => self.inputs.as_slice().first().is_some_and(is_unbounded),
        }
    }

    /// Every input gives at least one, even if it is empty.
    pub fn next_piece(&mut self) -> Result<Option<Input>, SourceError> {
        loop {
            let mut cutting = match self.current.take() {
                Some(cutting) => cutting,
                None => {
                    let Some(input) = self.inputs.next() else { return Ok(self.depot.finish().map(|()| None)?) };
                    let Ok(file) = open(&input) else {
                        // Its task fails with the reason, and the others go on.
                        let whole = Piece { header: 0, offset: 0, length: input.size, kept: Kept::InFile(0) };
                        return Ok(Some(self.number(input, whole)));
                    };
                    let name = input.arguments.clone();
                    Cutting::begin(input, file, self.splitting, &mut *self.depot)
                        .map_err(|error| SourceError::Unsplit(name, error))?
                }
            };
            let piece = cutting.next(self.splitting.size, TaskId(self.count), &mut *self.depot);
            if let Some(piece) = piece.map_err(|error| SourceError::Unsplit(cutting.input.arguments.clone(), error))? {
                let input = cutting.input.clone();
                self.current = Some(cutting).filter(|cutting| !cutting.is_known_to_be_over());
                return Ok(Some(self.number(input, piece)));
            }
        }
    }

    fn number(&mut self, input: Input, piece: Piece) -> Input {
        self.count += 1;
        Input { size: piece.size(), piece: Some(piece.into()), ..input }
    }
}

fn open(input: &Input) -> io::Result<File> {
    match input.arguments.as_bytes() {
        STANDARD_INPUT => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => File::open(input.arguments.as_path()),
    }
}

enum Origin {
    /// It is taken to end at the size that it had when it was listed.
    File(File),
    Stream(Box<dyn BufRead + Send>),
}

/// One input that is being cut.
struct Cutting {
    input: Input,
    origin: Origin,
    ends: RowEnds,
    header: Vec<u8>,
    /// Where the next piece starts.
    offset: u64,
    is_begun: bool,
}

/// Reads up to a newline or `most` bytes, so as not to wait for more than a piece would.
fn peek<R: BufRead>(mut stream: R, most: usize) -> io::Result<(Vec<u8>, impl BufRead + use<R>)> {
    let mut start = Vec::new();
    (&mut stream).take(most as u64).read_until(b'\n', &mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(stream)))
}

impl Cutting {
    fn begin(input: Input, file: File, splitting: Splitting, depot: &mut dyn Depot) -> io::Result<Self> {
        let (name, capacity) = (input.arguments.as_path(), if input.size == 0 { CHUNK } else { 1 << 14 });
        if input.size == 0 {
            enlarge_pipe(&file);
        }
        let (head, stream) = peek(BufReader::with_capacity(capacity, file.try_clone()?), MAGIC)?;
        let packing = Packing::of(name, &head);
        let stream: Box<dyn BufRead + Send> = match packing {
            Some(packing) => Box::new(BufReader::with_capacity(CHUNK, packing.unpack(stream)?)),
            None => Box::new(stream),
        };
        let (first_line, mut stream) = peek(stream, LONGEST_HEADER)?;
        let (mut ends, mut header) = (row_ends(name, &first_line, splitting)?, Vec::new());
        if splitting.has_header {
            pass(&mut stream, &mut ends, 1, &mut |bytes| {
                header.extend(bytes);
                let too_long = "its first row is past a header's limit of 1 MiB; is a quote left open, or do its lines end with CR alone?";
                if header.len() > LONGEST_HEADER { Err(io::Error::other(too_long)) } else { Ok(()) }
            })?;
        }
        let is_in_place = packing.is_none() && input.size >= header.len().max(1) as u64 && depot.sees(&input)?;
        let origin = if is_in_place { Origin::File(file) } else { Origin::Stream(Box::new(stream)) };
        Ok(Self { input, origin, ends, offset: header.len() as u64, header, is_begun: false })
    }

    fn is_known_to_be_over(&self) -> bool {
        matches!(self.origin, Origin::File(_)) && self.offset >= self.input.size
    }

    fn next(&mut self, size: u64, task: TaskId, depot: &mut dyn Depot) -> io::Result<Option<Piece>> {
        let (offset, is_first) = (self.offset, !std::mem::replace(&mut self.is_begun, true));
        let (length, kept) = match &mut self.origin {
            Origin::File(file) => {
                let length = measure(file, &mut self.ends, offset..self.input.size, size)?;
                (length, Kept::InFile(seam(file, offset..offset + length)?))
            }
            Origin::Stream(stream) => {
                if !is_first && stream.fill_buf()?.is_empty() {
                    return Ok(None);
                }
                let mut parcels = Parcels { depot, task, bytes: self.header.clone(), sent: Checksum::default() };
                let length = pass(stream, &mut self.ends, size, &mut |bytes| parcels.add(bytes))?;
                parcels.send()?;
                (length, Kept::Stored(parcels.sent.crc))
            }
        };
        self.offset += length;
        Ok(Some(Piece { header: self.header.len() as u64, offset, length, kept }))
    }
}

fn row_ends(name: &Path, first_line: &[u8], splitting: Splitting) -> io::Result<RowEnds> {
    if matches!(first_line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && first_line.contains(&0) {
        return Err(io::Error::other(
            "it is UTF-16, whose lines do not end at a byte; convert it, as with `iconv -f utf-16`",
        ));
    }
    let is_table = splitting.has_header || inner_extension(name) == "csv";
    Ok(if is_table { RowEnds::of_table(first_line) } else { RowEnds::of_lines() })
}

/// Gives `take` the bytes up to the first end of a row that makes them at least `size`. Returns how many they were.
fn pass(
    stream: &mut dyn BufRead,
    ends: &mut RowEnds,
    size: u64,
    take: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<u64> {
    let mut length = 0;
    while let bytes @ [_, ..] = stream.fill_buf()? {
        let surely = (size - 1).saturating_sub(length).min(bytes.len() as u64) as usize;
        // A quote may open after the mark.
        let mark = if length == 0 && bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let from = surely.max(mark);
        ends.pass(&bytes[mark..from]);
        let end = ends.find(&bytes[from..]).map(|end| from + end);
        let used = end.unwrap_or(bytes.len());
        take(&bytes[..used])?;
        stream.consume(used);
        length += used as u64;
        if end.is_some() {
            break;
        }
    }
    Ok(length)
}

/// The length of the first piece of what is `left` of a file. Without quotes, only its last row need be read.
fn measure(file: &mut File, ends: &mut RowEnds, left: std::ops::Range<u64>, size: u64) -> io::Result<u64> {
    let most = left.end - left.start;
    if most <= size {
        return Ok(most);
    }
    let skipped = if ends.heeds_quotes() { 0 } else { size - 1 };
    file.seek(SeekFrom::Start(left.start + skipped))?;
    let capacity = (size - skipped).clamp(4096, CHUNK as u64) as usize;
    match pass(&mut BufReader::with_capacity(capacity, file.take(most - skipped)), ends, size - skipped, &mut |_| {
        Ok(())
    })? {
        0 => Err(io::Error::other("it has been cut short meanwhile")),
        length => Ok(skipped + length),
    }
}

/// A piece on its way to the server.
struct Parcels<'a> {
    depot: &'a mut dyn Depot,
    task: TaskId,
    bytes: Vec<u8>,
    sent: Checksum,
}

impl Parcels<'_> {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes.extend(bytes);
        if self.bytes.len() + CHUNK > WINDOW { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> io::Result<()> {
        let (offset, capacity) = (self.sent.length, self.bytes.capacity());
        self.sent.add(&self.bytes);
        self.depot.store(self.task, offset, std::mem::replace(&mut self.bytes, Vec::with_capacity(capacity)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::{Arc, Mutex};

    use proptest::prelude::*;

    use super::*;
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
    fn split(name: &str, content: &[u8], splitting: Splitting, is_blind: bool) -> Vec<Vec<u8>> {
        let (folder, shelf) = (tempfile::tempdir().unwrap(), Shelf { is_blind, ..Shelf::default() });
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        let input = Input::of_file(path.clone().into(), path.metadata().ok().as_ref());
        let mut splitter =
            Splitter { depot: Box::new(shelf.clone()), ..Splitter::new(vec![input], splitting).unwrap() };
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
            let pieces = split("text", &text, Splitting { size, has_header: false }, is_blind);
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
            let pieces = split("table.CSV", &table, Splitting { size, has_header }, is_blind);
            prop_assert!(!has_header || pieces.iter().all(|piece| piece.starts_with(header.as_bytes())));
            let ours = pieces.iter().flat_map(|piece| rows(piece, delimiter).into_iter().skip(has_header.into()));
            prop_assert_eq!(Vec::from_iter(ours), &rows(&table, delimiter)[has_header.into()..]);
        }
    }
}
