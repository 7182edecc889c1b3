//! The signals that we are sent, and what they mean for our commands.

use std::ffi::c_int;
use std::io;
use std::sync::OnceLock;

use libc::{SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::groups;
use super::spawn::HANDLED;

/// The signals that ask a process to end.
pub const ENDINGS: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

static FATAL: OnceLock<c_int> = OnceLock::new();

/// From now on these signals call `handle`, on a thread of its own, and do not end the process.
pub fn on(signals: &[c_int], mut handle: impl FnMut(c_int) + Send + 'static) -> io::Result<()> {
    let mut signals = listen(signals)?;
    in_background(move || {
        for signal in &mut signals {
            if signal == SIGINT {
                die_later_by(signal);
            }
            handle(signal);
        }
    })
}

/// Makes Ctrl-Z, and the terminal's other ways to stop us, stop our commands too. They are in groups
/// of their own, which the terminal does not know of.
pub fn stop_commands_with_us() -> io::Result<()> {
    let mut signals = listen(&[SIGTSTP, SIGTTIN, SIGTTOU])?;
    in_background(move || {
        loop {
            let Some(signal) = signals.wait().next() else { continue };
            groups::while_stopped(|| drop(emulate_default_handler(signal)));
            // Those that came before we were stopped have had their effect.
            signals.pending().for_each(drop);
        }
    })
}

/// A shell goes on with its loop unless the program that it interrupted dies by that signal.
pub fn die_later_by(signal: c_int) {
    FATAL.get_or_init(|| signal);
}

pub fn is_ending() -> bool {
    FATAL.get().is_some()
}

/// To be called when all is tidied up.
pub fn die_if_due() {
    if let Some(&signal) = FATAL.get() {
        let _ = emulate_default_handler(signal);
    }
}

/// `nohup` asks for a hang-up to be ignored, and a shell with no job control for stops. A handler would undo that.
fn listen(signals: &[c_int]) -> io::Result<Signals> {
    debug_assert!(signals.iter().all(|signal| HANDLED.contains(signal)), "a starting command could run its handler");
    Signals::new(signals.iter().filter(|&&signal| [SIGINT, SIGTERM].contains(&signal) || !is_ignored(signal)))
}

fn in_background(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name("signals".into()).spawn(work).map(drop)
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
