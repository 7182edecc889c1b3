//! SHA-256 rounds on ordinary vectors, one state a lane, for CPUs without SHA instructions.

use std::hint::black_box;

use fearless_simd::prelude::*;

use super::search::{Lanes, State};

#[derive(Clone, Copy)]
pub struct Vectors<S>(pub S);

impl<S: Simd> Lanes for Vectors<S> {
    const COUNT: usize = S::u32s::LEN;
    type States = [S::u32s; 8];

    #[inline(always)]
    fn load(self, states: &[State]) -> Self::States {
        // If the compiler sees that the vectors are made lane by lane, it keeps them so in every round.
        black_box(std::array::from_fn(|word| S::u32s::from_fn(self.0, |lane| states[lane][word])))
    }

    #[inline(always)]
    fn rounds<const N: usize>(self, mut states: Self::States, words: &[u32; N]) -> Self::States {
        for four in words.as_chunks::<4>().0 {
            for &word in four {
                let [a, b, c, d, e, f, g, h] = states;
                let first = h + word + (g ^ (e & (f ^ g))) + sigma::<S>(e, [6, 11, 25]);
                let second = sigma::<S>(a, [2, 13, 22]) + (b ^ ((a ^ b) & (b ^ c)));
                states = [first + second, a, b, c, d + first, e, f, g];
            }
        }
        states
    }

    #[inline(always)]
    fn hits(self, start: Self::States, end: Self::States, limit: u32) -> u64 {
        (start[0] + end[0]).simd_le(limit).to_bitmask()
    }
}

/// The exclusive or of three rotations to the right.
#[inline(always)]
fn sigma<S: Simd>(x: S::u32s, [a, b, c]: [u32; 3]) -> S::u32s {
    (x >> a) ^ (x >> b) ^ (x >> c) ^ (x << (32 - a)) ^ (x << (32 - b)) ^ (x << (32 - c))
}
