//! Users' own map and reduce commands.

mod process;
mod template;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::path::{BytePath, shown};
use super::{Cancel, Fault, InputFile};
use process::Running;
use template::{SHELL, Template};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commands {
    pub map: String,
    pub reduce: Option<String>,
    /// For each run of the map command.
    pub timeout: Option<Duration>,
    /// Exit statuses of the map command, besides 0, that mean success.
    pub ok_exit: Vec<u8>,
}

pub struct CommandRunner {
    map: Step,
    reduce: Option<Step>,
}

impl CommandRunner {
    pub fn new(commands: &Commands, directory: PathBuf) -> Result<Self, String> {
        let step = |flag, text: &str, timeout, ok_exit| {
            let template = Template::parse(text).map_err(|why| format!("{flag}: {why}"))?;
            Ok::<_, String>(Step {
                template,
                directory: directory.clone(),
                timeout,
                ok_exit,
                programs_found: OnceLock::new(),
            })
        };
        let map = step("--map", &commands.map, commands.timeout, commands.ok_exit.clone())?;
        let reduce = commands.reduce.as_ref().map(|text| step("--reduce", text, None, Vec::new())).transpose()?;
        Ok(Self { map, reduce })
    }

    pub fn map(&self, name: &BytePath, input: InputFile, output: &mut dyn Write, cancel: &Cancel) -> Result<(), Fault> {
        let stdin = (!self.map.template.has_placeholder()).then_some(&input.file);
        self.map.run(Some(name), stdin, output, cancel)
    }

    pub fn reduces(&self) -> bool {
        self.reduce.is_some()
    }

    pub fn reduce(&self, rows: File, output: &mut dyn Write, cancel: &Cancel) -> Result<(), Fault> {
        self.reduce.as_ref().map_or(Ok(()), |step| step.run(None, Some(&rows), output, cancel))
    }
}

struct Step {
    template: Template,
    directory: PathBuf,
    timeout: Option<Duration>,
    ok_exit: Vec<u8>,
    programs_found: OnceLock<()>,
}

impl Step {
    fn run(
        &self,
        name: Option<&BytePath>,
        stdin: Option<&File>,
        output: &mut dyn Write,
        cancel: &Cancel,
    ) -> Result<(), Fault> {
        cancel.check()?;
        let running = match self.template.plain(name) {
            Some(command) => match self.start(command, stdin) {
                // A script without a `#!` line is for the shell to read.
                Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                    self.start(self.template.in_shell(name), stdin)
                }
                started => started,
            },
            None => self.find_programs().and_then(|()| self.start(self.template.in_shell(name), stdin)),
        };
        let exit = running?.finish(output, self.timeout, cancel)?;
        let accepted = |code| code == 0 || self.ok_exit.iter().any(|&ok| i32::from(ok) == code);
        if !exit.status.code().is_some_and(accepted) {
            return Err(Fault::Failed(exit.to_string()));
        }
        if let Some(name) = name.filter(|_| !exit.stderr.is_empty()) {
            tracing::debug!("{name}: {exit}");
        }
        Ok(())
    }

    fn start(&self, mut command: Command, stdin: Option<&File>) -> io::Result<Running> {
        let stdin = stdin.map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from);
        Running::start(command.stdin(stdin).current_dir(&self.directory)).map_err(|error| match error.raw_os_error() {
            Some(libc::ENOEXEC) => error,
            _ if !self.directory.is_dir() => {
                io::Error::other(format!("cannot see the directory {}", shown(&self.directory)))
            }
            _ => io::Error::other(format!("cannot start {}: {error}", shown(command.get_program()))),
        })
    }

    /// A shell that misses a program still runs the rest of the line, and `missing | wc -l` even
    /// succeeds. Asking first makes that "could not start", as it is for a plain command.
    fn find_programs(&self) -> io::Result<()> {
        if self.programs_found.get().is_some() {
            return Ok(());
        }
        let mut probe = Command::new(SHELL);
        let script = r#"for program; do command -v -- "$program" >/dev/null || { printf %s "$program"; exit; }; done"#;
        probe.args(["-c", script, "sh"]).args(self.template.programs());
        let mut missing = Vec::new();
        self.start(probe, None)?.finish(&mut missing, None, &Cancel::default()).map_err(io::Error::other)?;
        if !missing.is_empty() {
            return Err(io::Error::other(format!("cannot start {}: not found", BytePath::from(missing))));
        }
        self.programs_found.get_or_init(|| ());
        Ok(())
    }
}
