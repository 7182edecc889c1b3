//! All that counting a text needs, besides the text.

use std::sync::Arc;

use fearless_simd::Level;

use super::encoding::TextEncoding;
use super::lexicon::Lexicon;
use super::weights::Weights;
use super::words::WordRule;

#[derive(Clone)]
pub struct Matcher {
    pub lexicon: Arc<Lexicon>,
    pub rule: WordRule,
    pub encoding: TextEncoding,
    pub level: Level,
    /// Nothing if every word weighs one.
    pub weights: Option<Arc<Weights>>,
    /// How many of a text's heaviest entries to name.
    pub explain: usize,
}

impl Matcher {
    /// Whether it matters which words were found, and not only how many.
    pub fn needs_hits(&self) -> bool {
        self.weights.is_some() || self.explain > 0
    }

    pub fn has_phrases(&self) -> bool {
        self.weights.as_ref().is_some_and(|weights| weights.has_phrases())
    }
}
