//! The first half of the counter: copy a window of UTF-8 so that each word is in its folded form,
//! at its own offset, and every other byte is zero.
//!
//! Vectors do ASCII, and Cyrillic where it is dense. Each other character is then patched in from a table, so an
//! accent costs a few cycles and not a slower path for its text. Only a character that folds differently in different
//! company (a combining accent), or to another length (the ligature `ﬁ`), makes its word *irregular*: the counter
//! folds such a word by the book.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, Ordering};

use fearless_simd::{prelude::*, u8x64};
use unicode_normalization::{IsNormalized, UnicodeNormalization, char::canonical_combining_class, is_nfkc_quick};

use super::offsets::{BLOCK, WINDOW, each_bit};
use super::words::{INVISIBLE, WordRule, fold, is_letter, is_mark};

/// Stands in the folded text for each byte of an irregular character. UTF-8 never holds it.
const IRREGULAR: u8 = 0xff;

/// A folded window, then two blocks of zeros. Any `u16` is a safe offset to read a key at.
pub type Folded = [u8; (1 << 16) + BLOCK];

pub struct Folder {
    pub folded: Box<Folded>,
    /// Where the window has irregular characters.
    pub irregular: Vec<usize>,
    /// Whether the window has an invisible character. It is folded as a gap, which it is not.
    pub has_invisible: bool,
    /// The blocks that are not all ASCII, each with a mask of the bytes that may start a character.
    mixed: [(usize, u64); WINDOW / BLOCK + 1],
}

impl Folder {
    pub fn new() -> Self {
        // A zeroed vector costs nothing for the pages that are never touched.
        let folded = vec![0; (1 << 16) + BLOCK].try_into().expect("the lengths are equal");
        Self { folded, irregular: Vec::new(), has_invisible: false, mixed: [(0, 0); _] }
    }

    /// Folds at most a window of text, which starts inside a word if `mid_word`. Returns whether
    /// all of it was UTF-8.
    #[inline(always)]
    pub fn fold<S: Simd>(&mut self, simd: S, text: &[u8], rule: WordRule, mid_word: bool) -> bool {
        let (blocks, rest) = text.as_chunks::<BLOCK>();
        let mut last = [0; BLOCK];
        last[..rest.len()].copy_from_slice(rest);

        // Under `letters`, comparing with a letter adds nothing to the mask.
        let extra_letter = if rule == WordRule::Hyphenated { b'-' } else { b'a' };
        let (mut mixed, mut high_bytes) = (0, 0);
        for (index, folded) in self.folded.as_chunks_mut::<BLOCK>().0[..=blocks.len()].iter_mut().enumerate() {
            let bytes = u8x64::from_slice(simd, blocks.get(index).unwrap_or(&last));
            let lower = bytes | 0x20;
            let letters = (lower - b'a').simd_le(b'z' - b'a') | bytes.simd_eq(extra_letter);
            letters.select(lower, u8x64::splat(simd, 0)).store_slice(folded);

            let high = bytes.simd_ge(0x80).to_bitmask();
            self.mixed[mixed].0 = index;
            mixed += usize::from(high != 0);
            high_bytes += high.count_ones() as usize;
        }
        self.folded[text.len()..][..2 * BLOCK].fill(0);

        if rule == WordRule::Hyphenated {
            for at in memchr::memmem::find_iter(text, b"--") {
                self.folded[at..at + 2].fill(0);
            }
        }
        self.irregular.clear();
        self.has_invisible = false;
        for (index, mask) in &mut self.mixed[..mixed] {
            let leads = u8x64::from_slice(simd, blocks.get(*index).unwrap_or(&last)).simd_ge(0xc0).to_bitmask();
            // A lead that another follows starts no character.
            *mask = leads & !(leads >> 1);
            let start = *index * BLOCK;
            if mask.count_ones() > 4
                && let Some(block) = text[start..].first_chunk()
            {
                let folded = fold_cyrillic(simd, block, &mut self.folded[start..=start + BLOCK]);
                (*mask, high_bytes) = (*mask & !folded, high_bytes - 2 * folded.count_ones() as usize);
            }
        }
        self.patch(text, mixed, mid_word) == high_bytes
    }

    /// Folds the characters outside ASCII, and returns how many bytes they took.
    #[inline(never)]
    fn patch(&mut self, text: &[u8], mixed: usize, mid_word: bool) -> usize {
        let mut decoded = 0;
        // Where the last mark that NFKC might reorder ended.
        let mut after_ordered_mark = usize::MAX;
        let offsets = |&(block, leads): &(usize, u64)| each_bit(leads).map(move |at| block * BLOCK + at);
        for at in self.mixed[..mixed].iter().flat_map(offsets) {
            if let Some(&bytes) = text[at..].first_chunk() {
                let (width, code) = decode_two_or_three(u32::from_le_bytes(bytes));
                let [first, second, third, tag] = CLASSES[code].load(Ordering::Relaxed).to_le_bytes();
                if tag == width {
                    self.folded[at..at + 2].copy_from_slice(&[first, second]);
                    self.folded[at + 2] |= third;
                    decoded += usize::from(width);
                    continue;
                }
            }

            let (Some(character), width) = bstr::decode_utf8(&text[at..]) else { continue };
            decoded += width;
            let in_word = if at == 0 { mid_word } else { self.folded[at - 1] != 0 };
            let folded = &mut self.folded[at..at + width];
            match class(character).to_le_bytes() {
                [bytes @ .., 2 | 3] => folded.copy_from_slice(&bytes[..width]),
                [.., WIDE_SEPARATOR] => {}
                [.., INVISIBLE_CHARACTER] => self.has_invisible = true,
                [.., PLAIN_MARK | ORDERED_MARK | IRREGULAR_MARK] if !in_word => {}
                [.., PLAIN_MARK] => folded.copy_from_slice(&text[at..at + width]),
                [.., ORDERED_MARK] if after_ordered_mark != at => {
                    folded.copy_from_slice(&text[at..at + width]);
                    after_ordered_mark = at + width;
                }
                _ => {
                    folded.fill(IRREGULAR);
                    self.irregular.push(at);
                }
            }
        }
        decoded
    }
}

/// Folds the letters from U+0400 to U+045F that start in a block, and returns where they do. Nearly every character
/// of such a text is one, and a capital is a fixed distance from its small letter.
#[inline(always)]
fn fold_cyrillic<S: Simd>(simd: S, block: &[u8; BLOCK + 1], folded: &mut [u8]) -> u64 {
    let (lead, trail) = (u8x64::from_slice(simd, &block[..BLOCK]), u8x64::from_slice(simd, &block[1..]));
    // The character's distance from U+0400, if it is that near.
    let (low, is_second_row) = (trail ^ 0x80, lead.simd_eq(0xd1));
    let code = is_second_row.select(low | 0x40, low);
    let is_letter = (lead | 1).simd_eq(0xd1) & low.simd_le(0x3f) & code.simd_le(0x5f);
    let small = code.simd_le(0x0f).select(code + 0x50, code.simd_le(0x2f).select(code + 0x20, code));
    let leads = small.simd_ge(0x40).select(u8x64::splat(simd, 0xd1), u8x64::splat(simd, 0xd0));
    for (at, bytes) in [leads, small & 0x3f | 0x80].into_iter().enumerate() {
        let place = &mut folded[at..at + BLOCK];
        is_letter.select(bytes, u8x64::from_slice(simd, place)).store_slice(place);
    }
    is_letter.to_bitmask()
}

/// The width and code of the two- or three-byte sequence that starts these bytes. The width is
/// one that no class has if they start with neither.
#[inline(always)]
fn decode_two_or_three(bytes: u32) -> (u8, usize) {
    let two = (bytes & 0x1f) << 6 | (bytes >> 8 & 0x3f);
    let three = (two << 6 | (bytes >> 16 & 0x3f)) & 0xffff;
    let is_two = bytes & 0xc0e0 == 0x80c0;
    let otherwise = select_unpredictable(bytes & 0xc0_c0f0 == 0x80_80e0, 3, u8::MAX);
    (select_unpredictable(is_two, 2, otherwise), select_unpredictable(is_two, two, three) as usize)
}

/// Each character's class, worked out when it is first met; zero until then. The top byte is a
/// tag. Tags 2 and 3 are the width of a regular character, whose folded bytes (zeros, for a
/// separator) are the rest. An overlong sequence or a surrogate never finds its own width here.
static CLASSES: [AtomicU32; char::MAX as usize + 1] = [const { AtomicU32::new(0) }; _];

const WIDE_SEPARATOR: u8 = 4;
/// A mark that folding leaves alone.
const PLAIN_MARK: u8 = 5;
/// A mark that folding leaves alone, unless it follows another such.
const ORDERED_MARK: u8 = 6;
const IRREGULAR_MARK: u8 = 7;
const IRREGULAR_LETTER: u8 = 8;
const INVISIBLE_CHARACTER: u8 = 9;

#[inline(always)]
fn class(character: char) -> u32 {
    match CLASSES[character as usize].load(Ordering::Relaxed) {
        0 => classify(character),
        known => known,
    }
}

#[cold]
fn classify(character: char) -> u32 {
    let (text, width) = (character.to_string(), character.len_utf8());
    let folded = fold(&text);
    let mut class = [0; 4];
    class[3] = if INVISIBLE.contains(&character) {
        INVISIBLE_CHARACTER
    } else if is_mark(character) {
        match canonical_combining_class(character) {
            _ if folded != text || !is_stable(character) => IRREGULAR_MARK,
            0 => PLAIN_MARK,
            _ => ORDERED_MARK,
        }
    } else if !is_letter(character) {
        width as u8
    } else if folded.len() == width && width < 4 && stands_alone(&text) && stands_alone(&folded) {
        class[..width].copy_from_slice(folded.as_bytes());
        width as u8
    } else {
        IRREGULAR_LETTER
    };
    let class = u32::from_le_bytes(class);
    CLASSES[character as usize].store(class, Ordering::Relaxed);
    class
}

/// Whether NFKC neither replaces a character nor joins it to the one before.
fn is_stable(character: char) -> bool {
    is_nfkc_quick([character].into_iter()) == IsNormalized::Yes
}

/// Whether the NFKC of some letters is the same next to any other such: it has nothing that joins
/// what comes before, or that changes places with a mark that comes after.
fn stands_alone(letters: &str) -> bool {
    letters.nfkc().all(|character| is_stable(character) && canonical_combining_class(character) == 0)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;

    #[test]
    fn dense_cyrillic_is_folded_as_the_rule_says_at_any_offset() {
        let letters = String::from_iter('\u{400}'..'\u{480}');
        for (level, padding) in crate::work::parallel::instruction_sets().into_iter().flat_map(|it| [(it, 0), (it, 1)])
        {
            let (mut folder, text) = (Folder::new(), " ".repeat(padding) + &letters);
            assert!(dispatch!(level, simd => folder.fold(simd, text.as_bytes(), WordRule::Letters, false)));
            assert_eq!(str::from_utf8(&folder.folded[padding..text.len()]).unwrap(), fold(&letters));

            let broken = [text.as_bytes(), b"\xd0\xd0\xb0\xd1 ", text.as_bytes()].concat();
            assert!(!dispatch!(level, simd => folder.fold(simd, &broken, WordRule::Letters, false)));
        }
    }
}
