//! Both word lists, in the shapes that make looking up fast.
//!
//! A bit filter over each word's first eight bytes turns most words away. Words of up to fifteen
//! bytes are then a 128-bit key in a cuckoo table: a key has two possible slots, so a lookup is
//! two loads and no branch. The few longer words are in an ordinary hash map.

use foldhash::HashMap;

use super::Counts;

/// 32 KiB, of which a text touches the few cache lines that its common words select.
const FILTER_BITS: u32 = 18;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The bytes of a key. The last byte of a slot holds the polarity.
const KEY_BYTES: usize = 15;
const POLARITY_SHIFT: usize = 8 * KEY_BYTES;

/// Which lists a word is in: none, one or both.
#[derive(Clone, Copy, Default)]
pub struct Polarity(u8);

impl Polarity {
    const POSITIVE: Self = Self(1);
    const NEGATIVE: Self = Self(2);

    #[inline(always)]
    pub fn counts(self) -> Counts {
        Counts { positive: (self.0 & 1).into(), negative: (self.0 >> 1).into(), undecodable: false }
    }
}

pub struct Lexicon {
    filter: Box<[u32; 1 << (FILTER_BITS - 5)]>,
    /// A power of two in number, and under half full.
    slots: Box<[u128]>,
    salt: u64,
    long: HashMap<Box<[u8]>, Polarity>,
}

impl Lexicon {
    /// The words must be folded.
    pub fn new(positive: &[&str], negative: &[&str]) -> Self {
        let slots = ((positive.len() + negative.len()) * 7 / 3).next_power_of_two();
        let mut salt = GOLDEN_RATIO;
        // Now and then a salt gives three keys the same two slots. Another will not.
        loop {
            let filter = Box::new([0; _]);
            let mut lexicon = Self { filter, slots: vec![0; slots].into(), salt, long: HashMap::default() };
            if positive.iter().all(|word| lexicon.insert(word.as_bytes(), Polarity::POSITIVE))
                && negative.iter().all(|word| lexicon.insert(word.as_bytes(), Polarity::NEGATIVE))
            {
                return lexicon;
            }
            salt = salt.wrapping_mul(GOLDEN_RATIO).rotate_left(29);
        }
    }

    /// Returns false if the table has no place for the word.
    fn insert(&mut self, word: &[u8], polarity: Polarity) -> bool {
        let key = key(word);
        let bit = filter_bit(key as u64);
        self.filter[bit / 32] |= 1 << (bit % 32);
        if word.len() > KEY_BYTES {
            self.long.entry(word.into()).or_default().0 |= polarity.0;
            return true;
        }

        let mut homeless = key | u128::from(polarity.0) << POLARITY_SHIFT;
        let places = self.places(key);
        // Slots never empty again, so a key that is present comes before a free slot of its own.
        if let Some(&place) = places.iter().find(|&&place| self.slots[place] == 0 || key_of(self.slots[place]) == key) {
            self.slots[place] |= homeless;
            return true;
        }
        let mut place = places[0];
        for _ in 0..500 {
            homeless = std::mem::replace(&mut self.slots[place], homeless);
            if homeless == 0 {
                return true;
            }
            let [first, second] = self.places(key_of(homeless));
            place = if place == first { second } else { first };
        }
        false
    }

    #[inline(always)]
    fn places(&self, key: u128) -> [usize; 2] {
        let product = u128::from(key as u64 ^ self.salt) * u128::from((key >> 64) as u64 ^ self.salt.rotate_left(31));
        let hash = ((product >> 64) as u64 ^ product as u64).wrapping_mul(GOLDEN_RATIO);
        [hash >> 36, hash >> 12].map(|half| half as usize & (self.slots.len() - 1))
    }

    /// One if a listed word may start with these eight bytes (zero-padded, little-endian), else zero.
    #[inline(always)]
    pub fn may_contain(&self, head: u64) -> usize {
        let bit = filter_bit(head);
        (self.filter[bit / 32] >> (bit % 32) & 1) as usize
    }

    /// Looks up a word of at most fifteen bytes (zero-padded, little-endian).
    #[inline(always)]
    pub fn find_short(&self, key: u128) -> Polarity {
        let [first, second] = self.places(key).map(|place| {
            let slot = self.slots[place];
            std::hint::select_unpredictable(key_of(slot) == key, (slot >> POLARITY_SHIFT) as u8, 0)
        });
        Polarity(first | second)
    }

    /// Looks up any folded word.
    pub fn find(&self, word: &[u8]) -> Polarity {
        if word.len() > KEY_BYTES {
            self.long.get(word).copied().unwrap_or_default()
        } else {
            self.find_short(key(word))
        }
    }
}

fn key(word: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    let length = word.len().min(KEY_BYTES);
    bytes[..length].copy_from_slice(&word[..length]);
    u128::from_le_bytes(bytes)
}

#[inline(always)]
fn key_of(slot: u128) -> u128 {
    slot & ((1 << POLARITY_SHIFT) - 1)
}

#[inline(always)]
fn filter_bit(head: u64) -> usize {
    (head.wrapping_mul(GOLDEN_RATIO) >> (64 - FILTER_BITS)) as usize
}
