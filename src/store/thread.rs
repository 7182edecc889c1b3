//! The thread that carries out the server's requests, in order.
//!
//! Notes are gathered and committed together. Nothing here waits for the disk but the acceptance of a
//! job: an ended job is reported at once, and *settled* behind the client's back. That is when its result
//! is synced, and only then do its intermediate files go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::blobs::{BlobReader, BlobWriter};
use super::durable::sync;
use super::errors::cannot;
use super::folders;
use super::janitor::{self, Janitor};
use super::journal::{Change, Journal, JournalError, recover};
use super::records::{Blob, EndedJob, Entry, FileName, Recovered, Reply, Request};
use super::resume::Resumption;
use super::shares;
use crate::messages::mapreduce::{JobId, JobState, TaskId};
use crate::work::path::BytePath;

/// The least time between commits that nobody is waiting for. A crash repeats this much more work.
const GATHER: Duration = Duration::from_millis(10);
/// The same, while the journal is failing.
const REST: Duration = Duration::from_secs(1);

enum Mail {
    Request(Request),
    /// With the number of the job's end, since it may have been retried meanwhile.
    Synced(JobId, u64),
    Call(Box<dyn FnOnce() + Send>),
    Stop,
}

/// Dropping it waits until all that was asked is in the journal.
pub struct StoreThread {
    mail: mpsc::Sender<Mail>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for StoreThread {
    fn drop(&mut self) {
        let _ = self.mail.send(Mail::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[derive(Clone)]
pub struct Requests(mpsc::Sender<Mail>);

impl Requests {
    pub fn send(&self, request: Request) {
        let _ = self.0.send(Mail::Request(request));
    }

    /// Calls `then` once all that has been asked for is written. It must be quick.
    pub fn afterwards(&self, then: impl FnOnce() + Send + 'static) {
        let _ = self.0.send(Mail::Call(Box::new(then)));
    }
}

type Replies = Arc<dyn Fn(Reply) + Send + Sync>;

pub struct Store {
    journal: Option<Journal>,
    resumption: Option<Resumption>,
    writer: BlobWriter,
    janitor: Janitor,
    mail: mpsc::Sender<Mail>,
    inbox: mpsc::Receiver<Mail>,
    reply: Replies,
    notes: BTreeMap<JobId, Vec<Entry>>,
    /// What the journal has yet to take.
    changes: Vec<(JobId, Change)>,
    committed: Instant,
    is_failing: bool,
    /// Submitted, and not yet accepted.
    arriving: BTreeSet<JobId>,
    unwritable: BTreeSet<JobId>,
    /// Ended jobs that are not settled, with the number of each one's sync once that has begun.
    unsettled: BTreeMap<JobId, (EndedJob, Option<u64>)>,
    syncs: u64,
    /// Jobs whose entries are deleted when there is nothing else to do.
    spent: BTreeSet<JobId>,
}

impl Store {
    /// Without a journal, notes are only echoed.
    pub fn new(journal: Option<Journal>, resumption: Option<Resumption>) -> Self {
        let (mail, inbox) = mpsc::channel();
        let (writer, janitor, notes, changes, arriving, unwritable, unsettled, spent) = Default::default();
        let (reply, committed) = (Arc::new(drop), Instant::now() - GATHER);
        Self {
            journal,
            resumption,
            writer,
            janitor,
            mail,
            inbox,
            reply,
            notes,
            changes,
            committed,
            is_failing: false,
            arriving,
            unwritable,
            unsettled,
            syncs: 0,
            spent,
        }
    }

    /// Returns the journal's jobs, and takes up the tidying of `folder` where an earlier server left it.
    /// The folders of other jobs go once they are `keep_for` old.
    pub fn recover(&mut self, folder: &Path, keep_for: Duration) -> Result<Vec<Recovered>, JournalError> {
        let recovery = self.journal.as_ref().map(recover).transpose()?.unwrap_or_default();
        self.spent.extend(recovery.spent);
        self.unsettled.extend(recovery.unsettled.into_iter().map(|job| (job.id(), (job, None))));
        for trash in janitor::trash_in(folder) {
            self.janitor.later(move || folders::remove(&trash));
        }
        let known = BTreeSet::from_iter(recovery.jobs.iter().map(Recovered::id));
        for (job, folder) in folders::jobs_in(folder).filter(|(job, _)| !known.contains(job)) {
            if folders::age(&folder) > Some(keep_for) {
                self.janitor.discard(&folder, &folder);
            } else if folder.join(FileName::PARTS).exists() {
                tracing::warn!("the journal does not have job {job}; if you lack its result, submit it again");
            }
        }
        Ok(recovery.jobs)
    }

    pub fn requests(&self) -> Requests {
        Requests(self.mail.clone())
    }

    pub fn start(self, reply: impl Fn(Reply) + Send + Sync + 'static) -> io::Result<StoreThread> {
        let (mail, store) = (self.mail.clone(), Self { reply: Arc::new(reply), ..self });
        let thread = std::thread::Builder::new().name("store".into()).spawn(|| store.run())?;
        Ok(StoreThread { mail, thread: Some(thread) })
    }

    fn run(mut self) {
        self.begin_settling();
        loop {
            let mail = match self.commit_due() {
                Some(due) if due <= Instant::now() => None,
                Some(due) => self.inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
                None if self.spent.is_empty() => self.inbox.recv().ok(),
                None => self.inbox.recv_timeout(GATHER).ok(),
            };
            match mail {
                Some(Mail::Request(request)) => self.perform(request),
                Some(Mail::Synced(job, number)) => self.settle(job, number),
                Some(Mail::Call(then)) => then(),
                Some(Mail::Stop) => break,
                None if self.commit_due().is_some() => _ = self.commit(),
                None => self.delete_some(),
            }
        }
        let _ = self.commit();
        // A server's next start finishes the janitor's work, but nothing follows a run.
        if self.journal.as_ref().and_then(Journal::log).is_none() {
            self.janitor.finish();
        }
        if let Some(journal) = self.journal {
            journal.close();
        }
    }

    fn commit_due(&self) -> Option<Instant> {
        let wait = if self.notes.is_empty() && self.is_failing { REST } else { GATHER };
        (!self.notes.is_empty() || !self.changes.is_empty()).then(|| self.committed + wait)
    }

    fn perform(&mut self, request: Request) {
        match request {
            Request::Write { job, folder, file, offset, bytes } => self.write(job, &folder, file, offset, &bytes),
            Request::Discard { folder, file } => self.discard(&folder, &file.path(&folder)),
            Request::Note(job, entry) => self.note(job, entry),
            Request::Flush(job) => {
                let _ = self.commit();
                (self.reply)(Reply::Flushed(job));
            }
            Request::Credit { link, credit } => (self.reply)(Reply::Credit { link, credit }),
            Request::Verify { job, folder, outputs } => {
                self.aside(move || damaged(&folder, outputs), move |damaged| Reply::Verified(job, damaged))
            }
            Request::Divide { job, folder, outputs, reducers } => {
                self.aside(move || shares::divide(&folder, &outputs, reducers), move |it| Reply::Divided(job, it))
            }
            Request::Join { job, folder, outputs, file } => {
                self.aside(move || shares::join(&folder, &outputs, file), move |it| Reply::Joined(job, file, it))
            }
            Request::End(job) => self.end(job),
            Request::Amend(job) => {
                self.changes.push((job.id(), Change::end(&job)));
                if let Some((unsettled, _)) = self.unsettled.get_mut(&job.id()) {
                    *unsettled = *job;
                }
            }
            Request::Load(job) => {
                let entries = self.entries(job);
                (self.reply)(Reply::Loaded(job, entries));
            }
            Request::Reopen(job, retried) => {
                let entries = self.reopen(job, retried);
                (self.reply)(Reply::Reopened(job, entries));
            }
            Request::Forget { job, folder } => self.forget(job, &folder),
        }
    }

    // Bytes.

    fn write(&mut self, job: JobId, folder: &BytePath, file: FileName, offset: u64, bytes: &[u8]) {
        if !self.unwritable.contains(&job)
            && let Err(error) = self.writer.write(job, file.path(folder), offset, bytes)
        {
            let _ = self.commit();
            self.on_unwritable(job, &error);
        }
    }

    fn on_unwritable(&mut self, job: JobId, error: &io::Error) {
        if let Some(notes) = self.notes.get_mut(&job) {
            notes.retain(|entry| !matches!(entry, Entry::Done { .. }));
        }
        if self.unwritable.insert(job) {
            (self.reply)(Reply::Unwritable(job, error.to_string()));
        }
    }

    fn discard(&mut self, folder: &BytePath, path: &Path) {
        self.writer.abandon(path);
        self.janitor.discard(folder.as_path(), path);
    }

    /// Does something slow on a thread of its own.
    fn aside<T>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
        answer: impl Fn(Result<T, String>) -> Reply + Copy + Send + 'static,
    ) {
        let reply = self.reply.clone();
        let work = move || reply(answer(work().map_err(|error| error.to_string())));
        if let Err(error) = std::thread::Builder::new().name("store-aside".into()).spawn(work) {
            (self.reply)(answer(Err(format!("cannot start a thread: {error}"))));
        }
    }

    // Notes.

    fn note(&mut self, job: JobId, entry: Entry) {
        let mut adopted = None;
        match &entry {
            Entry::Submitted { folder, .. } => {
                self.spent.remove(&job);
                self.arriving.insert(job);
                self.changes.push((job, Change::Open));
                if let Err(error) = folders::create(&folder.as_path().join(FileName::PARTS)) {
                    return self.refuse(job, error.to_string());
                }
            }
            Entry::Inputs(inputs) => adopted = self.resumption.as_mut().and_then(|resumption| resumption.adopt(inputs)),
            Entry::Done { .. } if self.unwritable.contains(&job) => return,
            _ => {}
        }
        let is_sealed = entry == Entry::Sealed;
        self.notes.entry(job).or_default().extend([entry].into_iter().chain(adopted));
        if is_sealed {
            self.accept(job);
        }
    }

    fn accept(&mut self, job: JobId) {
        self.arriving.insert(job);
        self.changes.push((job, Change::Promise));
        if self.commit().is_ok() {
            self.arriving.remove(&job);
            let confirmed = self.journal.as_ref().map_or(Ok(()), Journal::confirm);
            (self.reply)(Reply::Accepted(job, confirmed.map_err(|error| error.to_string())));
        }
    }

    fn refuse(&mut self, job: JobId, why: String) {
        self.arriving.remove(&job);
        self.notes.remove(&job);
        self.changes.retain(|(changed, _)| *changed != job);
        (self.reply)(Reply::Accepted(job, Err(why)));
    }

    /// Writes all that is gathered, and echoes the notes. If the journal fails, jobs that are arriving are
    /// refused. The others go on, and their changes are kept for the next try.
    fn commit(&mut self) -> Result<(), String> {
        for (job, error) in self.writer.finish() {
            self.on_unwritable(job, &error);
        }
        if self.journal.is_some() {
            self.changes.extend(self.notes.iter().map(|(&job, entries)| (job, Change::append(entries))));
        }
        let journal = self.journal.as_ref().filter(|_| !self.changes.is_empty());
        let written = journal.map_or(Ok(()), |journal| journal.write(&self.changes)).map_err(|error| error.to_string());
        self.committed = Instant::now();
        match &written {
            Ok(()) => {
                self.changes.clear();
                self.begin_settling();
            }
            Err(why) if !self.arriving.is_empty() => {
                for job in self.arriving.clone() {
                    self.refuse(job, why.clone());
                }
            }
            Err(why) if !self.is_failing => {
                tracing::warn!("{why}; jobs go on, but a restart would repeat some of their work")
            }
            Err(_) => {}
        }
        self.is_failing = written.is_err();
        for (job, entries) in std::mem::take(&mut self.notes) {
            (self.reply)(Reply::Noted(job, entries));
        }
        written
    }

    fn entries(&mut self, job: JobId) -> Result<Vec<Entry>, String> {
        let committed = self.commit();
        if self.changes.iter().any(|(changed, change)| *changed == job && matches!(change, Change::Append(_))) {
            committed?;
        }
        self.journal.as_ref().ok_or("there is no journal")?.entries(job).map_err(|error| error.to_string())
    }

    fn reopen(&mut self, job: JobId, retried: Entry) -> Result<Vec<Entry>, String> {
        self.commit()?;
        let mut entries = self.entries(job)?;
        if let Some(journal) = &self.journal {
            let changes = [Change::Reopen, Change::append(std::slice::from_ref(&retried)), Change::Promise];
            journal
                .write(&changes.map(|change| (job, change)))
                .and_then(|()| journal.confirm())
                .map_err(|error| error.to_string())?;
        }
        self.unsettled.remove(&job);
        entries.push(retried);
        Ok(entries)
    }

    // Ended jobs.

    fn end(&mut self, mut job: Box<EndedJob>) {
        if let Some(result) = job.result.as_mut().filter(|result| result.file != FileName::Output) {
            let output = FileName::Output.path(&job.folder);
            match fs::rename(result.file.path(&job.folder), &output) {
                Ok(()) => result.file = FileName::Output,
                Err(error) => job.lose_result(cannot("write", &output)(error).to_string()),
            }
        }
        self.arriving.remove(&job.id());
        self.changes.push((job.id(), Change::end(&job)));
        self.unsettled.insert(job.id(), ((*job).clone(), None));
        let _ = self.commit();
        self.unwritable.remove(&job.id());
        (self.reply)(Reply::Ended(job));
    }

    /// To be called when the journal has every job's end.
    fn begin_settling(&mut self) {
        let Some(log) = self.journal.as_ref().and_then(Journal::log) else { return self.unsettled.clear() };
        for (job, number) in self.unsettled.values_mut().filter(|(_, number)| number.is_none()) {
            self.syncs += 1;
            let (job, number, log, mail) = (job.clone(), *number.insert(self.syncs), log.clone(), self.mail.clone());
            self.janitor.later(move || match janitor::sync_result(&job).and_then(|()| sync(&log)) {
                Ok(()) => drop(mail.send(Mail::Synced(job.id(), number))),
                // The job has expired or been retried meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => tracing::warn!("job {}: {error}", job.id()),
            });
        }
    }

    fn settle(&mut self, id: JobId, number: u64) {
        let Some((_, (job, _))) = self.unsettled.extract_if(id..=id, |_, (_, current)| *current == Some(number)).next()
        else {
            return;
        };
        if job.summary.status.state == JobState::Done && job.result.is_some() {
            self.discard(&job.folder, &job.folder.as_path().join(FileName::PARTS));
        }
        let mirror = job.folder.as_path().join(FileName::MIRROR);
        let can_be_retried = job.summary.status.state != JobState::Done && job.summary.status.is_whole;
        if !can_be_retried {
            self.discard(&job.folder, &job.folder.as_path().join(FileName::PIECES));
        }
        if !can_be_retried && !mirror.join(FileName::RETURN_LIST).exists() {
            self.discard(&job.folder, &mirror);
        }
        self.changes.push((id, Change::Settle));
    }

    fn forget(&mut self, job: JobId, folder: &BytePath) {
        self.notes.remove(&job);
        self.arriving.remove(&job);
        self.unwritable.remove(&job);
        self.unsettled.remove(&job);
        self.changes.retain(|(changed, _)| *changed != job);
        self.changes.push((job, Change::Forget));
        self.spent.insert(job);
        self.discard(folder, folder.as_path());
    }

    /// What cannot be deleted now is found again at the next start.
    fn delete_some(&mut self) {
        if let Some(job) = self.spent.pop_first()
            && self.journal.as_ref().is_some_and(|journal| journal.delete_some(job).is_ok_and(|has_more| has_more))
        {
            self.spent.insert(job);
        }
    }
}

fn damaged(folder: &BytePath, outputs: Vec<(TaskId, Blob)>) -> io::Result<Vec<(TaskId, Blob)>> {
    let mut reader = BlobReader::new(folder);
    let if_damaged = |it: (TaskId, Blob)| reader.is_sound(&it.1).map(|is_sound| (!is_sound).then_some(it)).transpose();
    outputs.into_iter().filter_map(if_damaged).collect()
}
