//! What a word is, and when two words are the same.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

/// The longest list entry, in bytes once folded.
pub const LONGEST_ENTRY: usize = 255;

/// No longer word of a text can be listed: folding leaves more than a quarter of a word's bytes.
pub const LONGEST_WORD: usize = 4 * (LONGEST_ENTRY + 1);

/// What makes a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum WordRule {
    /// A letter, then letters and combining marks
    #[default]
    Letters,
    /// The same, but `--` is a space and any other `-` is a letter
    Hyphenated,
}

impl WordRule {
    pub(super) fn is_one_word(self, text: &str) -> bool {
        let starts = |character| is_letter(character) || (self == Self::Hyphenated && character == '-');
        text.starts_with(starts) && text.chars().all(|c| starts(c) || is_mark(c)) && !text.contains("--")
    }
}

pub fn is_letter(character: char) -> bool {
    character.is_ascii_alphabetic()
        || (!character.is_ascii() && character.general_category_group() == GeneralCategoryGroup::Letter)
}

pub fn is_mark(character: char) -> bool {
    character.general_category_group() == GeneralCategoryGroup::Mark
}

/// The form in which words are compared: lower case, then NFC.
pub fn fold(word: &str) -> String {
    let lower = word.to_lowercase();
    if lower.is_ascii() { lower } else { lower.nfc().collect() }
}
