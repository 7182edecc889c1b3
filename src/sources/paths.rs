//! Turns the paths that a user gave into a job's list of files.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use ignore::overrides::{Override, OverrideBuilder};
use rustix::fs::{AtFlags, statat};
use walkdir::{DirEntry, WalkDir};

use crate::messages::mapreduce::{Input, MOST_TASKS, STANDARD_INPUT};
use crate::store::{cannot, folders};
use crate::work::path::shown;
use crate::work::{Finder, Fingerprint, cores, in_chunks};

/// Device and inode.
type Identity = (u64, u64);

/// A file, and the place among the paths of the one that it was found under.
type Placed = (usize, Input);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

/// The regular files at and under `paths`, each once, in the order given and by path within a
/// directory. `own` are this command's key and results; they, and our other files, are left out.
///
/// What cannot be examined inside a directory is listed all the same, so that it fails as a task.
pub fn list(paths: &[PathBuf], own: &[&Path]) -> io::Result<Vec<Input>> {
    list_matching(paths, own, &Override::empty())
}

/// Globs with ripgrep's rules. They are relative to the working directory.
pub fn globs(globs: &[String]) -> Result<Override, ignore::Error> {
    let mut builder = OverrideBuilder::new(std::env::current_dir().unwrap_or_default());
    for glob in globs {
        builder.add(glob)?;
    }
    builder.build()
}

/// The same as `list`, with only those of a directory's files that `globs` allow.
pub fn list_matching(paths: &[PathBuf], own: &[&Path], globs: &Override) -> io::Result<Vec<Input>> {
    let homes = [folders::config_home(), folders::state_home()].into_iter().flatten();
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let streams = streams.into_iter().flatten().map(|stream| fs::File::from(stream).metadata());
    let ours = homes.map(fs::metadata).chain(own.iter().map(fs::metadata)).chain(streams);
    let ours: Vec<Identity> = ours.flatten().map(|metadata| identity(&metadata)).collect();

    let (mut files, mut roots) = (Vec::new(), Vec::new());
    for (place, path) in paths.iter().enumerate() {
        let metadata = fs::metadata(path).map_err(cannot("read", path))?;
        if !metadata.is_dir() && !metadata.is_file() {
            return Err(cannot("read", path)(io::Error::other("it is not a regular file or a directory")));
        } else if ours.contains(&identity(&metadata)) || path.iter().any(folders::is_ours) {
            tracing::warn!("{} is left out, because it is one of this program's own files", shown(path));
        } else if metadata.is_dir() {
            fs::read_dir(path).map_err(cannot("read", path))?;
            roots.push((place, path));
        } else {
            files.push((place, Input::of_file(path.clone().into(), Some(&metadata))));
        }
    }

    // Measuring is most of the time that listing takes, so the cores share it.
    let walks = roots.into_iter().flat_map(|(place, root)| walk(root, &ours, globs).map(move |path| (place, path)));
    let count = AtomicUsize::new(files.len());
    let walks = walks.take_while(|_| count.fetch_add(1, Relaxed) < MOST_TASKS);
    let are_too_many = || count.load(Relaxed) > MOST_TASKS;
    let measured =
        in_chunks(cores, walks, 500, |paths| if are_too_many() { Vec::new() } else { measure(paths, &ours) });
    if are_too_many() {
        return Err(io::Error::other(format!("a job can have at most {MOST_TASKS} files; split it")));
    }
    files.reserve_exact(measured.iter().map(Vec::len).sum());
    files.extend(measured.into_iter().flatten());
    // They are nearly in order, and this sort gains by that. The walk puts `a/b` before `a.txt`.
    files.sort_by(|(a_place, a), (b_place, b)| (a_place, &a.arguments).cmp(&(b_place, &b.arguments)));
    let mut found = Vec::from_iter(files.into_iter().map(|(_, file)| file));
    if paths.len() > 1 {
        remove_repeats(&mut found)?;
    }

    match paths {
        _ if !found.is_empty() => Ok(found),
        _ if !globs.is_empty() => Err(io::Error::other("no input file matches --glob (hidden ones do not count)")),
        [path] => {
            Err(io::Error::other(format!("there are no input files in {} (hidden ones do not count)", shown(path))))
        }
        _ => Err(io::Error::other("there are no input files in those paths (hidden ones do not count)")),
    }
}

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes() == STANDARD_INPUT
}

/// The same, but standard input and pipes are inputs too, of size zero. No path at all stands for standard input.
pub fn list_with_streams(paths: &[PathBuf], own: &[&Path], globs: &Override) -> io::Result<Vec<Input>> {
    let is_stream = |path: &PathBuf| is_stdin(path) || path.metadata().is_ok_and(|it| it.file_type().is_fifo());
    let mut inputs = Vec::new();
    for paths in paths.chunk_by(|a, b| !is_stream(a) && !is_stream(b)) {
        match paths {
            [path] if is_stream(path) => inputs.push(Input::of_file(path.clone().into(), None)),
            paths => inputs.extend(list_matching(paths, own, globs)?),
        }
    }
    Ok(if paths.is_empty() { vec![Input::of_values(STANDARD_INPUT.into())] } else { inputs })
}

/// Leaves out our own files.
fn measure(paths: Vec<(usize, PathBuf)>, ours: &[Identity]) -> Vec<Placed> {
    let (mut finder, mut files) = (Finder::new(".".as_ref()), Vec::with_capacity(paths.len()));
    for (place, path) in paths {
        let input = Input::of_file(path.into(), None);
        match finder.at(input.arguments.as_bytes(), |folder, path| statat(folder, path, AtFlags::empty())) {
            Ok(file) if ours.contains(&(file.st_dev, file.st_ino)) => {}
            Ok(file) => files
                .push((place, Input { size: file.st_size as u64, fingerprint: Fingerprint::of_stat(&file), ..input })),
            Err(_) => files.push((place, input)),
        }
    }
    files
}

fn walk(root: &Path, ours: &[Identity], globs: &Override) -> impl Iterator<Item = PathBuf> {
    let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
    let is_our_folder = |entry: &DirEntry| {
        entry.file_type().is_dir()
            && (folders::is_ours(entry.file_name())
                || fs::metadata(entry.path()).is_ok_and(|it| ours.contains(&identity(&it))))
    };
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(move |entry| {
        entry.depth() == 0
            || !(is_hidden(entry.file_name())
                || is_our_folder(entry)
                || globs.matched(entry.path(), entry.file_type().is_dir()).is_ignore())
    });
    entries.filter_map(move |entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| entry.into_path()),
        Err(error) => match error.path() {
            Some(path) if path.file_name().is_some_and(is_hidden) || globs.matched(path, path.is_dir()).is_ignore() => {
                None
            }
            Some(path)
                if error.loop_ancestor().is_some()
                    || error.io_error().and_then(io::Error::raw_os_error) == Some(libc::ELOOP) =>
            {
                tracing::warn!("{} is a loop of links, and is not followed", shown(path));
                None
            }
            path => Some(path.unwrap_or(root).into()),
        },
    })
}

/// Keeps the first of paths that are equal once absolute.
fn remove_repeats(inputs: &mut Vec<Input>) -> io::Result<()> {
    let here = std::env::current_dir()?;
    let mut seen = HashSet::default();
    inputs.retain(|input| {
        seen.insert(
            here.join(input.arguments.as_path())
                .components()
                .filter(|part| *part != Component::CurDir)
                .collect::<PathBuf>()
                .into_os_string(),
        )
    });
    Ok(())
}
