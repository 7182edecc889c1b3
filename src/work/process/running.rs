//! One command, from its start to its end.

use std::cell::RefCell;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Signal, WaitId, WaitIdOptions, kill_process_group, test_kill_process_group, waitid};

use super::bulk::Flow;
use super::family::{self, Process};
use super::groups::Group;
use super::limits;
use super::spawn::{Launch, Lifeline, Place};
use super::usage::{Meter, Usage};
use super::words::Words;
use crate::work::cancel::{Cancel, GRACE};

/// How long a cancel or a timeout can go unnoticed.
const GLANCE: Duration = Duration::from_millis(20);
/// A glance that took this long was not the command's time: we were stopped, or its output had to wait.
const INTERRUPTED: Duration = Duration::from_millis(250);

thread_local! {
    /// A thread runs one command at a time, so one serves them all.
    static LIFELINE: RefCell<Option<Lifeline>> = const { RefCell::new(None) };
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(Vec::with_capacity(256 << 10));
}

/// Opened once, for all the commands that are given no input.
fn nothing<'a>() -> io::Result<&'a File> {
    static NOTHING: OnceLock<File> = OnceLock::new();
    match NOTHING.get() {
        Some(file) => Ok(file),
        None => File::open("/dev/null").map(|file| NOTHING.get_or_init(|| file)),
    }
}

/// Why we ended a command.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("cancelled")]
    Cancelled,
    #[error("timed out after {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("it tried to use the terminal, perhaps to ask for a password")]
    WantsTerminal,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// How a command ended.
pub struct Exit {
    status: Result<ExitStatus, Stop>,
    pub usage: Usage,
}

impl Exit {
    /// Nothing if it was stopped or killed.
    pub fn code(&self) -> Option<u8> {
        self.status.as_ref().ok()?.code()?.try_into().ok()
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.status, self.code()) {
            (Err(stop), _) => stop.fmt(f),
            (_, Some(code)) => write!(f, "exit status {code}"),
            (Ok(status), None) => write!(f, "killed by signal {}", status.signal().unwrap_or_default()),
        }
    }
}

/// Where a task's standard output and error go. They are flushed often while a command runs.
pub struct Outputs<'a> {
    pub output: &'a mut dyn Write,
    pub errors: &'a mut dyn Write,
}

/// What can be a command's standard input.
pub trait Pour {
    /// Writes some of it to a pipe that does not block. Returns how much, which is zero at the end.
    fn pour(&mut self, pipe: &File) -> io::Result<usize>;
}

impl<R: BufRead> Pour for R {
    fn pour(&mut self, mut pipe: &File) -> io::Result<usize> {
        let bytes @ [_, ..] = self.fill_buf()? else { return Ok(0) };
        pipe.write(bytes).inspect(|&written| self.consume(written))
    }
}

/// Bytes on their way into a command's standard input.
pub struct Supply<'a> {
    from: Box<dyn Pour + 'a>,
    pipe: File,
}

impl<'a> Supply<'a> {
    /// Also returns the command's end of the pipe.
    pub fn new(from: Box<dyn Pour + 'a>) -> io::Result<(Self, File)> {
        let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        Ok((Self { from, pipe: ours.into() }, theirs.into()))
    }

    /// Returns how much it wrote. Nothing when all is written, or the command has stopped reading.
    fn advance(&mut self) -> io::Result<Option<usize>> {
        match self.from.pour(&self.pipe) {
            Ok(0) => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(Some(0)),
            written => written.map(Some),
        }
    }
}

/// All that passes between us and a running command.
struct Streams<'a, 'b> {
    supply: Option<Supply<'b>>,
    outputs: Outputs<'a>,
}

/// A command that leads its own process group.
pub struct Running {
    group: Group,
    /// Readable when the leader has ended, and gone once it is reaped.
    leader: Option<OwnedFd>,
    status: Option<ExitStatus>,
    /// Standard output and error, until each is closed.
    pipes: [Option<File>; 2],
    /// The time that it has had to run in.
    clock: Duration,
    flow: Flow,
    meter: Meter,
    usage: Usage,
}

impl Running {
    /// Starts the first of `candidates` that exists.
    pub fn start(candidates: &[PathBuf], words: &Words, stdin: Option<&File>, place: &Place) -> io::Result<Self> {
        let stdin = stdin.map_or_else(nothing, Ok)?;
        let [(stdout, to_stdout), (stderr, to_stderr)] =
            [pipe_with(PipeFlags::CLOEXEC)?, pipe_with(PipeFlags::CLOEXEC)?];
        let (group, leader) = LIFELINE.with_borrow_mut(|kept| {
            let lifeline = kept.take().map_or_else(Lifeline::new, Ok)?;
            let launch = Launch {
                candidates,
                words,
                place,
                streams: [stdin.as_fd(), to_stdout.as_fd(), to_stderr.as_fd()],
                lifeline: kept.insert(lifeline),
                descriptor_limit: limits::inherited_descriptor_limit(),
            };
            Group::start(|| launch.spawn())
        })?;
        let pipes = [Some(stdout.into()), Some(stderr.into())];
        Ok(Self {
            group,
            leader: Some(leader),
            status: None,
            pipes,
            clock: Duration::ZERO,
            flow: Flow::default(),
            meter: Meter::default(),
            usage: Usage::default(),
        })
    }

    /// Passes bytes in and out until the command has ended, or has been stopped.
    pub fn finish(
        mut self,
        supply: Option<Supply>,
        outputs: Outputs,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Exit {
        let mut streams = Streams { supply, outputs };
        let status = self.run_to_end(&mut streams, timeout, cancel);
        if status.is_err() {
            // The pipe stays open, so that the command does not take what it has had for all of its input.
            let _unfinished = streams.supply.take();
            self.terminate(&mut streams);
        }
        Exit { status, usage: self.usage }
    }

    fn run_to_end(
        &mut self,
        streams: &mut Streams,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<ExitStatus, Stop> {
        let status = loop {
            let was_quiet = self.glance(streams, GLANCE)?;
            if let Some(status) = self.status {
                break status;
            }
            self.check(timeout, cancel)?;
            self.meter.sample_if_due(self.group.id(), self.clock);
            streams.outputs.output.flush().and_then(|()| streams.outputs.errors.flush())?;
            if was_quiet && self.wants_terminal() {
                return Err(Stop::WantsTerminal);
            }
        };
        if test_kill_process_group(self.group.id()).is_ok() {
            self.end_leftovers(streams, timeout, cancel)?;
        }
        self.drain(streams)?;
        Ok(status)
    }

    fn check(&self, timeout: Option<Duration>, cancel: &Cancel) -> Result<(), Stop> {
        cancel.check().map_err(|_| Stop::Cancelled)?;
        timeout.filter(|&timeout| self.clock > timeout).map_or(Ok(()), |timeout| Err(Stop::TimedOut(timeout)))
    }

    /// The terminal stops a background group that touches it, and nobody would start it again.
    fn wants_terminal(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let stopped = waitid(WaitId::Pid(self.group.id()), options).ok().flatten();
        matches!(stopped.and_then(|status| status.stopping_signal()), Some(libc::SIGTTIN | libc::SIGTTOU))
    }

    /// Kills what the leader has left in its group, except for *filters*, such as a `>( )`. Those are
    /// still reading what the command wrote to them, and end by themselves. One that was being fed by
    /// a process that we kill is only a background job's later stage, and gets a moment.
    fn end_leftovers(&mut self, streams: &mut Streams, timeout: Option<Duration>, cancel: &Cancel) -> Result<(), Stop> {
        let (began, mut cut_off) = (self.clock, Vec::new());
        loop {
            let members = Vec::from_iter(family::members(self.group.id()).into_iter().map(|it| (it, it.input_pipe())));
            let is_filter = |pipe: &PathBuf| self.clock < began + GRACE || !cut_off.contains(pipe);
            let filters = members.iter().filter(|(_, pipe)| pipe.as_ref().is_some_and(is_filter));
            let mut spared = Vec::from_iter(filters.map(|(process, _)| process.id));
            if spared.is_empty() {
                let _ = kill_process_group(self.group.id(), Signal::KILL);
                return Ok(());
            }
            let is_child = |spared: &[_], it: &Process| {
                !spared.contains(&it.id) && it.parent.is_some_and(|it| spared.contains(&it))
            };
            while let Some((child, _)) = members.iter().find(|(process, _)| is_child(&spared, process)) {
                spared.push(child.id);
            }
            for (process, _) in members.iter().filter(|(process, _)| !spared.contains(&process.id)) {
                cut_off.extend(process.output_pipe());
                process.signal(Signal::KILL);
            }
            let next_look = self.clock + (self.clock - began).clamp(GLANCE / 20, GLANCE);
            while self.clock < next_look {
                self.glance(streams, next_look - self.clock)?;
                self.check(timeout, cancel)?;
            }
        }
    }

    /// Asks the command and all its descendants to end, and kills those that have not in time.
    fn terminate(&mut self, streams: &mut Streams) {
        let family = self.group.freeze(&[]);
        for signal in [Signal::TERM, Signal::CONT] {
            for process in &family {
                process.signal(signal);
            }
        }
        let began = Instant::now();
        while began.elapsed() < GRACE && family.iter().any(Process::is_alive) {
            if self.glance(streams, GLANCE / 4).is_err() {
                break;
            }
        }
        for process in self.group.freeze(&family) {
            process.signal(Signal::KILL);
        }
        let _ = kill_process_group(self.group.id(), Signal::KILL);
        if self.leader.is_some() {
            let _ = self.reap();
        }
        let _ = self.drain(streams);
    }

    /// Waits for output or for the leader's end, and deals with it. Returns whether nothing happened.
    fn glance(&mut self, streams: &mut Streams, wait: Duration) -> io::Result<bool> {
        let began = Instant::now();
        let sources = [
            self.pipes[0].as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)),
            self.pipes[1].as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)),
            self.leader.as_ref().map(|leader| PollFd::new(leader, PollFlags::IN)),
            streams.supply.as_ref().map(|supply| PollFd::new(&supply.pipe, PollFlags::OUT)),
        ];
        let mut polled = Vec::from_iter(sources.iter().flatten().cloned());
        let wait = wait.try_into().map_err(io::Error::other)?;
        let is_quiet = rustix::io::retry_on_intr(|| poll(&mut polled, Some(&wait)))? == 0;
        let mut events = polled.iter().map(PollFd::revents);
        let events = sources.map(|source| source.and_then(|_| events.next()).unwrap_or(PollFlags::empty()));
        let mut moved = 0;
        for (pipe, events) in events[..2].iter().enumerate() {
            if events.contains(PollFlags::IN) {
                moved = self.read(pipe, streams)?.max(moved);
            } else if !events.is_empty() {
                self.pipes[pipe] = None;
            }
        }
        if !events[2].is_empty() {
            self.reap()?;
        }
        if let Some(supply) = &mut streams.supply
            && !events[3].is_empty()
        {
            match supply.advance()? {
                Some(written) => moved = moved.max(written),
                None => streams.supply = None,
            }
        }
        if self.status.is_none() {
            self.flow.pace(moved, self.pipes[0].iter().chain(streams.supply.iter().map(|supply| &supply.pipe)));
        }
        self.clock += Some(began.elapsed()).filter(|&took| took < INTERRUPTED).unwrap_or(GLANCE);
        Ok(is_quiet)
    }

    fn reap(&mut self) -> io::Result<()> {
        self.leader = None;
        let (status, usage) = self.meter.reap(self.group.id())?;
        (self.status, self.usage) = (Some(status), usage);
        Ok(())
    }

    /// Reads only what is there now, since a daemon that has left the group may hold the pipes for ever.
    fn drain(&mut self, streams: &mut Streams) -> io::Result<()> {
        for pipe in 0..2 {
            let mut left = self.pipes[pipe].as_ref().map_or(Ok(0), rustix::io::ioctl_fionread)?;
            while left > 0 {
                left = left.saturating_sub(self.read(pipe, streams)?.max(1) as u64);
            }
        }
        Ok(())
    }

    fn read(&mut self, pipe: usize, streams: &mut Streams) -> io::Result<usize> {
        let Some(file) = &self.pipes[pipe] else { return Ok(0) };
        let Outputs { output, errors } = &mut streams.outputs;
        let to = if pipe == 0 { output } else { errors };
        BUFFER.with_borrow_mut(|buffer| {
            buffer.clear();
            rustix::io::read(file, spare_capacity(buffer))?;
            to.write_all(buffer).map(|()| buffer.len())
        })
    }
}
