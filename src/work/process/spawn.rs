//! Starts a process that leads its own group, and cannot outlive us.
//!
//! `posix_spawn` cannot give a child a limit or return its pidfd, and `fork` copies our page tables,
//! which is slow. So we do as `posix_spawn` does inside: the child shares our memory, and our thread
//! sleeps until it has called `execve`.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

use libc::{SIGBUS, SIGHUP, SIGINT, SIGPIPE, SIGSEGV, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::Pid;

use super::words::Words;

const CHILD_STACK: usize = 32 << 10;
/// From <fcntl.h>. It is the same on every architecture that Rust supports.
const F_SETSIG: c_int = 10;
/// The signals whose action we may have changed. Rust's runtime changes the first three.
pub const HANDLED: [c_int; 9] = [SIGPIPE, SIGSEGV, SIGBUS, SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU];

/// Where commands run: a directory, and our environment as a shell would have it there.
pub struct Place {
    directory: PathBuf,
    environment: Vec<CString>,
}

impl Place {
    /// Later `variables` win over earlier ones, and over ours.
    pub fn new(directory: PathBuf, variables: Vec<(OsString, OsString)>) -> Self {
        let inherited = std::env::vars_os().filter(|(name, _)| name != "OLDPWD");
        let all = BTreeMap::from_iter(inherited.chain(variables).chain([("PWD".into(), directory.clone().into())]));
        let entry = |(name, value)| c_string(&[name, value].join(OsStr::new("="))).ok();
        Self { environment: all.into_iter().filter_map(entry).collect(), directory }
    }

    /// The same place, with one variable set.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let start = format!("{name}=");
        let others = self.environment.iter().filter(|entry| !entry.as_bytes().starts_with(start.as_bytes())).cloned();
        Self {
            environment: others.chain(CString::new(start.clone() + value)).collect(),
            directory: self.directory.clone(),
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }
}

/// Has the kernel kill a process group when this is dropped, or we die, even by `kill -9`.
///
/// It is a pipe that is never used. Closing either end sends the other end's owner the signal that
/// was asked for: see `O_ASYNC` and `F_SETSIG` in fcntl(2). Each start makes its group the owner.
pub struct Lifeline([OwnedFd; 2]);

impl Lifeline {
    pub fn new() -> io::Result<Self> {
        let ends: [OwnedFd; 2] = pipe_with(PipeFlags::CLOEXEC)?.into();
        for end in ends.iter().map(AsRawFd::as_raw_fd) {
            // SAFETY: `end` is open, and both commands take an integer.
            if unsafe {
                libc::fcntl(end, F_SETSIG, libc::SIGKILL) < 0 || libc::fcntl(end, libc::F_SETFL, libc::O_ASYNC) < 0
            } {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Self(ends))
    }
}

pub struct Launch<'a> {
    /// The first of these that exists is the program.
    pub candidates: &'a [PathBuf],
    pub words: &'a Words,
    pub place: &'a Place,
    /// Standard input, output and error. None may be 0, 1 or 2 itself.
    pub streams: [BorrowedFd<'a>; 3],
    pub lifeline: &'a Lifeline,
    pub descriptor_limit: Option<libc::rlimit>,
}

/// All that the child needs, made beforehand because it may not allocate.
struct Plan<'a> {
    candidates: &'a [CString],
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    directory: CString,
    streams: [RawFd; 3],
    lifeline: [RawFd; 2],
    descriptor_limit: Option<libc::rlimit>,
    /// Set by a child that could not become the program.
    errno: c_int,
}

impl Launch<'_> {
    /// Returns the process, and a descriptor that is readable once it has ended.
    pub fn spawn(&self) -> io::Result<(Pid, OwnedFd)> {
        if self.words.has_nul() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "an argument has a NUL in it"));
        }
        let candidates =
            self.candidates.iter().map(|path| c_string(path.as_os_str())).collect::<io::Result<Vec<_>>>()?;
        let mut plan = Plan {
            candidates: &candidates,
            arguments: self.words.pointers().map(<*const u8>::cast).chain([ptr::null()]).collect(),
            environment: self.place.environment.iter().map(|entry| entry.as_ptr()).chain([ptr::null()]).collect(),
            directory: c_string(self.place.directory.as_os_str())?,
            streams: self.streams.map(|stream| stream.as_raw_fd()),
            lifeline: self.lifeline.0.each_ref().map(AsRawFd::as_raw_fd),
            descriptor_limit: self.descriptor_limit,
            errno: 0,
        };
        let (child, pidfd) = clone(&mut plan)?;
        if plan.errno != 0 {
            rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty()))?;
            return Err(io::Error::from_raw_os_error(plan.errno));
        }
        Ok((child, pidfd))
    }
}

fn clone(plan: &mut Plan) -> io::Result<(Pid, OwnedFd)> {
    const FLAGS: c_int = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut stack = [const { MaybeUninit::<u128>::uninit() }; CHILD_STACK / 16];
    let mut pidfd: c_int = -1;
    // SAFETY: the stack is aligned, and it and the plan outlive the child's use of them, because
    // CLONE_VFORK stops this thread until the child has exited or has memory of its own. Signals are
    // blocked meanwhile, so that none of our handlers runs in the child. On success the kernel has
    // stored a new descriptor in `pidfd`.
    unsafe {
        let [mut all, mut before] = [std::mem::zeroed(); 2];
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let top = stack.as_mut_ptr_range().end.cast();
        let child = libc::clone(in_child, top, FLAGS, ptr::from_mut(plan).cast(), &raw mut pidfd);
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
        let child = Pid::from_raw(child.max(0)).ok_or(error)?;
        Ok((child, OwnedFd::from_raw_fd(pidfd)))
    }
}

extern "C" fn in_child(plan: *mut c_void) -> c_int {
    // SAFETY: `clone` passes its plan, which nothing else touches until we have gone.
    unsafe {
        let plan = &mut *plan.cast::<Plan>();
        plan.errno = become_program(plan);
        libc::_exit(127)
    }
}

/// Returns only with an error.
///
/// # Safety
///
/// It must run in a new child, with all signals blocked. Since that shares our memory with our other
/// threads, it makes only system calls: it does not allocate, lock or unwind.
unsafe fn become_program(plan: &Plan) -> c_int {
    // SAFETY: the plan's pointers are to live, NUL-ended strings, and its descriptors are open.
    unsafe {
        let errno = || *libc::__errno_location();
        let group = -libc::getpid();
        let is_ready = libc::setpgid(0, 0) == 0
            && plan.lifeline.iter().all(|&end| libc::fcntl(end, libc::F_SETOWN, group) == 0)
            && (0..).zip(plan.streams).all(|(number, stream)| libc::dup2(stream, number) >= 0)
            && libc::chdir(plan.directory.as_ptr()) == 0
            && plan.descriptor_limit.is_none_or(|limit| libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) == 0);
        if !is_ready {
            return errno();
        }

        for signal in HANDLED {
            // Ignoring it first discards one that the terminal sent while we were in our parent's group.
            let was_ignored = libc::signal(signal, libc::SIG_IGN) == libc::SIG_IGN;
            // What our own parent had us ignore, as `nohup` does, stays ignored. Rust ignores SIGPIPE itself.
            if !was_ignored || [SIGPIPE, SIGTERM].contains(&signal) {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        let none = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, ptr::null_mut());

        let mut error = libc::ENOENT;
        for candidate in plan.candidates {
            libc::execve(candidate.as_ptr(), plan.arguments.as_ptr(), plan.environment.as_ptr());
            match errno() {
                libc::ENOENT | libc::ENOTDIR => {}
                libc::EACCES => error = libc::EACCES,
                other => return other,
            }
        }
        error
    }
}

fn c_string(text: &OsStr) -> io::Result<CString> {
    Ok(CString::new(text.as_bytes())?)
}
