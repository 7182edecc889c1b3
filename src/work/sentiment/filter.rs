//! A Bloom filter over each listed word's first eight bytes, which turns most other words away.
//!
//! Both bits of a word are in one cell, so a test is one load. All else uses only operations on 32-bit lanes that
//! every vector unit has, and the compiler does it for many words at once.

use fearless_simd::{prelude::*, u32x16, u64x8};

use super::offsets::BLOCK;

pub struct Filter {
    /// Any `u16` is an index, but only those within `used` are touched.
    cells: Box<[u32; 1 << 16]>,
    used: u32,
}

impl Filter {
    /// The built-in lists get 16 KiB, which leaves room for a window in the L1 cache.
    pub fn for_words(count: usize) -> Self {
        let cells = vec![0; 1 << 16].try_into().expect("the lengths are equal");
        Self { cells, used: (count / 2).next_power_of_two().clamp(1 << 10, 1 << 16) as u32 - 1 }
    }

    /// The cell and the bits for the two halves of a word's head.
    #[inline(always)]
    fn locate(&self, low: u32, high: u32) -> (u32, u32) {
        let hash = low.wrapping_mul(0x9e37_79b1).wrapping_add(high.wrapping_mul(0x85eb_ca6b));
        let hash = (hash ^ hash >> 15).wrapping_mul(0x2c1b_3c6d);
        (hash >> 6 & self.used, 1 << (hash >> 27) | 1 << (hash >> 22 & 31))
    }

    pub fn insert(&mut self, head: u64) {
        let (cell, bits) = self.locate(head as u32, (head >> 32) as u32);
        self.cells[cell as usize] |= bits;
    }

    #[inline(always)]
    pub fn may_contain(&self, head: u64) -> bool {
        let (cell, bits) = self.locate(head as u32, (head >> 32) as u32);
        self.cells[usize::from(cell as u16)] & bits == bits
    }

    /// A bit for each head that may be a listed word's.
    #[inline(always)]
    pub fn may_contain_each<S: Simd>(&self, simd: S, heads: &[u64; BLOCK]) -> u64 {
        let [mut lows, mut highs, mut cells, mut bits] = [[0; BLOCK]; 4];
        for at in (0..BLOCK).step_by(16) {
            let halves = |at| u64x8::from_slice(simd, &heads[at..at + 8]).bitcast::<u32x16<S>>();
            let (low, high) = halves(at).deinterleave(halves(at + 8));
            low.store_slice(&mut lows[at..at + 16]);
            high.store_slice(&mut highs[at..at + 16]);
        }
        for at in 0..BLOCK {
            (cells[at], bits[at]) = self.locate(lows[at], highs[at]);
        }
        for cell in &mut cells {
            *cell = self.cells[usize::from(*cell as u16)];
        }
        let mut passed = 0;
        for at in (0..BLOCK).step_by(16) {
            let (cells, bits) =
                (u32x16::from_slice(simd, &cells[at..at + 16]), u32x16::from_slice(simd, &bits[at..at + 16]));
            passed |= (cells & bits).simd_eq(bits).to_bitmask() << at;
        }
        passed
    }
}
