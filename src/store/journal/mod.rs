//! The journal: each job's entries and its end, in SQLite.

mod database;
mod format;
mod recovery;
mod version1;
mod witness;
mod work_format;

pub use database::{Change, Durability, Journal, JournalError};
pub use recovery::{Recovery, recover};
