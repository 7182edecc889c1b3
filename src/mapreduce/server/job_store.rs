//! What one job asks of the store, in order: where the bytes that nodes send will go, and what to note of them.
//!
//! A result that comes whole with its report is appended to a file that the job's tasks share. One that
//! comes in chunks has a file of its own, which goes if its attempt loses. Either way it is written once.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::effect::Effect;
use crate::messages::mapreduce::{AttemptId, Checksum, Chunk, JobId, Stream, TaskId};
use crate::store::records::{Blob, Entry, FileName, Request, Returned};
use crate::work::path::BytePath;

/// One stream of one attempt at one task.
pub type Source = (AttemptId, TaskId, Stream);

pub struct JobStore {
    job: JobId,
    folder: Arc<BytePath>,
    unused: u64,
    /// For each stream, the shared file and its length.
    shared: [Option<(FileName, u64)>; 2],
    arriving: BTreeMap<Source, Blob>,
    effects: Vec<Effect>,
    /// Something has been noted since the last flush was asked for.
    is_dirty: bool,
    unanswered_flushes: usize,
}

impl JobStore {
    pub fn new(job: JobId, folder: BytePath, unused: u64) -> Self {
        Self {
            job,
            folder: folder.into(),
            unused,
            shared: [None; 2],
            arriving: BTreeMap::new(),
            effects: Vec::new(),
            is_dirty: false,
            unanswered_flushes: 0,
        }
    }

    pub fn on_chunk(&mut self, attempt: AttemptId, task: TaskId, Chunk { stream, bytes }: Chunk) {
        let source = (attempt, task, stream);
        let blob = self.arriving.remove(&source).unwrap_or_else(|| self.new_file(stream));
        let blob = self.append(blob, bytes);
        self.arriving.insert(source, blob);
    }

    pub fn arriving(&self, source: Source) -> Blob {
        self.arriving.get(&source).copied().unwrap_or_default()
    }

    /// Ends a stream whose bytes are wanted. If it is to be `alone`, it gets its own file however small it is.
    pub fn keep(&mut self, source: Source, tail: &[u8], alone: bool) -> Blob {
        let stream = source.2;
        match self.arriving.remove(&source) {
            Some(blob) => self.append(blob, tail.into()),
            None if alone => {
                let blob = self.new_file(stream);
                self.append(blob, tail.into())
            }
            None if tail.is_empty() => Blob::default(),
            None => self.share(stream, tail),
        }
    }

    /// The files that an attempt has returned, if any.
    pub fn keep_files(&mut self, attempt: AttemptId, task: TaskId) -> Option<Blob> {
        self.arriving.remove(&(attempt, task, Stream::Files))
    }

    /// Drops whatever has come from this attempt at this task, and has not been kept.
    pub fn discard(&mut self, attempt: AttemptId, task: TaskId) {
        for stream in [Stream::Output, Stream::Errors, Stream::Files] {
            if let Some(Blob { file, .. }) = self.arriving.remove(&(attempt, task, stream)) {
                self.remove(file);
            }
        }
    }

    pub fn remove(&mut self, file: FileName) {
        self.ask(Request::Discard { folder: self.folder.clone(), file });
    }

    pub fn note(&mut self, entry: Entry) {
        self.ask(Request::Note(self.job, entry));
        self.is_dirty = true;
    }

    pub fn flush(&mut self) {
        if std::mem::take(&mut self.is_dirty) {
            self.ask(Request::Flush(self.job));
            self.unanswered_flushes += 1;
        }
    }

    pub fn on_flushed(&mut self) {
        self.unanswered_flushes = self.unanswered_flushes.saturating_sub(1);
    }

    pub fn is_flushed(&self) -> bool {
        self.unanswered_flushes == 0
    }

    pub fn verify(&mut self, outputs: Vec<(TaskId, Blob)>) {
        self.ask(Request::Verify { job: self.job, folder: self.folder.clone(), outputs });
    }

    pub fn divide(&mut self, outputs: Vec<Blob>, reducers: usize) {
        self.ask(Request::Divide { job: self.job, folder: self.folder.clone(), outputs, reducers });
    }

    pub fn join(&mut self, outputs: Vec<Blob>, file: FileName) {
        self.ask(Request::Join { job: self.job, folder: self.folder.clone(), outputs, file });
    }

    pub fn land(&mut self, returned: Returned) {
        self.effects.push(Effect::Land(returned.into()));
    }

    pub fn move_effects(&mut self, to: &mut Vec<Effect>) {
        to.append(&mut self.effects);
    }

    fn ask(&mut self, request: Request) {
        self.effects.push(Effect::Store(request));
    }

    fn new_file(&mut self, stream: Stream) -> Blob {
        let number = self.unused;
        self.unused += 1;
        let file = if stream == Stream::Output { FileName::Part(number) } else { FileName::Log(number) };
        Blob { file, ..Blob::default() }
    }

    fn append(&mut self, mut blob: Blob, bytes: Vec<u8>) -> Blob {
        let offset = blob.checksum.length;
        blob.checksum.add(&bytes);
        self.write(blob.file, offset, bytes);
        blob
    }

    fn share(&mut self, stream: Stream, tail: &[u8]) -> Blob {
        let (file, offset) = self.shared[stream as usize].unwrap_or_else(|| (self.new_file(stream).file, 0));
        self.shared[stream as usize] = Some((file, offset + tail.len() as u64));
        match self.effects.last_mut() {
            Some(Effect::Store(Request::Write { file: last, bytes, .. })) if *last == file => bytes.extend(tail),
            _ => self.write(file, offset, tail.into()),
        }
        Blob { file, offset, checksum: Checksum::of(tail) }
    }

    fn write(&mut self, file: FileName, offset: u64, bytes: Vec<u8>) {
        self.ask(Request::Write { job: self.job, folder: self.folder.clone(), file, offset, bytes });
    }
}
