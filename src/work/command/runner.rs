//! Runs a job's commands, and judges how they ended.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::call::{Call, Columns, Seat};
use super::claim::{Claim, ClaimError};
use super::map_line::{MapLine, NOT_RUN, read_filter};
use super::program::Search;
use super::shell::Template;
use super::spec::Commands;
use super::tag::Tagged;
use crate::work::cancel::Cancel;
use crate::work::fault::{Fault, TaskError};
use crate::work::input::{Fingerprint, InputFile};
use crate::work::keyed::Sorter;
use crate::work::path::{BytePath, normal, path_of, shown};
use crate::work::process::{Exit, Outputs, Place, Pour, Running, Supply, Usage, Words, limits};

/// How a task went.
#[derive(Default)]
pub struct Ran {
    pub error: Option<TaskError>,
    /// Nothing if no command was started.
    pub command: Option<(Usage, Fingerprint)>,
}

impl<E: Into<TaskError>> From<Result<Self, E>> for Ran {
    fn from(result: Result<Self, E>) -> Self {
        result.unwrap_or_else(|error| Self { error: Some(error.into()), command: None })
    }
}

/// A map task.
pub struct Task<'a> {
    pub number: u32,
    /// As the user gave them.
    pub given: &'a BytePath,
    /// The same, but with the paths of any copies that stand for its files.
    pub arguments: &'a BytePath,
    /// If it is one file, or a piece of one.
    pub content: Stdin<'a>,
}

pub enum Stdin<'a> {
    Nothing,
    File(InputFile),
    Pipe(Box<dyn Pour + 'a>),
}

pub struct CommandRunner {
    commands: Commands,
    map: MapLine,
    reduce: Option<Template>,
    place: Place,
    search: Search,
}

impl CommandRunner {
    pub fn new(commands: &Commands, directory: PathBuf) -> Result<Self, TaskError> {
        let reduce = commands.reduce.as_ref().map(|line| read_filter("--reduce", line, &commands.shell)).transpose();
        let (map, reduce) = MapLine::new(commands)
            .and_then(|map| Ok((map, reduce?)))
            .map_err(|why| TaskError::Unfit(why.to_string()))?;
        let threads = commands.threads.map(|threads| ("OMP_NUM_THREADS".into(), threads.to_string().into()));
        let given = commands.environment.iter().map(|(name, value)| (name.into(), value.as_path().into()));
        let variables: Vec<(OsString, OsString)> = threads.into_iter().chain(given).collect();
        let path = variables.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let (search, shell) = (Search::new(directory.clone(), path), commands.shell.program());
        if reduce.iter().chain(&map.combine).chain([&map.template]).any(Template::needs_shell)
            && search.find(shell.as_bytes()).is_none()
        {
            let why =
                format!("the command needs the shell {shell}, which is not on this machine; --shell chooses another");
            return Err(TaskError::Declined(why));
        }
        Ok(Self { commands: commands.clone(), map, reduce, place: Place::new(directory, variables), search })
    }

    pub fn map(&self, task: Task, seat: &Seat, to: Outputs, cancel: &Cancel) -> Result<Ran, TaskError> {
        let Task { number, given, arguments, content } = task;
        let call = Call::new(arguments, &self.commands.columns, number, seat.slot);
        let words = self.map.template.words(&call).map_err(|why| TaskError::Failed(why.to_string()))?;
        let claims = self.claim_files(&call)?;
        // A command that is not told its file's name does not change it, so any change is someone else's.
        let fingerprint = || Fingerprint::of(self.place.directory(), call.values.iter().copied());
        let before = self.map.reads_file.then(fingerprint);
        let stdin = if self.map.reads_file { content } else { Stdin::Nothing };
        let (running, supply) = self.start(&self.map.template, words, stdin, seat, cancel)?;

        let sorters = 1 + usize::from(self.map.combine.is_some());
        let mut sorter = self.commands.by_key.as_ref().map(|_| Sorter::new(seat.sort_memory / sorters, cancel));
        let output: &mut dyn Write = if let Some(sorter) = &mut sorter { sorter } else { to.output };
        let exit = if self.commands.tags {
            let call = self.map.call(given, number);
            let (mut output, mut errors) = (Tagged::new(output, &call), Tagged::new(to.errors, &call));
            let tagged = Outputs { output: &mut output, errors: &mut errors };
            let exit = running.finish(supply, tagged, self.commands.timeout, cancel);
            output.finish().and_then(|()| errors.finish()).map_err(Fault::from)?;
            exit
        } else {
            running.finish(supply, Outputs { output, errors: to.errors }, self.commands.timeout, cancel)
        };
        let mut result = self.judge(&self.map.template, &self.commands.ok_exit, &exit);
        if let Some(sorter) = sorter {
            let combine = self.map.combine.as_ref().filter(|_| result.is_ok() && !sorter.is_empty());
            result = result.and(self.write_sorted(sorter, combine, seat, to, cancel));
        }
        let error = result.and_then(|()| keep_files(claims)).err();
        Ok(Ran { error, command: Some((exit.usage, before.unwrap_or_else(fingerprint))) })
    }

    /// A combiner may print its keys in any order, so what it prints is sorted again.
    fn write_sorted(
        &self,
        mut sorter: Sorter,
        combine: Option<&Template>,
        seat: &Seat,
        Outputs { output, errors }: Outputs,
        cancel: &Cancel,
    ) -> Result<(), TaskError> {
        let failed = |error: io::Error| TaskError::Failed(error.to_string());
        if let Some(combine) = combine {
            let mut lines = sorter.into_merge().map_err(failed)?;
            sorter = Sorter::new(seat.sort_memory / 2, cancel);
            let to = Outputs { output: &mut sorter, errors };
            let ran = Ran::from(self.filter(combine, &mut lines, self.commands.timeout, seat, to, cancel));
            match ran.error {
                Some(TaskError::Unfit(why)) => return Err(TaskError::Unfit(format!("--combine: {why}"))),
                Some(error) => return Err(TaskError::Failed(format!("--combine: {error}"))),
                None => {}
            }
        }
        sorter.write_run(output).map_err(failed)
    }

    /// A file outside our directory that a map task `--creates`, or that a redirection of it or of the reduce
    /// leads to, unless that `is_at_hand`. A map task is given by its arguments and its number.
    pub fn outside_file(&self, task: Option<(&BytePath, u32)>, is_at_hand: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let (nothing, directory) = (BytePath::default(), self.place.directory());
        let (arguments, number) = task.unwrap_or((&nothing, 0));
        let call = self.map.call(arguments, number);
        let (template, mentions, creates) = match (task, &self.reduce) {
            (Some(_), _) => (&self.map.template, self.map.mentions(&call), self.map.creates(&call)),
            (None, Some(reduce)) => (reduce, reduce.mentions(&call), Vec::new()),
            (None, None) => return None,
        };
        let moves = template.programs().any(|program| ["cd", "pushd"].contains(&&*program));
        let targets = mentions.into_iter().filter(|mention| mention.redirection.is_some());
        let targets = targets.map(|mention| path_of(&mention.text).to_owned());
        let targets = targets.filter(|target| !moves || target.is_absolute() || target.starts_with("~"));
        let is_outside = |file: &PathBuf| {
            let normal = normal(directory, file);
            file.starts_with("~") || (normal.is_absolute() && !normal.starts_with("/dev"))
        };
        let targets = targets.filter(|target| !is_at_hand(&directory.join(normal(directory, target))));
        creates.into_iter().chain(targets).find(is_outside)
    }

    /// A word of the lines that leads into `directory` by its absolute path.
    pub fn word_within(&self, directory: &Path) -> Option<PathBuf> {
        let nothing = BytePath::default();
        let call = self.map.call(&nothing, 0);
        let mentions = self.reduce.iter().flat_map(|reduce| reduce.mentions(&call)).chain(self.map.mentions(&call));
        let mut words =
            mentions.map(|it| path_of(it.text.rsplit(|&byte| byte == b'=').next().unwrap_or_default()).to_owned());
        words.find(|word| word.starts_with(directory) && !word.starts_with(self.place.directory()))
    }

    /// With no command, the input is the result.
    pub fn reduce(&self, input: &mut dyn BufRead, seat: &Seat, to: Outputs, cancel: &Cancel) -> Result<Ran, TaskError> {
        match &self.reduce {
            Some(template) => self.filter(template, input, None, seat, to, cancel),
            None => Ok(io::copy(input, to.output).map(|_| Ran::default()).map_err(Fault::from)?),
        }
    }

    fn filter(
        &self,
        template: &Template,
        input: &mut dyn BufRead,
        timeout: Option<Duration>,
        seat: &Seat,
        to: Outputs,
        cancel: &Cancel,
    ) -> Result<Ran, TaskError> {
        let words = template
            .words(&Call::new(&BytePath::default(), &Columns::Files, 0, seat.slot))
            .map_err(|why| TaskError::Failed(why.to_string()))?;
        let (running, supply) = self.start(template, words, Stdin::Pipe(Box::new(input)), seat, cancel)?;
        let exit = running.finish(supply, to, timeout, cancel);
        Ok(Ran { error: self.judge(template, &[], &exit).err(), command: Some((exit.usage, Fingerprint::default())) })
    }

    fn claim_files(&self, call: &Call) -> Result<Vec<(PathBuf, Claim)>, TaskError> {
        let directory = self.place.directory();
        if !self.map.declares_files() {
            return Ok(Vec::new());
        } else if !directory.is_dir() {
            return Err(TaskError::Unfit(self.explain_start(b"", &io::ErrorKind::NotFound.into())));
        }
        let claim = |name: PathBuf| {
            // The client has checked the names. This is for one that is the same file by another.
            let inputs = call.values.iter().take(usize::from(self.commands.is_of_files()));
            let inputs = Vec::from_iter(inputs.map(|input| directory.join(OsStr::from_bytes(input))));
            let claim = Claim::take(directory.join(&name), &inputs).map_err(|error| explain_claim(&name, &error))?;
            Ok((name, claim))
        };
        self.map.creates(call).into_iter().map(claim).collect()
    }

    fn start<'a>(
        &self,
        template: &Template,
        words: Words,
        stdin: Stdin<'a>,
        seat: &Seat,
        cancel: &Cancel,
    ) -> Result<(Running, Option<Supply<'a>>), TaskError> {
        cancel.check()?;
        let (supply, stdin) = match stdin {
            Stdin::Nothing => (None, None),
            Stdin::File(input) => (None, Some(input.file)),
            Stdin::Pipe(from) => Some(Supply::new(from).map_err(Fault::from)?).unzip(),
        };
        let gpus = (!seat.gpus.is_empty()).then(|| ("CUDA_VISIBLE_DEVICES", seat.gpus.join(",")));
        let place = gpus.map(|(name, ids)| self.place.with(name, &ids));
        let start = |words: &Words| {
            let candidates = self.search.candidates(words.program());
            limits::patiently(cancel, || {
                Running::start(&candidates, words, stdin.as_ref(), place.as_ref().unwrap_or(&self.place))
            })
        };
        let started = start(&words).or_else(|error| match error.raw_os_error() {
            // A script without a `#!` line is for the shell to read.
            Some(libc::ENOEXEC) => {
                start(&self.commands.shell.words("\"$@\"").iter().map(Vec::as_slice).chain(words.iter()).collect())
            }
            _ => Err(error),
        });
        started.map(|running| (running, supply)).map_err(|error| {
            let is_for_every_task = template.programs().any(|program| program.as_bytes() == words.program());
            let lasts = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied);
            let why = self.explain_start(words.program(), &error);
            if is_for_every_task && lasts { TaskError::Unfit(why) } else { TaskError::Unable(why) }
        })
    }

    fn explain_start(&self, program: &[u8], error: &io::Error) -> String {
        let directory = self.place.directory();
        if !directory.is_dir() {
            return format!("cannot see the directory {}", shown(directory));
        }
        let why = match self.search.diagnose(program) {
            Some(flaw) => flaw,
            None if error.kind() == io::ErrorKind::NotFound => "not found".into(),
            None => error.to_string(),
        };
        format!("cannot start {}: {why}", BytePath::from(program.to_vec()))
    }

    fn judge(&self, template: &Template, ok_exit: &[u8], exit: &Exit) -> Result<(), TaskError> {
        match exit.code() {
            Some(status) if status == 0 || ok_exit.contains(&status) => Ok(()),
            Some(status) if NOT_RUN.contains(&status) => {
                let flaw = template.programs().find_map(|program| self.search.diagnose(program.as_bytes()));
                let flaw = flaw.as_deref().unwrap_or("a command could not be found or executed");
                Err(TaskError::NotRun(format!("{flaw}; {exit}")))
            }
            _ => Err(TaskError::Failed(exit.to_string())),
        }
    }
}

/// All of a task's files stand, or none does.
fn keep_files(claims: Vec<(PathBuf, Claim)>) -> Result<(), TaskError> {
    for (name, claim) in &claims {
        claim.check().map_err(|error| explain_claim(name, &error))?;
    }
    claims.into_iter().try_for_each(|(name, claim)| claim.keep().map_err(|error| explain_claim(&name, &error)))
}

fn explain_claim(name: &Path, error: &ClaimError) -> TaskError {
    TaskError::Failed(format!("{}, which it --creates, {error}", shown(name)))
}
