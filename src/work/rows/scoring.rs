//! Scores the rows of one piece.

use std::io::Read;

use super::error::RowError;
use super::job::{LONGEST_ROW, RowJob};
use super::lines::{LineReader, lines_in};
use super::objects::ObjectReader;
use super::output::Ending;
use super::table::{Header, TableReader};
use crate::work::fault::Fault;
use crate::work::path::BytePath;
use crate::work::piece::{Form, Piece, RowPlace};
use crate::work::process::Outputs;
use crate::work::sentiment::{Scorer, Sentiment, Texts};

/// This much text is scored at a time, and its rows are still in the cache when they are written.
const BATCH: usize = 32 << 10;

pub struct RowScorer {
    job: RowJob,
    scorer: Scorer,
    ending: Ending,
}

/// Rows that have been read, and not yet scored.
#[derive(Default)]
struct Batch {
    /// What passes of each row, up to its end.
    passed: Vec<u8>,
    ends: Vec<usize>,
    texts: Texts,
    scored: Vec<Option<Sentiment>>,
    written: Vec<u8>,
}

/// A piece, in memory.
struct Rows<'a> {
    name: &'a BytePath,
    place: RowPlace,
    bytes: &'a [u8],
    /// The same, as far as it is UTF-8.
    text: &'a str,
}

impl Rows<'_> {
    fn name_row(&self, offset: usize) -> String {
        let number = self.place.lines_before + 1 + lines_in(&self.bytes[..offset]);
        match self.place.form {
            Form::JsonValues => format!("item {number} of {}", self.name),
            _ => format!("the row at line {number} of {}", self.name),
        }
    }
}

impl RowScorer {
    /// With the limit on a row, this bounds a thread's memory.
    pub const LARGEST_PIECE: u64 = 64 << 20;

    pub fn new(job: &RowJob) -> Self {
        Self { job: job.clone(), scorer: Scorer::new(&job.analysis), ending: Ending::new(job) }
    }

    /// The job's first piece also writes the header.
    pub fn score(
        &self,
        name: &BytePath,
        piece: &Piece,
        from: impl Read,
        is_first: bool,
        to: Outputs,
    ) -> Result<(), Fault> {
        let size = piece.size().min(Self::LARGEST_PIECE + 2 * LONGEST_ROW);
        let mut bytes = Vec::with_capacity(size as usize);
        from.take(size).read_to_end(&mut bytes)?;
        let whole = bytes.split_at_checked(piece.header as usize).filter(|_| bytes.len() as u64 == piece.size());
        let ((header, bytes), place) =
            whole.zip(piece.rows).ok_or_else(|| Fault::Unable("its piece is not whole".into()))?;
        let up_to_a_flaw = |_| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let text = simdutf8::basic::from_utf8(bytes).unwrap_or_else(up_to_a_flaw);
        let (rows, of_header) = (Rows { name, place, bytes, text }, |error| Fault::Failed(format!("{name} {error}")));
        if is_first {
            to.output.write_all(&self.ending.header)?;
        }
        match place.form {
            Form::Table(delimiter) => {
                let header = Header::candidates(header, delimiter)
                    .last()
                    .ok_or_else(|| Fault::Unable("its header is lost".into()))?;
                let (mut reader, mut first_doubt) = (TableReader::new(header, &self.job).map_err(of_header)?, None);
                self.score_rows(&rows, Outputs { output: to.output, errors: to.errors }, |rest, passed, texts| {
                    let length = reader.read(rest, passed, texts)?;
                    if let Some(doubt) = reader.doubt(&rest[..length], length == rest.len()) {
                        first_doubt.get_or_insert((bytes.len() - rest.len(), doubt));
                    }
                    Ok(length)
                })?;
                if let Some((offset, doubt)) = first_doubt {
                    writeln!(to.errors, "warning: {} {doubt}", rows.name_row(offset))?;
                }
                Ok(())
            }
            Form::JsonLines | Form::JsonValues => {
                let mut reader = ObjectReader::new(&self.job, text);
                self.score_rows(&rows, to, |bytes, passed, texts| reader.read(bytes, passed, texts))
            }
            Form::Lines => {
                let mut reader = LineReader::new(name, place.lines_before, &self.job).map_err(of_header)?;
                self.score_rows(&rows, to, |bytes, passed, texts| reader.read(bytes, passed, texts))
            }
        }
    }

    fn score_rows<'a>(
        &self,
        rows: &Rows<'a>,
        to: Outputs,
        mut read: impl FnMut(&'a [u8], &mut Vec<u8>, &mut Texts) -> Result<usize, RowError>,
    ) -> Result<(), Fault> {
        let (mut batch, mut offset) = (Batch::default(), 0);
        while offset < rows.bytes.len() {
            let length = read(&rows.bytes[offset..], &mut batch.passed, &mut batch.texts);
            offset += length.map_err(|error| Fault::Failed(format!("{} {error}", rows.name_row(offset))))?;
            if batch.passed.len() > batch.ends.last().copied().unwrap_or(0) {
                batch.ends.push(batch.passed.len());
            }
            if batch.texts.size() + batch.passed.len() >= 2 * BATCH || offset == rows.bytes.len() {
                self.finish(&mut batch);
                to.output.write_all(&batch.written)?;
            }
        }
        if rows.text.len() < rows.bytes.len() {
            let row = rows.name_row(rows.text.len());
            writeln!(
                to.errors,
                "warning: {row} has bytes that are not UTF-8, as others may; give its --encoding, such as latin1"
            )?;
        }
        Ok(())
    }

    fn finish(&self, Batch { passed, ends, texts, scored, written }: &mut Batch) {
        self.scorer.score_texts(texts, scored);
        written.clear();
        let mut start = 0;
        for (end, sentiment) in ends.drain(..).zip(scored.drain(..)) {
            written.extend(&passed[std::mem::replace(&mut start, end)..end]);
            self.ending.write(written, sentiment.as_ref());
        }
        passed.clear();
    }
}
