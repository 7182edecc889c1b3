//! Puts returned files into a job's directory. It trusts nothing that it is given.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use super::draft::{Draft, hidden};
use super::fragments::{stamp, version};
use crate::messages::mapreduce::{ANY_MODE, Fragment, Header, Replaces};
use crate::work::InputFile;
use crate::work::command::end_claim;
use crate::work::path::BytePath;

#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("it leads outside the job's directory")]
    Outside,
    #[error("a different one is already there; remove it, or declare it with --creates")]
    Exists,
    #[error("it has changed since it was sent, perhaps by another task; give each task a file of its own")]
    Changed,
    #[error("a folder or a special file has that name")]
    NotAFile,
    #[error("a file is in the place of its folder")]
    NotAFolder,
    #[error("{0}")]
    Broken(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot bring back {name}: {obstacle}")]
pub struct LandingError {
    pub name: BytePath,
    pub obstacle: Obstacle,
}

/// What becomes of a file's bytes.
enum Course {
    Create(Draft),
    Replace(Draft),
    /// It can only be the same as the file that is there.
    Compare(File),
    Ignore,
}

struct Arriving {
    header: Header,
    path: PathBuf,
    course: Course,
    received: u64,
}

pub struct Landing {
    /// It has no links in it.
    directory: PathBuf,
    /// Whether it only finds out if all would go well.
    is_trial: bool,
    /// The files that the task added to. If one is the same as what is there, that is another task's addition.
    pub appended: Vec<PathBuf>,
    /// Of the latest entry.
    name: BytePath,
    arriving: Option<Arriving>,
}

impl Landing {
    pub fn new(directory: &Path, is_trial: bool) -> io::Result<Self> {
        Ok(Self {
            directory: directory.canonicalize()?,
            is_trial,
            appended: Vec::new(),
            name: BytePath::default(),
            arriving: None,
        })
    }

    /// After an error, the rest of that file is passed over.
    pub fn take(&mut self, fragment: Fragment) -> Result<(), LandingError> {
        if let Fragment::Folder(name, _) | Fragment::Link { name, .. } | Fragment::File(Header { name, .. }) = &fragment
        {
            self.name = name.clone();
        }
        let result = match (fragment, self.arriving.take()) {
            (Fragment::Folder(name, mode), None) => self.make_folder(name.as_path(), mode),
            (Fragment::Link { name, target, replaces }, None) => {
                self.make_link(name.as_path(), target.as_path(), replaces)
            }
            (Fragment::File(header), None) => self.begin(header).map(|arriving| self.arriving = Some(arriving)),
            (Fragment::Bytes(bytes), Some(mut arriving)) => {
                arriving.add(&bytes).map(|()| self.arriving = Some(arriving))
            }
            (Fragment::End, Some(arriving)) => arriving.end(),
            (Fragment::Bytes(_) | Fragment::End, None) => Ok(()),
            (Fragment::Failed(why), _) => Err(Obstacle::Broken(why)),
            _ => Err(not_whole()),
        };
        result.map_err(|obstacle| LandingError { name: self.name.clone(), obstacle })
    }

    pub fn finish(self) -> Result<(), LandingError> {
        self.arriving.map_or(Ok(()), |_| Err(LandingError { name: self.name, obstacle: not_whole() }))
    }

    /// Where a name really leads, through the links that are there now.
    fn resolve(&self, name: &Path) -> Result<PathBuf, Obstacle> {
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Obstacle::Outside);
        }
        let path = self.directory.join(name);
        let there = path.ancestors().find(|it| it.symlink_metadata().is_ok()).ok_or(Obstacle::Outside)?;
        let real =
            there.canonicalize().ok().filter(|real| real.starts_with(&self.directory)).ok_or(Obstacle::Outside)?;
        if there != path && !real.is_dir() {
            return Err(Obstacle::NotAFolder);
        }
        Ok(real.components().chain(path.components().skip(there.components().count())).collect())
    }

    /// The same, but a link of that very name is not followed.
    fn resolve_folder_of(&self, name: &Path) -> Result<PathBuf, Obstacle> {
        let (folder, file) = name.parent().zip(name.file_name()).ok_or(Obstacle::Outside)?;
        Ok(self.resolve_folder(folder)?.join(file))
    }

    fn resolve_folder(&self, name: &Path) -> Result<PathBuf, Obstacle> {
        Some(self.resolve(name)?).filter(|path| path.is_dir() || !path.exists()).ok_or(Obstacle::NotAFolder)
    }

    fn make_folder(&self, name: &Path, mode: u32) -> Result<(), Obstacle> {
        let path = self.resolve_folder(name)?;
        if !self.is_trial {
            fs::DirBuilder::new().recursive(true).mode(mode & ANY_MODE | 0o700).create(path)?;
        }
        Ok(())
    }

    /// A link may lead up only at its start, and not past the top. So no chain of them leads out.
    fn make_link(&self, name: &Path, target: &Path, replaces: Replaces) -> Result<(), Obstacle> {
        let path = self.resolve_folder_of(name)?;
        let depth = path.components().count() - self.directory.components().count() - 1;
        let parts = Vec::from_iter(target.components().filter(|part| *part != Component::CurDir));
        let ups = parts.iter().take_while(|part| **part == Component::ParentDir).count();
        if ups > depth || !parts[ups..].iter().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Obstacle::Outside);
        }
        match path.symlink_metadata() {
            Ok(_) if path.read_link().is_ok_and(|there| there == target) => Ok(()),
            Ok(there) if there.is_dir() => Err(Obstacle::NotAFile),
            Ok(_) if !may_replace(replaces, &path) => Err(conflict(replaces)),
            _ if self.is_trial => Ok(()),
            _ => {
                let link =
                    hidden().make_in(make_folder_of(&path)?, |draft| std::os::unix::fs::symlink(target, draft))?;
                Ok(link.into_temp_path().persist(&path).map_err(io::Error::from)?)
            }
        }
    }

    fn begin(&self, header: Header) -> Result<Arriving, Obstacle> {
        let (name, replaces) = (header.name.as_path(), header.replaces);
        let path = match replaces {
            Replaces::Anything | Replaces::Name(_) => self.resolve_folder_of(name)?,
            Replaces::Nothing | Replaces::Content(_) => self.resolve(name)?,
        };
        let draft = || Draft::new(make_folder_of(&path)?);
        let course = match path.symlink_metadata() {
            Ok(there) if !there.is_file() && !there.is_symlink() => return Err(Obstacle::NotAFile),
            Ok(_) if !may_replace(replaces, &path) && self.appended.iter().any(|it| it == name) => {
                return Err(Obstacle::Changed);
            }
            Ok(there) if !may_replace(replaces, &path) && there.len() != header.version.size => {
                return Err(conflict(replaces));
            }
            Ok(_) if !may_replace(replaces, &path) => Course::Compare(InputFile::open(&path)?.file),
            _ if self.is_trial => Course::Ignore,
            Ok(_) => Course::Replace(draft()?),
            Err(_) => Course::Create(draft()?),
        };
        Ok(Arriving { header, path, course, received: 0 })
    }
}

impl Arriving {
    fn add(&mut self, bytes: &[u8]) -> Result<(), Obstacle> {
        self.received += bytes.len() as u64;
        match &mut self.course {
            Course::Create(draft) | Course::Replace(draft) => draft.file.write_all(bytes)?,
            Course::Compare(file) => {
                let mut there = vec![0; bytes.len()];
                if file.read_exact(&mut there).is_err() || there != bytes {
                    return Err(conflict(self.header.replaces));
                }
            }
            Course::Ignore => {}
        }
        Ok(())
    }

    fn end(self) -> Result<(), Obstacle> {
        let Self { header, path, course, received } = self;
        match course {
            _ if received != header.version.size => return Err(not_whole()),
            Course::Compare(_) | Course::Ignore => return Ok(()),
            Course::Create(draft) => stamp(&draft.file, &header).and_then(|()| draft.create(&path))?,
            Course::Replace(_) if path.exists() && !may_replace(header.replaces, &path) => {
                return Err(Obstacle::Changed);
            }
            Course::Replace(draft) => stamp(&draft.file, &header).and_then(|()| draft.replace(&path))?,
        }
        if header.replaces == Replaces::Anything {
            end_claim(&path)?;
        }
        Ok(())
    }
}

fn may_replace(replaces: Replaces, path: &Path) -> bool {
    match replaces {
        Replaces::Nothing => false,
        Replaces::Content(sent) | Replaces::Name(sent) => path.metadata().is_ok_and(|there| version(&there) == sent),
        Replaces::Anything => true,
    }
}

fn conflict(replaces: Replaces) -> Obstacle {
    if replaces == Replaces::Nothing { Obstacle::Exists } else { Obstacle::Changed }
}

fn not_whole() -> Obstacle {
    Obstacle::Broken("it did not arrive whole".into())
}

fn make_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    if folder.is_dir() { Ok(folder) } else { fs::create_dir_all(folder).map(|()| folder) }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::messages::mapreduce::Version;

    fn file(name: &str, content: &str, replaces: Replaces) -> [Fragment; 3] {
        let version = Version { size: content.len() as u64, modified: Duration::from_secs(9) };
        let header = Header { name: Path::new(name).into(), mode: 0o4755, version, replaces };
        [Fragment::File(header), Fragment::Bytes(content.into()), Fragment::End]
    }

    fn land(directory: &Path, fragments: impl IntoIterator<Item = Fragment>) -> Result<(), Obstacle> {
        let mut landing = Landing::new(directory, false).unwrap();
        let landed = fragments.into_iter().try_for_each(|fragment| landing.take(fragment));
        landed.and_then(|()| landing.finish()).map_err(|error| error.obstacle)
    }

    #[test]
    fn a_file_replaces_only_what_was_sent_or_declared_and_is_whole_or_absent() {
        let folder = tempfile::tempdir().unwrap();
        let (directory, path) = (folder.path(), folder.path().join("d/f"));
        assert!(matches!(
            land(directory, file("d/f", "one", Replaces::Nothing).into_iter().take(2)),
            Err(Obstacle::Broken(_))
        ));
        assert_eq!(fs::read_dir(directory.join("d")).unwrap().count(), 0);
        for _ in 0..2 {
            land(directory, file("d/f", "one", Replaces::Nothing)).unwrap();
        }
        assert!(matches!(land(directory, file("d/f", "two", Replaces::Nothing)), Err(Obstacle::Exists)));
        let sent = Replaces::Content(version(&path.metadata().unwrap()));
        land(directory, file("d/f", "one two", sent)).unwrap();
        assert!(matches!(land(directory, file("d/f", "one six", sent)), Err(Obstacle::Changed)));
        assert_eq!(fs::read_to_string(&path).unwrap(), "one two");
        land(directory, file("d/f", "new", Replaces::Anything)).unwrap();
        let mode = std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap());
        assert_eq!((fs::read_to_string(&path).unwrap().as_str(), mode & 0o7777), ("new", 0o755));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn no_name_or_link_leads_outside(entries in prop::collection::vec(
            (0..4, "(TOP/)?((a|b|out|\\.\\.|\\.)/){0,2}(a|b|out|kept|\\.\\.)", "(TOP/)?((a|b|\\.\\.|\\.)/){0,2}(a|\\.\\.|\\.)"), 1..30)
        ) {
            let top = tempfile::tempdir().unwrap();
            let (directory, kept) = (top.path().join("job"), top.path().join("kept"));
            fs::create_dir(&directory).and_then(|()| fs::write(&kept, "kept")).unwrap();
            std::os::unix::fs::symlink("..", directory.join("out")).unwrap();
            for (kind, name, target) in entries {
                let [name, target] = [name, target].map(|it| it.replace("TOP", top.path().to_str().unwrap()));
                let _ = match kind {
                    0 => land(&directory, [Fragment::Folder(Path::new(&name).into(), ANY_MODE)]),
                    1 => land(&directory, [Fragment::Link { name: Path::new(&name).into(), target: Path::new(&target).into(), replaces: Replaces::Anything }]),
                    2 => land(&directory, file(&name, "x", Replaces::Anything)),
                    _ => land(&directory, file(&name, "x", Replaces::Content(version(&kept.metadata().unwrap())))),
                };
            }
            prop_assert_eq!((fs::read_dir(&top).unwrap().count(), fs::read_to_string(&kept).unwrap()), (2, "kept".into()));
            for entry in walkdir::WalkDir::new(&directory).into_iter().flatten().filter(|it| it.path() != directory.join("out")) {
                prop_assert!(entry.path().canonicalize().ok().is_none_or(|real| real.starts_with(&directory)), "{entry:?}");
            }
        }
    }
}
