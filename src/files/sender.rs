//! Sends one node the files that it asks for, in order and under its credit, from a thread of its own.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, mpsc};

use foldhash::HashMap;

use super::fragments::Outgoing;
use super::needs::{Kind, MISLEADING, Needs};
use super::view::View;
use crate::messages::mapreduce::{
    ANY_MODE, CHUNK, Digest, Fetching, Fragment, Input, JobId, Replaces, Scope, TaskId, Window,
};
use crate::store::cannot;
use crate::store::records::{Ordered, Supply};
use crate::work::Fingerprint;
use crate::work::command::values_of;
use crate::work::lock;
use crate::work::path::{path_of, shown};

/// Past this many, the digests that we know are forgotten.
const MOST_DIGESTS: usize = 500_000;

type Hashed = Arc<OnceLock<Option<Digest>>>;

/// A file is read for its digest once, however many nodes need it.
static DIGESTS: LazyLock<Mutex<HashMap<Fingerprint, Hashed>>> = LazyLock::new(Mutex::default);

fn digest_of(file: &Outgoing) -> io::Result<Digest> {
    let mut digests = lock(&DIGESTS);
    if digests.len() > MOST_DIGESTS {
        digests.clear();
    }
    let known = digests.entry(Fingerprint::of_file(&file.metadata)).or_default().clone();
    drop(digests);
    known.get_or_init(|| file.digest().ok()).map_or_else(|| file.digest(), Ok)
}

#[derive(PartialEq, Clone, Copy)]
enum Wanted {
    Order(u64),
    Content(Digest),
}

/// The thread's end of the link.
struct Line {
    inbox: mpsc::Receiver<Supply>,
    send: Box<dyn Fn(Vec<Fragment>) + Send>,
    queue: VecDeque<Supply>,
    /// Nothing once it is cancelled.
    current: Option<Wanted>,
    window: Window,
    parcel: Vec<Fragment>,
    cost: usize,
}

fn wanted(supply: &Supply) -> Option<Wanted> {
    match supply {
        Supply::Order(ordered) => Some(Wanted::Order(ordered.number)),
        Supply::Fetching(Fetching::Content(digest)) => Some(Wanted::Content(*digest)),
        _ => None,
    }
}

impl Line {
    fn take_mail(&mut self, supply: Supply) {
        let cancelled = match supply {
            Supply::Fetching(Fetching::Credit(credit)) => return self.window.grant(credit),
            Supply::Fetching(Fetching::CancelOrder(number)) => Wanted::Order(number),
            Supply::Fetching(Fetching::CancelContent(digest)) => Wanted::Content(digest),
            other => return self.queue.push_back(other),
        };
        self.queue.retain(|queued| wanted(queued) != Some(cancelled));
        self.current.take_if(|current| *current == cancelled);
    }

    fn wait_for_mail(&mut self) -> io::Result<()> {
        self.inbox.recv().map(|supply| self.take_mail(supply)).map_err(io::Error::other)
    }

    /// Fails once the link has closed. Orders that come together are answered together.
    fn next(&mut self) -> io::Result<Supply> {
        loop {
            while let Ok(supply) = self.inbox.try_recv() {
                self.take_mail(supply);
            }
            if let Some(supply) = self.queue.pop_front() {
                self.current = wanted(&supply);
                return Ok(supply);
            } else if self.parcel.is_empty() {
                self.wait_for_mail()?;
            } else {
                self.flush()?;
            }
        }
    }

    /// Fails if what it is part of is no longer wanted.
    fn add(&mut self, fragment: Fragment) -> io::Result<()> {
        self.cost += fragment.cost();
        self.parcel.push(fragment);
        if self.cost >= CHUNK {
            self.flush()?;
        }
        self.current.map(drop).ok_or_else(|| io::ErrorKind::Interrupted.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.window.is_open() {
            self.wait_for_mail()?;
        }
        self.window.spend(std::mem::take(&mut self.cost));
        (self.send)(std::mem::take(&mut self.parcel));
        Ok(())
    }
}

struct Job {
    needs: Needs,
    /// The contents that the node has been told of, and so may ask for.
    offered: HashMap<Digest, PathBuf>,
}

/// The thread ends when the result is dropped.
pub fn start(send: impl Fn(Vec<Fragment>) + Send + 'static) -> io::Result<mpsc::Sender<Supply>> {
    let ((mail, inbox), (queue, parcel)) = (mpsc::channel(), Default::default());
    let mut line = Line { inbox, send: Box::new(send), queue, current: None, window: Window::full(), parcel, cost: 0 };
    let mut jobs = HashMap::<JobId, Job>::default();
    std::thread::Builder::new().name("sender".into()).spawn(move || {
        while let Ok(supply) = line.next() {
            // An error only ends what was being sent.
            let _ = match supply {
                Supply::Order(ordered) => {
                    let Ordered { job, spec, folder, .. } = &ordered;
                    let new = || Job {
                        needs: Needs::new(spec.clone(), View::of_server(spec, folder)),
                        offered: HashMap::default(),
                    };
                    jobs.entry(*job).or_insert_with(new).fill(&ordered, &mut line)
                }
                Supply::Fetching(Fetching::Content(digest)) => {
                    send_content(digest, jobs.values().find_map(|job| job.offered.get(&digest)), &mut line)
                }
                Supply::Fetching(_) => Ok(()),
                Supply::Release(job) => {
                    jobs.remove(&job);
                    continue;
                }
            };
        }
    })?;
    Ok(mail)
}

fn send_content(digest: Digest, path: Option<&PathBuf>, line: &mut Line) -> io::Result<()> {
    match path.ok_or_else(|| io::Error::other("it is not one of the job's")).and_then(|path| Outgoing::open(path)) {
        Ok(file) => file.pour(Fragment::Content(digest), &mut |fragment| line.add(fragment)),
        Err(error) => line.add(Fragment::Content(digest)).and_then(|()| line.add(Fragment::Failed(error.to_string()))),
    }
}

impl Job {
    fn fill(&mut self, ordered: &Ordered, line: &mut Line) -> io::Result<()> {
        line.add(Fragment::Order(ordered.number))?;
        for (task, input, theirs) in &ordered.tasks {
            self.fill_task(*task, input.as_ref(), ordered.scope, *theirs, line)?;
        }
        line.add(Fragment::Done)
    }

    fn fill_task(
        &mut self,
        task: TaskId,
        input: Option<&Input>,
        scope: Scope,
        theirs: Fingerprint,
        line: &mut Line,
    ) -> io::Result<()> {
        let Needs { spec, view, .. } = &self.needs;
        let has_own = theirs != Fingerprint::default();
        let values =
            input.filter(|_| has_own || spec.work.runs_commands()).map(|input| spec.real_path(&input.arguments));
        let ours = Fingerprint::of_files(values.into_iter().flat_map(values_of).map(|value| view.find(path_of(value))));
        // The submitter's file has changed since it was listed, and the node has seen that.
        if has_own && ours == theirs {
            return line.add(Fragment::Same(task));
        }
        line.add(Fragment::Task(task, ours))?;
        let mut files = self.needs.of_task(task, input, scope);
        if scope == Scope::Everything {
            if let Some(file) = self.needs.escaping(task, input) {
                let why =
                    format!("it does not share the job's directory, and a link leads {} outside that", shown(file));
                return line.add(Fragment::Declined(why));
            }
            if let Err(error) = self.needs.add_sent(&mut files) {
                return line.add(Fragment::Failed(error.to_string()));
            }
            self.needs.leave_out_declared(task, input, &mut files);
            if (task.0 == 0 || input.is_none())
                && let Some(folder) = self.needs.hollow(task, input, &files)
            {
                tracing::warn!(
                    "a node without the job's directory finds {} empty; if the command reads it, give --send",
                    shown(folder)
                );
            }
        }
        files.into_values().try_for_each(|(kind, name)| self.send(kind, &name, line))
    }

    fn send(&mut self, kind: Kind, name: &Path, line: &mut Line) -> io::Result<()> {
        if kind == Kind::Folder {
            return line.add(Fragment::Folder(name.into(), ANY_MODE));
        } else if kind == Kind::Misleading {
            return line.add(Fragment::Failed(format!("cannot send {}: {MISLEADING}", shown(name))));
        }
        let path = self.needs.view.find(name);
        let digest = |file: Outgoing| Ok(((kind == Kind::Shared).then(|| digest_of(&file)).transpose()?, file));
        match Outgoing::open(&path).and_then(digest) {
            Ok((None, file)) => {
                file.pour(Fragment::File(file.header(name, Replaces::Nothing)), &mut |fragment| line.add(fragment))
            }
            Ok((Some(digest), file)) => {
                // For a small file, asking would take longer than sending.
                if self.offered.insert(digest, path).is_none() && file.metadata.len() <= CHUNK as u64 {
                    file.pour(Fragment::Content(digest), &mut |fragment| line.add(fragment))?;
                }
                line.add(Fragment::Shared(file.header(name, Replaces::Nothing), digest))
            }
            Err(error) if kind == Kind::Input && self.needs.spec.work.is_of_files() => {
                line.add(Fragment::Failed(error.to_string()))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => line.add(Fragment::Failed(cannot("send", name)(error).to_string())),
        }
    }
}
