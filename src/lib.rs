//! Evenkeel spreads many small tasks over a few or a few hundred machines. Most people use its
//! command line; as a library it does three things:
//!
//! - [`Scorer`] scores a text: by its positive and negative words, by a lexicon's weights, or as VADER does.
//! - [`rank_files`] scores and ranks files on all the cores of this machine.
//! - [`score_rows`] adds a score to each row of a table, likewise.
//!
//! ```
//! use evenkeel::{Analysis, Scorer, WordList, WordRule};
//!
//! let (positive, _unusable) = WordList::read("sunny\nwarm\n".as_bytes(), WordRule::Letters)?;
//! let scorer = Scorer::new(&Analysis { positive: Some(positive), ..Analysis::default() });
//! assert_eq!(scorer.count("Sunny and warm, after an awful week.".as_bytes())?.score(), Some(1.0 / 3.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The modules are public for the binary, the simulator and the benchmarks, and may change in any
//! release. Each imports only from those that are declared after it.

#[doc(hidden)]
pub mod cli;

#[doc(hidden)]
pub mod settings;

#[doc(hidden)]
pub mod local;

#[doc(hidden)]
pub mod dashboard;

#[doc(hidden)]
pub mod actors;

#[doc(hidden)]
pub mod mapreduce;

#[doc(hidden)]
pub mod ring;

#[doc(hidden)]
pub mod machine;

#[doc(hidden)]
pub mod execute;

#[doc(hidden)]
pub mod files;

#[doc(hidden)]
pub mod net;

#[doc(hidden)]
pub mod sources;

#[doc(hidden)]
pub mod store;

#[doc(hidden)]
pub mod report;

#[doc(hidden)]
pub mod messages;

#[doc(hidden)]
pub mod work;

pub use local::{rank_files, score_rows};
pub use sources::opening::{RowFormat, RowOptions};
pub use work::Fault;
pub use work::path::BytePath;
pub use work::sentiment::{
    Analysis, Counts, LexiconError, ListError, Method, Omitted, Record, Scorer, Sentiment, TextEncoding, Unusable,
    WeightedList, Word, WordList, WordRule,
};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7105);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
