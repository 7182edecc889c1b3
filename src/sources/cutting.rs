//! Cuts one input into pieces, at the ends of rows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use super::opening::{Opened, Stream};
use super::row_ends::RowEnds;
use crate::messages::mapreduce::{CHUNK, Checksum, Input, TaskId, WINDOW};
use crate::work::packing::{Unpacked, inner_extension, peek_line, peeked, unpacked};
use crate::work::piece::{Form, Kept, Piece, RowPlace, seam};
use crate::work::process::enlarge_pipe;
use crate::work::rows::{LONGEST_ROW, lines_in, unmarked};

const LONGEST_HEADER: usize = 1 << 20;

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

pub struct Cutting {
    pub input: Input,
    /// While its pieces can be ranges of it. It is taken to end at the size that it had when it was listed.
    file: Option<File>,
    stream: Stream,
    ends: RowEnds,
    header: Vec<u8>,
    /// Where the next piece starts.
    offset: u64,
    rows: Option<RowPlace>,
    is_begun: bool,
}

impl Cutting {
    /// A stream's size is zero.
    pub fn new(input: Input, file: File) -> io::Result<Self> {
        if input.size == 0 {
            enlarge_pipe(&file);
        }
        let capacity = if input.size == 0 { CHUNK } else { input.size.min(CHUNK as u64) as usize };
        let (stream, file): (Stream, _) =
            match unpacked(input.arguments.as_path(), BufReader::with_capacity(capacity, file.try_clone()?))? {
                Unpacked::Plain(stream) => (Box::new(stream), Some(file).filter(|_| input.size > 0)),
                packed => (Box::new(BufReader::with_capacity(CHUNK, packed)), None),
            };
        Ok(Self {
            input,
            file,
            stream,
            ends: RowEnds::of_lines(),
            header: Vec::new(),
            offset: 0,
            rows: None,
            is_begun: false,
        })
    }

    /// For a command to read.
    pub fn for_command(self, has_header: bool) -> io::Result<Self> {
        let mut stream = peek_line(self.stream, LONGEST_HEADER)?;
        let (first_line, mut header) = (peeked(&stream), Vec::new());
        if matches!(first_line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && first_line.contains(&0) {
            return Err(io::Error::other(
                "it is UTF-16, whose lines do not end at a byte; convert it, as with `iconv -f utf-16`",
            ));
        }
        let is_csv = inner_extension(self.input.arguments.as_path()).is_some_and(|it| it.eq_ignore_ascii_case("csv"));
        let mut ends = if has_header || is_csv { RowEnds::of_table(first_line) } else { RowEnds::of_lines() };
        if has_header {
            pass(&mut stream, &mut ends, 1, &mut |bytes| {
                header.extend(bytes);
                let too_long = "its first row is past a header's limit of 1 MiB; is a quote left open, or do its lines end with CR alone?";
                if header.len() > LONGEST_HEADER { Err(io::Error::other(too_long)) } else { Ok(()) }
            })?;
        }
        Ok(Self { stream: Box::new(stream), ends, offset: header.len() as u64, header, ..self })
    }

    /// For its rows to be scored, as `open` finds them.
    pub fn for_rows(self, open: impl FnOnce(&Input, Stream) -> io::Result<Opened>) -> io::Result<Self> {
        let Opened { mut stream, is_verbatim, form, header: length, .. } = open(&self.input, self.stream)?;
        let mut header = vec![0; length];
        stream.read_exact(&mut header)?;
        let ends = if let Form::Table(delimiter) = form { RowEnds::of_cells(delimiter) } else { RowEnds::of_lines() };
        let rows = Some(RowPlace { form, lines_before: lines_in(&header) });
        Ok(Self { file: self.file.filter(|_| is_verbatim), stream, ends, offset: length as u64, header, rows, ..self })
    }

    /// Without what depends only on how it was saved.
    pub fn header(&self) -> &[u8] {
        unmarked(&self.header).trim_ascii_end()
    }

    pub fn is_stream(&self) -> bool {
        self.file.is_none()
    }

    pub fn is_known_to_be_over(&self) -> bool {
        self.file.is_some() && self.offset >= self.input.size
    }

    /// Nothing at the end. There is a first piece even if the input is empty.
    pub fn next(&mut self, size: u64, task: TaskId, depot: &mut dyn Depot) -> io::Result<Option<Piece>> {
        let (offset, rows, is_first) = (self.offset, self.rows, !std::mem::replace(&mut self.is_begun, true));
        if is_first && self.file.is_some() && (offset > self.input.size || !depot.sees(&self.input)?) {
            self.file = None;
        }
        let mut counted = Counted { place: &mut self.rows, room: size.saturating_add(LONGEST_ROW) };
        let (length, kept) = match &mut self.file {
            Some(file) => {
                let length = measure(file, offset..self.input.size, size, &mut self.ends, &mut counted)?;
                (length, Kept::InFile(seam(file, offset..offset + length)?))
            }
            None if !is_first && self.stream.fill_buf()?.is_empty() => return Ok(None),
            None => {
                let mut parcels = Parcels { depot, task, bytes: self.header.clone(), sent: Checksum::default() };
                let length = pass(&mut self.stream, &mut self.ends, size, &mut |bytes| {
                    counted.add(bytes).and_then(|()| parcels.add(bytes))
                })?;
                parcels.send()?;
                (length, Kept::Stored(parcels.sent.crc))
            }
        };
        if self.ends.heeds_quotes() && length > size.saturating_add(LONGEST_ROW) {
            let (name, mebibytes) = (&self.input.arguments, length >> 20);
            tracing::warn!("the piece at byte {offset} of {name} has {mebibytes} MiB; is a quote left open?");
        }
        self.offset += length;
        Ok(Some(Piece { header: self.header.len() as u64, offset, length, kept, rows }))
    }
}

/// Rows that are to be scored have their lines counted, for messages, and their length bounded.
struct Counted<'a> {
    place: &'a mut Option<RowPlace>,
    /// For the rest of this piece.
    room: u64,
}

impl Counted<'_> {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(place) = self.place else { return Ok(()) };
        place.lines_before += lines_in(bytes);
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or_else(|| {
            let (line, limit) = (place.lines_before + 1, LONGEST_ROW >> 20);
            io::Error::other(format!(
                "the row that has line {line} is past the limit of {limit} MiB; is a quote left open?"
            ))
        })?;
        Ok(())
    }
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
        let mark = if length == 0 { bytes.len() - unmarked(bytes).len() } else { 0 };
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

/// The length of the first piece of what is `left` of a file. Often only its last line need be read.
fn measure(
    file: &mut File,
    left: std::ops::Range<u64>,
    size: u64,
    ends: &mut RowEnds,
    counted: &mut Counted,
) -> io::Result<u64> {
    let most = left.end - left.start;
    if most <= size {
        return Ok(most);
    }
    let skipped = if ends.heeds_quotes() || counted.place.is_some() { 0 } else { size - 1 };
    file.seek(SeekFrom::Start(left.start + skipped))?;
    let mut rest = BufReader::with_capacity((size - skipped).clamp(4096, 64 << 10) as usize, file.take(most - skipped));
    match pass(&mut rest, ends, size - skipped, &mut |bytes| counted.add(bytes))? {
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
