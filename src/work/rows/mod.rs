//! Scores each row of a table, each object of JSON, or each line of a text, and writes the rows out again with their
//! scores.
//!
//! The submitter reads each input's start, to find its `Form` and to settle the result's `Shape`. After that every
//! piece stands alone: its rows go from a reader (`table`, `objects` or `lines`) through the scorer, a batch at a time,
//! to `output`.

mod array;
mod error;
mod flat;
mod job;
mod lines;
pub mod objects;
mod output;
mod scoring;
pub mod table;

pub use array::Brackets;
pub use error::{Names, RowError};
pub use job::{LINE_COLUMNS, LONGEST_ROW, RowJob, Shape, TableShape};
pub use lines::{BYTE_ORDER_MARK, lines_in, unmarked};
pub use scoring::RowScorer;
