//! Both word lists, in the shapes that make looking up fast.
//!
//! A bit filter over each word's first eight bytes turns most words away. Words of up to fifteen
//! bytes are then a key in a cuckoo table: a key has two possible slots, so a lookup is two loads
//! and no branch. The few longer words are in an ordinary hash map.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::Counts;

/// 32 KiB, of which a text touches the few cache lines that its common words select.
const FILTER_BITS: u32 = 18;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The longest word that is a key. The last byte of a slot has a bit for each list.
const KEY_BYTES: usize = 15;
const POSITIVE: u64 = 1 << 56;
const NEGATIVE: u64 = 2 << 56;

/// A word's bytes, little-endian and padded with zeros.
type Key = [u64; 2];

/// Which lists a word is in, in a form that adds up: positive in the low half, negative in the high.
#[derive(Clone, Copy, Default)]
pub struct Polarity(u64);

impl Polarity {
    #[inline(always)]
    fn of_lists(lists: u64) -> Self {
        Self(lists >> 56 & 1 | (lists & NEGATIVE) >> 25)
    }

    pub fn counts(self) -> Counts {
        Counts { positive: self.0 & u64::from(u32::MAX), negative: self.0 >> 32, undecodable: false }
    }
}

impl std::ops::AddAssign for Polarity {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

pub struct Lexicon {
    filter: Box<[u32; 1 << (FILTER_BITS - 5)]>,
    /// A power of two in number, and under half full.
    slots: Box<[Key]>,
    salt: u64,
    long: HashMap<Box<[u8]>, u64>,
}

impl Lexicon {
    /// The words must be folded.
    pub fn new(positive: &[&str], negative: &[&str]) -> Self {
        let slots = ((positive.len() + negative.len()) * 7 / 3).next_power_of_two();
        let mut salt = GOLDEN_RATIO;
        // Now and then a salt gives three keys the same two slots. Another will not.
        loop {
            let mut lexicon =
                Self { filter: Box::new([0; _]), slots: vec![[0; 2]; slots].into(), salt, long: HashMap::default() };
            if positive.iter().all(|word| lexicon.insert(word.as_bytes(), POSITIVE))
                && negative.iter().all(|word| lexicon.insert(word.as_bytes(), NEGATIVE))
            {
                return lexicon;
            }
            salt = salt.wrapping_mul(GOLDEN_RATIO).rotate_left(29);
        }
    }

    /// Returns false if the table has no place for the word.
    fn insert(&mut self, word: &[u8], list: u64) -> bool {
        let key = key(word);
        let bit = filter_bit(key[0]) as usize;
        self.filter[bit / 32] |= 1 << (bit % 32);
        if word.len() > KEY_BYTES {
            *self.long.entry(word.into()).or_default() |= list;
            return true;
        }

        let places = self.places(key);
        // Slots never empty again, so a key that is present comes before a free slot of its own.
        if let Some(place) = places.into_iter().find(|&place| [[0; 2], key].contains(&key_of(self.slots[place]))) {
            self.slots[place] = [key[0], key[1] | self.slots[place][1] | list];
            return true;
        }
        let (mut homeless, mut place) = ([key[0], key[1] | list], places[0]);
        for _ in 0..500 {
            homeless = std::mem::replace(&mut self.slots[place], homeless);
            if homeless == [0; 2] {
                return true;
            }
            let [first, second] = self.places(key_of(homeless));
            place = if place == first { second } else { first };
        }
        false
    }

    #[inline(always)]
    pub fn places(&self, [head, tail]: Key) -> [usize; 2] {
        let product = u128::from(head ^ self.salt) * u128::from(tail ^ self.salt.rotate_left(31));
        let hash = ((product >> 64) as u64 ^ product as u64).wrapping_mul(GOLDEN_RATIO);
        [hash >> 36, hash >> 12].map(|half| half as usize & (self.slots.len() - 1))
    }

    /// One if a listed word may have this [`filter_bit`], and else zero.
    #[inline(always)]
    pub fn may_contain(&self, bit: u32) -> u64 {
        (self.filter[bit as usize / 32 % self.filter.len()] >> (bit % 32) & 1).into()
    }

    /// Looks up a word of at most fifteen bytes, in its `places`.
    #[inline(always)]
    pub fn find_short(&self, key: Key, places: [usize; 2]) -> Polarity {
        let matches = |[head, tail]: Key| (head ^ key[0]) | (tail ^ key[1]) << 8 == 0;
        // Most keys are in their first place, and loading that twice keeps the other out of the cache.
        let slot = self.slots[select_unpredictable(matches(self.slots[places[0]]), places[0], places[1])];
        Polarity::of_lists(select_unpredictable(matches(slot), slot[1], 0))
    }

    /// Looks up any folded word.
    pub fn find(&self, word: &[u8]) -> Polarity {
        if word.len() > KEY_BYTES {
            Polarity::of_lists(self.long.get(word).copied().unwrap_or(0))
        } else {
            self.find_short(key(word), self.places(key(word)))
        }
    }
}

fn key_of([head, tail]: Key) -> Key {
    [head, tail & !(POSITIVE | NEGATIVE)]
}

fn key(word: &[u8]) -> Key {
    let bytes = word.iter().take(KEY_BYTES).rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte));
    [bytes as u64, (bytes >> 64) as u64]
}

/// Hashes the first half of a key, with only the 32-bit multiplies that all vector units have.
#[inline(always)]
pub fn filter_bit(head: u64) -> u32 {
    (head as u32).wrapping_mul(0x9e37_79b1).wrapping_add(((head >> 32) as u32).wrapping_mul(0x85eb_ca6b))
        >> (32 - FILTER_BITS)
}
