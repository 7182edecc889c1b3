//! A task's standard streams, as chunks to and from the server.

use std::io::{self, BufRead, Read, Write};
use std::time::{Duration, Instant};

use crate::messages::mapreduce::{CHUNK, Chunk, Owed, Stream, TaskId, WINDOW};

/// How far `logs` is behind a running task. A quicker task's output costs no message or file of its own.
const LIVE_WITHIN: Duration = Duration::from_millis(250);

/// A pool thread's way to the server.
pub trait Uplink {
    /// Waits until the chunk is on its way, or is no longer wanted.
    fn send(&self, task: TaskId, chunk: Chunk);

    /// Says that there is room for this much more input.
    fn grant(&self, credit: usize);

    /// Waits for more input. It is empty at the end.
    fn receive(&self) -> Result<Vec<u8>, String>;
}

/// Sends each chunk as it fills, or has waited a while. What is left at the end goes with the report.
pub struct ChunkWriter<'a> {
    uplink: &'a dyn Uplink,
    stream: Stream,
    pub task: TaskId,
    pub tail: Vec<u8>,
    /// When a flush first found something in the tail.
    waiting_since: Option<Instant>,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(uplink: &'a dyn Uplink, stream: Stream) -> Self {
        Self { uplink, stream, task: TaskId(0), tail: Vec::new(), waiting_since: None }
    }

    /// For a stream that no report has the end of.
    pub fn finish(&mut self) {
        if !self.tail.is_empty() {
            self.send(0);
        }
    }

    fn send(&mut self, capacity: usize) {
        let bytes = std::mem::replace(&mut self.tail, Vec::with_capacity(capacity));
        self.uplink.send(self.task, Chunk { stream: self.stream, bytes });
        self.waiting_since = None;
    }
}

impl Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.tail.len() == CHUNK {
            self.send(CHUNK);
        }
        let taken = bytes.len().min(CHUNK - self.tail.len());
        self.tail.extend(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.tail.is_empty() && self.waiting_since.get_or_insert_with(Instant::now).elapsed() > LIVE_WITHIN {
            self.send(0);
        }
        Ok(())
    }
}

/// What a task reads from the server. Making it asks for that.
pub struct ChunkReader<'a> {
    uplink: &'a dyn Uplink,
    chunk: io::Cursor<Vec<u8>>,
    owed: Owed,
    has_ended: bool,
}

impl<'a> ChunkReader<'a> {
    pub fn new(uplink: &'a dyn Uplink) -> Self {
        uplink.grant(WINDOW);
        Self { uplink, chunk: io::Cursor::default(), owed: Owed::default(), has_ended: false }
    }
}

impl BufRead for ChunkReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.fill_buf()?.is_empty() && !self.has_ended {
            let bytes = self.uplink.receive().map_err(io::Error::other)?;
            if let Some(credit) = self.owed.add(bytes.len()) {
                self.uplink.grant(credit);
            }
            self.has_ended = bytes.is_empty();
            self.chunk = io::Cursor::new(bytes);
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.chunk.consume(bytes);
    }
}

impl Read for ChunkReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}
