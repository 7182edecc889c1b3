//! Where tasks come from. A source gives *rows* of values, perhaps while tasks are already running, and
//! `tasks` makes them into pages of tasks.

mod batches;
pub mod created;
mod cutting;
mod error;
pub mod lines;
pub mod lists;
pub mod opening;
pub mod paths;
mod rewritten;
mod row_ends;
mod rows;
pub mod split;
pub mod table;
mod tasks;

pub use batches::{Batch, Batcher};
pub use error::SourceError;
pub use rows::Rows;
pub use tasks::{Page, Tasks};
