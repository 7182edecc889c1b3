//! The listed words, in the shapes that make looking up fast.
//!
//! A filter turns most words away. Words of up to fifteen bytes are then a key in a cuckoo table: a key has two
//! possible slots, so a lookup is at most two loads. The few longer words are in an ordinary hash map.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::counts::Counts;
use super::filter::Filter;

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

impl Probe {
    #[inline(always)]
    pub fn of(key: Key, [head, tail]: Key, id: Id) -> Self {
        Self { found: (head ^ key[0]) | (tail ^ key[1]) << 8 == 0, flags: Flags((tail >> FLAGS_SHIFT) as u8), id }
    }
}

/// A listed word's place. Tables beside the lexicon say more of it.
pub type Id = u32;

pub struct Lexicon {
    pub filter: Filter,
    /// A power of two in number, and under half full.
    slots: Box<[Key]>,
    salt: u64,
    /// Their ids follow the slots'.
    long: Vec<(Box<[u8]>, u8)>,
    long_ids: HashMap<Box<[u8]>, Id>,
}

impl Lexicon {
    /// There are at most `count` words, all folded. One that comes twice has both its flags. Those that come first
    /// mostly get their first place, which is the quicker.
    pub fn new<'a>(count: usize, words: impl Iterator<Item = (&'a str, u8)> + Clone) -> Self {
        let mut salt = GOLDEN_RATIO;
        // Now and then a salt gives three keys the same two slots. Another will not.
        loop {
            let (long, long_ids) = Default::default();
            let mut slots = vec![[0; 2]; (count * 7 / 3).next_power_of_two()];
            // A new page that is read before it is written costs two faults, and those are most of a tiny job's time.
            std::hint::black_box(&mut slots).fill([0; 2]);
            let mut lexicon = Self { filter: Filter::for_words(count), slots: slots.into(), salt, long, long_ids };
            if words.clone().all(|(word, flags)| lexicon.insert(word.as_bytes(), flags)) {
                return lexicon;
            }
            salt = salt.wrapping_mul(GOLDEN_RATIO).rotate_left(29);
        }
    }

    /// Returns false if the table has no place for the word.
    fn insert(&mut self, word: &[u8], list: u8) -> bool {
        let key = key(word);
        self.filter.insert(key[0]);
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
        let length_at = |place: usize| key_length(key_of(self.slots[place]));
        let longer = places[usize::from(length_at(places[1]) > length_at(places[0]))];
        let (mut homeless, mut place) = ([key[0], key[1] | flags], longer);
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
        // Only products of 32 bits by 32, which vectors have.
        let mix = |halves: u64| (halves & u64::from(u32::MAX)) * (halves >> 32);
        let sum = mix(head ^ self.salt).wrapping_add(mix(tail ^ self.salt.rotate_left(21)));
        [sum, sum.rotate_left(16)].map(|sum| (mix(sum ^ GOLDEN_RATIO) >> 20) as usize & (self.slots.len() - 1))
    }

    /// Looks for a key in one slot.
    #[inline(always)]
    pub fn probe(&self, key: Key, place: usize) -> Probe {
        Probe::of(key, self.slots[place], place as Id)
    }

    #[inline(always)]
    pub fn slot(&self, id: Id) -> &Key {
        &self.slots[id as usize]
    }

    /// Looks up a word of at most fifteen bytes.
    #[inline(always)]
    pub fn find_short(&self, key: Key) -> Probe {
        let [first, second] = self.places(key);
        // Most keys are in their first place, and loading that twice keeps the other out of the cache.
        self.probe(key, select_unpredictable(self.probe(key, first).found, first, second))
    }

    /// Looks up any folded word.
    pub fn find(&self, word: &[u8]) -> Option<Id> {
        if word.len() > KEY_BYTES {
            return self.long_ids.get(word).copied();
        }
        let Probe { found, id, .. } = self.find_short(key(word));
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
