//! Fills sandboxes with what the server sends, on a thread of its own, while the pool runs earlier tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use rustix::fs::{FallocateFlags, fallocate};

use super::assignment::PreparedJob;
use super::cache::{Cache, Incoming};
use super::copies::{Copies, Workplace};
use super::sandbox::{Sandbox, close_for_use, create};
use super::scratch::Scratch;
use crate::files::fragments::stamp;
use crate::messages::mapreduce::{Digest, Fetching, Fragment, Header, Order, Owed, TaskId, WINDOW};
use crate::store::durable::close;
use crate::work::TaskError;
use crate::work::lock;
use crate::work::path::shown;

#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// Nothing for the user's cache.
    pub folder: Option<PathBuf>,
    /// The most bytes of shared files to keep.
    pub bound: u64,
    /// For all the node's threads together.
    pub sort_memory: Option<u64>,
}

impl Storage {
    pub fn sort_memory_a_thread(&self, threads: usize) -> usize {
        self.sort_memory.map_or(((128 << 20) / threads).max(4 << 20), |total| total as usize / threads)
    }
}

pub enum Mail {
    /// Comes before the order is sent.
    Expect(Order, Arc<PreparedJob>),
    Parcel(Vec<Fragment>),
    Cancel(u64),
    /// Removing a sandbox takes a while, so all that may hold one is dropped here.
    Dispose(Box<dyn Send>),
    /// The link has closed.
    Reset,
    /// Called once nothing is left on disk but the cache.
    Close(Box<dyn FnOnce() + Send>),
}

pub enum News {
    Say(Fetching),
    Ready(u64, Box<Copies>),
}

struct Pending {
    copies: Copies,
    /// Shared files whose content has been asked for, with their paths.
    awaited: BTreeMap<Digest, Vec<(Header, PathBuf)>>,
    /// The server has sent all the rest.
    is_listed: bool,
}

/// Where `Bytes` go.
enum Target {
    File(File, PathBuf, Header),
    Content(Incoming),
}

struct Receiver {
    storage: Storage,
    tell: Box<dyn Fn(News) + Send>,
    orders: BTreeMap<u64, Pending>,
    /// For each content that has been asked for, the orders that wait for it.
    asked: BTreeMap<Digest, BTreeSet<u64>>,
    order: u64,
    task: TaskId,
    target: Option<Target>,
    owed: Owed,
    disk: Option<(Cache, Scratch)>,
}

pub fn start(storage: Storage, tell: impl Fn(News) + Send + 'static) -> io::Result<mpsc::Sender<Mail>> {
    let ((mail, inbox), (orders, asked, order, target, owed, disk)) = (mpsc::channel(), Default::default());
    let receiver =
        Receiver { storage, tell: Box::new(tell), orders, asked, order, task: TaskId(0), target, owed, disk };
    std::thread::Builder::new().name("receiver".into()).spawn(move || receiver.run(&inbox)).map(|_| mail)
}

impl Receiver {
    fn run(mut self, inbox: &mpsc::Receiver<Mail>) {
        while let Ok(mail) = inbox.recv() {
            match mail {
                Mail::Expect(order, job) => self.expect(&order, &job),
                Mail::Parcel(fragments) => self.on_parcel(fragments),
                Mail::Cancel(number) => drop(self.withdraw(number)),
                Mail::Dispose(unwanted) => {
                    drop(unwanted);
                    if let Some((cache, _)) = self.disk.as_mut().filter(|_| self.orders.is_empty()) {
                        cache.rest();
                    }
                }
                Mail::Reset => (self.orders, self.asked, self.target, self.owed) = Default::default(),
                Mail::Close(then) => {
                    drop(self);
                    return then();
                }
            }
        }
    }

    fn disk(&mut self) -> io::Result<&mut (Cache, Scratch)> {
        let disk = match self.disk.take() {
            Some(disk) => disk,
            None => {
                let scratch = Scratch::create(self.storage.folder.as_deref())?;
                (Cache::new(scratch.content.clone(), self.storage.bound), scratch)
            }
        };
        Ok(self.disk.insert(disk))
    }

    fn expect(&mut self, order: &Order, job: &PreparedJob) {
        let (number, mut copies) =
            (order.number, Copies::failed(order, &TaskError::Unable("its files were not sent".into())));
        let idle = lock(&job.idle).pop();
        let new = || {
            Ok(Workplace { sandbox: Sandbox::new(&self.disk()?.1.path, job.spec.directory.as_path())?, runner: None })
        };
        let made: io::Result<()> = idle.map_or_else(new, Ok).map(|workplace| copies.workplace = Some(workplace));
        self.orders.insert(number, Pending { copies, awaited: BTreeMap::new(), is_listed: false });
        if let Err(error) = made {
            self.fail(
                number,
                &TaskError::Unfit(format!("it has no room for the job's files: {error}; see --cache-dir")),
            );
        }
    }

    /// Tells the server to stop sending what only this order needs.
    fn withdraw(&mut self, number: u64) -> Option<Pending> {
        let pending = self.orders.remove(&number)?;
        if !pending.is_listed {
            (self.tell)(News::Say(Fetching::CancelOrder(number)));
        }
        for digest in pending.awaited.keys() {
            if self.asked.get_mut(digest).is_some_and(|waiting| waiting.remove(&number) && waiting.is_empty()) {
                self.asked.remove(digest);
                (self.tell)(News::Say(Fetching::CancelContent(*digest)));
            }
        }
        self.target.take_if(|target| number == self.order && matches!(target, Target::File(..)));
        Some(pending)
    }

    fn fail(&mut self, number: u64, error: &TaskError) {
        if let Some(Pending { mut copies, .. }) = self.withdraw(number) {
            copies.workplace = None;
            for result in copies.tasks.values_mut() {
                *result = Err(error.clone());
            }
            (self.tell)(News::Ready(number, copies.into()));
        }
    }

    fn cannot_keep(&self, error: &io::Error) -> TaskError {
        let place = self.disk.as_ref().and_then(|(_, scratch)| scratch.path.parent()).map(shown).unwrap_or_default();
        TaskError::Unable(format!("cannot keep the task's files in {place}: {error}"))
    }

    fn on_parcel(&mut self, fragments: Vec<Fragment>) {
        let cost = fragments.iter().map(Fragment::cost).sum();
        for fragment in fragments {
            match (fragment, self.target.take()) {
                (Fragment::Content(digest), _) => self.begin_content(digest),
                (
                    fragment @ (Fragment::Bytes(_) | Fragment::End | Fragment::Failed(_)),
                    Some(Target::Content(incoming)),
                ) => self.add_content(fragment, incoming),
                (Fragment::Order(number), _) => self.order = number,
                (fragment, target) => {
                    if let Err(error) = self.add_to_order(fragment, target) {
                        self.fail(self.order, &self.cannot_keep(&error));
                    }
                    self.hand_over_if_whole(self.order);
                }
            }
        }
        if let Some(credit) = self.owed.add(cost) {
            (self.tell)(News::Say(Fetching::Credit(credit)));
        }
    }

    fn add_to_order(&mut self, fragment: Fragment, target: Option<Target>) -> io::Result<()> {
        let Some(Pending { copies, awaited, is_listed }) = self.orders.get_mut(&self.order) else { return Ok(()) };
        let (Some(Workplace { sandbox, .. }), Some((cache, _))) = (&mut copies.workplace, &mut self.disk) else {
            return Ok(());
        };
        match (fragment, target) {
            (Fragment::Task(task, fingerprint), _) => {
                self.task = task;
                copies.tasks.insert(task, Ok(fingerprint));
            }
            (Fragment::Declined(why), _) => drop(copies.tasks.insert(self.task, Err(TaskError::Declined(why)))),
            (Fragment::Same(task), _) => drop(copies.tasks.remove(&task)),
            (Fragment::Failed(why), target) => {
                copies.tasks.insert(self.task, Err(TaskError::Unable(why)));
                if let Some(Target::File(_, path, _)) = target {
                    std::fs::remove_file(path)?;
                }
            }
            (Fragment::Folder(name, _), _) => sandbox.add_folder(&sandbox.path_of(name.as_path()))?,
            (Fragment::File(header), _) => {
                if let Some(path) = sandbox.make_room(&header, None)? {
                    let file = create(&path)?;
                    if header.version.size > WINDOW as u64 {
                        // Writing is quicker into room that is taken at once. Not every file system can.
                        let _ = fallocate(&file, FallocateFlags::KEEP_SIZE, 0, header.version.size);
                    }
                    self.target = Some(Target::File(file, path, header));
                }
            }
            (Fragment::Bytes(bytes), Some(Target::File(mut file, path, header))) => {
                file.write_all(&bytes)?;
                self.target = Some(Target::File(file, path, header));
            }
            (Fragment::End, Some(Target::File(file, path, header))) => {
                stamp(&file, &header)?;
                if header.mode & 0o111 == 0 { close(file) } else { close_for_use(file, &path) }?;
                sandbox.on_placed(path, header, None)?;
            }
            (Fragment::Shared(header, digest), _) => match sandbox.make_room(&header, Some(digest))? {
                None => {}
                Some(path) if cache.place(digest, &header, &path)? => sandbox.on_placed(path, header, Some(digest))?,
                Some(path) => {
                    awaited.entry(digest).or_default().push((header, path));
                    if !self.asked.contains_key(&digest) {
                        (self.tell)(News::Say(Fetching::Content(digest)));
                    }
                    self.asked.entry(digest).or_default().insert(self.order);
                }
            },
            (Fragment::Done, _) => {
                *is_listed = true;
                sandbox.drop_spares()?;
            }
            _ => {}
        }
        Ok(())
    }

    fn hand_over_if_whole(&mut self, number: u64) {
        if self.orders.get(&number).is_some_and(|pending| pending.is_listed && pending.awaited.is_empty())
            && let Some(pending) = self.orders.remove(&number)
        {
            (self.tell)(News::Ready(number, pending.copies.into()));
        }
    }

    fn begin_content(&mut self, digest: Digest) {
        match self.disk().and_then(|(_, scratch)| Incoming::new(digest, &scratch.path)) {
            Ok(incoming) => self.target = Some(Target::Content(incoming)),
            Err(error) => self.on_content(digest, Err(self.cannot_keep(&error))),
        }
    }

    fn add_content(&mut self, fragment: Fragment, mut incoming: Incoming) {
        let digest = incoming.digest;
        let ended = match fragment {
            Fragment::Bytes(bytes) => match incoming.add(&bytes) {
                Ok(()) => return self.target = Some(Target::Content(incoming)),
                failed => failed,
            },
            Fragment::Failed(why) => {
                return self.on_content(digest, Err(TaskError::Unable(format!("cannot fetch a shared file: {why}"))));
            }
            _ => self.disk().and_then(|(cache, _)| cache.insert(incoming)),
        };
        self.on_content(digest, ended.map_err(|error| self.cannot_keep(&error)));
    }

    fn on_content(&mut self, digest: Digest, stored: Result<(), TaskError>) {
        for number in self.asked.get(&digest).cloned().unwrap_or_default() {
            match stored
                .clone()
                .and_then(|()| self.place_content(number, digest).map_err(|error| self.cannot_keep(&error)))
            {
                Ok(()) => self.hand_over_if_whole(number),
                Err(error) => self.fail(number, &error),
            }
        }
        self.asked.remove(&digest);
    }

    fn place_content(&mut self, number: u64, digest: Digest) -> io::Result<()> {
        let Some(Pending { copies, awaited, .. }) = self.orders.get_mut(&number) else { return Ok(()) };
        let (Some(Workplace { sandbox, .. }), Some((cache, _))) = (&mut copies.workplace, &mut self.disk) else {
            return Ok(());
        };
        for (header, path) in awaited.remove(&digest).unwrap_or_default() {
            if !cache.place(digest, &header, &path)? {
                return Err(io::Error::other("another node has removed one from the cache; raise --cache-size"));
            }
            sandbox.on_placed(path, header, Some(digest))?;
        }
        Ok(())
    }
}
