//! What the server keeps of each map task. A ranking may have millions, so it is small.

use crate::messages::mapreduce::Checksum;
use crate::store::records::{Blob, FileName};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MapResult {
    #[default]
    Open,
    Done {
        output: Blob,
    },
    Failed,
}

/// A task's result, and its latest attempt that ended.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
pub struct MapRecord {
    pub attempts: u32,
    state: State,
    file: u64,
    offset: u64,
    length: u64,
    crc: u32,
    /// In microseconds.
    pub started: u64,
    pub seconds: f32,
    /// An index into the tallies.
    pub node: u32,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Open,
    Failed,
    Done(Kind),
}

/// The kinds of file that hold maps' outputs. An empty output is in none.
#[derive(Clone, Copy)]
enum Kind {
    Part,
    Earlier,
    None,
}

impl MapRecord {
    pub fn result(&self) -> MapResult {
        let file = match self.state {
            State::Open => return MapResult::Open,
            State::Failed => return MapResult::Failed,
            State::Done(Kind::Part) => FileName::Part(self.file),
            State::Done(Kind::Earlier) => FileName::Earlier(self.file),
            State::Done(Kind::None) => FileName::default(),
        };
        let checksum = Checksum { length: self.length, crc: self.crc };
        MapResult::Done { output: Blob { file, offset: self.offset, checksum } }
    }

    pub fn set_result(&mut self, result: MapResult) {
        self.state = match result {
            MapResult::Open => State::Open,
            MapResult::Failed => State::Failed,
            MapResult::Done { output } => State::Done(self.set_output(output)),
        };
    }

    fn set_output(&mut self, Blob { file, offset, checksum }: Blob) -> Kind {
        let (kind, number) = match file {
            FileName::Part(number) => (Kind::Part, number),
            FileName::Earlier(number) => (Kind::Earlier, number),
            _ => (Kind::None, 0),
        };
        (self.file, self.offset, self.length, self.crc) = (number, offset, checksum.length, checksum.crc);
        kind
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_reads_back_as_it_was_set() {
        let checksum = Checksum { length: 5 << 32, crc: u32::MAX };
        let stored = |file| Blob { file, offset: 7 << 32, checksum };
        let outputs = [stored(FileName::Part(u64::MAX)), stored(FileName::Earlier(3)), Blob::default()];
        let results = outputs.map(|output| MapResult::Done { output }).into_iter();
        let mut record = MapRecord::default();
        for result in results.chain([MapResult::Failed, MapResult::Open]) {
            record.set_result(result);
            assert_eq!(record.result(), result);
        }
    }
}
