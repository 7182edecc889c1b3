//! A task's input file.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::buffer::spare_capacity;
use rustix::fs::{CWD, Mode, OFlags, Stat};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// An open, regular input file.
pub struct InputFile {
    pub file: File,
    pub size: u64,
}

impl InputFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::examine(open_at_once(CWD, path)?)
    }

    fn examine(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Ok(Self { file, size: metadata.len() })
    }
}

/// Opening a named pipe would otherwise wait for a writer. Regular files ignore the flag.
fn open_at_once(folder: BorrowedFd, path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::io::retry_on_intr(|| rustix::fs::openat(folder, path, flags, Mode::empty()))?.into())
}

/// An input file's bytes, or the file to read them from.
pub enum Content {
    Whole(Vec<u8>),
    File(InputFile),
}

impl Content {
    /// Up to this size, copying a file once more costs less than a system call.
    const SMALL: u64 = 16 << 10;

    /// `listed` is the size that it had as a regular file, or zero. If one read finds it so, there is no need to ask.
    pub fn open(folder: BorrowedFd, path: &Path, listed: u64) -> io::Result<Self> {
        let file = open_at_once(folder, path)?;
        if (1..=Self::SMALL).contains(&listed) {
            let mut bytes = Vec::with_capacity(listed as usize + 1);
            if rustix::io::pread(&file, spare_capacity(&mut bytes), 0) == Ok(listed as usize) {
                return Ok(Self::Whole(bytes));
            }
        }
        InputFile::examine(file).map(Self::File)
    }
}

/// All of a stream that should be small, and may be `/dev/zero`. `limit` is a whole number of KiB.
pub fn read_up_to(limit: u64, stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if stream.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
        return Ok(bytes);
    }
    let (number, unit) = if limit.is_multiple_of(1 << 20) { (limit >> 20, "MiB") } else { (limit >> 10, "KiB") };
    Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is past the limit of {number} {unit}")))
}

/// Tells whether the files that a task's values name are as they were, without reading them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub u64);

/// If none of a batch's first few values is a file, the rest are not looked at.
const VALUES_TRIED: usize = 64;

impl Fingerprint {
    pub fn of_file(file: &Metadata) -> Self {
        Self::of_facts(file.ino(), file.size(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
    }

    pub fn of_stat(file: &Stat) -> Self {
        let times = [file.st_mtime, file.st_mtime_nsec as i64, file.st_ctime, file.st_ctime_nsec as i64];
        Self::of_facts(file.st_ino, file.st_size as u64, times)
    }

    /// A program can set the time of modification back, but not that of change, and no copy has that either.
    fn of_facts(inode: u64, size: u64, times: [i64; 4]) -> Self {
        let facts = Sha256::new_with_prefix([inode, size].map(u64::to_le_bytes).as_flattened())
            .chain_update(times.map(i64::to_le_bytes).as_flattened())
            .finalize();
        Self(u64::from_le_bytes(std::array::from_fn(|index| facts[index])))
    }

    /// It is the default if none of them is a file.
    pub fn of<'a>(directory: &Path, values: impl Iterator<Item = &'a [u8]>) -> Self {
        Self::of_files(values.map(|value| directory.join(OsStr::from_bytes(value))))
    }

    pub fn of_files(paths: impl Iterator<Item = PathBuf>) -> Self {
        let mut sum = Self::default();
        for (index, path) in paths.enumerate() {
            if index == VALUES_TRIED && sum == Self::default() {
                break;
            }
            if let Some(file) = path.metadata().ok().filter(Metadata::is_file) {
                sum = sum + Self::of_file(&file);
            }
        }
        sum
    }
}

impl std::ops::Add for Fingerprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::mkfifoat;

    use super::*;

    #[test]
    fn a_file_is_read_as_it_is_now_whatever_size_it_was_listed_with() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "good food").unwrap();
        for listed in [0, 4, 8, 9, 10, 1 << 40] {
            let bytes = match Content::open(CWD, file.path(), listed).unwrap() {
                Content::Whole(bytes) => bytes,
                Content::File(InputFile { file, size }) => read_up_to(1 << 10, file.take(size)).unwrap(),
            };
            assert_eq!(bytes, b"good food", "listed as {listed} bytes");
        }
    }

    #[test]
    fn a_file_has_one_fingerprint_however_it_is_examined() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(7).unwrap();
        file.as_file().set_modified(std::time::UNIX_EPOCH + std::time::Duration::new(5, 6)).unwrap();
        let (stat, metadata) = (rustix::fs::stat(file.path()).unwrap(), file.path().metadata().unwrap());
        assert_eq!(Fingerprint::of_stat(&stat), Fingerprint::of_file(&metadata));
    }

    #[test]
    fn a_listed_file_that_has_become_something_else_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        for path in [&pipe, folder.path(), "/dev/zero".as_ref(), "/dev/null".as_ref()] {
            assert_eq!(Content::open(CWD, path, 9).err().unwrap().to_string(), "not a regular file", "{path:?}");
        }
    }
}
