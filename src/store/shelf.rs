//! Keeps a fleeting job's pieces and outputs in memory, as far as they fit.
//!
//! Such bytes are read within moments and then dropped, and no restart will look for them. Passing them through the
//! file system would take as long as a filter such as `tr` does.

use foldhash::HashMap;

use super::records::{Entry, Extent, FileName, Request};
use crate::messages::mapreduce::JobId;
use crate::work::path::BytePath;
use crate::work::process::allocator::keep_freed_memory;

const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Shelf {
    job: Option<Fleeting>,
    /// Each file is all here or all on disk. Its chunks have their offsets.
    files: HashMap<FileName, Vec<(u64, Vec<u8>)>>,
    bytes: usize,
}

struct Fleeting {
    id: JobId,
    folder: BytePath,
    /// If not, the store may have to divide them.
    are_outputs_final: bool,
}

impl Shelf {
    /// Gives `store` what it need do of a request.
    pub fn intercept(&mut self, request: Request, store: impl Fn(Request)) {
        match request {
            Request::Note(id, Entry::Submitted { ref spec, ref folder, .. }) if spec.is_fleeting => {
                let job = Fleeting { id, folder: folder.clone(), are_outputs_final: spec.reduce().is_none() };
                self.job.get_or_insert(job);
                keep_freed_memory();
                store(request);
            }
            Request::Write { job, folder, file, offset, bytes } if self.takes(job, file, offset) => {
                self.bytes += bytes.capacity();
                self.files.entry(file).or_default().push((offset, bytes));
                if self.bytes > MOST_BYTES {
                    for (offset, bytes) in self.remove(file) {
                        store(Request::Write { job, folder: folder.clone(), file, offset, bytes });
                    }
                }
            }
            Request::Discard { ref folder, file } if self.chunks(folder, file).is_some() => drop(self.remove(file)),
            request => store(request),
        }
    }

    fn takes(&self, job: JobId, file: FileName, offset: u64) -> bool {
        let Some(job) = self.job.as_ref().filter(|ours| ours.id == job) else { return false };
        match file {
            _ if offset > 0 => self.files.contains_key(&file),
            FileName::Piece(_) => true,
            FileName::Part(_) => job.are_outputs_final,
            _ => false,
        }
    }

    fn remove(&mut self, file: FileName) -> Vec<(u64, Vec<u8>)> {
        let chunks = self.files.remove(&file).unwrap_or_default();
        self.bytes -= chunks.iter().map(|(_, bytes)| bytes.capacity()).sum::<usize>();
        chunks
    }

    fn chunks(&self, folder: &BytePath, file: FileName) -> Option<&[(u64, Vec<u8>)]> {
        self.job.as_ref().filter(|job| job.folder == *folder).and(self.files.get(&file)).map(Vec::as_slice)
    }

    /// Nothing if it is on disk.
    pub fn read(&self, folder: &BytePath, &Extent { file, offset, length }: &Extent) -> Option<Vec<u8>> {
        let (chunks, mut read) = (self.chunks(folder, file)?, Vec::with_capacity(length));
        for (start, bytes) in &chunks[chunks.partition_point(|(start, _)| *start <= offset).saturating_sub(1)..] {
            let rest = bytes.get(offset.saturating_sub(*start) as usize..).unwrap_or_default();
            read.extend(&rest[..rest.len().min(length - read.len())]);
            if read.len() == length {
                break;
            }
        }
        Some(read)
    }
}
