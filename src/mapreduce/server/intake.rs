//! What an attempt reads from us, under credits of its own: a reduce's input, or a piece.
//!
//! Nothing is sent until the node gives credit. One that finds its piece in a file that it sees never does.

use std::sync::Arc;

use super::effect::{Effect, Reader};
use super::feed::{Feed, ReadError};
use super::portion::Portion;
use super::results::Results;
use crate::messages::mapreduce::{AttemptId, Checksum, Input, TaskId, Window};
use crate::store::records::{Blob, FileName};
use crate::work::piece::Kept;

pub struct Intake {
    origin: Origin,
    window: Window,
}

enum Origin {
    Store(Stored),
    File { input: Arc<Input>, sent: u64, is_reading: bool },
}

/// A reduce may read millions of blobs, so the feed has only the next few.
struct Stored {
    portion: Arc<Portion>,
    have_headers: bool,
    fed: usize,
    feed: Feed,
}

impl Stored {
    const AT_A_TIME: usize = 8192;

    /// The feed stays empty only at the end.
    fn refill(&mut self, results: &Results) {
        if !self.feed.is_empty() {
            return;
        }
        for (count, blob) in (1..).zip(self.portion.blobs_from(self.fed, results)) {
            self.feed.push(blob, self.have_headers && self.fed > 0);
            self.fed += 1;
            if count >= Self::AT_A_TIME && !self.feed.is_empty() {
                break;
            }
        }
    }
}

impl Intake {
    /// If its blobs `have_headers`, only the first keeps its first line.
    pub fn of_portion(portion: Arc<Portion>, have_headers: bool) -> Self {
        let stored = Stored { portion, have_headers, fed: 0, feed: Feed::default() };
        Self { origin: Origin::Store(stored), window: Window::empty() }
    }

    /// Nothing if the task is not a piece.
    pub fn of_map(task: TaskId, input: &Input) -> Option<Self> {
        Some(match input.piece.as_ref()?.kept {
            Kept::Stored(crc) => {
                let checksum = Checksum { length: input.size, crc };
                let piece = Blob { file: FileName::Piece(task), offset: 0, checksum };
                Self::of_portion(Portion::Blobs(vec![piece]).into(), false)
            }
            Kept::InFile(_) => {
                let origin = Origin::File { input: input.clone().into(), sent: 0, is_reading: false };
                Self { origin, window: Window::empty() }
            }
        })
    }

    pub fn grant(&mut self, credit: usize) {
        self.window.grant(credit);
    }

    /// Readies what comes next. Returns false if all has been sent.
    pub fn advance(&mut self, results: &Results) -> bool {
        match &mut self.origin {
            Origin::Store(stored) => {
                stored.refill(results);
                !stored.feed.is_empty()
            }
            Origin::File { input, sent, .. } => *sent < input.size,
        }
    }

    /// Nothing while it waits for credit, or for a read.
    pub fn next_read(&mut self, attempt: AttemptId, Results { spec, folder, .. }: &Results) -> Option<Effect> {
        match &mut self.origin {
            _ if !self.window.is_open() => None,
            Origin::Store(Stored { feed, .. }) => {
                Some(Effect::Read { reader: Reader::Task(attempt), extents: feed.next_read()?, folder: folder.clone() })
            }
            Origin::File { is_reading: true, .. } => None,
            Origin::File { input, sent, is_reading } => {
                *is_reading = true;
                let (spec, folder, input) = (spec.clone(), folder.clone(), input.clone());
                Some(Effect::ReadPiece { attempt, spec, folder, input, from: *sent })
            }
        }
    }

    /// Returns the bytes to send, which may be none.
    pub fn on_read(&mut self, read: Result<Vec<u8>, String>) -> Result<Vec<u8>, ReadError> {
        let bytes = match &mut self.origin {
            Origin::Store(stored) => stored.feed.on_read(read)?,
            Origin::File { sent, is_reading, .. } => {
                let bytes = read.map_err(ReadError::Unreadable)?;
                if bytes.is_empty() {
                    return Err(ReadError::Damaged);
                }
                (*sent, *is_reading) = (*sent + bytes.len() as u64, false);
                bytes
            }
        };
        self.window.spend(bytes.len());
        Ok(bytes)
    }
}
