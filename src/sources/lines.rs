//! The lines of a user's stream, which may be anything: a device, a binary file, an endless pipe.

use std::io::{self, BufRead, Read};

use super::rewritten::{CarriageReturns, has_carriage_returns};
use crate::work::packing::{peek_line, peeked};

/// Far above a path of 4,096 bytes with every byte escaped. It includes the line's end.
const LONGEST_LINE: usize = 64 << 10;

/// Blank lines take no memory, but a command that skips them would read `/dev/zero` for ever.
const MOST_BLANK_IN_A_ROW: u64 = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum LineEnd {
    /// With or without a carriage return before it.
    Newline,
    Nul,
}

pub struct Line {
    /// The first is 1.
    pub number: u64,
    /// Without the line's end.
    pub bytes: Vec<u8>,
}

impl Line {
    pub fn is_blank(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("line {0} is past the limit of {limit} KiB", limit = LONGEST_LINE >> 10)]
    TooLong(u64),
    #[error("line {0} is past the limit of {MOST_BLANK_IN_A_ROW} blank lines in a row")]
    TooManyBlank(u64),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// An iterator that reads no further than the line that it returns. It is of no use after an error,
/// unless that is `WouldBlock`.
pub struct Lines<R> {
    pub stream: R,
    /// As much of the next line as has come.
    begun: Vec<u8>,
    end: LineEnd,
    number: u64,
    last_not_blank: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(stream: R, end: LineEnd) -> Self {
        Self { stream, begun: Vec::new(), end, number: 0, last_not_blank: 0 }
    }

    fn read(&mut self) -> Result<Option<Line>, LineError> {
        let end = match self.end {
            LineEnd::Newline => b'\n',
            LineEnd::Nul => 0,
        };
        self.stream.by_ref().take((LONGEST_LINE + 1 - self.begun.len()) as u64).read_until(end, &mut self.begun)?;
        let mut bytes = std::mem::take(&mut self.begun);
        let length = bytes.len();
        if length == 0 {
            return Ok(None);
        }
        self.number += 1;
        if length > LONGEST_LINE {
            return Err(LineError::TooLong(self.number));
        }
        bytes.pop_if(|last| *last == end);
        if self.end == LineEnd::Newline {
            bytes.pop_if(|last| *last == b'\r');
        }

        let line = Line { number: self.number, bytes };
        if !line.is_blank() {
            self.last_not_blank = line.number;
        }
        if line.number - self.last_not_blank > MOST_BLANK_IN_A_ROW {
            return Err(LineError::TooManyBlank(line.number));
        }
        Ok(Some(line))
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = Result<Line, LineError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// As it is, unless a byte order mark says otherwise.
pub fn decoded(stream: impl io::Read + 'static) -> Box<dyn io::BufRead> {
    let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
    Box::new(io::BufReader::with_capacity(1 << 16, decoder))
}

/// For lines that can hold no carriage return: if those are their ends, they become newlines.
pub fn with_newlines(stream: Box<dyn BufRead>) -> io::Result<Box<dyn BufRead>> {
    let stream = peek_line(stream, LONGEST_LINE)?;
    let is_rewritten = has_carriage_returns(peeked(&stream).trim_ascii(), false);
    Ok(if is_rewritten { Box::new(io::BufReader::new(CarriageReturns(stream))) } else { Box::new(stream) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, end: LineEnd) -> Result<Vec<String>, LineError> {
        Lines::new(text.as_bytes(), end).map(|line| Ok(String::from_utf8(line?.bytes).unwrap())).collect()
    }

    #[test]
    fn a_carriage_return_is_part_of_the_end_only_before_a_newline() {
        assert_eq!(read("a\r\n\nb\rc\nd", LineEnd::Newline).unwrap(), ["a", "", "b\rc", "d"]);
        assert_eq!(read("a\r\0b\n\0", LineEnd::Nul).unwrap(), ["a\r", "b\n"]);
    }

    #[test]
    fn each_limit_can_be_reached_and_not_passed() {
        let longest = "x".repeat(LONGEST_LINE - 1) + "\n";
        assert_eq!(read(&longest.repeat(2), LineEnd::Newline).unwrap().len(), 2);
        assert!(matches!(read(&format!("{longest}x{longest}"), LineEnd::Newline), Err(LineError::TooLong(2))));

        let blanks = "\n".repeat(MOST_BLANK_IN_A_ROW as usize);
        assert!(read(&format!("{blanks}x\n{blanks}"), LineEnd::Newline).is_ok());
        assert!(matches!(read(&format!("{blanks} \n"), LineEnd::Newline), Err(LineError::TooManyBlank(_))));
    }
}
