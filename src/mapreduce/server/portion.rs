//! The stored bytes that one task reads.

use super::results::Results;
use crate::messages::mapreduce::TaskId;
use crate::store::records::Blob;

pub enum Portion {
    /// These maps' whole outputs. There may be millions, and a name is a tenth the size of a blob.
    Outputs(Vec<TaskId>),
    Blobs(Vec<Blob>),
}

impl Portion {
    /// Those from this place on. A map that wrote nothing has an empty one.
    pub fn blobs_from(&self, place: usize, results: &Results) -> impl Iterator<Item = Blob> {
        (place..).map_while(|place| match self {
            Self::Outputs(tasks) => tasks.get(place).map(|&task| results.output(task).unwrap_or_default()),
            Self::Blobs(blobs) => blobs.get(place).copied(),
        })
    }
}
