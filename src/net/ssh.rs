//! Starts a node on another machine, through the system's `ssh`. It blocks.
//!
//! The remote command is only `exec sh`, which every login shell can run. That reads [`SCRIPT`] from the
//! connection, and answers in marked lines, since login scripts may print anything. After `ready`, the
//! connection carries the node's session.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use sha2::{Digest, Sha256};

use crate::messages::{self, PROTOCOL_VERSION};
use crate::work::command::quoted;
use crate::work::lock;
use crate::work::process::spawn_helper;

const SCRIPT: &str = include_str!("bootstrap.sh");
const MARK: &str = "evenkeel-says:";
/// For each step: logging in, taking our binary, and starting it.
const ANSWERS_WITHIN: Duration = Duration::from_secs(30);
const LONGEST_BANNER: u64 = 1 << 20;
const LINES_KEPT: usize = 8;
/// This binary, even if it has been replaced since we started.
const OURSELVES: &str = "/proc/self/exe";
/// What OpenSSH says when only a person could get further.
const NEEDS_A_PERSON: [&str; 3] =
    ["Permission denied (", "Host key verification failed", "Too many authentication failures"];

static BINARY: LazyLock<Result<(messages::mapreduce::Digest, usize), String>> = LazyLock::new(|| {
    let (mut file, mut hasher, mut size) = (BufReader::with_capacity(1 << 18, open_ourselves()?), Sha256::new(), 0);
    while let bytes @ [_, ..] = file.fill_buf().map_err(|error| error.to_string())? {
        let length = bytes.len();
        hasher.update(bytes);
        file.consume(length);
        size += length;
    }
    Ok((messages::mapreduce::Digest(hasher.finalize().into()), size))
});

fn open_ourselves() -> Result<File, String> {
    File::open(OURSELVES).map_err(|error| format!("cannot read our own program: {error}"))
}

/// Two binaries with the same can work together.
pub fn identity() -> String {
    format!("{} protocol {PROTOCOL_VERSION}", env!("CARGO_PKG_VERSION"))
}

/// What a node prints just before its session begins.
pub fn ready_line() -> String {
    format!("\n{MARK} ready\n")
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HostFailure {
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}; `ssh {1} true` must work without asking anything, so add your key and accept the host's")]
    NeedsPerson(String, String),
    #[error("{0}; install Evenkeel {version} there as ~/.local/bin/evenkeel", version = env!("CARGO_PKG_VERSION"))]
    Unfit(String),
}

impl From<io::Error> for HostFailure {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(match error.kind() {
            io::ErrorKind::WouldBlock => format!("no answer in {} s", ANSWERS_WITHIN.as_secs()),
            _ => error.to_string(),
        })
    }
}

/// One run of `ssh`. Dropping it kills that.
pub struct Login {
    host: String,
    child: Child,
    pub socket: UnixStream,
    complaints: Arc<Mutex<VecDeque<String>>>,
    listener: JoinHandle<()>,
}

impl Login {
    /// `ssh` is a command line for `sh`. Options of the user's own come first, and so win over ours.
    pub fn start(ssh: &str, host: &str) -> io::Result<Self> {
        let ((socket, theirs), mut command) = (UnixStream::pair()?, Command::new("/bin/sh"));
        command.args(["-c", &format!("exec {ssh} \"$@\""), "sh"]);
        if ssh.split_whitespace().next().is_some_and(|program| Path::new(program).ends_with("ssh")) {
            command.args(["-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", "--"]);
        }
        command.args([host, "exec sh"]).env("SSH_ASKPASS_REQUIRE", "never").stderr(Stdio::piped());
        let mut child = spawn_helper(command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)))?;
        socket.set_read_timeout(Some(ANSWERS_WITHIN))?;
        socket.set_write_timeout(Some(ANSWERS_WITHIN))?;
        let (complaints, errors) = (Arc::default(), child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let (kept, name) = (Arc::clone(&complaints), host.to_owned());
        let listener = std::thread::Builder::new().name("ssh".into()).spawn(move || listen(errors, &name, &kept))?;
        Ok(Self { host: host.into(), child, socket, complaints, listener })
    }

    /// Returns true once a node with these options is running there, and false if the connection ends first.
    /// `on_logged_in` is called on the way.
    pub fn start_node(&mut self, options: &[String], on_logged_in: impl FnOnce()) -> Result<bool, HostFailure> {
        let (digest, size) = BINARY.clone().map_err(HostFailure::Unfit)?;
        let quote = |word: &String| quoted(&word.clone().into_bytes().into());
        let (arch, identity, options) =
            (std::env::consts::ARCH, identity(), Vec::from_iter(options.iter().map(quote)).join(" "));
        let values = format!("mark={MARK} digest={digest} size={size} system='Linux {arch}' identity='{identity}'");
        // If ssh has gone already, the read below finds out why.
        let _ = (&self.socket).write_all(format!("{{\n{values}\nset -- {options}\n{SCRIPT}}}\n").as_bytes());
        let mut on_logged_in = Some(on_logged_in);
        loop {
            let Some(word) = self.next_word()? else { return Ok(false) };
            match word.split_once(' ').unwrap_or((&word, "")) {
                ("ready", _) => {
                    // A banner says nothing of why the connection may end.
                    lock(&self.complaints).clear();
                    return Ok(true);
                }
                ("unfit", why) => return Err(HostFailure::Unfit(why.into())),
                ("send", _) => {
                    tracing::info!("sending Evenkeel to {}", self.host);
                    io::copy(&mut open_ourselves().map_err(HostFailure::Unfit)?, &mut &self.socket)?;
                }
                _ => {
                    if let Some(call) = on_logged_in.take() {
                        call();
                    }
                }
            }
        }
    }

    /// The rest of the next marked line, or nothing at the end. It reads no byte past that.
    fn next_word(&self) -> io::Result<Option<String>> {
        let mut lines = BufReader::with_capacity(1, &self.socket).take(LONGEST_BANNER).split(b'\n');
        loop {
            match lines.next() {
                Some(Ok(line)) => match String::from_utf8_lossy(&line).split_once(MARK) {
                    Some((_, word)) => return Ok(Some(word.trim().into())),
                    None => tracing::debug!("{}: {}", self.host, String::from_utf8_lossy(&line)),
                },
                Some(Err(error)) if error.kind() != io::ErrorKind::ConnectionReset => return Err(error),
                _ => return Ok(None),
            }
        }
    }

    /// Why the connection has ended.
    pub fn failure(&mut self) -> HostFailure {
        // A master connection that ssh has left in the background holds its standard error open.
        let (status, deadline) = (self.wait(Duration::from_secs(1)), Instant::now() + Duration::from_millis(200));
        while status.is_some() && !self.listener.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        let complaints = lock(&self.complaints);
        match complaints.iter().find(|line| NEEDS_A_PERSON.iter().any(|sign| line.contains(sign))) {
            Some(line) => HostFailure::NeedsPerson(line.trim_end_matches('.').into(), self.host.clone()),
            None => HostFailure::Unreachable(match (complaints.back(), status) {
                (Some(last), Some(_)) => last.trim_end_matches('.').into(),
                (_, Some(status)) => format!("ssh ended, with {status}"),
                (_, None) => "it has stopped answering".into(),
            }),
        }
    }

    /// Nothing if ssh is still running after that time.
    pub fn wait(&mut self, patience: Duration) -> Option<std::process::ExitStatus> {
        let deadline = Instant::now() + patience;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(1)),
                ended => return ended.ok().flatten(),
            }
        }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn listen(errors: impl Read, host: &str, kept: &Mutex<VecDeque<String>>) {
    let (mut errors, mut bytes) = (BufReader::new(errors), Vec::new());
    while errors.by_ref().take(1000).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
        let line = String::from_utf8_lossy(&std::mem::take(&mut bytes)).trim().to_owned();
        tracing::debug!("{host}: {line}");
        let mut kept = lock(kept);
        if !line.is_empty() {
            kept.push_back(line);
        }
        if kept.len() > LINES_KEPT {
            kept.pop_front();
        }
    }
}
