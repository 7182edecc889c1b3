//! Reads blobs back from the store, a chunk at a time, and checks them.

use std::collections::VecDeque;

use crate::messages::mapreduce::{CHUNK, Checksum};
use crate::store::records::{Blob, Extent};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("a stored result has been changed or damaged")]
    Damaged,
    #[error("{0}")]
    Unreadable(String),
}

#[derive(Default)]
pub struct Feed {
    /// Each with whether its first line is to be left out, and has yet to be passed.
    blobs: VecDeque<(Blob, bool)>,
    /// Of the part of the first blob that has been read.
    so_far: Checksum,
    /// The length of the read that is under way.
    reading: Option<usize>,
    is_mid_line: bool,
}

impl Feed {
    pub fn push(&mut self, blob: Blob, without_first_line: bool) {
        if !blob.is_empty() {
            self.blobs.push_back((blob, without_first_line));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.blobs.is_empty()
    }

    /// Nothing if a read is under way, or there is nothing to read.
    pub fn next_read(&mut self) -> Option<Vec<Extent>> {
        if self.reading.is_some() || self.is_empty() {
            return None;
        }
        let (mut extents, mut room, mut passed) = (Vec::<Extent>::new(), CHUNK, self.so_far.length);
        for (blob, _) in &self.blobs {
            let (offset, length) = (blob.offset + passed, (blob.checksum.length - passed).min(room as u64) as usize);
            match extents.last_mut() {
                Some(last) if last.file == blob.file && last.offset + last.length as u64 == offset => {
                    last.length += length
                }
                _ => extents.push(Extent { file: blob.file, offset, length }),
            }
            (room, passed) = (room - length, 0);
            if room == 0 {
                break;
            }
        }
        self.reading = Some(CHUNK - room);
        Some(extents)
    }

    /// A blob of more than a chunk is known to be sound only with its last.
    pub fn on_read(&mut self, read: Result<Vec<u8>, String>) -> Result<Vec<u8>, ReadError> {
        let expected = self.reading.take();
        let mut bytes = read.map_err(ReadError::Unreadable)?;
        if expected != Some(bytes.len()) {
            return Err(ReadError::Damaged);
        }
        let (mut start, mut kept) = (0, 0);
        while let Some((blob, skips)) = self.blobs.front_mut().filter(|_| start < bytes.len()) {
            let end = start + (blob.checksum.length - self.so_far.length).min((bytes.len() - start) as u64) as usize;
            self.so_far.add(&bytes[start..end]);
            if *skips {
                let newline = memchr::memchr(b'\n', &bytes[start..end]);
                // The line's end is kept if the row before has none.
                (start, *skips) =
                    (newline.map_or(end, |at| start + at + usize::from(!self.is_mid_line)), newline.is_none());
            }
            self.is_mid_line = bytes[start..end].last().map_or(self.is_mid_line, |&last| last != b'\n');
            if kept < start {
                bytes.copy_within(start..end, kept);
            }
            (start, kept) = (end, kept + end - start);
            if self.so_far.length == blob.checksum.length {
                if std::mem::take(&mut self.so_far) != blob.checksum {
                    return Err(ReadError::Damaged);
                }
                self.blobs.pop_front();
            }
        }
        bytes.truncate(kept);
        Ok(bytes)
    }
}
