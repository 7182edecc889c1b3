//! Rows that are all there, or that a stream is still bringing.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use super::error::SourceError;
use super::lines::{LineEnd, LineError, Lines, decoded};
use super::split::Splitter;
use crate::messages::mapreduce::Input;
use crate::work::rows::unmarked;

/// How many reads of a stream may be waiting.
const READ_AHEAD: usize = 4;

pub enum Rows {
    Known(Box<dyn Iterator<Item = Input> + Send>),
    Arriving(Items<Arrivals>),
    Pieces(Box<Splitter>),
}

pub enum Next {
    Row(Input),
    /// The deadline has passed.
    Later,
    End,
}

impl Rows {
    pub fn known(rows: impl IntoIterator<Item = Input, IntoIter: Send + 'static>) -> Self {
        Self::Known(Box::new(rows.into_iter()))
    }

    pub fn arriving(stream: impl Read + Send + 'static, name: String, end: LineEnd) -> io::Result<Self> {
        Ok(Self::Arriving(Items::new(Arrivals::start(move || text_of(stream, end))?, name, end)))
    }

    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Next, SourceError> {
        let items = match self {
            Self::Known(rows) => return Ok(rows.next().map_or(Next::End, Next::Row)),
            Self::Pieces(splitter) if deadline.is_some_and(|it| splitter.is_streaming() || it <= Instant::now()) => {
                return Ok(Next::Later);
            }
            Self::Pieces(splitter) => return Ok(splitter.next_piece()?.map_or(Next::End, Next::Row)),
            Self::Arriving(items) => items,
        };
        items.lines.stream.deadline = deadline;
        match items.next() {
            Some(Err(SourceError::List(_, LineError::Unreadable(_)))) if items.lines.stream.is_late => Ok(Next::Later),
            Some(item) => Ok(Next::Row(Input::of_values(item?))),
            None => Ok(Next::End),
        }
    }
}

/// A stream that is read on a thread of its own, so that we can go on while it is silent.
pub struct Arrivals {
    reads: mpsc::Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    deadline: Option<Instant>,
    /// Whether the last read failed only because the deadline had passed.
    is_late: bool,
}

impl Arrivals {
    fn start(open: impl FnOnce() -> Box<dyn BufRead> + Send + 'static) -> io::Result<Self> {
        let (sender, reads) = mpsc::sync_channel(READ_AHEAD);
        std::thread::Builder::new().name("list".into()).spawn(move || {
            let mut stream = open();
            loop {
                let read = stream.fill_buf().map(<[u8]>::to_vec);
                let length = read.as_ref().map_or(0, Vec::len);
                stream.consume(length);
                if sender.send(read).is_err() || length == 0 {
                    break;
                }
            }
        })?;
        Ok(Self { reads, current: Cursor::default(), deadline: None, is_late: false })
    }
}

impl BufRead for Arrivals {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.fill_buf()?.is_empty() {
            let received = match self.deadline {
                Some(deadline) => self.reads.recv_timeout(deadline.saturating_duration_since(Instant::now())),
                None => self.reads.recv().map_err(|_| RecvTimeoutError::Disconnected),
            };
            self.is_late = matches!(received, Err(RecvTimeoutError::Timeout));
            match received {
                Ok(read) => self.current = Cursor::new(read?),
                Err(RecvTimeoutError::Timeout) => return Err(io::ErrorKind::WouldBlock.into()),
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        self.current.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.current.consume(length);
    }
}

impl Read for Arrivals {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(to)
    }
}

/// A list's bytes, decoded if it is of lines and starts with a byte order mark.
pub fn text_of(stream: impl Read + 'static, end: LineEnd) -> Box<dyn BufRead> {
    let mut stream = BufReader::with_capacity(1 << 16, stream);
    // The decoder waits for three bytes, and a first line may be shorter.
    let may_have_mark =
        end == LineEnd::Newline && stream.fill_buf().is_ok_and(|start| matches!(start, [0xef | 0xfe | 0xff, ..]));
    if may_have_mark { decoded(stream) } else { Box::new(stream) }
}

/// A list's lines that are not blank, or what is between its NULs.
pub struct Items<R> {
    lines: Lines<R>,
    name: String,
    end: LineEnd,
}

impl<R: BufRead> Items<R> {
    pub fn new(stream: R, name: String, end: LineEnd) -> Self {
        Self { lines: Lines::new(stream, end), name, end }
    }
}

impl<R: BufRead> Iterator for Items<R> {
    type Item = Result<Vec<u8>, SourceError>;

    fn next(&mut self) -> Option<Self::Item> {
        let Self { lines, name, end } = self;
        lines.find_map(|line| {
            let mut line = match line {
                Ok(line) => line,
                Err(error) => return Some(Err(SourceError::List(name.clone(), error))),
            };
            if *end == LineEnd::Nul {
                return (!line.bytes.is_empty()).then_some(Ok(line.bytes));
            }
            // Lists that were joined with `cat` have marks in the middle.
            line.bytes.drain(..line.bytes.len() - unmarked(&line.bytes).len());
            match memchr::memchr2(0, b'\r', &line.bytes).map(|at| line.bytes[at]) {
                _ if line.is_blank() => None,
                Some(0) => Some(Err(SourceError::Nul(name.clone(), line.number))),
                Some(_) => Some(Err(SourceError::CarriageReturn(name.clone(), line.number))),
                None => Some(Ok(line.bytes)),
            }
        })
    }
}
