//! Finds many files of one folder without the kernel walking the whole path for each.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};

use super::path::path_of;

/// It holds a folder open from the second of its files in a row, until it is asked for a file of another.
pub struct Finder<'a> {
    /// Paths are relative to this.
    pub directory: &'a Path,
    /// That of the latest file, with its slash.
    folder: Option<Vec<u8>>,
    handle: Option<OwnedFd>,
}

impl<'a> Finder<'a> {
    pub fn new(directory: &'a Path) -> Self {
        Self { directory, folder: None, handle: None }
    }

    /// Gives `call` the file as `openat` and its like take it.
    pub fn at<T>(&mut self, path: &[u8], call: impl FnOnce(BorrowedFd, &Path) -> T) -> T {
        let (folder, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
        if self.folder.as_deref() != Some(folder) {
            (self.folder, self.handle) = (Some(folder.into()), None);
        } else if self.handle.is_none() {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            self.handle = rustix::fs::open(self.directory.join(path_of(folder)), flags, Mode::empty()).ok();
        }
        // A path that is too long must fail whichever file came before it.
        let is_plain = !name.is_empty() && self.directory.as_os_str().len() + 1 + path.len() < libc::PATH_MAX as usize;
        match &self.handle {
            Some(handle) if is_plain => call(handle.as_fd(), path_of(name)),
            _ => call(CWD, &self.directory.join(path_of(path))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::{AtFlags, statat};

    use super::*;

    #[test]
    fn a_file_is_found_as_its_whole_path_finds_it_whichever_came_before() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir_all(home.path().join("a/b")).unwrap();
        for file in ["x", "y", "a/x", "a/y", "a/b/x"] {
            fs::write(home.path().join(file), file).unwrap();
        }
        std::os::unix::fs::symlink("../x", home.path().join("a/link")).unwrap();
        let absolute = format!("{}/a/x", home.path().display());
        let padding = "./".repeat((4000 - home.path().as_os_str().len()) / 2);
        fs::write(home.path().join("n".repeat(200)), "").unwrap();
        let [long, too_long] = ["x".into(), "n".repeat(200)].map(|name| format!("{padding}{name}"));
        let paths =
            ["x", "y", "a/x", "a/y", "a/link", "a/", "a/b/x", "a/none", "none/x", "x/x", &absolute, &long, &too_long];

        let mut finder = Finder::new(home.path());
        for path in paths.into_iter().flat_map(|a| paths.into_iter().flat_map(move |b| [a, a, b])) {
            let found = finder.at(path.as_bytes(), |folder, name| statat(folder, name, AtFlags::empty()));
            let expected = home.path().join(path).metadata().map(|it| it.ino()).map_err(|error| error.raw_os_error());
            assert_eq!(found.map(|it| it.st_ino).map_err(|error| Some(error.raw_os_error())), expected, "{path}");
        }
    }
}
