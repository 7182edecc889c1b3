//! Commands that we suggest. Each works as it stands, so it repeats the flags that matter.

use std::path::{Path, PathBuf};

use super::common::program;
use crate::messages::mapreduce::{JobId, Label, TaskId};
use crate::settings::keys::{self, Setting};
use crate::settings::{Settings, Source};
use crate::work::command::quoted;
use crate::work::path::{BytePath, shown};

#[derive(Clone)]
pub struct Hints {
    /// Those that lead to the job.
    flags: String,
    pub output: Option<PathBuf>,
    pub format: Option<String>,
    pub keeping: Keeping,
}

/// Whether a job's tasks and results are kept once it has ended, so that a command can go on with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    Always,
    WithResume,
    Never,
}

impl Hints {
    pub fn for_server(settings: &Settings) -> Self {
        let key = settings.path(&keys::KEY).map(|path| (&keys::KEY as &dyn Setting, shown(path)));
        let server =
            settings.lookup(&keys::SERVER).map(|(address, _)| (&keys::SERVER as _, address.as_bytes().to_vec().into()));
        Self::repeating(settings, server.into_iter().chain(key))
    }

    pub fn for_run(settings: &Settings) -> Self {
        Self::repeating(settings, settings.path(&keys::WORK_DIR).map(|path| (&keys::WORK_DIR as _, shown(path))))
    }

    fn repeating<'a>(settings: &Settings, values: impl IntoIterator<Item = (&'a dyn Setting, BytePath)>) -> Self {
        let is_passing = |setting| matches!(settings.lookup(setting), Some((_, Source::Flag(_) | Source::File(_))));
        let flags = values.into_iter().filter(|(setting, _)| is_passing(*setting));
        let flags = flags
            .map(|(setting, value)| format!(" --{} {}", setting.name().replace('_', "-"), quoted(&value)))
            .collect();
        Self { flags, output: None, format: None, keeping: Keeping::Always }
    }

    /// `wait` or `retry`, which writes the result as we were told to, or else as the job's submitter was.
    pub fn delivering(&self, verb: &str, job: JobId, label: Option<&Label>) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        let (output, format) = match label.filter(|_| self.output.is_none()) {
            Some(label) => {
                (label.output.as_ref().map(BytePath::as_path), self.format.as_ref().or(label.format.as_ref()))
            }
            None => (self.output.as_deref(), self.format.as_ref()),
        };
        let output = output.map(|path| path.strip_prefix(&here).unwrap_or(path)).map(|path| {
            let start = if path.as_os_str().as_encoded_bytes().starts_with(b"-") { "." } else { "" };
            format!(" --output {}", quoted(&Path::new(start).join(path).into()))
        });
        let format = format.map(|format| format!(" --format {}", quoted(&format.as_bytes().to_vec().into())));
        format!("{} {verb} {job}{}{}{}", program(), output.unwrap_or_default(), format.unwrap_or_default(), self.flags)
    }

    pub fn logs(&self, job: JobId, task: TaskId) -> String {
        format!("{} logs {job} {}{}", program(), task.number(), self.flags)
    }
}
