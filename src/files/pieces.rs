//! The pieces of a `--split` input, between the client and the server.

use std::io::{self, Read};
use std::sync::Arc;

use super::upload::Ask;
use super::view::View;
use crate::messages::mapreduce::{CHUNK, FileAnswer, FileRequest, Input, JobSpec, Sight, TaskId};
use crate::sources::split::Depot;
use crate::work::InputFile;
use crate::work::piece::PieceReader;

/// The client's side.
pub struct ServerDepot {
    spec: Arc<JobSpec>,
    ask: Ask,
    has_stored: bool,
}

impl ServerDepot {
    pub fn new(spec: Arc<JobSpec>, ask: Ask) -> Self {
        Self { spec, ask, has_stored: false }
    }
}

impl Depot for ServerDepot {
    fn sees(&mut self, file: &Input) -> io::Result<bool> {
        if self.spec.server_sees == Sight::Everything {
            return Ok(true);
        }
        let path = self.spec.directory.as_path().join(file.arguments.as_path());
        let answer = (self.ask)(FileRequest::Probe(vec![(path.into(), file.fingerprint)], self.spec.server_sees))?;
        Ok(matches!(answer, FileAnswer::Lacks(lacks) if lacks == [false]))
    }

    fn store(&mut self, task: TaskId, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
        self.has_stored = true;
        (self.ask)(FileRequest::Piece { task, offset, bytes }).map(drop)
    }

    /// Most of a paced job's pieces have gone by now, so syncing the rest would not save it from a power cut.
    fn finish(&mut self) -> io::Result<()> {
        if self.has_stored && !self.spec.is_paced && !self.spec.is_fleeting {
            (self.ask)(FileRequest::Sync).map(drop)
        } else {
            Ok(())
        }
    }
}

/// The next chunk of a piece of a file, for a node that does not see that.
pub fn read(view: &View, input: &Input, from: u64) -> io::Result<Vec<u8>> {
    let file = InputFile::open(&view.find(input.arguments.as_path()))?.file;
    let mut piece = PieceReader::open(file, input.piece.as_ref().ok_or(io::ErrorKind::InvalidInput)?)?;
    piece.skip(from);
    let mut bytes = vec![0; input.size.saturating_sub(from).min(CHUNK as u64) as usize];
    piece.read_exact(&mut bytes).map(|()| bytes)
}
