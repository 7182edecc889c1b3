//! What is counted, and the score that it gives.

use std::ops::AddAssign;

use super::figures::{Sentiment, balance};

/// What a text holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Occurrences of positive words.
    pub positive: u64,
    /// Occurrences of negative words.
    pub negative: u64,
    /// Whether some bytes did not decode. They separated words.
    pub undecodable: bool,
}

impl Counts {
    /// (positive - negative) / (positive + negative), or nothing if no listed word occurs.
    pub fn score(&self) -> Option<f64> {
        balance(self.positive as f64, self.negative as f64)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.positive += other.positive;
        self.negative += other.negative;
        self.undecodable |= other.undecodable;
    }
}

impl From<Counts> for Sentiment {
    fn from(counts: Counts) -> Self {
        let (positive, negative) = (counts.positive as f64, counts.negative as f64);
        Self { positive, negative, score: counts.score(), undecodable: counts.undecodable, ..Self::default() }
    }
}
