//! Makes rows into tasks, and tasks into pages.

use std::time::{Duration, Instant};

use super::batches::Batcher;
use super::created::Created;
use super::error::SourceError;
use super::rows::{Next, Rows};
use super::split::Depot;
use crate::messages::mapreduce::{Input, MOST_ARGUMENT_BYTES, MOST_TASKS, PAGE, PAGE_BYTES, TaskId};

/// How long a task waits for others to share its page, and a row for others to share an `auto` batch.
const PAGE_WAIT: Duration = Duration::from_millis(5);
const BATCH_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Page {
    pub inputs: Vec<Input>,
    pub is_last: bool,
}

pub struct Tasks {
    rows: Rows,
    pub batcher: Option<Batcher>,
    pub created: Option<Created>,
    /// Whether each row is a file that has yet to be measured.
    pub measures: bool,
    count: usize,
    bytes: usize,
    batch_due: Option<Instant>,
}

impl Tasks {
    pub fn new(rows: Rows) -> Self {
        Self { rows, batcher: None, created: None, measures: false, count: 0, bytes: 0, batch_due: None }
    }

    /// How many it has given.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the first page must wait until the job has a server.
    pub fn needs_depot(&self) -> bool {
        matches!(self.rows, Rows::Pieces(_))
    }

    pub fn has_streams(&self) -> bool {
        matches!(&self.rows, Rows::Pieces(splitter) if splitter.has_streams())
    }

    pub fn set_depot(&mut self, depot: impl Depot + 'static) {
        if let Rows::Pieces(splitter) = &mut self.rows {
            splitter.depot = Box::new(depot);
        }
    }

    /// Waits for at least one task, or the end. If the list is all there and can be refused, all of it comes at once.
    pub fn next_page(&mut self) -> Result<Page, SourceError> {
        let is_checked_whole = self.created.is_some() && matches!(self.rows, Rows::Known(_));
        let (mut page, bytes_before, mut page_due) = (Page::default(), self.bytes, None);
        while is_checked_whole || (page.inputs.len() < PAGE && self.bytes - bytes_before < PAGE_BYTES) {
            match self.rows.next(page_due.or(self.batch_due))? {
                Next::Row(row) => self.add_row(row, &mut page)?,
                Next::Later if page_due.is_some() => break,
                next @ (Next::Later | Next::End) => {
                    for batch in self.batcher.as_mut().map(Batcher::flush).unwrap_or_default() {
                        self.add(batch, &mut page)?;
                    }
                    (self.batch_due, page.is_last) = (None, matches!(next, Next::End));
                    break;
                }
            }
            if page_due.is_none() && !page.inputs.is_empty() {
                page_due = Some(Instant::now() + PAGE_WAIT);
            }
        }
        Ok(page)
    }

    fn add_row(&mut self, mut row: Input, page: &mut Page) -> Result<(), SourceError> {
        if self.measures {
            let file = row.arguments.as_path().metadata();
            row = Input::of_file(row.arguments, file.as_ref().ok());
        }
        let Some(batcher) = &mut self.batcher else { return self.add(row, page) };
        let batch = batcher.push(&row);
        if batch.is_some() || self.batch_due.is_none() {
            self.batch_due = batcher.is_impatient().then(|| Instant::now() + BATCH_WAIT);
        }
        batch.map_or(Ok(()), |batch| self.add(batch, page))
    }

    fn add(&mut self, input: Input, page: &mut Page) -> Result<(), SourceError> {
        if let Some(created) = &mut self.created {
            created.add(TaskId(self.count as u32), &input)?;
        }
        (self.count, self.bytes) = (self.count + 1, self.bytes + input.arguments.as_bytes().len());
        page.inputs.push(input);
        if self.count > MOST_TASKS {
            Err(if self.needs_depot() { SourceError::TooManyPieces } else { SourceError::TooMany })
        } else if self.bytes > MOST_ARGUMENT_BYTES {
            Err(SourceError::TooLarge)
        } else {
            Ok(())
        }
    }
}
