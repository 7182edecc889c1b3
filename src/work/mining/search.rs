//! The search for a nonce, written once for every instruction set.
//!
//! We choose the nonce's width, and make it so wide that the line's last SHA-256 block is all
//! nonce: 52 zeros, three digits, and the padding. That has two effects.
//!
//! - The block is one of only 1,000, whatever the task. Their message schedules are a table, made
//!   once for each length of line, and an attempt is rounds only.
//! - Its first twelve words never vary, so the first twelve rounds are shared by 1,000 attempts.
//!   An attempt is 52 rounds, not 64.
//!
//! The nonce's high digits are in the block before. Each lane of a back end has its own, and so its
//! own *midstate*; all lanes then try the same table. `sha2` makes the midstates and confirms hits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use sha2::block_api::compress256;

use super::difficulty::Difficulty;
use crate::work::parallel::lock;

const BLOCK: usize = 64;
/// The most of a last block that a message can fill: the padding takes nine bytes.
const LAST_BLOCK: usize = BLOCK - 9;
/// Enough for 10^13 attempts, which is 2,000 times what the highest difficulty takes on average.
const HIGH_DIGITS: usize = 10;
const ENDINGS: usize = 1000;
const SHARED_ROUNDS: usize = 12;
const MOST_LANES: usize = 16;

pub type State = [u32; 8];

/// SHA-256 rounds on several states at once. Holding a back end proves that the CPU supports it.
pub trait Lanes: Copy {
    const COUNT: usize;
    type States: Copy;

    /// Takes the first `COUNT` states.
    fn load(self, states: &[State]) -> Self::States;

    /// One round for each word, which already includes its round constant. `N` divides by four.
    fn rounds<const N: usize>(self, states: Self::States, words: &[u32; N]) -> Self::States;

    /// A bit for each lane whose hash, the sum of `start` and `end`, has a first word up to `limit`.
    fn hits(self, start: Self::States, end: Self::States, limit: u32) -> u64;
}

#[inline(always)]
pub fn search<L: Lanes>(lanes: L, line: &mut Vec<u8>, difficulty: Difficulty) -> u64 {
    let boundary = (line.len() + HIGH_DIGITS).next_multiple_of(BLOCK);
    let high_digits = boundary - HIGH_DIGITS..boundary;
    line.resize(boundary + LAST_BLOCK, b'0');
    let schedules = Schedules::for_length(line.len());
    let mut fixed = INITIAL_STATE;
    compress256(&mut fixed, line[..boundary - BLOCK].as_chunks().0);

    let mut first_lane = 0;
    loop {
        let mut midstates = [fixed; MOST_LANES];
        for (lane, midstate) in midstates[..L::COUNT].iter_mut().enumerate() {
            write_digits(&mut line[high_digits.clone()], first_lane + lane);
            compress256(midstate, line[boundary - BLOCK..boundary].as_chunks().0);
        }
        let start = lanes.load(&midstates);
        let shared = lanes.rounds(start, &schedules.shared);
        for (ending, words) in schedules.endings.iter().enumerate() {
            let hits = lanes.hits(start, lanes.rounds(shared, words), difficulty.limit());
            if hits != 0 {
                write_digits(&mut line[high_digits.clone()], first_lane + hits.trailing_zeros() as usize);
                write_digits(&mut line[boundary + LAST_BLOCK - 3..], ending);
                assert!(difficulty.is_met_by(line), "the miner and sha2 disagree");
                return (first_lane * ENDINGS + (ending + 1) * L::COUNT) as u64;
            }
        }
        first_lane += L::COUNT;
    }
}

fn write_digits(digits: &mut [u8], mut number: usize) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

/// The message schedules of all the last blocks, with the round constants added.
struct Schedules {
    shared: [u32; SHARED_ROUNDS],
    endings: Vec<[u32; 64 - SHARED_ROUNDS]>,
}

impl Schedules {
    fn for_length(length: usize) -> Arc<Self> {
        static KNOWN: Mutex<BTreeMap<usize, Arc<Schedules>>> = Mutex::new(BTreeMap::new());
        let mut known = lock(&KNOWN);
        let new = || Self {
            shared: std::array::from_fn(|round| schedule(length, 0)[round]),
            endings: (0..ENDINGS)
                .map(|ending| schedule(length, ending))
                .map(|words| std::array::from_fn(|round| words[SHARED_ROUNDS + round]))
                .collect(),
        };
        known.entry(length).or_insert_with(|| Arc::new(new())).clone()
    }
}

/// FIPS 180-4, sections 5.1.1 and 6.2.2.
fn schedule(length: usize, ending: usize) -> [u32; 64] {
    let mut block = [0x80; BLOCK];
    write_digits(&mut block[..LAST_BLOCK], ending);
    block[LAST_BLOCK + 1..].copy_from_slice(&(length as u64 * 8).to_be_bytes());

    let mut words = [0u32; 64];
    for (word, bytes) in words.iter_mut().zip(block.as_chunks().0) {
        *word = u32::from_be_bytes(*bytes);
    }
    let sigma = |word: u32, [a, b, shift]: [u32; 3]| word.rotate_right(a) ^ word.rotate_right(b) ^ word >> shift;
    for t in 16..64 {
        let terms = [words[t - 16], sigma(words[t - 15], [7, 18, 3]), words[t - 7], sigma(words[t - 2], [17, 19, 10])];
        words[t] = terms.into_iter().fold(0, u32::wrapping_add);
    }
    std::array::from_fn(|t| words[t].wrapping_add(ROUND_CONSTANTS[t]))
}

const INITIAL_STATE: State = fractions_of_prime_roots(2);
const ROUND_CONSTANTS: [u32; 64] = fractions_of_prime_roots(3);

/// SHA-256's constants by their definition: 32 bits of the fractional part of each prime's root.
const fn fractions_of_prime_roots<const N: usize>(degree: u32) -> [u32; N] {
    let mut fractions = [0; N];
    let (mut found, mut number) = (0, 2u128);
    while found < N {
        let mut divisor = 2;
        while !number.is_multiple_of(divisor) {
            divisor += 1;
        }
        if divisor == number {
            let (mut root, mut bit) = (0u128, 1 << 36);
            while bit > 0 {
                if (root | bit).pow(degree) <= number << (32 * degree) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[found] = root as u32;
            found += 1;
        }
        number += 1;
    }
    fractions
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::work::mining::Miner;

    fn miners() -> impl Iterator<Item = Miner> {
        crate::work::parallel::instruction_sets().into_iter().map(Miner::Vector).chain([Miner::fastest()])
    }

    #[test]
    fn every_back_end_agrees_with_sha2_for_every_prefix_length() {
        for miner in miners() {
            for length in 0..=200 {
                let prefix: Vec<u8> = (0..length).map(|at| b'!' + (at * 7 + length) as u8 % 90).collect();
                let mut line = prefix.clone();
                miner.append_nonce(&mut line, Difficulty(if length % 20 == 0 { 16 } else { 8 }));
                assert!(line.strip_prefix(&prefix[..]).unwrap().iter().all(u8::is_ascii_digit));
                let zero_bytes = if length % 20 == 0 { 2 } else { 1 };
                assert_eq!(Sha256::digest(&line)[..zero_bytes], [0, 0][..zero_bytes], "{miner:?}, length {length}");
            }
        }
    }

    #[test]
    fn no_back_end_passes_over_hits() {
        for miner in miners() {
            let hashes: u64 =
                (0..1000).map(|task| miner.append_nonce(&mut format!("{task}:").into_bytes(), Difficulty(10))).sum();
            assert!((900_000..1_150_000).contains(&hashes), "{miner:?} took {hashes} hashes, not about 1,024,000");
        }
    }
}
