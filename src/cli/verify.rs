//! `verify`: checks mined lines.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::{exit_status, is_closed_pipe, open_all, usage};
use crate::settings::{Settings, keys};
use crate::work::mining::{Flaw, Verifier};

/// A longer line is bad, and is not held in memory.
const LONGEST_LINE: usize = 1 << 16;

#[derive(clap::Args)]
pub struct Verify {
    /// Files of mined lines [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Verify {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        let mut verifier = Verifier::new(settings.value(&keys::DIFFICULTY));
        let (mut bad, mut duplicates, mut line) = (0, 0, Vec::new());
        let mut out = BufWriter::new(io::stdout().lock());
        for opened in open_all(&self.files) {
            let (name, mut lines) = opened?;
            for number in 1u64.. {
                line.clear();
                let length = lines
                    .by_ref()
                    .take(LONGEST_LINE as u64)
                    .read_until(b'\n', &mut line)
                    .map_err(|error| usage(format!("cannot read {name}: {error}")))?;
                let verdict = match length {
                    0 => break,
                    LONGEST_LINE if !line.ends_with(b"\n") => lines.skip_until(b'\n').map(|_| Err(Flaw::Malformed))?,
                    _ if line.trim_ascii().is_empty() => continue,
                    _ => verifier.check(line.trim_ascii()),
                };
                if let Err(flaw) = verdict {
                    *(if flaw == Flaw::Duplicate { &mut duplicates } else { &mut bad }) += 1;
                    // The exit status must tell of a flaw even when nobody reads of it.
                    writeln!(out, "{name}, line {number}: {flaw}").or_else(ignore_closed_pipe)?;
                }
            }
        }
        if verifier.good() + bad + duplicates == 0 {
            bail!("there are no lines to verify");
        }
        writeln!(out, "{} good, {bad} bad, {duplicates} duplicate", verifier.good())
            .and_then(|()| out.flush())
            .or_else(ignore_closed_pipe)?;
        Ok(exit_status(bad + duplicates == 0))
    }
}

fn ignore_closed_pipe(error: io::Error) -> io::Result<()> {
    if is_closed_pipe(&error) { Ok(()) } else { Err(error) }
}
