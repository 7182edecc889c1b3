//! Cuts a text into VADER's tokens: what lies between white space, less the punctuation around it.
//!
//! Vectors put the text in lower case, and make a bit for each byte that is space and each that is solid, which is
//! neither space nor punctuation. A token's bounds are then a few counts of zeros, whatever its length.

use std::hint::select_unpredictable;

use bstr::ByteSlice;
use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::vocabulary::{Term, Vocabulary};

const BLOCK: usize = 64;
/// How many bits can be read at once, from any place in a map.
const STRIDE: usize = 56;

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
    spaces: Vec<[u8; 8]>,
    solids: Vec<[u8; 8]>,
    may_have_contraction: bool,
    /// The first `count` are the places of the tokens that pass the vocabulary's filter.
    candidates: Vec<u32>,
    count: usize,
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
        // A call in the loop, as to grow a vector, makes the compiler take the masks apart byte by byte.
        self.spaces.resize(blocks.len() + 1, [0; 8]);
        self.solids.resize(blocks.len() + 1, [0; 8]);
        (self.exclamations, self.questions, self.may_have_contraction) = (0, 0, false);
        let places = self.lower.as_chunks_mut::<BLOCK>().0.iter_mut().zip(self.spaces.iter_mut().zip(&mut self.solids));
        for (block, (lower, (space_bits, solid_bits))) in blocks[..blocks.len() - 1].iter().zip(places) {
            let bytes = u8x64::from_slice(simd, block);
            let is_letter = ((bytes | 0x20) - b'a').simd_le(b'z' - b'a');
            let is_solid = is_letter | (bytes - b'0').simd_le(9) | (bytes - b'!').simd_gt(b'~' - b'!');
            // To Python, the four separators before the space are white too.
            let spaces = (bytes - b'\t').simd_le(4).to_bitmask() | (bytes - 0x1c).simd_le(4).to_bitmask();
            is_letter.select(bytes | 0x20, bytes.max(1)).store_slice(lower);
            *space_bits = spaces.to_le_bytes();
            *solid_bits = (is_solid.to_bitmask() & !spaces).to_le_bytes();
            let after_n = (bytes | 0x20).simd_eq(b'n').to_bitmask() << 1 | 1;
            self.may_have_contraction |= bytes.simd_eq(b'\'').to_bitmask() & after_n != 0;
            self.exclamations += bytes.simd_eq(b'!').to_bitmask().count_ones();
            self.questions += bytes.simd_eq(b'?').to_bitmask().count_ones();
        }
        self.spaces[blocks.len() - 1..][..2].fill([0xff; 8]);
        self.solids[blocks.len() - 1..][..2].fill([0; 8]);
    }

    /// Finding the bounds and looking up the likely words are loops of their own, so that the lookups' loads overlap.
    #[inline(always)]
    fn cut(&mut self, vocabulary: &Vocabulary) {
        let (spaces, solids) = (self.spaces.as_flattened(), self.solids.as_flattened());
        let (mut all, lower) = (std::mem::take(&mut self.all), &self.lower[..]);
        all.clear();
        self.candidates.resize(self.candidates.len().max(self.text.len() / 2), 0);
        let (candidates, mut count, mut follows_space) = (&mut self.candidates[..], 0, 1);
        for (block, bits) in
            self.spaces[..self.spaces.len() - 2].iter().map(|&bits| u64::from_le_bytes(bits)).enumerate()
        {
            let mut starts = !bits & (bits << 1 | std::mem::replace(&mut follows_space, bits >> 63));
            // An iterator's closure might not be inlined, and would then count zeros with slower instructions.
            while starts != 0 {
                let (start, end) = bounds(spaces, solids, block * BLOCK + starts.trailing_zeros() as usize);
                starts &= starts - 1;
                candidates[count] = all.len() as u32;
                all.push(Token { start: start as u32, end: end as u32, term: 0 });
                count += usize::from(vocabulary.may_know(&lower[start..], end - start));
            }
        }
        (self.all, self.count) = (all, count);
        for &place in &candidates[..count] {
            let Token { start, end, term } = &mut self.all[place as usize];
            *term = vocabulary.term(&lower[*start as usize..], (*end - *start) as usize);
        }
    }

    /// In order. The words of all the others are unknown.
    pub fn candidates(&self) -> impl Iterator<Item = usize> {
        self.candidates[..self.count].iter().map(|&place| place as usize)
    }

    #[inline]
    pub fn is_upper(&self, token: Token) -> bool {
        // Nearly every word has a small letter first or last.
        let (word, is_small) = (&self.text[token.start as usize..token.end as usize], u8::is_ascii_lowercase);
        !(word.first().is_some_and(is_small) | word.last().is_some_and(is_small)) && is_upper(word)
    }

    pub fn has_contraction(&self, token: Token) -> bool {
        let letters = &self.lower[token.start as usize..token.end as usize];
        self.may_have_contraction && letters.windows(3).any(|letters| letters == b"n't")
    }
}

/// As Python's `isupper`: it has a capital, and no letter of another case.
fn is_upper(word: &[u8]) -> bool {
    if word.is_ascii() {
        return word.iter().any(u8::is_ascii_uppercase) && !word.iter().any(u8::is_ascii_lowercase);
    }
    let is_title = |it: char| it.general_category() == GeneralCategory::TitlecaseLetter;
    !word.chars().any(|it| it.is_lowercase() || is_title(it)) && word.chars().any(char::is_uppercase)
}

/// Those of the token that starts here.
#[inline(always)]
fn bounds(spaces: &[u8], solids: &[u8], start: usize) -> (usize, usize) {
    let bits = |map: &[u8], at: usize| {
        let bytes = map[at / 8..].first_chunk().expect("two blocks follow the text");
        u64::from_le_bytes(*bytes) >> (at % 8) & ((1 << STRIDE) - 1)
    };
    let (mut at, mut first, mut last) = (start, usize::MAX / 2, 0);
    loop {
        let ends = bits(spaces, at);
        let solid = bits(solids, at) & (ends ^ ends.wrapping_sub(1));
        first = first.min(select_unpredictable(solid != 0, at + solid.trailing_zeros() as usize, first));
        last = select_unpredictable(solid != 0, at + BLOCK - solid.leading_zeros() as usize, last);
        if ends != 0 {
            // What would be left with two characters or fewer is taken for an emoticon, and keeps its punctuation.
            let (is_word, end) = (last > first + 2, at + ends.trailing_zeros() as usize);
            return (select_unpredictable(is_word, first, start), select_unpredictable(is_word, last, end));
        }
        at += STRIDE;
    }
}
