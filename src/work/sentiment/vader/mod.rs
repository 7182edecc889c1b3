//! VADER, by Hutto and Gilbert (ICWSM 2014): a lexicon of valences, and rules for negation, degree, capitals,
//! punctuation and "but".
//!
//! People compare scores with published ones, so these are the numbers of the package vaderSentiment 3.3.2, under
//! Python 3.11. Where that does something odd, so do we, and a comment says so. The one departure is that `’` is `'`.

mod rules;
#[cfg(test)]
mod tests;
mod tokens;
mod vocabulary;

pub use rules::Vader;

/// A text is held whole, with about 12 bytes for each of its words.
pub const LONGEST_TEXT: usize = 32 << 20;
