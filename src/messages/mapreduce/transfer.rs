//! The one way that bulk data travels: in chunks, under credits.
//!
//! A sender starts with a [`Window`] of credit, spends it on what it sends, and waits when it has none.
//! The receiver gives credit back only when the bytes have left its memory. So each end holds at most a
//! window, and a cancel or a heartbeat never has more than that ahead of it.

use serde::{Deserialize, Serialize};

/// The most bytes in a chunk.
pub const CHUNK: usize = 256 << 10;
pub const WINDOW: usize = 2 << 20;
/// What a message takes besides its bytes, so that a flood of empty ones is bounded too.
pub const MESSAGE_COST: usize = 128;

/// What a task gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Errors,
    /// The files that it returns, as framed fragments. No client is sent these.
    Files,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub stream: Stream,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Chunk {
    pub fn cost(&self) -> usize {
        MESSAGE_COST + self.bytes.len()
    }
}

/// A sender's credit. One message may overdraw it.
#[derive(Debug)]
pub struct Window(i64);

impl Window {
    pub fn full() -> Self {
        Self(WINDOW as i64)
    }

    pub fn empty() -> Self {
        Self(0)
    }

    pub fn is_open(&self) -> bool {
        self.0 > 0
    }

    pub fn spend(&mut self, cost: usize) {
        self.0 -= cost as i64;
    }

    pub fn grant(&mut self, credit: usize) {
        self.0 = self.0.saturating_add_unsigned(credit as u64).min(WINDOW as i64);
    }
}

/// The credit that a receiver has yet to give back. It does so in lumps, to save messages.
#[derive(Debug, Default)]
pub struct Owed(usize);

impl Owed {
    /// Returns the credit to give now, if it is time to.
    pub fn add(&mut self, cost: usize) -> Option<usize> {
        self.0 += cost;
        (self.0 >= WINDOW / 4).then(|| std::mem::take(&mut self.0))
    }
}

/// Tells whole bytes from damaged ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub length: u64,
    pub crc: u32,
}

impl Checksum {
    pub fn of(bytes: &[u8]) -> Self {
        let mut checksum = Self::default();
        checksum.add(bytes);
        checksum
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(bytes);
        *self = Self { length: self.length + bytes.len() as u64, crc: hasher.finalize() };
    }

    /// As if the bytes that it stands for were added.
    pub fn append(&mut self, later: Self) {
        let [mut hasher, more] = [*self, later].map(|it| crc32fast::Hasher::new_with_initial_len(it.crc, it.length));
        hasher.combine(&more);
        *self = Self { length: self.length + later.length, crc: hasher.finalize() };
    }
}
