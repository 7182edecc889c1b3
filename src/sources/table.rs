//! `--table`: a CSV or TSV file, however a spreadsheet has saved it.

use std::io::{self, Read};

use csv::StringRecord;

use super::lines::decoded;
use crate::messages::mapreduce::Input;
use crate::work::read_up_to;

const LARGEST: u64 = 256 << 20;
const DELIMITERS: [u8; 3] = *b",;\t";
/// Follows the last row. If it does not come back as a row of its own, a quote was left open.
const END: &str = "\0";

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {0} is not UTF-8 text; save it as \"CSV UTF-8\"")]
    NotText(usize),
    #[error("it is empty, and needs at least a header")]
    Empty,
    #[error("a quote in the row at line {0} is not closed")]
    OpenQuote(u64),
    #[error("the row at line {line} has {cells} cells, and the first, which must be the header, has {}: {}", .header.len(), .header.join(", "))]
    Ragged { line: u64, cells: usize, header: Vec<String> },
    #[error("two of its columns are called \"{0}\"")]
    Doubled(String),
    #[error(
        "line {0} has {1}, which may be a number with a decimal comma; write it with a point or, if it is meant so, put it in quotes"
    )]
    DecimalComma(u64, String),
    #[error("both {0:?} and {1:?} could be what divides its columns; put the header's names in quotes")]
    Ambiguous(char, char),
}

#[derive(Debug, PartialEq)]
pub struct Table {
    pub names: Vec<String>,
    pub rows: Vec<Input>,
}

impl Table {
    pub fn read(file: impl Read + 'static) -> Result<Self, TableError> {
        let bytes = read_up_to(LARGEST, decoded(file))?;
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).split(END).next().unwrap_or_default();
        if text.len() < bytes.len() {
            return Err(TableError::NotText(1 + text.matches('\n').count()));
        }
        let text = format!("{}\n{END}", text.replace("\r\n", "\n").replace('\r', "\n"));
        // Excel reads, and some programs write, a first line that names the delimiter.
        if let [b's', b'e', b'p', b'=', delimiter, b'\n', ..] = *text.as_bytes() {
            return Self::parse(&text[5..], delimiter);
        }

        let width = |delimiter: &u8| records(&text, *delimiter).next().map_or(0, |(_, header)| header.len());
        let mut candidates = Vec::from_iter(DELIMITERS.into_iter().filter(|delimiter| width(delimiter) > 1));
        candidates.sort_by_key(|delimiter| std::cmp::Reverse(width(delimiter)));
        // Under a title, the rows show what divides them. One column may have a semicolon here and there.
        let divides_rows = |&delimiter: &u8| {
            let divided = Vec::from_iter(records(&text, delimiter).map(|(_, row)| row.len() > 1));
            2 * divided.iter().filter(|&&is_divided| is_divided).count() >= divided.len().max(3)
                || (delimiter == b'\t' && divided.contains(&true))
        };
        let first = candidates.first().copied().or_else(|| DELIMITERS.into_iter().find(divides_rows)).unwrap_or(b',');
        let mut sound =
            candidates.iter().filter_map(|&delimiter| Some((delimiter, Self::parse(&text, delimiter).ok()?)));
        match (sound.next(), sound.next()) {
            (Some((one, _)), Some((other, _))) if width(&one) == width(&other) => {
                Err(TableError::Ambiguous(one.into(), other.into()))
            }
            (Some((_, table)), _) => Ok(table),
            (None, _) => Self::parse(&text, first),
        }
    }

    fn parse(text: &str, delimiter: u8) -> Result<Self, TableError> {
        let mut records = records(text, delimiter);
        let (_, header) = records.next().filter(|(_, header)| &header[0] != END).ok_or(TableError::Empty)?;
        // Whoever puts spaces round the names has put them round the values too.
        let is_padded = header.iter().any(|name| name.trim() != name)
            && header.iter().skip(1).all(|name| name.is_empty() || name.starts_with(' '));
        let mut names = Vec::from_iter(header.iter().map(|name| unpadded(name).to_owned()));
        // A spreadsheet also saves the empty columns that were once used.
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        let mut seen = foldhash::HashSet::default();
        if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(TableError::Doubled(name.clone()));
        }

        let (mut rows, mut last_line) = (Vec::new(), 1);
        for (line, record) in records {
            if record.len() == 1 && &record[0] == END {
                return Ok(Self { names, rows });
            }
            last_line = line;
            if record.iter().any(|cell| cell.contains(END)) {
                break;
            } else if record.len() < names.len() || record.iter().skip(names.len()).any(|cell| !cell.trim().is_empty())
            {
                return Err(TableError::Ragged { line, cells: record.len(), header: names });
            }
            let cells = Vec::from_iter(
                record.iter().take(names.len()).map(|cell| if is_padded { unpadded(cell) } else { cell }),
            );
            let written = || {
                text[record.position().map_or(0, |at| at.byte() as usize)..]
                    .trim_start()
                    .lines()
                    .next()
                    .unwrap_or_default()
            };
            if let Some(cell) = cells.iter().find(|cell| {
                delimiter == b';' && has_decimal_comma(cell) && !written().contains(&format!("\"{cell}\""))
            }) {
                return Err(TableError::DecimalComma(line, (*cell).into()));
            }
            rows.push(Input::of_values(cells.join("\0").into_bytes()));
        }
        Err(TableError::OpenQuote(last_line))
    }
}

/// The rows that have anything in them, each with its line.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows = reader.into_records().flatten().filter(|record| record.iter().any(|cell| !cell.trim().is_empty()));
    rows.map(move |record| {
        // The reader's position is before any empty lines that it skipped.
        let (byte, line) = record.position().map_or((0, 0), |at| (at.byte() as usize, at.line()));
        (line + text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count() as u64, record)
    })
}

/// After a space, the reader takes a quote for text.
fn unpadded(cell: &str) -> &str {
    let trimmed = cell.trim();
    trimmed
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .filter(|_| cell.starts_with(' '))
        .unwrap_or(trimmed)
}

fn has_decimal_comma(cell: &str) -> bool {
    cell.contains(',') && cell.replacen(',', ".", 1).parse::<f64>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl Into<Vec<u8>>) -> Result<Table, TableError> {
        Table::read(io::Cursor::new(bytes.into()))
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let clean = read("lr,note\n0.1,\"é, a\nb\"\n-2,\n").unwrap();
        assert_eq!(
            clean.rows.iter().map(|row| row.arguments.as_bytes()).collect::<Vec<_>>(),
            ["0.1\0é, a\nb".as_bytes(), b"-2\0"]
        );
        let tabs = "\u{feff}lr\tnote\r\n0.1\t\"é, a\r\nb\"\r\n-2\t\r\n";
        let saved = [
            "\u{feff}lr;note;;\r\n;;;\r\n0.1;\"é, a\r\nb\";;\r\n\r\n-2;;;\r\n;;;\r\n".into(),
            "sep=;\n\"lr\";\"note\"\n\"0.1\";\"é, a\nb\"\n-2;\"\"".into(),
            "\n,\nlr,note\r0.1,\"é, a\rb\"\r-2,\r".into(),
            Vec::from_iter(tabs.encode_utf16().flat_map(u16::to_le_bytes)),
        ];
        for bytes in saved {
            assert_eq!(read(bytes).unwrap(), clean);
        }
        assert_eq!(read("a, b\n1, \"x\"\n").unwrap(), read("a,b\n1,x\n").unwrap());
        assert_eq!(read("gpus;n\n\"0,1\";2\n").unwrap().rows[0].arguments.as_bytes(), b"0,1\x002");
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_cause() {
        let causes: [(&[u8], _); 11] = [
            (b"", "it is empty"),
            (b"a,b\n1,2\n\n3\n", "line 4 has 1 cells, and the first, which must be the header, has 2: a, b"),
            (b"My sweep\na,b\n1,2\n", "line 2 has 2 cells"),
            (b"a,b\n1,\"2\n3,4\n", "line 2 is not closed"),
            (b"My sweep\na;b\n1;2\n", "line 2 has 2 cells"),
            (b"# Made today\n# by hand\na\tb\n", "line 3 has 2 cells"),
            (b"a,a\n1,2\n", "are called \"a\""),
            (b"a;b\n0,1;2\n", "decimal comma"),
            (b"a,b\n1,caf\xe9\n", "line 2 is not UTF-8"),
            (b"PK\x03\x04\0\0", "line 1 is not UTF-8"),
            (b"a,b;c\nx,y;z\n", "could be what divides"),
        ];
        for (bytes, cause) in causes {
            let error = read(bytes).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
