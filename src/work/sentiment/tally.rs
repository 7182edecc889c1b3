//! Adds up what the counter has found in one text.

use std::ops::AddAssign;

use foldhash::HashMap;

use super::counts::Counts;
use super::figures::{Sentiment, Word, balance, heaviest};
use super::lexicon::Id;
use super::matcher::Matcher;
use super::weighted_list::ONE;

#[derive(Debug, Default)]
pub struct Tally {
    pub counts: Counts,
    /// Of the positive weights and of the negative ones, in billionths.
    sums: [u128; 2],
    /// How often each entry came, if that is to be explained.
    times: Option<HashMap<Id, u64>>,
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, matcher: &Matcher, id: Id) {
        match matcher.weights.as_ref().map(|weights| weights.weight(id)) {
            Some(weight) => {
                self.sums[0] += weight.max(0) as u128;
                self.sums[1] += (-weight).max(0) as u128;
                self.counts +=
                    Counts { positive: (weight > 0).into(), negative: (weight < 0).into(), undecodable: false };
            }
            None => self.counts += matcher.lexicon.flags(id).counts(),
        }
        if matcher.explain > 0 {
            *self.times.get_or_insert_default().entry(id).or_default() += 1;
        }
    }

    #[inline]
    pub fn sentiment(self, matcher: &Matcher) -> Sentiment {
        let word = |(id, times): (Id, u64)| match &matcher.weights {
            Some(weights) => Word {
                word: weights.name(id),
                total: (i128::from(weights.weight(id)) * i128::from(times)) as f64 / ONE,
            },
            None => {
                let Counts { positive, negative, .. } = matcher.lexicon.flags(id).counts();
                Word { word: matcher.lexicon.word(id), total: (positive as f64 - negative as f64) * times as f64 }
            }
        };
        let words = (matcher.explain > 0)
            .then(|| heaviest(self.times.into_iter().flatten().map(word).collect(), matcher.explain));
        if matcher.weights.is_none() {
            return Sentiment { words, ..self.counts.into() };
        }
        let [positive, negative] = self.sums.map(|sum| sum as f64 / ONE);
        Sentiment { positive, negative, score: balance(positive, negative), words, ..self.counts.into() }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.counts += other.counts;
        self.sums = [0, 1].map(|sign| self.sums[sign] + other.sums[sign]);
        for (id, times) in other.times.into_iter().flatten() {
            *self.times.get_or_insert_default().entry(id).or_default() += times;
        }
    }
}
