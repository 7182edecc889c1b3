//! Reads the rows of CSV and its kin.

use bstr::ByteSlice;

use super::error::{Names, RowError};
use super::job::{RowJob, Shape, TableShape};
use super::lines::unmarked;
use super::output::{json_key, write_json_text};
use crate::work::cells::{Cells, unquoted, write_cell, write_inert};
use crate::work::sentiment::Texts;

/// A row, taken for a header.
pub struct Header<'a> {
    pub delimiter: Option<u8>,
    /// As they are written.
    pub cells: Vec<&'a [u8]>,
    pub names: Names,
    /// Where it ends, with its line end.
    pub end: usize,
}

impl<'a> Header<'a> {
    /// Each row that is not blank, until one cannot be read.
    pub fn candidates(bytes: &'a [u8], delimiter: Option<u8>) -> impl Iterator<Item = Self> {
        let (mut reader, mut end) = (Cells::new(delimiter), bytes.len() - unmarked(bytes).len());
        std::iter::from_fn(move || {
            loop {
                let row = Some(&bytes[end..]).filter(|rest| !rest.is_empty())?;
                end += reader.read(row).ok()?;
                if !reader.is_blank(row) {
                    let cells = Vec::from_iter(reader.iter(row));
                    let names =
                        cells.iter().map(|cell| unquoted(cell.trim_ascii()).to_str_lossy().trim().into()).collect();
                    return Some(Self { delimiter, cells, names: Names(names), end });
                }
            }
        })
    }
}

impl Names {
    /// The letter case counts only if it must.
    pub fn find(&self, name: &str) -> Result<usize, RowError> {
        let places =
            |is_same: &dyn Fn(&str) -> bool| Vec::from_iter((0..self.0.len()).filter(|&it| is_same(&self.0[it])));
        let exact = places(&|other| other == name.trim());
        match if exact.is_empty() { places(&|other| unicase::eq(other, name.trim())) } else { exact }[..] {
            [place] => Ok(place),
            [] => Err(RowError::Missing(name.into(), self.clone())),
            _ => Err(RowError::Doubled(name.into(), self.clone())),
        }
    }

    /// The places of the columns that `--keep` lets pass.
    pub fn kept(&self, keep: &[String]) -> Result<Vec<usize>, RowError> {
        if keep.is_empty() {
            Ok((0..self.0.len()).collect())
        } else {
            keep.iter().map(|name| self.find(name)).collect()
        }
    }

    /// The same, in the result's order.
    pub fn passing(&self, job: &RowJob) -> Result<Vec<usize>, RowError> {
        let mut places = self.kept(&job.keep)?;
        let names = || places.iter().map(|&place| &self.0[place]);
        if let Some(name) = names().find(|name| job.added().contains(&&name[..])) {
            return Err(RowError::Taken(name.clone()));
        }
        let mut seen = foldhash::HashSet::default();
        match (&job.shape, names().find(|&name| !seen.insert(name))) {
            (Shape::Table(table), _) if job.keep.is_empty() && table.names != self.0 => {
                let other = || RowError::OtherColumns(self.clone(), Names(table.names.clone()));
                places = self.kept(&table.names).ok().filter(|found| found.len() == self.0.len()).ok_or_else(other)?;
            }
            (Shape::JsonLines | Shape::JsonArray, Some(name)) => {
                return Err(RowError::Doubled(name.clone(), self.clone()));
            }
            _ => {}
        }
        Ok(places)
    }
}

/// How a table's cells get into the result.
pub enum Passage {
    /// Just as they are written, with this delimiter.
    Unchanged(u8),
    /// They were alone in their rows, so they may need quotes now.
    Quoted(u8),
    Moved(u8),
    /// Each after its key.
    Json(Vec<Vec<u8>>),
}

impl Passage {
    pub fn between(from: Option<u8>, to: u8) -> Self {
        match from {
            None => Self::Quoted(to),
            Some(from) if from == to => Self::Unchanged(to),
            Some(_) => Self::Moved(to),
        }
    }

    pub fn write<'a>(&self, to: &mut Vec<u8>, cells: impl Iterator<Item = &'a [u8]>) -> Result<(), RowError> {
        if let Self::Json(_) = self {
            to.push(b'{');
        }
        for (place, cell) in cells.enumerate() {
            match self {
                Self::Unchanged(_) => to.extend(cell),
                Self::Quoted(_) => write_cell(to, "", &unquoted(cell)),
                Self::Moved(_) => write_inert(to, &unquoted(cell)),
                Self::Json(keys) => {
                    to.extend(&keys[place]);
                    write_json_text(to, &unquoted(cell))?;
                }
            }
            to.push(match *self {
                Self::Unchanged(delimiter) | Self::Quoted(delimiter) | Self::Moved(delimiter) => delimiter,
                Self::Json(_) => b',',
            });
        }
        Ok(())
    }
}

pub struct TableReader {
    cells: Cells,
    names: Names,
    text: usize,
    passing: Vec<usize>,
    passage: Passage,
    /// All the cells pass unchanged, in their order.
    is_copied: bool,
    /// Such tables are often written with no regard for quotes.
    has_tabs: bool,
}

impl TableReader {
    pub fn new(Header { delimiter, names, .. }: Header, job: &RowJob) -> Result<Self, RowError> {
        let (text, passing) = (names.find(job.column.as_deref().unwrap_or_default())?, names.passing(job)?);
        let passage = match job.shape {
            Shape::Table(TableShape { delimiter: to, .. }) => Passage::between(delimiter, to),
            _ => Passage::Json(passing.iter().map(|&place| json_key(&names.0[place])).collect()),
        };
        let is_copied = matches!(passage, Passage::Unchanged(_)) && passing.iter().copied().eq(0..names.0.len());
        Ok(Self {
            cells: Cells::new(delimiter),
            names,
            text,
            passing,
            passage,
            is_copied,
            has_tabs: delimiter == Some(b'\t'),
        })
    }

    /// Why the row that was just read may not be what its author meant. pandas would read it as we do.
    #[inline]
    pub fn doubt(&self, row: &[u8], is_last: bool) -> Option<&'static str> {
        let width = self.names.0.len();
        if width == 1 && !is_last && self.cells.is_blank(row) {
            return Some("is blank, and is skipped, as others may be; an empty cell is written \"\"");
        }
        let is_full = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == width;
        (self.has_tabs && row.trim_ascii_end().find_byte(b'\n').is_some() && row.lines().all(is_full))
            .then_some("has quotes around what look like other rows, which are read as its text; if they are rows, quote their cells")
    }

    /// Takes the row that `bytes` start with, unless it is blank. Returns its length.
    pub fn read(&mut self, bytes: &[u8], passed: &mut Vec<u8>, texts: &mut Texts) -> Result<usize, RowError> {
        let (length, ranges, width) = (self.cells.read(bytes)?, self.cells.ranges(), self.names.0.len());
        if self.cells.is_blank(bytes) {
            return Ok(length);
        }
        // Some programs end every row but the header with a delimiter.
        if ranges.len() < width || ranges[width..].iter().any(|extra| !extra.is_empty()) {
            return Err(RowError::Ragged(ranges.len(), self.names.clone()));
        }
        let cell = |place: usize| &bytes[ranges[place].clone()];
        match self.is_copied {
            true => self.passage.write(passed, [&bytes[..ranges[width - 1].end]].into_iter()),
            false => self.passage.write(passed, self.passing.iter().map(|&place| cell(place))),
        }?;
        texts.push(&unquoted(cell(self.text)));
        Ok(length)
    }
}
