//! Looks up 64 words at a time. Each step is a short loop over all of them, so that what is arithmetic is done by
//! vectors. Each asks for the slots that the next will read, so a large lexicon's cache misses can pass while other
//! batches take their steps.

use fearless_simd::{prelude::*, u8x64, u64x8};

use super::fold::Folded;
use super::lexicon::{Id, Key, Lexicon, Probe};
use super::offsets::{BLOCK, each_bit};
use crate::work::prefetch;

/// The first eight bytes of the word at each start, padded with zeros.
#[inline(always)]
pub fn heads<S: Simd>(simd: S, folded: &Folded, starts: &[u16; BLOCK]) -> [u64; BLOCK] {
    let mut heads = [0; BLOCK];
    for (head, &start) in heads.iter_mut().zip(starts) {
        *head = u64::from_le_bytes(bytes_at(folded, start));
    }
    for eight in heads.as_chunks_mut::<8>().0 {
        let bytes = u64x8::from_slice(simd, eight);
        (bytes & (zero_bytes(bytes) - 1)).store_slice(eight);
    }
    heads
}

/// All ones in each byte that is zero. One less than that covers the bytes before the first, and no later letter.
#[inline(always)]
fn zero_bytes<S: Simd>(lanes: u64x8<S>) -> u64x8<S> {
    lanes.bitcast::<u8x64<S>>().simd_eq(0).to_vector().bitcast()
}

#[inline(always)]
fn bytes_at<const N: usize>(folded: &Folded, at: u16) -> [u8; N] {
    *folded[at.into()..].first_chunk().expect("a block of padding follows the last offset")
}

/// The two halves of each word's key, and what was found of it.
pub struct Batch {
    heads: [u64; BLOCK],
    tails: [u64; BLOCK],
    /// Until a word is found, this is where to look next.
    pub ids: [Id; BLOCK],
    flags: [u8; BLOCK],
    /// The words that may yet be found, and those that have been.
    sought: u64,
    found: u64,
}

impl Batch {
    pub fn new() -> Self {
        Self { heads: [0; _], tails: [0; _], ids: [0; _], flags: [0; _], sought: 0, found: 0 }
    }

    /// Makes a key of each of the `wanted` words, and finds its first place. Returns those that are too long for that.
    #[inline(always)]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        lexicon: &Lexicon,
        folded: &Folded,
        starts: &[u16; BLOCK],
        wanted: u64,
    ) -> u64 {
        for (at, &start) in starts.iter().enumerate() {
            let bytes = u128::from_le_bytes(bytes_at(folded, start));
            (self.heads[at], self.tails[at]) = (bytes as u64, (bytes >> 64) as u64);
        }
        let mut long = 0;
        for at in (0..BLOCK).step_by(8) {
            let (head, tail) =
                (u64x8::from_slice(simd, &self.heads[at..at + 8]), u64x8::from_slice(simd, &self.tails[at..at + 8]));
            let (head_zeros, tail_zeros) = (zero_bytes(head), zero_bytes(tail));
            let fills_head: u64x8<S> = head_zeros.simd_eq(0).to_vector().bitcast();
            (head & (head_zeros - 1)).store_slice(&mut self.heads[at..at + 8]);
            (tail & (tail_zeros - 1) & fills_head).store_slice(&mut self.tails[at..at + 8]);
            long |= (head_zeros | tail_zeros).simd_eq(0).to_bitmask() << at;
        }
        for at in 0..BLOCK {
            self.ids[at] = lexicon.places(self.key(at))[0] as Id;
        }
        for &id in &self.ids {
            prefetch(lexicon.slot(id));
        }
        self.sought = wanted & !long;
        wanted & long
    }

    #[inline(always)]
    pub fn try_first_places<S: Simd>(&mut self, simd: S, lexicon: &Lexicon) {
        let slots = self.ids.map(|id| *lexicon.slot(id));
        let mut is_there = [0; BLOCK];
        for at in 0..BLOCK {
            let probe = Probe::of(self.key(at), slots[at], self.ids[at]);
            (is_there[at], self.flags[at]) = (probe.found.into(), probe.flags.0);
        }
        self.found = self.sought & u8x64::from_slice(simd, &is_there).simd_ne(0).to_bitmask();
        self.sought &= !self.found;
        for at in each_bit(self.sought) {
            self.ids[at] = lexicon.places(self.key(at))[1] as Id;
            prefetch(lexicon.slot(self.ids[at]));
        }
    }

    /// Returns the words that are listed, in either place.
    #[inline(always)]
    pub fn try_second_places(&mut self, lexicon: &Lexicon) -> u64 {
        let mut found = self.found;
        for at in each_bit(self.sought) {
            let probe = lexicon.probe(self.key(at), self.ids[at] as usize);
            self.flags[at] = probe.flags.0;
            found |= u64::from(probe.found) << at;
        }
        found
    }

    #[inline(always)]
    pub fn key(&self, at: usize) -> Key {
        [self.heads[at], self.tails[at]]
    }

    /// The words that have one of the `Flags`. It means something only for those that were found.
    #[inline(always)]
    pub fn having<S: Simd>(&self, simd: S, flag: u8) -> u64 {
        (u8x64::from_slice(simd, &self.flags) & flag).simd_ne(0).to_bitmask()
    }
}
