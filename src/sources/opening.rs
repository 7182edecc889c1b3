//! Reads the start of an input whose rows are to be scored: what form it has, and whether it has the columns.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use bstr::ByteSlice;
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::rewritten::{CarriageReturns, JsonValues, has_carriage_returns};
use crate::messages::mapreduce::CHUNK;
use crate::work::cells::write_inert;
use crate::work::packing::{inner_extension, is_named_json};
use crate::work::piece::Form;
use crate::work::rows::objects::Fields;
use crate::work::rows::table::{Header, Passage, TableReader};
use crate::work::rows::{
    BYTE_ORDER_MARK, LINE_COLUMNS, LONGEST_ROW, Names, RowError, RowJob, Shape, TableShape, unmarked,
};
use crate::work::sentiment::{Analysis, refuse_json, sniff};

/// How much of an input is looked at, up to the end of a line.
const HEAD: u64 = 256 << 10;
/// The header must be among this many rows, and each named key in one of this many objects.
const FIRST_ROWS: usize = 10;
const FIRST_OBJECTS: usize = 1000;

pub type Stream = Box<dyn BufRead + Send>;

/// Which rows to score, and how to write them.
#[derive(Clone, Debug, Default)]
pub struct RowOptions {
    /// The column, or the key, that has the text. Without one, each line of a text is a row.
    pub column: Option<String>,
    /// The columns that pass. None stands for all.
    pub keep: Vec<String>,
    /// By default, the first input's own.
    pub format: Option<RowFormat>,
}

/// A format for scored rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowFormat {
    /// With commas.
    Csv,
    /// An object on each line.
    JsonLines,
    /// One array of objects.
    JsonArray,
}

/// An input, from its start, as UTF-8 with a row on each line.
pub struct Opened {
    pub stream: Stream,
    /// Whether those are its own bytes.
    pub is_verbatim: bool,
    pub form: Form,
    /// Its first lines.
    head: Vec<u8>,
    /// How much of them is the header, with any rows above it.
    pub header: usize,
    pub skipped_rows: usize,
}

fn refusal(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn of_input(error: RowError) -> io::Error {
    refusal(format!("it {error}"))
}

impl Opened {
    pub fn new(name: &Path, stream: Stream, analysis: &Analysis, column: Option<&str>) -> io::Result<Self> {
        let mut opened =
            Self { stream, is_verbatim: true, form: Form::Lines, head: Vec::new(), header: 0, skipped_rows: 0 };
        opened.look()?;
        let encoding = sniff(&opened.head, analysis.encoding).map_err(refusal)?;
        if encoding != UTF_8 {
            opened.rewrite(|stream| {
                DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(stream)
            })?;
        }
        if has_carriage_returns(opened.head.trim_ascii(), column.is_some()) {
            opened.rewrite(CarriageReturns)?;
        }
        let extension = inner_extension(name).unwrap_or_default().to_string_lossy().to_lowercase();
        let Some(column) = column else { return refuse_json(name).map(|()| opened).map_err(refusal) };
        let text = unmarked(&opened.head).trim_ascii_start();
        let second = text.get(1..).and_then(|rest| rest.trim_ascii_start().first());
        let looks_like_json =
            matches!((text.first(), second), (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')));
        if !is_named_json(name) && (!looks_like_json || ["csv", "tsv"].contains(&&extension[..])) {
            return opened.find_header(column).map(|()| opened);
        }
        let is_array = text.starts_with(b"[");
        let spans_lines = ByteSlice::lines(text).next().is_some_and(|line| !line.trim_ascii_end().ends_with(b"}"))
            && extension == "json";
        opened.form = if is_array || spans_lines { Form::JsonValues } else { Form::JsonLines };
        if opened.form == Form::JsonValues {
            let without_mark =
                |stream| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
            opened.rewrite(|stream| JsonValues::new(without_mark(stream), is_array))?;
        }
        Ok(opened)
    }

    fn look(&mut self) -> io::Result<()> {
        let (mut stream, mut head) = (std::mem::replace(&mut self.stream, Box::new(io::empty())), Vec::new());
        (&mut stream).take(HEAD).read_to_end(&mut head)?;
        (&mut stream).take(LONGEST_ROW).read_until(b'\n', &mut head)?;
        (self.head, self.stream) = (head.clone(), Box::new(Cursor::new(head).chain(stream)));
        Ok(())
    }

    fn rewrite<R: Read + Send + 'static>(&mut self, wrap: impl FnOnce(Stream) -> R) -> io::Result<()> {
        let stream = std::mem::replace(&mut self.stream, Box::new(io::empty()));
        (self.stream, self.is_verbatim) = (Box::new(BufReader::with_capacity(CHUNK, wrap(stream))), false);
        self.look()
    }

    /// The header is the first row that has the column, and more cells than any row above it.
    fn find_header(&mut self, column: &str) -> io::Result<()> {
        let rows = |delimiter| Header::candidates(&self.head, delimiter).take(FIRST_ROWS).enumerate();
        let mut candidates = Vec::new();
        for delimiter in [None, Some(b','), Some(b';'), Some(b'\t')] {
            let mut widest = 0;
            for (above, row) in rows(delimiter) {
                // A spreadsheet pads a title with empty cells.
                let width = row.names.0.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
                if width > widest && delimiter.is_none_or(|_| row.cells.len() > 1) {
                    candidates.push((above, row));
                }
                widest = widest.max(width);
            }
        }
        let has_column = |row: &Header| !matches!(row.names.find(column), Err(RowError::Missing(..)));
        let mut found = Vec::from_iter(candidates.iter().filter(|(_, row)| has_column(row)));
        found.sort_by_key(|(_, row)| (row.end, std::cmp::Reverse(row.cells.len())));
        let (skipped, header) = match found[..] {
            // A title may be the column's name. If so, the rows below the true header are as wide as it is.
            [(_, first), wider @ (_, second), ..] if first.delimiter.is_none() && self.is_regular(second) => wider,
            [first, ..] => first,
            [] => {
                let likeliest = candidates
                    .iter()
                    .rev()
                    .max_by_key(|(above, row)| (row.cells.len() > 1, usize::MAX - above, row.cells.len()));
                return Err(likeliest.map_or_else(
                    || refusal("it has no header"),
                    |(_, row)| of_input(RowError::Missing(column.into(), row.names.clone())),
                ));
            }
        };
        (self.form, self.header, self.skipped_rows) = (Form::Table(header.delimiter), header.end, *skipped);
        Ok(())
    }

    fn is_regular(&self, header: &Header) -> bool {
        let mut rows = Header::candidates(&self.head[header.end..], header.delimiter).take(FIRST_ROWS).peekable();
        rows.peek().is_some() && rows.all(|row| row.cells.len() == header.cells.len())
    }

    fn table_header(&self) -> Option<Header<'_>> {
        let Form::Table(delimiter) = self.form else { return None };
        Header::candidates(&self.head[..self.header], delimiter).last()
    }

    /// The keys of its first objects, once each of `wanted` is known to be in one of them.
    fn keys<'a>(&self, wanted: impl Iterator<Item = &'a String>) -> io::Result<Names> {
        let (mut missing, mut names, mut seen) = (Vec::from_iter(wanted), Vec::new(), foldhash::HashSet::default());
        let (mut fields, mut count) = (Fields::default(), 0);
        let text = unmarked(&self.head).to_str_lossy();
        // A line that is broken is left for its task to report.
        for line in text.lines().take(FIRST_OBJECTS) {
            if fields.read(line).is_ok() {
                missing.retain(|name| fields.find(name) == Ok(None));
                names.extend(fields.names().filter(|name| seen.insert(name.clone())));
                count += 1;
            }
        }
        match missing.first().filter(|_| count > 0) {
            Some(name) => Err(refusal(format!(
                "none of its first {count} objects has \"{name}\"; their keys are {}",
                Names(names)
            ))),
            None => Ok(Names(names)),
        }
    }

    /// The job whose first input this is.
    pub fn job(&self, analysis: Analysis, RowOptions { column, keep, format }: RowOptions) -> io::Result<RowJob> {
        let shape = match (format, self.form) {
            (Some(RowFormat::JsonLines), _) | (None, Form::JsonLines) => Shape::JsonLines,
            (Some(RowFormat::JsonArray), _) | (None, Form::JsonValues) => Shape::JsonArray,
            (_, Form::Table(delimiter)) => Shape::Table(self.own_shape(&keep, delimiter.filter(|_| format.is_none()))?),
            (_, Form::Lines) => {
                let places = Names(LINE_COLUMNS.map(String::from).into()).kept(&keep).map_err(of_input)?;
                Shape::Table(new_shape(places.into_iter().map(|place| LINE_COLUMNS[place].into()).collect()))
            }
            _ if keep.is_empty() => Shape::Table(new_shape(self.keys(column.iter())?.0)),
            _ => Shape::Table(new_shape(keep.clone())),
        };
        let job = RowJob { analysis, column, keep, shape };
        match job
            .keep
            .iter()
            .enumerate()
            .find(|&(place, name)| job.keep[..place].contains(name) || job.added().contains(&&name[..]))
        {
            Some((_, name)) => Err(refusal(format!("with that --keep, the result would have \"{name}\" twice"))),
            None => Ok(job),
        }
    }

    fn own_shape(&self, keep: &[String], delimiter: Option<u8>) -> io::Result<TableShape> {
        let (header, delimiter) =
            (self.table_header().ok_or_else(|| refusal("it has no header"))?, delimiter.unwrap_or(b','));
        let places = header.names.kept(keep).map_err(of_input)?;
        let mut written = if self.head.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.to_vec() } else { Vec::new() };
        let cells = places.iter().map(|&place| header.cells[place]);
        Passage::between(header.delimiter, delimiter).write(&mut written, cells).map_err(of_input)?;
        let names = places.iter().map(|&place| header.names.0[place].clone()).collect();
        Ok(TableShape {
            names,
            header: written.into(),
            delimiter,
            has_crlf: self.head[..self.header].ends_with(b"\r\n"),
        })
    }

    /// Fails if its rows cannot be part of this job's result.
    pub fn check(&self, job: &RowJob) -> io::Result<()> {
        match (self.table_header(), self.form) {
            (Some(header), _) => TableReader::new(header, job).map(drop).map_err(of_input),
            (None, Form::Lines) => {
                Names(LINE_COLUMNS.map(String::from).into()).passing(job).map(drop).map_err(of_input)
            }
            (None, _) => match (self.keys(job.column.iter().chain(&job.keep))?, &job.shape) {
                (names, Shape::Table(table))
                    if job.keep.is_empty() && names.0.iter().any(|it| !table.names.contains(it)) =>
                {
                    Err(of_input(RowError::OtherColumns(names, Names(table.names.clone()))))
                }
                (names, _) => {
                    match names.0.into_iter().find(|name| job.keep.is_empty() && job.added().contains(&&name[..])) {
                        Some(name) => Err(of_input(RowError::Taken(name))),
                        None => Ok(()),
                    }
                }
            },
        }
    }
}

/// For CSV that is made from another format.
fn new_shape(names: Vec<String>) -> TableShape {
    let mut header = Vec::new();
    for name in &names {
        write_inert(&mut header, name.as_bytes());
        header.push(b',');
    }
    TableShape { names, header: header.into(), delimiter: b',', has_crlf: false }
}
