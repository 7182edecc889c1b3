//! Lists of offsets into a window, made without a branch on the text.

use fearless_simd::{prelude::*, u8x16, u8x64, u16x8, u16x32};

/// The bytes folded at a time: few enough that all the passes over them stay in the L1 cache.
pub const WINDOW: usize = 8192;
/// The bytes, or the words, that one `u64` has a bit for.
pub const BLOCK: usize = 64;

/// In rising order.
pub struct Offsets {
    /// What follows the list is stale, and makes up its last batch.
    room: Box<[u16; WINDOW / 2 + 2 * BLOCK]>,
    length: usize,
}

/// For each byte of a mask, the shuffle that moves those of eight 16-bit lanes to the front.
const TO_FRONT: [[u8; 16]; 256] = {
    let mut table = [[0; 16]; 256];
    let mut byte: usize = 0;
    while byte < 256 {
        let (mut rest, mut to) = (byte, 0);
        while rest != 0 {
            table[byte][to] = 2 * rest.trailing_zeros() as u8;
            table[byte][to + 1] = table[byte][to] + 1;
            (rest, to) = (rest & (rest - 1), to + 2);
        }
        byte += 1;
    }
    table
};

/// The indices of the set bits, from the lowest.
#[inline(always)]
pub fn each_bit(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize % BLOCK)?;
        bits &= bits - 1;
        Some(index)
    })
}

impl Offsets {
    pub fn new() -> Self {
        Self { room: Box::new([0; _]), length: 0 }
    }

    pub fn count(&self) -> usize {
        self.length
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Replaces the list with the starts of the words in a folded text. Two blocks of zeros must follow it.
    #[inline(always)]
    pub fn fill_with_words<S: Simd>(&mut self, simd: S, folded: &[u8], length: usize) {
        // At most one word starts in a pair of bytes, so a bit stands for a pair: its even byte, or else its odd one.
        let spans = &folded.as_chunks::<{ 2 * BLOCK }>().0[..length.div_ceil(2 * BLOCK)];
        let mut gaps = [[0; 2]; WINDOW / 2 / BLOCK];
        for (gaps, span) in gaps.iter_mut().zip(spans) {
            let (even, odd) =
                u8x64::from_slice(simd, &span[..BLOCK]).deinterleave(u8x64::from_slice(simd, &span[BLOCK..]));
            *gaps = [even.simd_eq(0).to_bitmask(), odd.simd_eq(0).to_bitmask()];
        }
        self.length = 0;
        let (mut evens, mut before) = (u16x32::from_fn(simd, |pair| 2 * pair as u16), 1);
        for (&[even, odd], span) in gaps.iter().zip(spans) {
            let mask = !even & (odd << 1 | before) | even & !odd;
            before = odd >> 63;
            let mut starts = [0; BLOCK];
            for (starts, block) in starts.as_chunks_mut::<32>().0.iter_mut().zip(span.as_chunks::<BLOCK>().0) {
                let is_gap: u16x32<S> = u8x64::from_slice(simd, block).simd_eq(0).to_vector().bitcast();
                (evens + (is_gap & 1)).store_slice(starts);
                evens += BLOCK as u16;
            }
            self.extend(simd, &starts, mask);
        }
    }

    /// Appends those of a batch whose bits are set.
    #[inline(always)]
    pub fn extend<S: Simd>(&mut self, simd: S, batch: &[u16; BLOCK], chosen: u64) {
        let room = &mut self.room[self.length..self.length + BLOCK + 8];
        for (index, (eight, byte)) in batch.as_chunks::<8>().0.iter().zip(chosen.to_le_bytes()).enumerate() {
            let before = (chosen & ((1 << (8 * index)) - 1)).count_ones() as usize;
            let shuffle = u8x16::from_slice(simd, &TO_FRONT[usize::from(byte)]);
            u16x8::from_slice(simd, eight)
                .swizzle_dyn_within_blocks(shuffle)
                .store_slice(&mut room[before..before + 8]);
        }
        self.length += chosen.count_ones() as usize;
    }

    /// Each batch, with a bit for those of its offsets that are in the list.
    #[inline(always)]
    pub fn batches(&self) -> impl ExactSizeIterator<Item = (&[u16; BLOCK], u64)> {
        (0..self.length.div_ceil(BLOCK)).map(|number| self.batch(number))
    }

    #[inline(always)]
    pub fn batch(&self, number: usize) -> (&[u16; BLOCK], u64) {
        (&self.room.as_chunks().0[number], u64::MAX >> ((number + 1) * BLOCK).saturating_sub(self.length))
    }
}
