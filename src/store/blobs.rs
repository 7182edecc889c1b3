//! Writes and reads the files that hold tasks' bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::durable::close;
use super::errors::cannot;
use super::folders;
use super::records::{Blob, Extent, FileName};
use crate::messages::mapreduce::{CHUNK, Checksum, JobId};
use crate::work::Cancel;
use crate::work::path::BytePath;
use crate::work::process::limits::patiently;

const MOST_OPEN: usize = 16;

/// Keeps the latest files open, since the next bytes are likely to be for one of them.
#[derive(Default)]
pub struct BlobWriter {
    open: Vec<(JobId, PathBuf, File)>,
    /// Some file systems refuse a write only when the file is closed.
    refused: Vec<(JobId, io::Error)>,
}

impl BlobWriter {
    pub fn write(&mut self, job: JobId, path: PathBuf, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if let Some((.., file)) =
            self.open.iter().find(|(_, open, _)| open.as_os_str() == path.as_os_str()).filter(|_| offset > 0)
        {
            return file.write_all_at(bytes, offset).map_err(cannot("write", &path));
        }
        if self.open.len() == MOST_OPEN {
            self.close_all();
        }
        let file = open_to_write(&path, offset == 0).map_err(cannot("write", &path))?;
        file.write_all_at(bytes, offset).map_err(cannot("write", &path))?;
        self.open.insert(0, (job, path, file));
        Ok(())
    }

    /// NFS cannot remove a file that is open.
    pub fn abandon(&mut self, path: &Path) {
        self.open.retain(|(_, open, _)| !open.starts_with(path));
    }

    /// Returns the jobs that have lost some of what was written since the last call.
    pub fn finish(&mut self) -> Vec<(JobId, io::Error)> {
        self.close_all();
        std::mem::take(&mut self.refused)
    }

    fn close_all(&mut self) {
        for (job, path, file) in self.open.drain(..) {
            if let Err(error) = close(file) {
                self.refused.push((job, cannot("write", &path)(error)));
            }
        }
    }
}

/// Makes the folder if need be: it may be the first of its kind, or in a directory that is cleared at boot.
fn open_to_write(path: &Path, afresh: bool) -> io::Result<File> {
    let open =
        || patiently(&Cancel::default(), || File::options().write(true).create(true).truncate(afresh).open(path));
    match open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            folders::create(path.parent().unwrap_or(path)).and_then(|()| open())
        }
        opened => opened,
    }
}

/// Reads from one job's files, and keeps the latest open.
pub struct BlobReader<'a> {
    folder: &'a BytePath,
    open: Option<(FileName, File)>,
}

impl<'a> BlobReader<'a> {
    pub fn new(folder: &'a BytePath) -> Self {
        Self { folder, open: None }
    }

    /// For reading it from start to end, unchecked.
    pub fn open(folder: &BytePath, blob: &Blob) -> io::Result<io::Take<File>> {
        let path = blob.file.path(folder);
        let mut file = patiently(&Cancel::default(), || File::open(&path)).map_err(cannot("read", &path))?;
        file.seek(SeekFrom::Start(blob.offset)).map(|_| file.take(blob.checksum.length))
    }

    /// It is short if the file is.
    pub fn read(&mut self, extent: Extent) -> io::Result<Vec<u8>> {
        self.read_missing(&[extent], vec![None])
    }

    /// The extents, joined, given those that are `at_hand`. It is short if one of their files is.
    pub fn read_missing(&mut self, extents: &[Extent], at_hand: Vec<Option<Vec<u8>>>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(extents.iter().map(|extent| extent.length).sum());
        for (extent, at_hand) in extents.iter().zip(at_hand) {
            match at_hand {
                Some(part) => bytes.extend(part),
                None => self
                    .append(extent, &mut bytes)
                    .map_err(|error| cannot("read", &extent.file.path(self.folder))(error))?,
            }
        }
        Ok(bytes)
    }

    fn append(&mut self, &Extent { file: name, offset, length }: &Extent, to: &mut Vec<u8>) -> io::Result<()> {
        let file = match self.open.take() {
            Some((open, file)) if open == name => file,
            _ => patiently(&Cancel::default(), || File::open(name.path(self.folder)))?,
        };
        let (_, file) = self.open.insert((name, file));
        file.seek(SeekFrom::Start(offset))?;
        file.take(length as u64).read_to_end(to).map(drop)
    }

    /// Of what is there, which may be less than `length`.
    pub fn checksum(&mut self, file: FileName, offset: u64, length: u64) -> io::Result<Checksum> {
        let mut checksum = Checksum::default();
        while checksum.length < length {
            let extent = Extent {
                file,
                offset: offset + checksum.length,
                length: (length - checksum.length).min(CHUNK as u64) as usize,
            };
            match &self.read(extent)?[..] {
                [] => break,
                bytes => checksum.add(bytes),
            }
        }
        Ok(checksum)
    }

    /// A file that is there and cannot be read is an error: running its tasks again would not help.
    pub fn is_sound(&mut self, blob: &Blob) -> io::Result<bool> {
        match self.checksum(blob.file, blob.offset, blob.checksum.length) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            checksum => Ok(checksum? == blob.checksum),
        }
    }
}
