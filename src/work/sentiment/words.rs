//! What a word is, and when two words are the same.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use unicase::UniCase;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

/// The longest list entry, in bytes once folded.
pub const LONGEST_ENTRY: usize = 255;

/// No longer word of a text can be listed: folding leaves at least a quarter of a word's bytes.
pub const LONGEST_WORD: usize = 4 * (LONGEST_ENTRY + 1);

/// The soft hyphen and the word joiner. They only say where a line may break, so texts and lists
/// lose them before any other rule applies.
pub const INVISIBLE: [char; 2] = ['\u{ad}', '\u{2060}'];

/// What makes a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum WordRule {
    /// A letter, then letters and combining marks; the "won" of "won't" does not count
    #[default]
    Letters,
    /// The same, but `--` is a space, any other `-` is a letter, and every word counts
    Hyphenated,
}

impl WordRule {
    pub(super) fn is_one_word(self, text: &str) -> bool {
        let starts = |character| is_letter(character) || (self == Self::Hyphenated && character == '-');
        text.starts_with(starts) && text.chars().all(|c| starts(c) || is_mark(c)) && !text.contains("--")
    }

    /// Where the next word of a phrase is. Only spaces, hyphens and apostrophes may come before it.
    pub(super) fn next_in_phrase(self, text: &[u8]) -> Option<Range<usize>> {
        let is_hyphen_letter = |at: usize| {
            self == Self::Hyphenated
                && text[at] == b'-'
                && text.get(at + 1) != Some(&b'-')
                && !text[..at].ends_with(b"-")
        };
        let starts = |&(at, _, character): &(usize, usize, char)| is_letter(character) || is_hyphen_letter(at);
        let joins = |character: char| character.is_whitespace() || "-‐‑'’".contains(character);
        let mut characters = text.char_indices();
        let (start, ..) = characters.find(|next| starts(next) || !joins(next.2)).filter(starts)?;
        let after = characters.find(|next| !starts(next) && (next.2.is_ascii() || !is_mark(next.2)));
        Some(start..after.map_or(text.len(), |(at, ..)| at))
    }

    /// Whether the word that ends at this offset of a text is left out, as the "won" of "won't" is.
    #[inline(always)]
    pub(super) fn excludes(self, text: &[u8], word_end: usize) -> bool {
        // The three bytes of the second pattern are `’`.
        match text[word_end - 1..] {
            [b'n' | b'N', b'\'', b't' | b'T', ref rest @ ..]
            | [b'n' | b'N', 0xe2, 0x80, 0x99, b't' | b'T', ref rest @ ..] => {
                self == Self::Letters && !continues_word(rest)
            }
            _ => false,
        }
    }
}

#[inline(always)]
fn continues_word(text: &[u8]) -> bool {
    match text.first() {
        Some(byte) if byte.is_ascii() => byte.is_ascii_alphabetic(),
        _ => bstr::decode_utf8(text).0.is_some_and(|character| is_letter(character) || is_mark(character)),
    }
}

pub fn is_letter(character: char) -> bool {
    character.is_ascii_alphabetic()
        || (!character.is_ascii() && character.general_category_group() == GeneralCategoryGroup::Letter)
}

pub fn is_mark(character: char) -> bool {
    character.general_category_group() == GeneralCategoryGroup::Mark
}

/// The form in which words are compared: NFKC, full case folding, then NFKC again, since case
/// folding takes some letters apart.
pub fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    nfkc(&UniCase::new(nfkc(word)).to_folded_case()).into_owned()
}

fn nfkc(text: &str) -> Cow<'_, str> {
    if is_nfkc_quick(text.chars()) == IsNormalized::Yes { text.into() } else { text.nfkc().collect() }
}

/// Whether a folded text that is not one word might still be the folded form of one. A few letters
/// fold to more than letters: `ŀ` to `l·`, and some Arabic ligatures to whole phrases.
pub fn may_be_folded_word(folded: &str) -> bool {
    !folded.is_ascii() && folded.chars().all(|c| is_letter(c) || is_mark(c) || matches!(c, '-' | '·' | ' '))
}
