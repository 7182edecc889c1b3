//! Runs tasks on the copies of their files.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use bstr::ByteSlice;

use super::sandbox::Sandbox;
use crate::files::fragments::write_framed;
use crate::messages::mapreduce::{Input, JobSpec, Order, Scope, TaskId};
use crate::work::command::{Ran, quoted, values_of};
use crate::work::path::{BytePath, normal, path_of, shown};
use crate::work::{Fingerprint, Runner, TaskError, Work};

/// What programs say, in lower case, of a file or a module that is not there.
const SIGNS_OF_LACK: [&str; 9] = [
    "no such file",
    "not found",
    "no module named",
    "does not exist",
    "cannot find",
    "cannot open",
    "can't open",
    "can't locate",
    "unable to open",
];
const HINT: &str = "this node does not share the job's directory, so if a file was missing, name it with --send";

/// A sandbox, with the runner whose commands start in it.
pub struct Workplace {
    pub sandbox: Sandbox,
    pub runner: Option<Arc<Runner>>,
}

/// What has been fetched for one assignment.
pub struct Copies {
    /// Nothing if none could be made, and then every task has an error.
    pub workplace: Option<Workplace>,
    pub scope: Scope,
    /// With the fingerprint of each one's arguments at the submitter's. Any other task uses the node's own files.
    pub tasks: BTreeMap<TaskId, Result<Fingerprint, TaskError>>,
}

impl Copies {
    pub fn failed(order: &Order, error: &TaskError) -> Self {
        let tasks = order.tasks.iter().map(|&(task, _)| (task, Err(error.clone()))).collect();
        Self { workplace: None, scope: order.scope, tasks }
    }
}

impl Workplace {
    /// Where a line has the absolute path of the job's directory, it gets that of the copy. Otherwise it would
    /// reach whatever this machine has there.
    pub fn runner(&mut self, spec: &JobSpec) -> Result<Arc<Runner>, TaskError> {
        if let Some(runner) = &self.runner {
            return Ok(runner.clone());
        }
        let (original, copy) = (spec.directory.as_path(), &self.sandbox.directory);
        let (is_top, to) = (original.parent().is_none(), copy.to_str().filter(|&it| quoted(&shown(copy)) == it));
        let work = match (&spec.work, original.to_str().zip(to)) {
            (Work::Command(commands), Some((from, to))) if !is_top => Work::Command(commands.moved(from, to).into()),
            (work, _) => work.clone(),
        };
        let runner = Runner::new(&work, copy.clone())?;
        if let Runner::Command(commands) = &runner
            && let Some(word) = commands.word_within(original).filter(|_| !is_top)
        {
            let why = format!("it does not share the job's directory, so {} must be a relative path", shown(word));
            return Err(TaskError::Declined(why));
        }
        Ok(self.runner.insert(runner.into()).clone())
    }
}

/// The arguments, with the copies' paths for those that would not lead to them.
pub fn arguments(spec: &JobSpec, input: &Input, sandbox: &Sandbox, scope: Scope) -> BytePath {
    let rename = |value: &[u8]| {
        let (name, copy) = (path_of(value), sandbox.path_of(path_of(value)));
        let is_ours = spec.work.has_input_files() || (name.is_absolute() && copy.starts_with(&sandbox.directory));
        let leads_there =
            scope == Scope::Everything && sandbox.directory.join(normal(&sandbox.directory, name)) == copy;
        if is_ours && !leads_there { copy.into_os_string().into_encoded_bytes() } else { value.into() }
    };
    Vec::from_iter(values_of(spec.real_path(&input.arguments)).map(rename)).join(&0).into()
}

/// Writes a task's new files to `returned` if it has succeeded, and otherwise adds to its error what only we know.
pub fn conclude(sandbox: &mut Sandbox, scope: Scope, ran: &mut Ran, errors: &[u8], returned: &mut dyn Write) {
    match &mut ran.error {
        None => {
            let packed = sandbox.changes(scope == Scope::Everything, &mut |fragment| write_framed(&fragment, returned));
            ran.error = packed.err().map(|error| TaskError::Failed(error.to_string()));
        }
        // Nothing that it wrote has reached the submitter, so another node can start afresh.
        Some(error @ TaskError::Failed(_)) if scope == Scope::Everything && sandbox.is_disk_full() => {
            *error = TaskError::Unable(format!("the node's disk is full; {error}"));
        }
        Some(TaskError::Failed(why) | TaskError::NotRun(why) | TaskError::Unfit(why) | TaskError::Unable(why)) => {
            let said = [errors, why.as_bytes()].concat().to_ascii_lowercase();
            if scope == Scope::Everything && SIGNS_OF_LACK.iter().any(|sign| said.contains_str(sign)) {
                *why = format!("{why}; {HINT}");
            }
        }
        Some(TaskError::Declined(_)) => {}
    }
}
