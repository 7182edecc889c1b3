//! Cuts a text into VADER's tokens: what lies between white space, less the punctuation around it.
//!
//! Vectors put the text in lower case, and make a bit for each byte that is space and each that is solid, which is
//! neither space nor punctuation. A token's bounds are then a few counts of zeros, whatever its length.

use bstr::ByteSlice;
use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::vocabulary::{Term, Vocabulary};

const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub struct Token {
    start: u32,
    end: u32,
    pub term: Term,
}

/// Scratch space, which serves one text after another.
#[derive(Default)]
pub struct Tokens {
    pub all: Vec<Token>,
    pub exclamations: u32,
    pub questions: u32,
    /// With its emoji named, and then a block of spaces or more.
    text: Vec<u8>,
    lower: Vec<u8>,
    spaces: Vec<u64>,
    solids: Vec<u64>,
}

impl Tokens {
    pub fn read(&mut self, text: &[u8], vocabulary: &Vocabulary, level: Level) {
        self.copy(text, vocabulary);
        dispatch!(level, simd => {
            self.classify(simd);
            self.cut(vocabulary);
        });
    }

    /// Leaves no character outside ASCII that could be space, or part of a known word.
    fn copy(&mut self, mut text: &[u8], vocabulary: &Vocabulary) {
        self.text.clear();
        while let Some(at) = text.find_non_ascii_byte() {
            let (character, width) = bstr::decode_utf8(&text[at..]);
            self.text.extend(&text[..at]);
            match character.unwrap_or(char::REPLACEMENT_CHARACTER) {
                '’' => self.text.push(b'\''),
                // The Kelvin sign, whose lower case is `k`.
                '\u{212a}' => self.text.push(b'K'),
                space if space.is_whitespace() => self.text.push(b' '),
                other => match vocabulary.emoji.get(&other) {
                    // The package puts no space after the name, so what follows an emoji joins its last word.
                    Some(name) => {
                        self.text.push(b' ');
                        self.text.extend(name.as_bytes());
                    }
                    None => self.text.extend(&text[at..at + width]),
                },
            }
            text = &text[at + width..];
        }
        self.text.extend(text);
        self.text.resize(self.text.len().next_multiple_of(BLOCK) + BLOCK, b' ');
    }

    #[inline(always)]
    fn classify<S: Simd>(&mut self, simd: S) {
        let blocks = self.text.as_chunks::<BLOCK>().0;
        self.lower.resize(self.lower.len().max(self.text.len()), 0);
        self.spaces.clear();
        self.solids.clear();
        (self.exclamations, self.questions) = (0, 0);
        for (block, lower) in blocks[..blocks.len() - 1].iter().zip(self.lower.as_chunks_mut::<BLOCK>().0) {
            let bytes = u8x64::from_slice(simd, block);
            let is_letter = ((bytes | 0x20) - b'a').simd_le(b'z' - b'a');
            let is_solid = is_letter | (bytes - b'0').simd_le(9) | (bytes - b'!').simd_gt(b'~' - b'!');
            // To Python, the four separators before the space are white too.
            let spaces = ((bytes - b'\t').simd_le(4) | (bytes - 0x1c).simd_le(4)).to_bitmask();
            is_letter.select(bytes | 0x20, bytes.max(1)).store_slice(lower);
            self.spaces.push(spaces);
            self.solids.push(is_solid.to_bitmask() & !spaces);
            self.exclamations += bytes.simd_eq(b'!').to_bitmask().count_ones();
            self.questions += bytes.simd_eq(b'?').to_bitmask().count_ones();
        }
        self.spaces.push(u64::MAX);
        self.solids.push(0);
    }

    #[inline(always)]
    fn cut(&mut self, vocabulary: &Vocabulary) {
        self.all.clear();
        let mut follows_space = 1;
        for (block, &spaces) in self.spaces.iter().enumerate() {
            let mut starts = !spaces & (spaces << 1 | std::mem::replace(&mut follows_space, spaces >> 63));
            while starts != 0 {
                let start = block * BLOCK + starts.trailing_zeros() as usize;
                starts &= starts - 1;
                let (whole, solid) = self.bounds(start);
                // What would be left with two characters or fewer is taken for an emoticon, and keeps its punctuation.
                let (start, end) = std::hint::select_unpredictable(solid.1 > solid.0 + 2, solid, whole);
                let term = vocabulary.term(&self.lower[start..], end - start);
                self.all.push(Token { start: start as u32, end: end as u32, term });
            }
        }
    }

    /// Those of the token that starts here, and those of its solid part, which may be empty or backwards.
    #[inline(always)]
    fn bounds(&self, start: usize) -> ((usize, usize), (usize, usize)) {
        let bits = |map: &[u64], at: usize| {
            let [low, high] = [0, 1].map(|next| u128::from(map.get(at / BLOCK + next).copied().unwrap_or(0)));
            ((high << 64 | low) >> (at % BLOCK)) as u64
        };
        let (mut at, mut solid) = (start, (usize::MAX / 2, 0));
        loop {
            let spaces = bits(&self.spaces, at);
            let solids = bits(&self.solids, at) & spaces.wrapping_sub(1) & !spaces;
            let found =
                (solid.0.min(at + solids.trailing_zeros() as usize), at + BLOCK - solids.leading_zeros() as usize);
            solid = std::hint::select_unpredictable(solids != 0, found, solid);
            if spaces != 0 {
                return ((start, at + spaces.trailing_zeros() as usize), solid);
            }
            at += BLOCK;
        }
    }

    /// As Python's `isupper`: it has a capital, and no letter of another case.
    pub fn is_upper(&self, token: Token) -> bool {
        let characters = || self.text[token.start as usize..token.end as usize].chars();
        let is_title = |it: char| !it.is_ascii() && it.general_category() == GeneralCategory::TitlecaseLetter;
        !characters().any(|it| it.is_lowercase() || is_title(it)) && characters().any(char::is_uppercase)
    }

    pub fn has_contraction(&self, token: Token) -> bool {
        self.lower[token.start as usize..token.end as usize].windows(3).any(|letters| letters == b"n't")
    }
}
