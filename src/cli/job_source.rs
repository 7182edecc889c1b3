//! The options that say where a job's tasks come from.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::overrides::Override;
use tempfile::TempPath;

use super::common::usage;
use crate::files::origin;
use crate::messages::mapreduce::{Input, Origin, STANDARD_INPUT};
use crate::sources::lines::LineEnd;
use crate::sources::lists::Lists;
use crate::sources::paths::{self, is_stdin};
use crate::sources::split::Headers;
use crate::sources::table::Table;
use crate::store::cannot;
use crate::store::durable::close;
use crate::work::Size;
use crate::work::command::Columns;
use crate::work::path::shown;

#[derive(clap::Args)]
pub struct SourceOptions {
    /// Files, and directories to search without their hidden entries; - is standard input, as one file
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the files in those directories that match; start it with ! to leave them out
    #[arg(long, short, value_name = "GLOB", requires = "paths")]
    glob: Vec<String>,
    /// A CSV or TSV file with a header; {name} is that column's value
    #[arg(long, value_name = "FILE", conflicts_with = "paths")]
    table: Option<PathBuf>,
    /// The items of standard input, and of :::: files, end with NUL, as from `find -print0`
    #[arg(short = '0', long, conflicts_with_all = ["paths", "table"])]
    null: bool,
    /// Cut the files, or standard input, into pieces of about this size, at line ends. A task reads one
    #[arg(long, value_name = "SIZE", conflicts_with_all = ["table", "null", "batch"])]
    pub split: Option<Size>,
    /// Repeat each input's first row before each of its pieces
    #[arg(long, requires_all = ["split", "map"])]
    header: bool,
    /// Keep the first line that the first piece prints, and leave out the others' first lines
    #[arg(long, requires_all = ["split", "map"])]
    pub output_header: bool,
}

/// A source that is known to make sense, and has yet to be read unless its columns are in it.
pub enum Source<'a> {
    Paths(&'a SourceOptions),
    Lists(Lists, LineEnd),
    Table(Table),
}

/// Standard input, kept in a file until this is dropped.
pub struct Spool(pub TempPath);

impl SourceOptions {
    /// If the inputs are to be `cut`, standard input is data and not a list.
    pub fn open(&self, lists: &[OsString], cuts: bool) -> Result<Source<'_>> {
        let end = if self.null { LineEnd::Nul } else { LineEnd::Newline };
        match (&self.paths[..], &self.table, lists) {
            (.., [_, ..]) | (_, Some(_), _) if cuts => {
                Err(usage("--split, --column and --lines read files or standard input, and not lists"))
            }
            ([], None, []) if io::stdin().is_terminal() => {
                Err(usage("give files, a list after :::, a --table, or a list on standard input"))
            }
            ([], None, []) if cuts => Ok(Source::Paths(self)),
            ([], None, []) => Ok(Source::Lists(Lists::parse(&["::::".into(), "-".into()])?, end)),
            ([], None, lists) => Ok(Source::Lists(Lists::parse(lists).map_err(usage)?, end)),
            ([], Some(path), []) => {
                let table = if path == Path::new("-") {
                    Table::read(io::stdin())
                } else {
                    File::open(path).map_err(Into::into).and_then(Table::read)
                };
                Ok(Source::Table(
                    table.map_err(|error| usage(format!("cannot use the table {}: {error}", shown(path))))?,
                ))
            }
            (_, _, []) => Ok(Source::Paths(self)),
            _ => Err(usage(
                "tasks come from files, a --table or lists after :::, but not two of them; a command goes after --map",
            )),
        }
    }

    /// The files and folders that it reads.
    pub fn named(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().chain(&self.table).map(PathBuf::as_path)
    }

    /// How we see `directory`. A path such as `/proc/self/cwd` means something else to every process.
    pub fn origin(&self, directory: &Path) -> io::Result<Origin> {
        let is_ours_alone = self.paths.iter().any(|path| path.starts_with("/proc") || path.starts_with("/dev"));
        let origin = origin::of(directory).map_err(cannot("use", directory))?;
        Ok(Origin { mounts: origin.mounts.filter(|_| !is_ours_alone), ..origin })
    }

    pub fn headers(&self) -> Headers {
        match (self.header, self.output_header) {
            (false, _) => Headers::None,
            (true, false) => Headers::Repeated,
            (true, true) => Headers::Shared,
        }
    }

    pub fn names_stdin(&self) -> bool {
        self.paths.iter().any(|path| is_stdin(path))
    }

    fn globs(&self) -> Result<Override> {
        paths::globs(&self.glob).map_err(|error| usage(format!("--glob: {error}")))
    }

    /// The same as `files`, but standard input and pipes are left to be read as they are cut.
    pub fn files_and_streams(&self, own: &[PathBuf]) -> Result<Vec<Input>> {
        let own = Vec::from_iter(own.iter().map(PathBuf::as_path));
        paths::list_with_streams(&self.paths, &own, &self.globs()?).map_err(usage)
    }

    /// `own` are this command's files, which are not inputs.
    pub fn files(&self, own: &[PathBuf]) -> Result<(Vec<Input>, Option<Spool>)> {
        let spool_in = &std::env::temp_dir();
        let spool = self
            .names_stdin()
            .then(|| spool(spool_in).map_err(cannot("keep standard input in", spool_in)))
            .transpose()?;
        let real = |path: &PathBuf| {
            spool.as_ref().filter(|_| is_stdin(path)).map_or_else(|| path.clone(), |spool| spool.0.to_path_buf())
        };
        let (named, own) =
            (Vec::from_iter(self.paths.iter().map(real)), Vec::from_iter(own.iter().map(PathBuf::as_path)));
        let mut files = paths::list_matching(&named, &own, &self.globs()?).map_err(usage)?;
        if let Some(file) =
            spool.as_ref().and_then(|spool| files.iter_mut().find(|file| *file.arguments.as_path() == *spool.0))
        {
            file.arguments = STANDARD_INPUT.to_vec().into();
        }
        Ok((files, spool))
    }
}

fn spool(folder: &Path) -> io::Result<Spool> {
    let (mut file, path) = tempfile::Builder::new().prefix(".evenkeel-stdin").tempfile_in(folder)?.into_parts();
    io::copy(&mut io::stdin().lock(), &mut file)?;
    close(file).map(|()| Spool(path))
}

impl Source<'_> {
    pub fn columns(&self) -> Columns {
        match self {
            Self::Paths(_) => Columns::Files,
            Self::Lists(lists, _) => Columns::Lists(lists.count()),
            Self::Table(table) => Columns::Named(table.names.clone()),
        }
    }
}
