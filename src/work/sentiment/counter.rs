//! The second half of the counter: find the words of a folded window, and look them up.
//!
//! Text is unpredictable, so each step is a loop of its own with hardly a branch on the data: list
//! where words start, mark those that pass the lexicon's filter, then confirm the few that do.

use fearless_simd::{dispatch, prelude::*, u8x64};

use super::fold::{BLOCK, Folder, Offsets, WINDOW};
use super::lexicon::{Polarity, filter_bit};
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
        let blocks = &folded.as_chunks::<BLOCK>().0[..length.div_ceil(BLOCK)];
        let (mut masks, mut carry) = ([0; WINDOW / BLOCK], 0);
        for (mask, block) in masks.iter_mut().zip(blocks) {
            let letters = !u8x64::from_slice(simd, block).simd_eq(0).to_bitmask();
            *mask = letters & !(letters << 1 | std::mem::replace(&mut carry, letters >> 63));
        }
        let starts = self.starts.fill(masks[..blocks.len()].iter().copied().enumerate());

        // A bit for each word that passes the filter. Appending the words to a list instead would
        // make each load wait for the store before it, on CPUs that guard against store bypass.
        let (mut passed, mut heads) = ([0u64; WINDOW / 2 / 64], [0; 64]);
        for (bits, starts) in passed.iter_mut().zip(starts.chunks(64)) {
            heads.iter_mut().zip(starts).for_each(|(head, &start)| *head = u64::from_le_bytes(bytes_at(folded, start)));
            let mut hashes = [0; 64];
            hashes.iter_mut().zip(&heads).for_each(|(hash, &head)| *hash = filter_bit(head & word_mask(head)));
            *bits = hashes[..starts.len()].iter().rfold(0, |bits, &hash| 2 * bits + lexicon.may_contain(hash));
        }

        // Hashing a batch before loading its slots lets the cache misses of a large lexicon overlap.
        let (mut sum, mut batch, mut batched) = (Polarity::default(), [([0; 2], [0; 2]); 128], 0);
        let chunks = starts.len().div_ceil(64);
        for (chunk, (mut bits, starts)) in (1..).zip(passed.into_iter().zip(starts.chunks(64))) {
            while bits != 0 {
                let start = starts[bits.trailing_zeros() as usize];
                bits &= bits - 1;
                let bytes = u128::from_le_bytes(bytes_at(folded, start));
                let (head, tail) = (bytes as u64, (bytes >> 64) as u64);
                if first_zero(head) | first_zero(tail) == 0 {
                    sum += lexicon.find(&folded[start.into()..word_end(folded, start.into())]);
                    continue;
                }
                let fills_head = u64::from(first_zero(head) == 0).wrapping_neg();
                let key = [head & word_mask(head), tail & word_mask(tail) & fills_head];
                batch[batched % 128] = (key, lexicon.places(key));
                batched += 1;
            }
            if batched >= 64 || chunk == chunks {
                batch[..std::mem::take(&mut batched)]
                    .iter()
                    .for_each(|&(key, places)| sum += lexicon.find_short(key, places));
            }
        }
        sum.counts()
    }
}

/// Zero if no byte is. Otherwise its lowest set bit is the top bit of the first zero byte.
#[inline(always)]
fn first_zero(bytes: u64) -> u64 {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    bytes.wrapping_sub(ONES) & !bytes & ONES << 7
}

/// Covers the word that these bytes start with, and the zero after it.
#[inline(always)]
fn word_mask(bytes: u64) -> u64 {
    first_zero(bytes) ^ first_zero(bytes).wrapping_sub(1)
}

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
