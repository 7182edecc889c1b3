//! The listed words, in the shapes that make looking up fast.
//!
//! A bit filter over each word's first eight bytes turns most words away. Words of up to fifteen
//! bytes are then a key in a cuckoo table: a key has two possible slots, so a lookup is two loads
//! and no branch. The few longer words are in an ordinary hash map.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::counts::Counts;

/// 32 KiB, of which a text touches the few cache lines that its common words select.
const FILTER_BITS: u32 = 18;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The longest word that is a key. The last byte of a slot holds the word's [`Flags`].
pub const KEY_BYTES: usize = 15;
const FLAGS_SHIFT: u32 = 56;

/// A word's bytes, little-endian and padded with zeros.
pub type Key = [u64; 2];

/// What is known of a word, in a byte, so that a vector can hold a batch.
#[derive(Clone, Copy)]
pub struct Flags(pub u8);

impl Flags {
    pub const POSITIVE: u8 = 1;
    pub const NEGATIVE: u8 = 2;
    /// Only such a word can be the start of a "won't".
    pub const ENDS_IN_N: u8 = 4;
    pub const STARTS_PHRASE: u8 = 8;

    /// The counts of one occurrence.
    pub fn counts(self) -> Counts {
        let count = |list| u64::from(self.0 & list != 0);
        Counts { positive: count(Self::POSITIVE), negative: count(Self::NEGATIVE), undecodable: false }
    }
}

/// What a key's slot holds. The two are kept apart because choosing a byte by a condition compiles
/// to a branch, which no CPU can predict here.
pub struct Probe {
    pub found: bool,
    /// Another word's, unless the key was `found`.
    pub flags: Flags,
    pub id: Id,
}

/// A listed word's place. Tables beside the lexicon say more of it.
pub type Id = u32;

pub struct Lexicon {
    filter: Box<[u32; 1 << (FILTER_BITS - 5)]>,
    /// A power of two in number, and under half full.
    slots: Box<[Key]>,
    salt: u64,
    /// Their ids follow the slots'.
    long: Vec<(Box<[u8]>, u8)>,
    long_ids: HashMap<Box<[u8]>, Id>,
}

impl Lexicon {
    /// The words must be folded. One that comes twice has both its flags.
    pub fn new(words: &[(&str, u8)]) -> Self {
        let slots = (words.len() * 7 / 3).next_power_of_two();
        let mut salt = GOLDEN_RATIO;
        // Now and then a salt gives three keys the same two slots. Another will not.
        loop {
            let (long, long_ids) = Default::default();
            let mut lexicon =
                Self { filter: Box::new([0; _]), slots: vec![[0; 2]; slots].into(), salt, long, long_ids };
            if words.iter().all(|(word, flags)| lexicon.insert(word.as_bytes(), *flags)) {
                return lexicon;
            }
            salt = salt.wrapping_mul(GOLDEN_RATIO).rotate_left(29);
        }
    }

    /// Returns false if the table has no place for the word.
    fn insert(&mut self, word: &[u8], list: u8) -> bool {
        let key = key(word);
        let bit = filter_bit(key[0]) as usize;
        self.filter[bit / 32] |= 1 << (bit % 32);
        let list = if word.ends_with(b"n") { list | Flags::ENDS_IN_N } else { list };
        if word.len() > KEY_BYTES {
            let unused = self.ids() as Id;
            match *self.long_ids.entry(word.into()).or_insert(unused) {
                id if id == unused => self.long.push((word.into(), list)),
                id => self.long[id as usize - self.slots.len()].1 |= list,
            }
            return true;
        }

        let flags = u64::from(list) << FLAGS_SHIFT;
        let places = self.places(key);
        // Slots never empty again, so a key that is present comes before a free slot of its own.
        if let Some(place) = places.into_iter().find(|&place| [[0; 2], key].contains(&key_of(self.slots[place]))) {
            self.slots[place] = [key[0], key[1] | self.slots[place][1] | flags];
            return true;
        }
        let (mut homeless, mut place) = ([key[0], key[1] | flags], places[0]);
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

    /// Begins to bring a slot into the cache, which matters when a large lexicon does not fit there.
    #[inline(always)]
    pub fn prefetch(&self, place: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has the instruction, which reads nothing and cannot fault.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(self.slots.as_ptr().wrapping_add(place).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = place;
    }

    /// One if a listed word may have this [`filter_bit`], and else zero.
    #[inline(always)]
    pub fn may_contain(&self, bit: u32) -> u64 {
        (self.filter[bit as usize / 32 % self.filter.len()] >> (bit % 32) & 1).into()
    }

    /// Looks up a word of at most fifteen bytes, in its `places`.
    #[inline(always)]
    pub fn find_short(&self, key: Key, places: [usize; 2]) -> Probe {
        let matches = |[head, tail]: Key| (head ^ key[0]) | (tail ^ key[1]) << 8 == 0;
        // Most keys are in their first place, and loading that twice keeps the other out of the cache.
        let place = select_unpredictable(matches(self.slots[places[0]]), places[0], places[1]);
        let slot = self.slots[place];
        Probe { found: matches(slot), flags: Flags((slot[1] >> FLAGS_SHIFT) as u8), id: place as Id }
    }

    /// Looks up any folded word.
    pub fn find(&self, word: &[u8]) -> Option<Id> {
        if word.len() > KEY_BYTES {
            return self.long_ids.get(word).copied();
        }
        let Probe { found, id, .. } = self.find_short(key(word), self.places(key(word)));
        found.then_some(id)
    }

    /// Every id is below this.
    pub fn ids(&self) -> usize {
        self.slots.len() + self.long.len()
    }

    #[inline(always)]
    pub fn flags(&self, id: Id) -> Flags {
        match self.slots.get(id as usize) {
            Some(slot) => Flags((slot[1] >> FLAGS_SHIFT) as u8),
            None => Flags(self.long[id as usize - self.slots.len()].1),
        }
    }

    pub fn word(&self, id: Id) -> String {
        let short = self.slots.get(id as usize).map(|&slot| key_of(slot));
        match short.map(|key| (key.map(u64::to_le_bytes), key_length(key))) {
            Some((bytes, length)) => String::from_utf8_lossy(&bytes.as_flattened()[..length]).into(),
            None => String::from_utf8_lossy(&self.long[id as usize - self.slots.len()].0).into(),
        }
    }
}

fn key_of([head, tail]: Key) -> Key {
    [head, tail & !(u64::MAX << FLAGS_SHIFT)]
}

fn key(word: &[u8]) -> Key {
    let bytes = word.iter().take(KEY_BYTES).rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte));
    [bytes as u64, (bytes >> 64) as u64]
}

#[inline(always)]
pub fn key_length([head, tail]: Key) -> usize {
    size_of::<Key>() - (u128::from(tail) << 64 | u128::from(head)).leading_zeros() as usize / 8
}

/// Hashes the first half of a key, with only the 32-bit multiplies that all vector units have.
#[inline(always)]
pub fn filter_bit(head: u64) -> u32 {
    (head as u32).wrapping_mul(0x9e37_79b1).wrapping_add(((head >> 32) as u32).wrapping_mul(0x85eb_ca6b))
        >> (32 - FILTER_BITS)
}
