//! The options of a job that runs the user's own commands.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bstr::ByteSlice;
use clap::builder::NonEmptyStringValueParser;

use super::common::usage;
use crate::messages::Threads;
use crate::messages::mapreduce::JobSpec;
use crate::settings::keys;
use crate::sources::Batch;
use crate::store::cannot;
use crate::work::command::{ByKey, Columns, Commands, Reducers, Shell, check_filter};
use crate::work::path::{BytePath, normal, shown};
use crate::work::{Resources, Size};

#[derive(clap::Args)]
#[group(conflicts_with = "SentimentOptions")]
pub struct CommandOptions {
    /// Run this for each task. {} is its file or values, {.} without the extension, {/} the name, {/.} both,
    /// {//} the folder; {1} is one list's value, {#} the task's number, {%} its slot. With none of these, a file
    /// is standard input and values are appended
    #[arg(long, value_name = "COMMAND")]
    map: Option<String>,
    /// Run this on the map outputs: joined in input order, and sorted only with --by-key
    #[arg(long, value_name = "COMMAND", requires = "map")]
    reduce: Option<String>,
    /// Sort the maps' lines by key, which is the text before the first tab
    #[arg(long, requires = "map", conflicts_with_all = ["unordered", "output_header"])]
    by_key: bool,
    /// Share the keys among this many runs of the reduce command, or with auto one for each thread [default: 1]
    #[arg(long, value_name = "N|auto", requires = "by_key")]
    reducers: Option<Reducers>,
    /// Run this on each map's sorted output, to make it smaller
    #[arg(long, value_name = "COMMAND", requires = "by_key")]
    combine: Option<String>,
    /// The shell for a line that needs one [default: bash if this machine has it, else /bin/sh]
    #[arg(long, value_name = "PROGRAM", requires = "map")]
    shell: Option<Shell>,
    /// Stop a map command that takes longer than this
    #[arg(long, value_name = "TIME", requires = "map", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Run a command that failed up to this many more times
    #[arg(long, value_name = "N", requires = "map", default_value_t = 0)]
    retries: u16,
    /// Exit statuses of the map command, besides 0, that mean success
    #[arg(long, value_name = "STATUS", requires = "map", value_delimiter = ',')]
    ok_exit: Vec<u8>,
    /// Start a second run of a slow map command on another node; only for commands that are safe to run twice
    #[arg(long, requires = "map", conflicts_with = "creates")]
    backups: bool,
    /// Let this stand for {}, and no brace be special
    #[arg(short = 'I', value_name = "STRING", requires = "map", value_parser = marker)]
    marker: Option<String>,
    /// Give a command up to N arguments, or with auto as many as fit while every thread is busy
    #[arg(long, value_name = "N|auto", requires = "map")]
    pub batch: Option<Batch>,
    /// A file that each task writes, with placeholders. Its folder is made, and it is never left half written
    #[arg(long, value_name = "TEMPLATE", requires = "map", value_parser = NonEmptyStringValueParser::new())]
    creates: Vec<String>,
    /// A file or folder that tasks need and the line does not name, for nodes that do not share this directory
    #[arg(long, value_name = "PATH", requires = "map")]
    send: Vec<PathBuf>,
    /// Add a variable, by default with the value that it has here
    #[arg(long, value_name = "NAME[=VALUE]", requires = "map")]
    env: Vec<OsString>,
    /// Start no more tasks after N have failed
    #[arg(long, value_name = "N", requires = "map")]
    halt: Option<NonZeroU32>,
    /// Start each line of output with its task's arguments and a tab
    #[arg(long, requires = "map")]
    tag: bool,
    /// Print each task's output when it ends, whatever comes before it
    #[arg(long, requires = "map", conflicts_with = "reduce")]
    unordered: bool,
    /// Print each command line, and run nothing
    #[arg(long, requires = "map")]
    pub dry_run: bool,
    /// The cores that each task reserves; also sets OMP_NUM_THREADS [default: 1]
    #[arg(long, value_name = "N", requires = "map")]
    cpus: Option<Threads>,
    /// The memory that each task reserves, such as 4G. It is not a limit
    #[arg(long, value_name = "SIZE", requires = "map")]
    memory: Option<Size>,
    /// The GPUs that each task reserves; sets its CUDA_VISIBLE_DEVICES
    #[arg(long, value_name = "N", requires = "map", default_value_t = 0)]
    gpus: u16,
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    keys::duration(text)
        .and_then(|time| if time.is_zero() { Err("expected a time above zero".into()) } else { Ok(time) })
}

fn marker(text: &str) -> Result<String, &'static str> {
    let is_syntax = |character: char| character.is_whitespace() || ";&|<>()'\"`\\$#=".contains(character);
    if text.is_empty() || text.contains(is_syntax) {
        Err("expected a word that means nothing to the shell, such as @@ or %")
    } else {
        Ok(text.into())
    }
}

/// An error never shows the value.
fn variable(given: &OsStr) -> Result<(String, BytePath)> {
    let bytes = given.as_encoded_bytes();
    let (name, value) = bytes.split_once_str("=").map_or((bytes, None), |(name, value)| (name, Some(value)));
    let name = str::from_utf8(name)
        .ok()
        .filter(|name| !name.is_empty())
        .ok_or_else(|| usage("--env needs a name, as in NAME=VALUE"))?;
    let value = value.map(|value| value.to_vec().into()).or_else(|| std::env::var_os(name).map(shown));
    Ok((
        name.into(),
        value.ok_or_else(|| {
            usage(format!("--env {name}: there is no such variable here; export it, or give {name}=VALUE"))
        })?,
    ))
}

/// A node's copy can be at the same path only if that is relative.
fn sendable(path: &Path) -> Result<BytePath> {
    path.metadata().map_err(cannot("--send", path)).map_err(usage)?;
    let inside = if path.is_absolute() { normal(&std::env::current_dir()?, path) } else { path.into() };
    if inside.is_absolute() {
        return Err(usage(format!(
            "cannot --send {}: a node's copy would have another path; link to it from this directory",
            shown(path)
        )));
    }
    Ok(shown(inside))
}

impl CommandOptions {
    /// Nothing without `--map`.
    pub fn commands(&self, columns: Columns, is_split: bool) -> Result<Option<Commands>> {
        let Some(map) = self.map.clone() else { return Ok(None) };
        let shell = self.shell.clone().unwrap_or_else(Shell::usual);
        if let Some(line) = &self.reduce {
            check_filter("--reduce", line, &shell).map_err(usage)?;
        }
        Ok(Some(Commands {
            map,
            reduce: self.reduce.clone(),
            timeout: self.timeout,
            ok_exit: self.ok_exit.clone(),
            shell,
            columns,
            marker: self.marker.clone(),
            is_batched: self.batch.is_some(),
            creates: self.creates.clone(),
            send: self.send.iter().map(|path| sendable(path)).collect::<Result<_>>()?,
            environment: self.env.iter().map(|given| variable(given)).collect::<Result<_>>()?,
            threads: self.cpus.map(|cpus| cpus.get() as u32),
            tags: self.tag,
            is_split,
            by_key: self
                .by_key
                .then(|| ByKey { reducers: self.reducers.unwrap_or(Reducers::ONE), combine: self.combine.clone() }),
        }))
    }

    /// Adds what the server needs to know.
    pub fn schedule(&self, spec: JobSpec) -> JobSpec {
        let (cpus, memory) = (self.cpus.map_or(1, |cpus| cpus.get() as u32), self.memory.map_or(0, |size| size.0));
        JobSpec {
            retries: self.retries.into(),
            backups: self.backups,
            needs: Resources { cpus, memory, gpus: self.gpus.into() },
            halt: self.halt.map(NonZeroU32::get),
            is_unordered: self.unordered,
            ..spec
        }
    }
}
