//! Reads the lines of a text, as rows of a path, a number and the line.

use bstr::ByteSlice;

use super::error::{Names, RowError};
use super::job::{LINE_COLUMNS, RowJob, Shape};
use super::output::{json_key, write_json_text};
use crate::work::cells::write_inert;
use crate::work::path::BytePath;
use crate::work::sentiment::Texts;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct LineReader {
    path: String,
    number: u64,
    /// Each with its key, if the result is JSON.
    passing: Vec<(usize, Option<Vec<u8>>)>,
}

pub fn unmarked(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

pub fn lines_in(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// The line that these bytes start with, and its length with its end.
pub fn first_line(bytes: &[u8]) -> (&[u8], usize) {
    let length = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
    let line = bytes[..length].strip_suffix(b"\n").unwrap_or(&bytes[..length]);
    // Files that were joined with `cat` have marks in the middle.
    let line = unmarked(line);
    (line.strip_suffix(b"\r").unwrap_or(line), length)
}

impl LineReader {
    pub fn new(path: &BytePath, lines_before: u64, job: &RowJob) -> Result<Self, RowError> {
        let key = |place: usize| (!matches!(job.shape, Shape::Table(_))).then(|| json_key(LINE_COLUMNS[place]));
        let places = Names(LINE_COLUMNS.map(String::from).into()).passing(job)?;
        let passing = places.into_iter().map(|place| (place, key(place))).collect();
        Ok(Self { path: path.as_bytes().to_str_lossy().into(), number: lines_before, passing })
    }

    /// Takes the line that `bytes` start with. Returns its length.
    pub fn read(&mut self, bytes: &[u8], passed: &mut Vec<u8>, texts: &mut Texts) -> Result<usize, RowError> {
        let ((line, length), mut digits) = (first_line(bytes), itoa::Buffer::new());
        self.number += 1;
        if let [(_, Some(_)), ..] = self.passing[..] {
            passed.push(b'{');
        }
        for (place, key) in &self.passing {
            passed.extend(key.iter().flatten());
            match [Some(self.path.as_bytes()), None, Some(line)][*place] {
                None => passed.extend(digits.format(self.number).as_bytes()),
                Some(text) if key.is_some() => write_json_text(passed, text)?,
                Some(text) => write_inert(passed, text),
            }
            passed.push(b',');
        }
        texts.push(line);
        Ok(length)
    }
}
