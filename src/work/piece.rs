//! A piece of a large input.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};
use serde::{Deserialize, Serialize};

use super::process::Pour;

/// How many bytes at each end of a piece show that its file is as it was.
const SEAM: u64 = 64;

/// Its task reads the input's first `header` bytes, and then `length` from `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub header: u64,
    pub offset: u64,
    pub length: u64,
    pub kept: Kept,
    /// If its rows are to be scored.
    pub rows: Option<RowPlace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowPlace {
    pub form: Form,
    pub lines_before: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// With its delimiter, unless it has one column.
    Table(Option<u8>),
    JsonLines,
    /// An array's, which have been put on a line each.
    JsonValues,
    Lines,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kept {
    /// With the checksum of its ends. So a log may grow meanwhile, but no row is cut in two after an edit.
    InFile(u32),
    /// The server has it, with its header and this checksum.
    Stored(u32),
}

impl Piece {
    pub fn size(&self) -> u64 {
        self.header.saturating_add(self.length)
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.length)
    }
}

pub fn seam(file: &File, Range { start, end }: Range<u64>) -> io::Result<u32> {
    let (mut hasher, mut bytes) = (crc32fast::Hasher::new(), [0; SEAM as usize]);
    for from in [start.saturating_sub(1), end.saturating_sub(SEAM).max(start)] {
        let bytes = &mut bytes[..(end - from).min(SEAM) as usize];
        file.read_exact_at(bytes, from)?;
        hasher.update(bytes);
    }
    Ok(hasher.finalize())
}

fn changed() -> io::Error {
    io::Error::other("the file has changed since it was cut into pieces; start the job again")
}

/// Reads a piece where it lies.
pub struct PieceReader {
    file: File,
    /// What is left of the header, and of the rest.
    ranges: [Range<u64>; 2],
}

impl PieceReader {
    pub fn open(file: File, piece: &Piece) -> io::Result<Self> {
        match seam(&file, piece.range()) {
            Ok(seam) if Kept::InFile(seam) == piece.kept => Ok(Self { file, ranges: [0..piece.header, piece.range()] }),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Err(changed()),
        }
    }

    pub fn skip(&mut self, mut length: u64) {
        for range in &mut self.ranges {
            let skipped = length.min(range.end - range.start);
            (range.start, length) = (range.start + skipped, length - skipped);
        }
    }

    /// `take` is given an offset and the most that it may take from there.
    fn next(&mut self, take: impl FnOnce(&File, u64, usize) -> io::Result<usize>) -> io::Result<usize> {
        let Some(range) = self.ranges.iter_mut().find(|range| !range.is_empty()) else { return Ok(0) };
        let taken = take(&self.file, range.start, (range.end - range.start).min(1 << 30) as usize)?;
        range.start += taken as u64;
        if taken == 0 { Err(changed()) } else { Ok(taken) }
    }
}

impl Read for PieceReader {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let room = to.len();
        if room == 0 { Ok(0) } else { self.next(|file, offset, most| file.read_at(&mut to[..most.min(room)], offset)) }
    }
}

/// The pipe is lent the file's own pages, so the only copy is the one that the command makes.
impl Pour for PieceReader {
    fn pour(&mut self, mut pipe: &File) -> io::Result<usize> {
        self.next(|file, mut offset, most| {
            match splice(file, Some(&mut offset), pipe, None, most, SpliceFlags::NONBLOCK) {
                // Not every file system can do that.
                Err(Errno::INVAL) => {
                    let mut bytes = vec![0; most.min(1 << 16)];
                    let read = file.read_at(&mut bytes, offset)?;
                    pipe.write(&bytes[..read])
                }
                spliced => Ok(spliced?),
            }
        })
    }
}
