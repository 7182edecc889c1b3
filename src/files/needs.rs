//! Which files a task needs, where it cannot see the submitter's.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use walkdir::WalkDir;

use super::view::View;
use crate::messages::mapreduce::{Input, JobSpec, Scope, TaskId};
use crate::store::folders;
use crate::work::Work;
use crate::work::command::{Commands, MapLine, Mention, Redirection, filter_mentions};
use crate::work::path::{BytePath, normal, path_of};

/// Under `--send`.
const MOST_SENT: usize = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("--send has over {MOST_SENT} files and folders, which is the limit; send an archive")]
    TooMany,
    #[error("--send: {0}")]
    Unreadable(#[from] walkdir::Error),
}

/// Of two reasons to send one thing, the later counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// It is made, empty.
    Folder,
    /// Only this task is likely to need it.
    Own,
    Shared,
    /// The task fails without it.
    Input,
    /// Its name goes through a link and then `..`, so a copy would be in the wrong place.
    Misleading,
}

pub const MISLEADING: &str = "its path has .. after a link; give its real path";

/// By the files' `normal` paths. Each also has the name by which the job knows it.
pub type Files = BTreeMap<PathBuf, (Kind, PathBuf)>;

pub struct Needs {
    pub spec: Arc<JobSpec>,
    pub view: View,
    line: Option<MapLine>,
}

impl Needs {
    pub fn new(spec: Arc<JobSpec>, view: View) -> Self {
        let line = if let Work::Command(commands) = &spec.work { MapLine::new(commands).ok() } else { None };
        Self { spec, view, line }
    }

    fn commands(&self) -> Option<&Commands> {
        if let Work::Command(commands) = &self.spec.work { Some(commands) } else { None }
    }

    pub fn normal(&self, name: &Path) -> PathBuf {
        normal(self.spec.directory.as_path(), name)
    }

    fn add(&self, files: &mut Files, name: &Path, kind: Kind) {
        let (normal, real) = (self.normal(name), |name: &Path| self.view.find(name).canonicalize().ok());
        let goes_back = name
            .components()
            .skip_while(|part| !matches!(part, Component::Normal(_)))
            .any(|it| it == Component::ParentDir);
        let kind =
            if goes_back && real(name).is_some_and(|it| Some(it) != real(&normal)) { Kind::Misleading } else { kind };
        let entry = files.entry(normal).or_insert_with(|| (kind, name.into()));
        if kind > entry.0 {
            *entry = (kind, name.into());
        }
    }

    /// The words of a map task's line or, without an input, of the reduce's.
    pub fn mentions(&self, task: TaskId, input: Option<&Input>) -> Vec<Mention> {
        match (self.commands().zip(self.line.as_ref()), input) {
            (Some((_, line)), Some(input)) => {
                line.mentions(&line.call(self.spec.real_path(&input.arguments), task.number()))
            }
            (Some((commands, _)), None) => {
                filter_mentions(commands.reduce.as_deref().unwrap_or_default(), &commands.shell)
            }
            (None, _) => Vec::new(),
        }
    }

    /// A file that a task would write inside the directory, but for a link that leads out of it.
    pub fn escaping(&self, task: TaskId, input: Option<&Input>) -> Option<PathBuf> {
        let written = self
            .mentions(task, input)
            .into_iter()
            .filter(|it| it.redirection.is_some_and(|how| how != Redirection::Read));
        let written = written.map(|mention| self.normal(path_of(&mention.text)));
        let real = |name: &Path| self.view.find(name).canonicalize().ok();
        let escapes = |file: &PathBuf| {
            let folder = file.ancestors().skip(1).find_map(real);
            file.is_relative() && folder.zip(real(Path::new(""))).is_some_and(|(folder, top)| !folder.starts_with(top))
        };
        written.chain(input.into_iter().flat_map(|input| self.declared(task, input))).find(escapes)
    }

    /// A folder that a task seems to read, by its name or a wildcard, and of which `files` has nothing.
    pub fn hollow(&self, task: TaskId, input: Option<&Input>, files: &Files) -> Option<PathBuf> {
        let folder_of = |mention: Mention| {
            let word = Some(path_of(&mention.text)).filter(|_| mention.is_whole && !mention.text.ends_with(b"/"))?;
            let has_wildcard = word.file_name()?.as_encoded_bytes().contains(&b'*');
            Some(self.normal(if has_wildcard { word.parent()? } else { word }))
        };
        let is_hollow = |folder: &PathBuf| {
            let mut within = files.range(folder.clone()..).take_while(|(path, _)| path.starts_with(folder));
            files.contains_key(folder)
                && within.all(|(_, (kind, _))| *kind == Kind::Folder)
                && folders::entries(&self.view.find(folder)).next().is_some()
        };
        self.mentions(task, input).into_iter().filter_map(folder_of).find(is_hollow)
    }

    /// What a task `--creates`, by `normal` paths.
    pub fn declared(&self, task: TaskId, input: &Input) -> Vec<PathBuf> {
        let Some(line) = self.line.as_ref().filter(|line| line.declares_files()) else { return Vec::new() };
        let call = line.call(self.spec.real_path(&input.arguments), task.number());
        line.creates(&call).iter().map(|file| self.normal(file)).collect()
    }

    /// What a map task needs, or without an input the reduce, besides what `add_sent` adds.
    pub fn of_task(&self, task: TaskId, input: Option<&Input>, scope: Scope) -> Files {
        let mut files = Files::new();
        for name in input.into_iter().flat_map(|input| self.spec.files_of(input)).map(path_of) {
            self.add(&mut files, name, Kind::Input);
            for left in name.ancestors().filter(|it| it.ends_with("..")).filter_map(Path::parent) {
                self.add(&mut files, left, Kind::Folder);
            }
        }
        let Some(commands) = self.commands().filter(|_| scope == Scope::Everything) else { return files };
        for Mention { text, is_whole, is_of_row, .. } in self.mentions(task, input) {
            // In a sweep, each value comes round again.
            let kind = if is_of_row && commands.columns.width() == 1 { Kind::Own } else { Kind::Shared };
            for name in [Some(&text[..]), text.split_once_str("=").map(|(_, value)| value)].into_iter().flatten() {
                let name = if is_whole { name } else { name.rsplit_once_str("/").unwrap_or_default().0 };
                self.add_named(&mut files, path_of(name), Some(kind).filter(|_| is_whole));
            }
        }
        self.leave_out_declared(task, input, &mut files);
        files
    }

    /// As where it is set aside, a task does not see the earlier file that it `--creates`.
    pub fn leave_out_declared(&self, task: TaskId, input: Option<&Input>, files: &mut Files) {
        for created in input.map(|input| self.declared(task, input)).unwrap_or_default() {
            files.remove(&created);
        }
    }

    /// Adds the folders that a word leads through, and the file that it names if that may be sent as `kind`.
    fn add_named(&self, files: &mut Files, word: &Path, kind: Option<Kind>) {
        let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
        for (depth, name) in word.ancestors().enumerate() {
            let normal = self.normal(name);
            if normal.is_absolute()
                || normal.as_os_str().is_empty()
                || files.get(&normal).is_some_and(|(_, known)| known == name)
            {
                continue;
            }
            match (self.view.find(name).metadata(), kind) {
                (Ok(found), _) if found.is_dir() => self.add(files, name, Kind::Folder),
                (Ok(found), Some(kind)) if found.is_file() && depth == 0 && !normal.components().any(is_hidden) => {
                    self.add(files, name, kind)
                }
                _ => {}
            }
        }
    }

    /// Adds what `--send` names, as it is now. Our own files, such as the cluster key, stay at home.
    pub fn add_sent(&self, files: &mut Files) -> Result<(), SendError> {
        let mut count = 0;
        for name in self.commands().into_iter().flat_map(|commands| &commands.send).map(BytePath::as_path) {
            let top = self.view.find(name);
            let entries = WalkDir::new(&top).follow_links(true).into_iter();
            for entry in entries.filter_entry(|it| !folders::is_ours(it.file_name()) && it.file_name() != folders::KEY)
            {
                let entry = match entry {
                    // A link that leads nowhere, or round in a circle, is of no use to the task either.
                    Err(error)
                        if error.depth() > 0 && error.path().is_some_and(|it| it.is_symlink() || !it.exists()) =>
                    {
                        continue;
                    }
                    entry => entry?,
                };
                let below = entry.path().strip_prefix(&top).unwrap_or(entry.path());
                let name = PathBuf::from_iter(name.components().chain(below.components()));
                if entry.file_type().is_dir() {
                    self.add(files, &name, Kind::Folder);
                } else if entry.file_type().is_file() {
                    self.add(files, &name, Kind::Shared);
                }
                count += 1;
                if count > MOST_SENT {
                    return Err(SendError::TooMany);
                }
            }
        }
        Ok(())
    }
}
