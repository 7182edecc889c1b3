//! The second half of the counter: find the words of a folded window, and look them up.
//!
//! Text is unpredictable, so each step is a loop of its own with no branch on the data: list where
//! words start, keep those that pass the lexicon's filter, then confirm the few that are left.

use fearless_simd::{dispatch, prelude::*, u8x64};

use super::fold::{BLOCK, Folder, Offsets, WINDOW};
use super::words::{LONGEST_WORD, fold};
use super::{Counts, Scorer};

/// Scratch space for counting, which serves one text after another.
pub struct Counter {
    folder: Folder,
    starts: Offsets,
}

/// How far the counting of one text has come.
#[derive(Default)]
pub struct Progress {
    pub counts: Counts,
    /// The next byte may continue a word that is too long to be listed.
    mid_word: bool,
}

impl Counter {
    pub fn new() -> Self {
        Self { folder: Folder::new(), starts: Offsets::new() }
    }

    /// Counts a piece of UTF-8, and returns how many bytes it used. The rest, at most a window,
    /// must start the next piece. The `last` piece is used up.
    pub fn count(&mut self, scorer: &Scorer, progress: &mut Progress, text: &[u8], last: bool) -> usize {
        let mut used = 0;
        while last || text.len() - used > WINDOW {
            let rest = &text[used..];
            let ends = rest.len() <= WINDOW;
            let window = if ends { rest } else { whole_characters(&rest[..=WINDOW]) };
            used += dispatch!(scorer.level, simd => self.count_window(simd, scorer, progress, window, ends));
            if ends {
                break;
            }
        }
        used
    }

    #[inline(always)]
    fn count_window<S: Simd>(
        &mut self,
        simd: S,
        scorer: &Scorer,
        progress: &mut Progress,
        text: &[u8],
        ends: bool,
    ) -> usize {
        let mid_word = progress.mid_word;
        progress.counts.undecodable |= !self.folder.fold(simd, text, scorer.rule, mid_word);
        let folded = &mut self.folder.folded[..text.len()];

        let mut used = text.len();
        if !ends {
            // The last word may go on, so it is left for the next window, unless it is hopeless.
            let start = word_start(folded, text.len());
            progress.mid_word = text.len() - start > LONGEST_WORD;
            // A last hyphen might be half of a `--`.
            used = if progress.mid_word { text.len() - usize::from(text.ends_with(b"-")) } else { start };
            folded[start..].fill(0);
        }
        if mid_word {
            let end = word_end(folded, 0);
            folded[..end].fill(0);
        }

        for &at in &self.folder.irregular {
            if folded[at] != 0 {
                let word = word_start(folded, at)..word_end(folded, at);
                progress.counts +=
                    scorer.lexicon.find(fold(&String::from_utf8_lossy(&text[word.clone()])).as_bytes()).counts();
                folded[word].fill(0);
            }
        }
        progress.counts += self.look_up(simd, scorer, text.len());
        used
    }

    #[inline(always)]
    fn look_up<S: Simd>(&mut self, simd: S, scorer: &Scorer, length: usize) -> Counts {
        let (folded, lexicon) = (&*self.folder.folded, &*scorer.lexicon);
        let mut carry = 0;
        let blocks = folded.as_chunks::<BLOCK>().0[..length.div_ceil(BLOCK)].iter().enumerate();
        let starts = self.starts.fill(blocks.map(
            #[inline(always)]
            |(index, block)| {
                let letters = !u8x64::from_slice(simd, block).simd_eq(0).to_bitmask();
                let follows_letter = letters << 1 | std::mem::replace(&mut carry, letters >> 63);
                (index, letters & !follows_letter)
            },
        ));

        let mut kept = 0;
        for index in 0..starts.len() {
            let start = starts[index];
            let bytes = u64::from_le_bytes(bytes_at(folded, start));
            let zeros = bytes.wrapping_sub(ONES as u64) & !bytes & (ONES << 7) as u64;
            // SAFETY: `kept` grows by at most one a turn, so it never passes `index`.
            unsafe { *starts.get_unchecked_mut(kept) = start };
            kept += lexicon.may_contain(bytes & (zeros ^ zeros.wrapping_sub(1)));
        }

        let mut counts = Counts::default();
        for &start in &starts[..kept] {
            let bytes = u128::from_le_bytes(bytes_at(folded, start));
            let zeros = bytes.wrapping_sub(ONES) & !bytes & ONES << 7;
            let polarity = if zeros == 0 {
                lexicon.find(&folded[start.into()..word_end(folded, start.into())])
            } else {
                lexicon.find_short(bytes & (zeros ^ (zeros - 1)))
            };
            counts += polarity.counts();
        }
        counts
    }
}

/// A one in every byte. The lowest set bit of `(x - ONES) & !x & ONES << 7` is in the first zero
/// byte of `x`, so a mask up to that bit keeps just the word that `x` starts with.
const ONES: u128 = u128::from_le_bytes([1; 16]);

#[inline(always)]
fn bytes_at<const N: usize>(folded: &[u8; (1 << 16) + BLOCK], at: u16) -> [u8; N] {
    *folded[at.into()..].first_chunk().expect("a block of padding follows the last offset")
}

fn word_start(folded: &[u8], within: usize) -> usize {
    memchr::memrchr(0, &folded[..within]).map_or(0, |gap| gap + 1)
}

fn word_end(folded: &[u8], within: usize) -> usize {
    memchr::memchr(0, &folded[within..]).map_or(folded.len(), |length| within + length)
}

/// All before the character that holds the last byte.
fn whole_characters(text: &[u8]) -> &[u8] {
    let back = text.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
    &text[..text.len() - 1 - back]
}
