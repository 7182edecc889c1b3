//! Sentiment scores: count or weigh a text's positive and negative words, and rank texts by the balance.
//!
//! Bytes go from `text` (decoding, streaming) through `fold` (find the letters, fold their case)
//! to `counter`, which lists the words' `offsets`, puts them through a `filter`, and looks each `batch` up in the
//! `lexicon`. What is found is added up in a `tally`. `words` states the rules that those implement quickly.
//! `vader` has rules of its own, and shares only the lexicon.

mod batch;
mod counter;
mod counts;
mod encoding;
mod figures;
mod filter;
mod fold;
mod lexicon;
mod lists;
mod matcher;
mod not_text;
mod offsets;
mod ranges;
mod record;
mod scorer;
mod tally;
#[cfg(test)]
mod tests;
mod text;
mod vader;
mod weighted_list;
mod weights;
mod words;

pub use counts::Counts;
pub use encoding::TextEncoding;
pub use figures::{Amount, Sentiment, Word, in_a_line};
pub use lists::{ListError, Unusable, WordList};
pub use record::{Record, RecordLine, rank, rank_lines};
pub use scorer::{Analysis, Method, Scorer, Texts, refuse_json};
pub use text::sniff;
pub use weighted_list::{LexiconError, Omitted, WeightedList};
pub use words::WordRule;
