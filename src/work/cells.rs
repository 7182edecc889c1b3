//! The cells of a table's row, read where they lie, so that they can be passed on unchanged.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;

/// Most readers would take the rows after such a quote for part of its cell.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("has a quote that is not closed; put the cell in quotes, and double each quote inside it")]
pub struct OpenQuote;

pub struct Cells {
    /// Nothing for a table of one column.
    delimiter: Option<u8>,
    ranges: Vec<Range<usize>>,
}

impl Cells {
    pub fn new(delimiter: Option<u8>) -> Self {
        Self { delimiter, ranges: Vec::new() }
    }

    /// Reads the row that these bytes start with. Returns its length, with its line end.
    pub fn read(&mut self, bytes: &[u8]) -> Result<usize, OpenQuote> {
        self.ranges.clear();
        let mut start = 0;
        loop {
            let quoted = if bytes.get(start) == Some(&b'"') { after_quotes(bytes, start)? } else { start };
            let rest = memchr::memchr2(self.delimiter.unwrap_or(b'\n'), b'\n', &bytes[quoted..]);
            let next = rest.map_or(bytes.len(), |length| quoted + length);
            let is_last = bytes.get(next).is_none_or(|&byte| byte == b'\n');
            let end = next - usize::from(is_last && bytes[quoted..next].ends_with(b"\r"));
            // `"Great" film` is harmless. But across lines, the closing quote is most likely another row's.
            if end > quoted && quoted > start && bytes[start..quoted].contains(&b'\n') {
                return Err(OpenQuote);
            }
            self.ranges.push(start..end);
            if is_last {
                return Ok(bytes.len().min(next + 1));
            }
            start = next + 1;
        }
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// As they are written in the bytes that were read.
    pub fn iter<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.ranges.iter().map(|range| &bytes[range.clone()])
    }

    /// Whether the row that was read is no row at all.
    pub fn is_blank(&self, bytes: &[u8]) -> bool {
        matches!(&self.ranges[..], [only] if bytes[only.clone()].trim_ascii().is_empty())
    }
}

fn after_quotes(bytes: &[u8], opening: usize) -> Result<usize, OpenQuote> {
    let mut at = opening;
    while bytes.get(at) == Some(&b'"') {
        at += memchr::memchr(b'"', &bytes[at + 1..]).ok_or(OpenQuote)? + 2;
    }
    Ok(at)
}

/// A cell's text.
#[inline]
pub fn unquoted(cell: &[u8]) -> Cow<'_, [u8]> {
    let Some(end) = cell.starts_with(b"\"").then(|| after_quotes(cell, 0).ok()).flatten() else { return cell.into() };
    match (&cell[1..end - 1], &cell[end..]) {
        (inside, []) if memchr::memchr(b'"', inside).is_none() => inside.into(),
        (inside, rest) => [&inside.replace(b"\"\"", b"\""), rest].concat().into(),
    }
}

/// Whether a spreadsheet would compute it.
pub fn is_formula(text: &[u8]) -> bool {
    let is_number = || text.to_str().is_ok_and(|text| text.parse::<f64>().is_ok_and(f64::is_finite));
    matches!(text.trim_start_with(char::is_whitespace).first(), Some(b'=' | b'+' | b'-' | b'@')) && !is_number()
}

/// A cell with a semicolon or a tab is always quoted: a spreadsheet may split it there, and could find a formula in
/// the second half.
pub fn write_cell(to: &mut Vec<u8>, prefix: &str, text: &[u8]) {
    if memchr::memchr3(b',', b';', b'"', text).is_none() && memchr::memchr3(b'\n', b'\r', b'\t', text).is_none() {
        to.extend(prefix.as_bytes());
        return to.extend(text);
    }
    to.push(b'"');
    to.extend(prefix.as_bytes());
    text.replace_into(b"\"", b"\"\"", to);
    to.push(b'"');
}

/// Writes it so that a spreadsheet takes it for text, or a number.
pub fn write_inert(to: &mut Vec<u8>, text: &[u8]) {
    write_cell(to, if is_formula(text) { "'" } else { "" }, text);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_row_that_is_not_refused_has_the_cells_that_the_csv_crate_finds(row in "a(a|,|\"|\"\"|\n|\r\n| ){0,20}") {
            let (bytes, mut cells) = (row.as_bytes(), Cells::new(Some(b',')));
            let theirs = csv::ReaderBuilder::new().has_headers(false).from_reader(bytes).into_byte_records().next();
            if cells.read(bytes).is_ok() {
                prop_assert_eq!(theirs.unwrap().unwrap(), Vec::from_iter(cells.iter(bytes).map(unquoted)));
            }
        }

        #[test]
        fn any_text_reads_back(text: Vec<u8>) {
            let (mut row, mut cells) = (Vec::new(), Cells::new(Some(b',')));
            write_cell(&mut row, "", &text);
            prop_assert_eq!(cells.read(&row), Ok(row.len()));
            prop_assert_eq!(Vec::from_iter(cells.iter(&row).map(unquoted)), [text]);
        }
    }
}
