//! Proof of work: find a nonce that gives a task's line a SHA-256 with enough leading zero bits.
//!
//! A line is `ip:port:round:payload:timestamp:thread:nonce`, and its first four fields are the task.

mod search;
#[cfg(target_arch = "x86_64")]
mod sha_ni;
mod vector;
mod verify;

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use search::Miner;
pub use verify::{Flaw, Verifier};

/// How many zero bits a hash must start with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Difficulty(u8);

impl Difficulty {
    const ALLOWED: &str = "expected a number of bits from 0 to 32";

    pub fn bits(self) -> u32 {
        self.0.into()
    }

    /// The largest first word that a hash may have.
    fn limit(self) -> u32 {
        u32::MAX.unbounded_shr(self.bits())
    }

    pub fn is_met_by(self, line: &[u8]) -> bool {
        Sha256::digest(line)[..4] <= self.limit().to_be_bytes()[..]
    }
}

impl TryFrom<u8> for Difficulty {
    type Error = &'static str;

    fn try_from(bits: u8) -> Result<Self, Self::Error> {
        if bits <= 32 { Ok(Self(bits)) } else { Err(Self::ALLOWED) }
    }
}

impl FromStr for Difficulty {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<u8>().map_err(|_| Self::ALLOWED)?.try_into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    /// The node that generated it.
    pub origin: SocketAddr,
    pub round: u32,
    pub payload: u32,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.origin, self.round, self.payload)
    }
}

impl Task {
    /// Appends the mined line, with its newline, and returns how many hashes it took.
    pub fn mine(&self, miner: Miner, difficulty: Difficulty, thread: usize, lines: &mut Vec<u8>) -> u64 {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let mut line = format!("{self}:{began}:{thread}:").into_bytes();
        let hashes = miner.append_nonce(&mut line, difficulty);
        lines.append(&mut line);
        lines.push(b'\n');
        hashes
    }

    /// The task of a line that has the right fields.
    pub fn of_line(line: &str) -> Option<Self> {
        let mut fields = line.rsplitn(6, ':');
        let is_number = |field: &str| !field.is_empty() && field.bytes().all(|byte| byte.is_ascii_digit());
        if !fields.by_ref().take(3).all(is_number) {
            return None;
        }
        let (payload, round) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { origin: fields.next()?.parse().ok()?, round, payload })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mined_line_names_its_task_over_ipv4_and_ipv6() {
        for origin in ["10.0.0.7:4000", "[2001:db8::7]:4000"] {
            let task = Task { origin: origin.parse().unwrap(), round: 3, payload: 12 };
            let mut line = Vec::new();
            task.mine(Miner::fastest(), Difficulty(9), 1, &mut line);
            let line = str::from_utf8(&line).unwrap().strip_suffix('\n').unwrap();
            assert!(line.starts_with(&format!("{origin}:3:12:")));
            assert_eq!(Task::of_line(line), Some(task));
            assert!(matches!(Sha256::digest(line)[..2], [0, 0..0x80]));
        }
    }
}
