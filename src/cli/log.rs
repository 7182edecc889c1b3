//! Log lines, on standard error, with nothing in them that a terminal would obey.

use std::cmp::Ordering;
use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{self, AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant, SystemTime};

use indicatif::{ProgressBar, ProgressStyle, WeakProgressBar};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, span};

use crate::work::lock;
use crate::work::path::Printable;

/// A role's lines go through a queue, so that a stuck terminal cannot stall the actors. This many
/// can wait, and more are dropped.
const QUEUE: usize = 100_000;

static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static MID_LINE: AtomicBool = AtomicBool::new(false);
static BAR: Mutex<Option<WeakProgressBar>> = Mutex::new(None);
/// Held while writing, so that a log line and the prompt never cut into each other.
static PROMPT: Mutex<PromptState> = Mutex::new(PromptState::Off);

struct Logger {
    level: Level,
    /// Set for a role, which runs for long and stamps each line with the time.
    queue: Option<mpsc::SyncSender<String>>,
}

/// Dropping it gives queued lines a moment to be written.
pub struct Log;

pub fn start(verbosity: Ordering, is_role: bool) -> Log {
    let level = match verbosity {
        Ordering::Less => Level::WARN,
        Ordering::Equal => Level::INFO,
        Ordering::Greater => Level::DEBUG,
    };
    let queue = is_role.then(|| {
        let (queue, lines) = mpsc::sync_channel::<String>(QUEUE);
        std::thread::spawn(move || {
            for line in lines {
                write(&line);
                UNWRITTEN.fetch_sub(1, atomic::Ordering::Relaxed);
            }
        });
        queue
    });
    let _ = tracing::subscriber::set_global_default(Logger { level, queue });
    Log
}

impl Drop for Log {
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        while UNWRITTEN.load(atomic::Ordering::Relaxed) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn write(line: &str) {
    let prompt = prompt_state();
    if *prompt == PromptState::Shown {
        return write_raw(&above_the_cursor(line.trim_end()));
    }
    if MID_LINE.swap(false, atomic::Ordering::Relaxed) {
        write_raw("\n");
    }
    above_the_bar(|| write_raw(line));
}

pub fn above_the_bar<T>(write: impl FnOnce() -> T) -> T {
    let bar = lock(&BAR).as_ref().and_then(WeakProgressBar::upgrade);
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Says whether a task's bytes have left the log's stream in the middle of a line.
pub fn set_mid_line(is_mid_line: bool) {
    MID_LINE.store(is_mid_line, atomic::Ordering::Relaxed);
}

pub fn is_mid_line() -> bool {
    MID_LINE.load(atomic::Ordering::Relaxed)
}

fn write_raw(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Terminal controls that put `line` in new rows above the cursor's. That row cannot be erased and
/// drawn again, because only the terminal knows what has been typed on it so far.
fn above_the_cursor(line: &str) -> String {
    const DOWN_OR_SCROLL: &str = "\x1bD";
    const SAVE_CURSOR: &str = "\x1b7";
    const RESTORE_CURSOR: &str = "\x1b8";
    let columns = match rustix::termios::tcgetwinsize(io::stderr()) {
        Ok(size) if size.ws_col > 0 => usize::from(size.ws_col),
        _ => 80,
    };
    // No character is wider than its length in bytes.
    let rows = line.len().div_ceil(columns);
    let (up, insert, down) = (format!("\x1b[{rows}A"), format!("\x1b[{rows}L"), format!("\x1b[{rows}B"));
    let make_room = DOWN_OR_SCROLL.repeat(rows);
    format!("{make_room}{up}{SAVE_CURSOR}{insert}\r{line}{RESTORE_CURSOR}{down}")
}

#[derive(Clone, Copy, PartialEq)]
enum PromptState {
    Off,
    Hidden,
    Shown,
}

fn prompt_state() -> MutexGuard<'static, PromptState> {
    lock(&PROMPT)
}

/// While this lives, `with_prompt` shows its prompt. Dropping it clears one that is still waiting.
pub struct Prompting(());

impl Prompting {
    /// `None` unless someone is typing at a terminal that shows standard error and can move its cursor.
    pub fn start() -> Option<Self> {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        if is_dumb || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        *prompt_state() = PromptState::Hidden;
        Some(Self(()))
    }
}

impl Drop for Prompting {
    fn drop(&mut self) {
        let mut state = prompt_state();
        hide_prompt(&mut state);
        *state = PromptState::Off;
    }
}

/// Shows a prompt, which log lines print above, for as long as `read` takes.
pub fn with_prompt<T>(prompt: &str, read: impl FnOnce() -> T) -> T {
    show_prompt(&mut prompt_state(), prompt);
    let typed = read();
    hide_prompt(&mut prompt_state());
    typed
}

fn show_prompt(state: &mut PromptState, prompt: &str) {
    if *state == PromptState::Hidden {
        write_raw(prompt);
        *state = PromptState::Shown;
    }
}

/// After Enter the cursor is on a new row, and the command stays on show. After anything else, such as
/// Ctrl-D or a line that was typed ahead, it is still on the prompt's.
fn hide_prompt(state: &mut PromptState) {
    const ERASE_ROW: &str = "\r\x1b[K";
    if *state == PromptState::Shown {
        write_raw(ERASE_ROW);
        *state = PromptState::Hidden;
    }
}

/// A bar that log lines print above. It shows only on a terminal, and not under `-q`.
pub fn progress_bar(length: usize) -> ProgressBar {
    if !tracing::enabled!(Level::INFO) {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {elapsed} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(length as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    *lock(&BAR) = Some(bar.downgrade());
    bar
}

impl tracing::Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // When a command runs the other roles in its own process, it speaks for them.
        let is_inner_role = ["evenkeel::mapreduce::server", "evenkeel::mapreduce::compute", "evenkeel::ring"]
            .iter()
            .any(|role| metadata.target().starts_with(role));
        *metadata.level() <= self.level && (self.queue.is_some() || self.level == Level::DEBUG || !is_inner_role)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn event(&self, event: &Event) {
        let mut message = String::new();
        event.record(&mut |_: &tracing::field::Field, value: &dyn fmt::Debug| _ = write!(message, "{value:?}"));
        let severity = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        // The indent keeps a line of a command's from passing for one of ours.
        let mut lines = message.lines();
        let mut line = format!("{severity}{}\n", Printable(lines.next().unwrap_or_default()));
        for more in lines {
            let _ = writeln!(line, "    {}", Printable(&more.replace('\t', "    ")));
        }
        let Some(queue) = &self.queue else { return write(&line) };
        UNWRITTEN.fetch_add(1, atomic::Ordering::Relaxed);
        if queue.try_send(format!("{} {line}", humantime::format_rfc3339_millis(SystemTime::now()))).is_err() {
            UNWRITTEN.fetch_sub(1, atomic::Ordering::Relaxed);
        }
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
