//! What a text scores, by any method.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// What a text scores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sentiment {
    /// A count of words, a sum of weights, or VADER's `pos`.
    pub positive: f64,
    /// The same, and never below zero.
    pub negative: f64,
    /// VADER's `neu`.
    pub neutral: Option<f64>,
    /// From -1 to 1: the balance of the two, or VADER's `compound`. Nothing if there is nothing to judge by.
    pub score: Option<f64>,
    /// The entries that weighed most, heaviest first, if the analysis was to explain.
    pub words: Option<Vec<Word>>,
    /// Whether some bytes did not decode.
    pub undecodable: bool,
}

/// One entry's part in a score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Word {
    /// A word or a phrase, in lower case.
    pub word: String,
    /// Of all its occurrences.
    pub total: f64,
}

/// A count or a sum. It is printed without a fraction if it has none, which is quicker too.
#[derive(Clone, Copy)]
pub struct Amount(pub f64);

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        let amount = text.parse().map_or_else(|_| text.parse().ok(), |whole: u32| Some(f64::from(whole)))?;
        (amount.is_finite() && amount.is_sign_positive()).then_some(Self(amount))
    }

    fn whole(self) -> Option<u64> {
        Some(self.0 as u64).filter(|&whole| whole as f64 == self.0)
    }

    pub fn with_text<T>(self, take: impl FnOnce(&str) -> T) -> T {
        match self.whole() {
            Some(whole) => take(itoa::Buffer::new().format(whole)),
            None => take(&self.0.to_string()),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.with_text(|text| f.write_str(text))
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.whole() {
            Some(whole) => to.serialize_u64(whole),
            None => to.serialize_f64(self.0),
        }
    }
}

/// The text that `Display` gives. Where that is a fraction with few zeros, a quicker way gives the same.
pub fn with_score_text<T>(score: f64, take: impl FnOnce(&str) -> T) -> T {
    match score.abs() {
        1e-4..1.0 => take(zmij::Buffer::new().format_finite(score)),
        _ => take(&score.to_string()),
    }
}

pub fn balance(positive: f64, negative: f64) -> Option<f64> {
    (positive + negative > 0.0).then(|| (positive - negative) / (positive + negative))
}

/// The first `most` by weight, and then by spelling.
pub fn heaviest(mut words: Vec<Word>, most: usize) -> Vec<Word> {
    words.retain(|word| word.total != 0.0);
    words.sort_unstable_by(|a, b| b.total.abs().total_cmp(&a.total.abs()).then_with(|| a.word.cmp(&b.word)));
    words.truncate(most);
    words
}

/// For a table's cell: `good=6; not bad=1.5`.
pub fn in_a_line(words: &[Word]) -> String {
    Vec::from_iter(words.iter().map(|Word { word, total }| format!("{word}={total}"))).join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_is_written_as_display_writes_it() {
        let counts = || (0..300).chain((0..40).map(|power| 1u64 << power)).map(|count| count as f64);
        let balances = counts().flat_map(|positive| counts().filter_map(move |negative| balance(positive, negative)));
        for score in balances.chain((-10_000..=10_000).map(|compound| f64::from(compound) / 1e4)) {
            with_score_text(score, |text| assert_eq!(text, score.to_string()));
        }
    }
}
