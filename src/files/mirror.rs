//! The server's copy of the files that only the submitter can see.
//!
//! ```text
//! JOB/mirror/tree/...     each file at its absolute path; a link, if the server has the same file
//!            arriving-N   an upload that is not whole
//!            home         where the files belong
//!            returned     the entries that tasks have landed in the tree, in order
//!            collected    how much of that list a client has
//! ```
//!
//! Every request is safe to carry out twice.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::fragments::{Outgoing, read_framed, stamp, write_framed};
use super::view::mirror_root;
use crate::messages::mapreduce::{
    CHUNK, FileAnswer, FileRequest, Fragment, Header, Home, JobState, ReturnCursor, Sight, WINDOW,
};
use crate::store::durable::close;
use crate::store::records::FileName;
use crate::store::{cannot, folders};
use crate::work::path::{BytePath, place_under};
use crate::work::{Fingerprint, in_parallel};

pub struct Mirror {
    job_folder: BytePath,
    folder: PathBuf,
    root: PathBuf,
}

/// An entry is noted before it lands, so a crash can only make the list too long.
pub struct ReturnList(File);

impl ReturnList {
    pub fn note(&mut self, fragment: &Fragment) -> io::Result<()> {
        if !matches!(fragment, Fragment::Folder(..) | Fragment::Link { .. } | Fragment::File(_)) {
            return Ok(());
        }
        let length = self.0.metadata()?.len();
        write_framed(fragment, &mut self.0).inspect_err(|_| _ = self.0.set_len(length))
    }
}

impl Mirror {
    pub fn of(job_folder: &BytePath) -> Self {
        let folder = job_folder.as_path().join(FileName::MIRROR);
        Self { job_folder: job_folder.clone(), folder, root: mirror_root(job_folder) }
    }

    pub fn answer(&self, request: FileRequest, state: JobState) -> FileAnswer {
        let stored = |()| FileAnswer::Stored;
        let answer = match request {
            FileRequest::Probe(files, sight) => self.probe(&files, sight).map(FileAnswer::Lacks),
            FileRequest::Upload(begun, fragments) => self.store(begun, fragments).map(stored),
            // Its job has ended.
            FileRequest::Piece { .. } => Ok(FileAnswer::Stored),
            FileRequest::Sync => self.sync().map(stored),
            FileRequest::Collect(from) => self.collect(from),
            FileRequest::Clear if state == JobState::Running => Ok(FileAnswer::Stored),
            FileRequest::Collected(to) if state != JobState::Done => {
                fs::write(self.folder.join("collected"), to.entry.to_string()).map(stored)
            }
            FileRequest::Clear | FileRequest::Collected(_) => {
                folders::remove(&self.folder);
                Ok(FileAnswer::Stored)
            }
        };
        answer.unwrap_or_else(|error| {
            FileAnswer::Failed(cannot("keep the job's files in", self.job_folder.as_path())(error).to_string())
        })
    }

    fn sync(&self) -> io::Result<()> {
        let uploads = [&self.folder, &self.job_folder.as_path().join(FileName::PIECES)].map(File::open);
        uploads.into_iter().flatten().next().map_or(Ok(()), |folder| Ok(rustix::fs::syncfs(folder)?))
    }

    /// Makes the way to it, too.
    fn place(&self, name: &BytePath) -> io::Result<PathBuf> {
        let path = place_under(&self.root, "/".as_ref(), name.as_path());
        folders::create(path.parent().unwrap_or(&path)).map(|()| path)
    }

    fn probe(&self, files: &[(BytePath, Fingerprint)], sight: Sight) -> io::Result<Vec<bool>> {
        let lacks = in_parallel(files, 500, |(path, theirs)| {
            !path.as_path().metadata().is_ok_and(|ours| Fingerprint::of_file(&ours) == *theirs)
        });
        for ((path, _), _) in files.iter().zip(&lacks).filter(|&(_, lacks)| !lacks && sight == Sight::Nothing) {
            let link = self.place(path)?;
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(path.as_path(), link)?;
        }
        Ok(lacks)
    }

    fn store(&self, begun: Option<(Header, u64)>, fragments: Vec<Fragment>) -> io::Result<()> {
        let mut arriving = begun.map(|(header, offset)| self.open(header, offset)).transpose()?.flatten();
        for fragment in fragments {
            match (fragment, arriving.take()) {
                (Fragment::Folder(name, _), _) => folders::create(&self.place(&name)?)?,
                (Fragment::File(header), _) => arriving = self.open(header, 0)?,
                (Fragment::Bytes(bytes), Some(mut upload)) => {
                    upload.0.write_all(&bytes)?;
                    arriving = Some(upload);
                }
                (Fragment::End, Some((file, draft, header))) => {
                    stamp(&file, &header).and_then(|()| close(file))?;
                    match TempPath::try_from_path(draft)?.persist_noclobber(self.place(&header.name)?) {
                        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => return Err(failed.error),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        arriving.map_or(Ok(()), |(file, ..)| close(file))
    }

    /// Nothing if there is such a file already: it was sent twice, or a task has returned a later one.
    fn open(&self, header: Header, offset: u64) -> io::Result<Option<(File, PathBuf, Header)>> {
        if self.place(&header.name)?.symlink_metadata().is_ok() {
            return Ok(None);
        }
        let number = BuildHasherDefault::<DefaultHasher>::default().hash_one((&header.name, header.version));
        let draft = self.folder.join(format!("arriving-{number:x}"));
        let mut file = File::options().write(true).create(true).truncate(false).open(&draft)?;
        if file.metadata()?.len() < offset {
            return Err(io::Error::other(format!("the start of {} has been lost; submit the job again", header.name)));
        }
        file.seek(SeekFrom::Start(offset))?;
        Ok(Some((file, draft, header)))
    }

    pub fn list_returns(&self, home: &Home) -> io::Result<ReturnList> {
        let list = self.folder.join(FileName::RETURN_LIST);
        if !list.exists() {
            folders::create(&self.folder)?;
            write_framed(home, &mut File::create(self.folder.join("home"))?)?;
        }
        File::options().append(true).create(true).open(list).map(ReturnList)
    }

    /// Each file goes as it is now, in place of what its first returner was sent.
    fn collect(&self, mut at: ReturnCursor) -> io::Result<FileAnswer> {
        let mut list = match File::open(self.folder.join(FileName::RETURN_LIST)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(FileAnswer::Stored),
            list => BufReader::new(list?),
        };
        let home: Home = read_framed(&mut File::open(self.folder.join("home"))?)?.ok_or(io::ErrorKind::InvalidData)?;
        let collected = fs::read_to_string(self.folder.join("collected")).ok().and_then(|text| text.parse().ok());
        at.entry = list.seek(SeekFrom::Start(at.entry.max(collected.unwrap_or(0))))?;

        let (mut fragments, mut cost) = (Vec::new(), 0);
        while cost < WINDOW
            && let Some(entry) = read_framed::<Fragment>(&mut list)?
        {
            cost += entry.cost();
            match entry {
                Fragment::File(noted) => {
                    at.byte = self.collect_file(&home, &noted, at.byte, &mut fragments, &mut cost)?
                }
                other => fragments.push(other),
            }
            if at.byte == 0 {
                at.entry = list.stream_position()?;
            }
        }
        Ok(if cost == 0 { FileAnswer::Stored } else { FileAnswer::Returned(home.into(), fragments, at) })
    }

    /// Returns the offset to go on from, or zero at the file's end.
    fn collect_file(
        &self,
        home: &Home,
        noted: &Header,
        from: u64,
        to: &mut Vec<Fragment>,
        cost: &mut usize,
    ) -> io::Result<u64> {
        let name: &Path = noted.name.as_path();
        let file = match Outgoing::open(&place_under(&self.root, home.directory.as_path(), name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
            file => file?,
        };
        if from == 0 {
            to.push(Fragment::File(file.header(name, noted.replaces)));
        }
        let mut offset = from;
        loop {
            let fragment = file.fragment_at(offset);
            if !matches!(fragment, Fragment::Bytes(_)) {
                to.push(fragment);
                return Ok(0);
            }
            offset += CHUNK as u64;
            *cost += fragment.cost();
            to.push(fragment);
            if *cost >= WINDOW {
                return Ok(offset);
            }
        }
    }
}
