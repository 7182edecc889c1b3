//! Runs one command to its end, and leaves none of its processes behind.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, pidfd_open, waitid,
};

use crate::work::{Cancel, Fault};

/// How much of the end of standard error is kept.
const STDERR_KEPT: usize = 1024;
/// How long a cancel or a timeout can go unnoticed.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// A command that leads its own process group.
pub struct Running(Child);

pub struct Exit {
    pub status: ExitStatus,
    pub stderr: Vec<u8>,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status.code() {
            Some(code) => write!(f, "exit status {code}")?,
            None => write!(f, "killed by signal {}", self.status.signal().unwrap_or_default())?,
        }
        f.write_str(&quoted(&self.stderr))
    }
}

fn quoted(stderr: &[u8]) -> String {
    let text = stderr.trim_ascii().to_str_lossy();
    if text.is_empty() { String::new() } else { format!(": {text}") }
}

impl Running {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn().map(Self)
    }

    /// Copies standard output to `output` until the command has exited and its outputs are closed.
    /// The command has run by now, so every fault is `Failed`.
    pub fn finish(mut self, output: &mut dyn Write, timeout: Option<Duration>, cancel: &Cancel) -> Result<Exit, Fault> {
        let leader = Pid::from_child(&self.0);
        let mut stderr = Vec::new();
        let followed = self.follow(output, &mut stderr, timeout, cancel);
        // The leader is not reaped yet, so its id still names this group and no other.
        if followed.is_err() {
            kill_descendants(leader);
        }
        let _ = kill_process_group(leader, Signal::KILL);
        let status = self.0.wait();
        let status = followed.and(status).map_err(|error| Fault::Failed(format!("{error}{}", quoted(&stderr))))?;
        Ok(Exit { status, stderr })
    }

    /// The terminal stops a background group that touches it, and nobody would start it again.
    fn wants_terminal(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let stopped = waitid(WaitId::Pid(Pid::from_child(&self.0)), options).ok().flatten();
        matches!(stopped.and_then(|status| status.stopping_signal()), Some(libc::SIGTTIN | libc::SIGTTOU))
    }

    fn follow(
        &mut self,
        output: &mut dyn Write,
        stderr: &mut Vec<u8>,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> io::Result<()> {
        enum Source {
            Stdout,
            Stderr,
            Exit,
        }
        let began = Instant::now();
        let sources: [(Source, Option<OwnedFd>); 3] = [
            (Source::Stdout, self.0.stdout.take().map(Into::into)),
            (Source::Stderr, self.0.stderr.take().map(Into::into)),
            (Source::Exit, Some(pidfd_open(Pid::from_child(&self.0), PidfdFlags::empty())?)),
        ];
        let mut open: Vec<_> = sources.into_iter().filter_map(|(source, fd)| Some((source, File::from(fd?)))).collect();
        let mut buffer = [0; 1 << 16];
        while !open.is_empty() {
            cancel.check().map_err(io::Error::other)?;
            if let Some(timeout) = timeout.filter(|&timeout| began.elapsed() > timeout) {
                return Err(io::Error::other(format!("timed out after {}", humantime::format_duration(timeout))));
            }
            let mut polled: Vec<_> = open.iter().map(|(_, file)| PollFd::new(file, PollFlags::IN)).collect();
            if rustix::io::retry_on_intr(|| poll(&mut polled, Some(&GLANCE)))? == 0 && self.wants_terminal() {
                return Err(io::Error::other("it tried to use the terminal, perhaps to ask for a password"));
            }
            let ready: Vec<_> = (0..open.len()).rev().filter(|&index| !polled[index].revents().is_empty()).collect();
            for index in ready {
                let (source, file) = &mut open[index];
                let read = if matches!(source, Source::Exit) { 0 } else { file.read(&mut buffer)? };
                match source {
                    _ if read == 0 => drop(open.remove(index)),
                    Source::Stdout => output.write_all(&buffer[..read])?,
                    _ => {
                        stderr.extend(&buffer[..read]);
                        stderr.drain(..stderr.len().saturating_sub(STDERR_KEPT));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Kills the group's members and all below them, since programs such as `timeout` and `setsid` leave
/// the group. Each is stopped first, so that none forks or loses its parent while we look.
fn kill_descendants(leader: Pid) {
    let mut family = HashSet::from([leader]);
    let _ = kill_process_group(leader, Signal::STOP);
    loop {
        let before = family.len();
        for [process, parent, group] in processes() {
            if (family.contains(&parent) || family.contains(&group)) && family.insert(process) {
                let _ = kill_process(process, Signal::STOP);
            }
        }
        if family.len() == before {
            break;
        }
    }
    for process in family {
        let _ = kill_process(process, Signal::KILL);
    }
}

/// Each process with its parent and its group. See proc_pid_stat(5).
fn processes() -> impl Iterator<Item = [Pid; 3]> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let pid = |text: &str| Pid::from_raw(text.parse().ok().filter(|&id| id > 0)?);
        let process = pid(entry.file_name().to_str()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let mut fields = stat.rsplit_once_str(") ")?.1.to_str().ok()?.split(' ').skip(1);
        Some([process, pid(fields.next()?)?, pid(fields.next()?)?])
    })
}
