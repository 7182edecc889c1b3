//! A job's map command, once it has been read: all that follows from it for any one task.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::call::{Call, Columns};
use super::placeholder::{MarkError, Pattern, Placeholder};
use super::program::Search;
use super::quote::quoted;
use super::shell::{BatchCost, Mention, Reading, Shell, SyntaxError, Template, Unsafe};
use super::spec::Commands;
use crate::work::path::BytePath;
use crate::work::piece::{Kept, Piece};

/// The statuses of a command that could not be executed, and of one that could not be found.
pub const NOT_RUN: [u8; 2] = [126, 127];

/// Why no machine could run a job's commands.
#[derive(Debug, thiserror::Error)]
pub enum Unrunnable {
    #[error("{0}: {1}")]
    Syntax(&'static str, SyntaxError),
    #[error("{0}: {1}")]
    Mark(&'static str, MarkError),
    #[error("--map has no placeholder, and does not end where arguments could be added; put {0} where they go")]
    NoPlace(String),
    #[error("--creates cannot have {{%}}, which is not known until the task starts")]
    SlotInCreates,
    #[error(
        "with --split, a command reads its piece from standard input, so it cannot have {0} or its like; {{#}} numbers the pieces"
    )]
    NameOfPiece(String),
}

pub struct MapLine {
    pub(super) template: Template,
    /// With no placeholder for it, a task's file is its standard input.
    pub(super) reads_file: bool,
    /// It runs as part of each map task.
    pub(super) combine: Option<Template>,
    /// Of both commands.
    text: String,
    creates: Vec<Pattern>,
    columns: Columns,
    tags: bool,
}

impl MapLine {
    pub fn new(commands: &Commands) -> Result<Self, Unrunnable> {
        let marks = commands.marks();
        marks.check(&commands.map).map_err(|error| Unrunnable::Mark("--map", error))?;
        let watches = !NOT_RUN.iter().any(|status| commands.ok_exit.contains(status));
        let reading = Reading { shell: &commands.shell, marks: Some(marks), is_batched: commands.is_batched, watches };
        let mut template =
            Template::parse(&commands.map, reading).map_err(|error| Unrunnable::Syntax("--map", error))?;
        let reads_file = commands.is_of_files() && !template.placeholders().any(Placeholder::is_of_row);
        let mark = marks.marker.unwrap_or("{}");
        if commands.is_split && !reads_file {
            return Err(Unrunnable::NameOfPiece(mark.into()));
        }
        if !reads_file && template.placeholders().next().is_none() {
            let appended = Template::parse(&format!("{} {mark}", commands.map.trim_end()), reading).ok();
            template = appended.filter(Template::ends_with_argument).ok_or_else(|| Unrunnable::NoPlace(mark.into()))?;
        }

        let creates = commands.creates.iter().map(|text| Pattern::parse(text, marks)).collect::<Result<Vec<_>, _>>();
        let creates = creates.map_err(|error| Unrunnable::Mark("--creates", error))?;
        if creates.iter().flat_map(Pattern::placeholders).any(|placeholder| placeholder == Placeholder::Slot) {
            return Err(Unrunnable::SlotInCreates);
        }
        Ok(Self {
            template,
            reads_file,
            combine: commands.combine().map(|line| read_filter("--combine", line, &commands.shell)).transpose()?,
            text: format!("{}\n{}", commands.map, commands.combine().unwrap_or_default()),
            creates,
            columns: commands.columns.clone(),
            tags: commands.tags,
        })
    }

    /// For a task that has no slot yet.
    pub fn call<'a>(&'a self, arguments: &'a BytePath, number: u32) -> Call<'a> {
        Call::new(arguments, &self.columns, number, 1)
    }

    /// The line as one could type it, to the same effect.
    pub fn shown(&self, call: &Call, piece: Option<&Piece>) -> Result<String, Unsafe> {
        let line = self.template.shown(call)?;
        let Some(file) = call.values.first().filter(|_| self.reads_file) else { return Ok(line) };
        let file = quoted(&file.to_vec().into());
        let line = match self.template.needs_shell() {
            false => line,
            // It may end with a comment, or a here-document.
            true if line.contains(['#', '\n']) => format!("( {line}\n)"),
            true => format!("( {line} )"),
        };
        let Some(&Piece { header, offset, length, kept, .. }) = piece else { return Ok(format!("{line} < {file}")) };
        let rows = format!("tail -c +{} < {file} | head -c {length}", offset + 1);
        Ok(match kept {
            Kept::Stored(_) => format!("{line} # on {length} bytes of {file}, from byte {offset}"),
            Kept::InFile(_) if header == 0 => format!("{rows} | {line}"),
            Kept::InFile(_) => format!("{{ head -c {header} < {file}; {rows}; }} | {line}"),
        })
    }

    /// The same for two tasks of this line only if they run the same command, on the same input.
    pub fn identity(&self, call: &Call, piece: Option<&Piece>) -> u128 {
        let mut hasher = Sha256::new();
        let mut add = |value: &[u8]| {
            hasher.update(value);
            hasher.update([0]);
        };
        for row in call.rows() {
            for value in self.template.placeholders().flat_map(|placeholder| placeholder.fill(call, row, false)) {
                add(&value);
            }
        }
        for value in call.values.iter().filter(|_| self.reads_file || self.tags) {
            add(value);
        }
        if let Some(&Piece { header, offset, length, kept: Kept::InFile(sum) | Kept::Stored(sum), .. }) = piece {
            add([header, offset, length, sum.into()].map(u64::to_le_bytes).as_flattened());
        }
        let digest = hasher.finalize();
        u128::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }

    pub fn declares_files(&self) -> bool {
        !self.creates.is_empty()
    }

    /// The files that the task writes, relative to the job's directory.
    pub fn creates(&self, call: &Call) -> Vec<PathBuf> {
        let for_pattern = |pattern: &Pattern| {
            let rows =
                call.rows().take(if pattern.placeholders().any(Placeholder::is_of_row) { usize::MAX } else { 1 });
            Vec::from_iter(rows.map(|row| PathBuf::from(OsString::from_vec(pattern.fill(call, row)))))
        };
        self.creates.iter().flat_map(for_pattern).collect()
    }

    pub fn mentions(&self, call: &Call) -> Vec<Mention> {
        [&self.template].into_iter().chain(&self.combine).flat_map(|line| line.mentions(call)).collect()
    }

    pub fn batch_cost(&self) -> BatchCost {
        self.template.batch_cost(self.columns.width())
    }

    /// The scripts and programs of the user's own that it seems to run.
    pub fn scripts(&self, directory: &Path) -> Vec<PathBuf> {
        let programs = [&self.template].into_iter().chain(&self.combine).flat_map(Template::programs);
        Search::new(directory.into(), None).scripts(&self.text, &Vec::from_iter(programs))
    }
}

/// A command that has no placeholders, such as the reduce.
pub fn read_filter(option: &'static str, line: &str, shell: &Shell) -> Result<Template, Unrunnable> {
    let reading = Reading { shell, marks: None, is_batched: false, watches: true };
    Template::parse(line, reading).map_err(|error| Unrunnable::Syntax(option, error))
}

/// None if no machine could run it.
pub fn filter_mentions(line: &str, shell: &Shell) -> Vec<Mention> {
    let mentions = |template: Template| template.mentions(&Call::new(&BytePath::default(), &Columns::Files, 0, 1));
    read_filter("", line, shell).map(mentions).unwrap_or_default()
}

/// Fails if no machine could run it.
pub fn check_filter(option: &'static str, line: &str, shell: &Shell) -> Result<(), Unrunnable> {
    read_filter(option, line, shell).map(drop)
}
