//! Sorts lines by their keys, stably and in bounded memory. A line's key is what comes before its first tab.
//!
//! ```text
//! map ──▶ groups ──▶ runs ──▶ merge ──▶ one run ══ server ══▶ runs ──▶ merge ──▶ reducer
//!        in memory   spilled
//! ```
//!
//! Keys are usually few and repeated. So lines are first gathered by key in a hash table, and only the keys are
//! sorted; and a line that repeats the last one of its key is only counted. The count stays with it until a
//! command needs the lines, so a word count moves its vocabulary and not its text.

mod groups;
mod merge;
mod run;
mod runs;
mod sorter;
#[cfg(test)]
mod tests;

pub use merge::Merge;
pub use run::{Repeated, RunReader, damaged};
pub use runs::Runs;
pub use sorter::Sorter;
