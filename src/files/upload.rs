//! A client's side of the mirror: it uploads what the server cannot see, and collects what has come back.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::fragments::Outgoing;
use super::landing::{Landing, LandingError};
use super::needs::{Files, Kind, MISLEADING, Needs};
use super::origin;
use super::view::View;
use crate::messages::mapreduce::{
    ANY_MODE, FileAnswer, FileRequest, Fragment, Header, Home, Input, JobSpec, PAGE, Replaces, ReturnCursor, Scope,
    Sight, TaskId, WINDOW,
};
use crate::store::{cannot, host_name};
use crate::work::Fingerprint;
use crate::work::path::{BytePath, path_of};

/// Waits for the server's answer about one job's files.
pub type Ask = Box<dyn Fn(FileRequest) -> io::Result<FileAnswer> + Send>;

pub struct Uploader {
    ask: Ask,
    needs: Needs,
    sent: foldhash::HashSet<PathBuf>,
    parcel: Parcel,
}

#[derive(Default)]
struct Parcel {
    /// The file that its first fragments belong to, and how much of that has gone before.
    begun: Option<(Header, u64)>,
    fragments: Vec<Fragment>,
    cost: usize,
    /// The same, for the next parcel.
    open: Option<(Header, u64)>,
}

/// How many tasks have all their files on the server, or in the parcel.
struct Progress<'a> {
    packed: usize,
    on_stored: &'a mut dyn FnMut(usize),
}

impl Uploader {
    /// Nothing if the server sees it all.
    pub fn new(spec: Arc<JobSpec>, ask: Ask) -> Option<Self> {
        let (view, sent, parcel) = (View::of_submitter(&spec), Default::default(), Parcel::default());
        (spec.server_sees != Sight::Everything).then(|| Self { ask, needs: Needs::new(spec, view), sent, parcel })
    }

    /// A server that sees the directory can find all but the inputs for itself.
    fn scope(&self) -> Scope {
        let spec = &self.needs.spec;
        if spec.server_sees == Sight::Nothing && spec.work.runs_commands() { Scope::Everything } else { Scope::Inputs }
    }

    /// For a retry. Whatever has been returned must have been collected.
    pub fn clear(&self) -> io::Result<()> {
        (self.ask)(FileRequest::Clear).map(drop)
    }

    /// Uploads what `--send` and the reduce name.
    pub fn begin(&mut self) -> io::Result<()> {
        let mut files = self.needs.of_task(TaskId(0), None, self.scope());
        if self.scope() == Scope::Everything {
            self.needs.add_sent(&mut files).map_err(io::Error::other)?;
        }
        self.pack(files, &mut Progress { packed: 0, on_stored: &mut drop })
    }

    /// Calls `on_stored` now and then, and at the end, with how many of these tasks can start.
    pub fn upload(&mut self, tasks: &[(TaskId, &Input)], on_stored: &mut dyn FnMut(usize)) -> io::Result<()> {
        let (seen, mut progress) = (self.probe(tasks)?, Progress { packed: 0, on_stored });
        for &(task, input) in tasks {
            let mut files = self.needs.of_task(task, Some(input), self.scope());
            files.retain(|normal, _| !seen.contains(normal));
            self.pack(files, &mut progress)?;
            progress.packed += 1;
        }
        self.flush(&mut progress)
    }

    pub fn finish(&self) -> io::Result<()> {
        (self.ask)(FileRequest::Sync).map(drop)
    }

    /// The inputs that the server has too. One that a command may change must be in the mirror itself.
    fn probe(&self, tasks: &[(TaskId, &Input)]) -> io::Result<foldhash::HashSet<PathBuf>> {
        let (spec, mut seen) = (&self.needs.spec, foldhash::HashSet::default());
        let mut files = Vec::new();
        for (input, name) in
            tasks.iter().flat_map(|(_, input)| spec.files_of(input).map(move |it| (input, path_of(it))))
        {
            let path = spec.directory.as_path().join(name);
            let fingerprint = match spec.work.is_of_files() {
                true => input.fingerprint,
                false => path.metadata().as_ref().map(Fingerprint::of_file).unwrap_or_default(),
            };
            if self.scope() == Scope::Inputs || self.needs.normal(name).is_absolute() {
                files.push((BytePath::from(path), fingerprint));
            }
        }
        for page in files.chunks(PAGE) {
            if let FileAnswer::Lacks(lacks) = (self.ask)(FileRequest::Probe(page.into(), spec.server_sees))? {
                let has = page.iter().zip(lacks).filter(|(_, lacks)| !lacks);
                seen.extend(has.map(|((path, _), _)| self.needs.normal(path.as_path())));
            }
        }
        Ok(seen)
    }

    /// A file that cannot be read is left out, and its task fails for lack of it.
    fn pack(&mut self, files: Files, progress: &mut Progress) -> io::Result<()> {
        for (normal, (kind, name)) in files {
            let path = self.needs.view.find(&name);
            if kind == Kind::Misleading {
                return Err(cannot("upload", &name)(io::Error::other(MISLEADING)));
            } else if !self.sent.insert(normal) {
                continue;
            } else if kind == Kind::Folder {
                self.add(Fragment::Folder(path.into(), ANY_MODE), progress)?;
                continue;
            }
            match Outgoing::open(&path) {
                Ok(file) => {
                    file.pour(Fragment::File(file.header(&path, Replaces::Nothing)), &mut |it| self.add(it, progress))?
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => tracing::warn!("{}", cannot("upload", &name)(error)),
            }
        }
        Ok(())
    }

    fn add(&mut self, fragment: Fragment, progress: &mut Progress) -> io::Result<()> {
        self.parcel.open = match (&fragment, self.parcel.open.take()) {
            (Fragment::File(header), _) => Some((header.clone(), 0)),
            (Fragment::Bytes(bytes), Some((header, offset))) => Some((header, offset + bytes.len() as u64)),
            (Fragment::Failed(why), Some((header, _))) => {
                tracing::warn!("cannot upload {}: {why}", header.name);
                None
            }
            _ => None,
        };
        self.parcel.cost += fragment.cost();
        self.parcel.fragments.push(fragment);
        if self.parcel.cost >= WINDOW { self.flush(progress) } else { Ok(()) }
    }

    fn flush(&mut self, progress: &mut Progress) -> io::Result<()> {
        let Parcel { begun, fragments, open, .. } = std::mem::take(&mut self.parcel);
        if !fragments.is_empty() {
            (self.ask)(FileRequest::Upload(begun, fragments))?;
        }
        self.parcel = Parcel { begun: open.clone(), open, ..Parcel::default() };
        (progress.on_stored)(progress.packed);
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CollectError {
    #[error("its tasks have written files, which belong in {} on {}", .0.directory, .0.host)]
    Elsewhere(Box<Home>),
    #[error("{first}{}", if *.more > 0 { format!("; nor {more} more") } else { String::new() })]
    Blocked { first: LandingError, more: usize },
    #[error("cannot bring back its files: {0}")]
    Io(#[from] io::Error),
}

/// Lands the returned files that the server still has. After an error it keeps them all.
pub fn collect(ask: &Ask) -> Result<(), CollectError> {
    let (mut landing, mut at, mut errors) = (None, ReturnCursor::default(), Vec::new());
    while let FileAnswer::Returned(home, fragments, next) = ask(FileRequest::Collect(at))? {
        let directory = home.directory.as_path();
        let landing = match &mut landing {
            Some(landing) => landing,
            None if !is_at_home(&home) => return Err(CollectError::Elsewhere(home)),
            None => landing.insert(Landing::new(directory, false).map_err(cannot("use", directory))?),
        };
        errors.extend(fragments.into_iter().filter_map(|fragment| landing.take(fragment).err()));
        at = next;
    }
    let more = errors.len().saturating_sub(1);
    match errors.into_iter().next() {
        Some(first) => Err(CollectError::Blocked { first, more }),
        None if landing.is_some() => Ok(ask(FileRequest::Collected(at)).map(drop)?),
        None => Ok(()),
    }
}

/// Whether we are where the job was submitted, if perhaps since a reboot.
pub fn is_at_home(Home { host, directory, origin }: &Home) -> bool {
    let is_same_inode =
        || origin::of(directory.as_path()).ok().map(|it| it.inode) == origin.as_ref().map(|it| it.inode);
    origin::sight(origin.as_ref(), directory.as_path()) != Sight::Nothing || (*host == host_name() && is_same_inode())
}
