//! The server's store, in memory. Like the real one, it forgets in a crash the notes that it had gathered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel::BytePath;
use evenkeel::messages::mapreduce::{Checksum, JobId, TaskId};
use evenkeel::store::records::{Blob, EndedJob, Entry, Extent, FileName, Recovered, Reply, Request};

#[derive(Default)]
pub struct Disk {
    files: BTreeMap<(BytePath, FileName), Vec<u8>>,
    journal: BTreeMap<JobId, (Vec<Entry>, Option<Box<EndedJob>>)>,
    gathered: Vec<(JobId, Entry)>,
    done: BTreeSet<(JobId, TaskId)>,
    pub is_damaged: bool,
}

fn extent_of(&Blob { file, offset, checksum }: &Blob) -> Extent {
    Extent { file, offset, length: checksum.length as usize }
}

impl Disk {
    pub fn perform(&mut self, request: Request) -> Vec<Reply> {
        let reply = match request {
            Request::Write { folder, file, offset, bytes, .. } => {
                let file = self.files.entry((Arc::unwrap_or_clone(folder), file)).or_default();
                assert!(offset as usize <= file.len() || self.is_damaged, "a file is written with a gap");
                file.resize(offset as usize, 0);
                file.extend(bytes);
                return Vec::new();
            }
            Request::Discard { folder, file } => {
                self.files.remove(&(Arc::unwrap_or_clone(folder), file));
                return Vec::new();
            }
            Request::Note(job, Entry::Sealed) => {
                self.gathered.push((job, Entry::Sealed));
                Reply::Accepted(job, Ok(()))
            }
            Request::Note(job, entry) => {
                self.gathered.push((job, entry));
                return Vec::new();
            }
            Request::Credit { link, credit } => return vec![Reply::Credit { link, credit }],
            Request::Flush(job) => Reply::Flushed(job),
            Request::Verify { job, folder, mut outputs } => {
                outputs.retain(|(_, blob)| !self.is_sound(&folder, blob));
                assert!(outputs.is_empty() || self.is_damaged, "a result does not read back");
                Reply::Verified(job, Ok(outputs))
            }
            // A line's key is its task's number, so a range of keys is a range of tasks.
            Request::Divide { job, folder, outputs, reducers } => {
                let shares = outputs.chunks(outputs.len().div_ceil(reducers)).map(Vec::from).collect();
                let is_sound = outputs.iter().all(|blob| self.is_sound(&folder, blob));
                Reply::Divided(job, if is_sound { Ok(shares) } else { Err("damaged".into()) })
            }
            Request::Join { job, folder, outputs, file } => {
                let mut checksum = Checksum::default();
                for output in &outputs {
                    checksum.append(output.checksum);
                }
                let bytes = self.read(&folder, &Vec::from_iter(outputs.iter().map(extent_of))).unwrap_or_default();
                self.files.insert((Arc::unwrap_or_clone(folder), file), bytes);
                Reply::Joined(job, file, Ok(Blob { file, offset: 0, checksum }))
            }
            Request::End(job) => return self.end(job),
            Request::Amend(job) => {
                let id = job.id();
                self.journal.get_mut(&id).unwrap().1 = Some(job);
                return Vec::new();
            }
            Request::Load(job) => Reply::Loaded(job, Ok(self.journal[&job].0.clone())),
            Request::Reopen(job, retried) => {
                let (entries, end) = self.journal.get_mut(&job).unwrap();
                assert!(end.take().is_some(), "a job that is running is reopened");
                entries.push(retried);
                Reply::Reopened(job, Ok(entries.clone()))
            }
            Request::Forget { job, .. } => panic!("job {job} has expired"),
        };
        let mut replies = self.commit();
        replies.push(reply);
        replies
    }

    fn end(&mut self, mut job: Box<EndedJob>) -> Vec<Reply> {
        let mut replies = self.commit();
        if let Some(result) = &mut job.result {
            let bytes = self.files.remove(&(job.folder.clone(), result.file)).unwrap_or_default();
            result.file = FileName::Output;
            self.files.insert((job.folder.clone(), result.file), bytes);
        }
        self.journal.get_mut(&job.id()).unwrap().1 = Some(job.clone());
        replies.push(Reply::Ended(job));
        replies
    }

    pub fn has_gathered(&self) -> bool {
        !self.gathered.is_empty()
    }

    pub fn commit(&mut self) -> Vec<Reply> {
        let mut echoes = BTreeMap::<JobId, Vec<Entry>>::new();
        for (job, entry) in std::mem::take(&mut self.gathered) {
            match &entry {
                Entry::Submitted { .. } => assert!(!self.journal.contains_key(&job), "one submission made two jobs"),
                Entry::Done { tasks, .. } => {
                    assert!(tasks.iter().all(|done| self.done.insert((job, done.task))), "a task has two results");
                }
                Entry::Damaged(tasks) => self.done.retain(|(of, task)| *of != job || !tasks.contains(task)),
                _ => {}
            }
            self.journal.entry(job).or_default().0.push(entry.clone());
            echoes.entry(job).or_default().push(entry);
        }
        echoes.into_iter().map(|(job, entries)| Reply::Noted(job, entries)).collect()
    }

    pub fn read(&self, folder: &BytePath, extents: &[Extent]) -> Result<Vec<u8>, String> {
        let read = |extent: &Extent| {
            let file = self.files.get(&(folder.clone(), extent.file)).ok_or("no such file")?;
            let rest = file.get(extent.offset as usize..).unwrap_or_default();
            Ok(&rest[..rest.len().min(extent.length)])
        };
        Ok(extents.iter().map(read).collect::<Result<Vec<_>, String>>()?.concat())
    }

    fn is_sound(&self, folder: &BytePath, blob: &Blob) -> bool {
        self.read(folder, &[extent_of(blob)]).is_ok_and(|bytes| Checksum::of(&bytes) == blob.checksum)
    }

    /// Removes one intermediate file, or changes a byte of it.
    pub fn damage(&mut self, choice: usize) {
        let parts = Vec::from_iter(self.files.keys().filter(|(_, file)| matches!(file, FileName::Part(_))).cloned());
        let Some(part) = parts.get(choice % (parts.len() + 1)) else { return };
        self.is_damaged = true;
        match self.files.get_mut(part).filter(|bytes| !bytes.is_empty() && choice.is_multiple_of(3)) {
            Some(bytes) => bytes[0] ^= 1,
            None => drop(self.files.remove(part)),
        }
    }

    pub fn recover(&mut self) -> Vec<Recovered> {
        self.gathered.clear();
        let recovered = |(&job, (entries, end)): (_, &(Vec<Entry>, Option<Box<EndedJob>>))| {
            end.clone().map_or_else(|| Recovered::Open(job, entries.clone()), Recovered::Ended)
        };
        self.journal.iter().map(recovered).collect()
    }

    pub fn is_done(&self, job: JobId, task: TaskId) -> bool {
        self.done.contains(&(job, task))
    }

    pub fn count(&self, job: JobId, is_wanted: impl Fn(&Entry) -> bool) -> usize {
        self.journal.get(&job).map_or(0, |(entries, _)| entries.iter().filter(|entry| is_wanted(entry)).count())
    }
}
