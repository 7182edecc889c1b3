//! `--role registry`: the console, or the unattended form.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::mpsc;

use actix::Addr;
use anyhow::Result;

use super::common::{cluster_key, exit_status, usage};
use super::dashboard::{Opening, is_attended, say_that_it_stays};
use super::log::{Prompting, with_prompt};
use super::role_options::{REGISTRY_PORT, listen, threads};
use crate::actors::registry::RegistryActor;
use crate::actors::{Happened, Runtime};
use crate::dashboard::Subject;
use crate::report;
use crate::ring::registry::{Answer, Command, HELP, Options, Table};
use crate::settings::{Settings, Source, keys};
use crate::sources::lines::{Line, LineEnd, LineError, Lines, decoded};
use crate::work::process::signals::{self, ENDINGS};

const PROMPT: &str = "registry> ";

pub fn run(settings: &Settings, runtime: &Runtime) -> Result<ExitCode> {
    let script =
        settings.get(&keys::ROUNDS).map(|rounds| [Command::SetupOverlay(threads(settings)), Command::Start(rounds)]);
    if script.is_none() && matches!(settings.lookup(&keys::THREADS), Some((_, Source::Flag(_)))) {
        return Err(usage(
            "--threads is for an unattended run, which also needs --rounds; at the console, give `setup-overlay THREADS`",
        ));
    }
    let (difficulty, balance) = (settings.value(&keys::DIFFICULTY), settings.value(&keys::BALANCE));
    let opening = Opening::if_wanted(settings)?;
    let (unattended, is_watched) = (script.is_some(), opening.is_some());
    let options = Options { nodes: settings.get(&keys::NODES), unattended, difficulty, balance, is_watched };
    let (key, socket) = (cluster_key(settings)?, listen(settings, REGISTRY_PORT)?);
    let address = socket.local_addr()?;
    let (answer, answers) = mpsc::channel();
    let mistakes = answer.clone();
    let registry = runtime.enter(move || {
        let registry = RegistryActor::start(options, answer);
        RegistryActor::listen(registry.clone(), socket, key).map(|()| registry)
    })?;
    let dashboard =
        opening.map(|opening| opening.serve(Subject { has_ring: true, ..Subject::default() })).transpose()?;
    if let Some(dashboard) = &dashboard {
        dashboard.show_ring(Some(registry.clone()));
    }
    let (quitting, (stop, stopped)) = (registry.clone(), mpsc::channel());
    signals::on(&ENDINGS, move |_| {
        let _ = stop.send(());
        quitting.do_send(Happened(Command::Quit));
    })?;
    let is_interactive = script.is_none() && io::stdin().is_terminal();
    let hint = if is_interactive { "; type `help` for its commands" } else { "" };
    tracing::info!("registry listening on {address}{hint}");

    // Commands come from a thread of their own, since a signal must be answered while it waits for input.
    let prompting = if is_interactive { Prompting::start() } else { None };
    let (next, turns) = mpsc::channel();
    let (input_error, input_errors) = mpsc::channel();
    let console = Console { registry: registry.clone(), mistakes, turns };
    let prompts = prompting.is_some();
    std::thread::spawn(move || {
        if let Some(script) = script {
            let _ = script.into_iter().try_for_each(|command| console.give(command));
        } else if is_interactive {
            let _ = console.give_lines(typed_lines(prompts));
        } else if let Err(error) = console.give_lines(Lines::new(decoded(io::stdin()), LineEnd::Newline)) {
            let _ = input_error.send(error);
        }
        console.registry.do_send(Happened(Command::Quit));
    });

    let (mut succeeded, mut tables, mut unprinted) = (true, 0, Ok(()));
    for answer in answers.iter().take_while(|answer| !matches!(answer, Answer::Quit)) {
        match answer {
            Answer::Table(_) => tables += 1,
            Answer::Failed(_) => succeeded = false,
            _ => {}
        }
        unprinted = unprinted.and_then(|()| print(answer));
        if unprinted.is_err() || (options.unattended && !succeeded) {
            registry.do_send(Happened(Command::Quit));
        } else {
            let _ = next.send(());
        }
    }
    runtime.linger();
    drop(prompting);
    unprinted?;
    match dashboard.filter(|_| stopped.try_recv().is_err()) {
        Some(_) if unattended && is_attended() => {
            say_that_it_stays();
            stopped.recv()?;
        }
        Some(dashboard) => dashboard.await_a_last_look(),
        None => {}
    }
    if let Ok(error) = input_errors.try_recv() {
        return Err(usage(format!("cannot read commands from standard input: {error}")));
    }
    Ok(exit_status(succeeded && (tables > 0 || !options.unattended)))
}

/// Gives the registry each command when the answer to the last has been printed.
struct Console {
    registry: Addr<RegistryActor>,
    /// A line that is no command is answered from here, in turn with the registry's answers.
    mistakes: mpsc::Sender<Answer>,
    turns: mpsc::Receiver<()>,
}

impl Console {
    /// Fails if the registry has quit.
    fn give(&self, command: Command) -> Result<(), mpsc::RecvError> {
        self.registry.do_send(Happened(command));
        self.turns.recv()
    }

    fn refuse(&self, why: String) -> Result<(), mpsc::RecvError> {
        let _ = self.mistakes.send(Answer::Refused(why));
        self.turns.recv()
    }

    fn give_lines(&self, lines: impl Iterator<Item = Result<Line, LineError>>) -> Result<(), LineError> {
        for line in lines {
            let line = line?;
            let text = String::from_utf8_lossy(&line.bytes);
            let text = text.trim();
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            let turn = match text.parse() {
                Ok(command) => self.give(command),
                Err(why) => self.refuse(why),
            };
            if turn.is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// A terminal sends no byte order mark, and looking for one would hold back a short first line. An
/// error from it is a hang-up, which is no more than the end of input.
fn typed_lines(prompts: bool) -> impl Iterator<Item = Result<Line, LineError>> {
    let mut lines = Lines::new(io::stdin().lock(), LineEnd::Newline);
    std::iter::from_fn(move || if prompts { with_prompt(PROMPT, || lines.next()) } else { lines.next() })
}

fn print(answer: Answer) -> io::Result<()> {
    match answer {
        Answer::Wired(nodes) => tracing::info!("the ring of {nodes} nodes is ready"),
        Answer::Table(table) => print_table(&table)?,
        Answer::List(nodes) if nodes.is_empty() => writeln!(io::stdout(), "no nodes have registered")?,
        Answer::List(nodes) => {
            let place = |in_ring| if in_ring { "in the ring" } else { "joins at the next setup-overlay" };
            nodes
                .into_iter()
                .try_for_each(|(address, in_ring)| writeln!(io::stdout(), "{address}  {}", place(in_ring)))?;
        }
        Answer::Help => writeln!(io::stdout(), "{HELP}")?,
        Answer::Refused(why) | Answer::Failed(why) => tracing::error!("{why}"),
        Answer::Quit => {}
    }
    Ok(())
}

pub fn print_table(table: &Table) -> io::Result<()> {
    report::ring::write(&mut io::stdout(), &table.rows)?;
    let seconds = table.elapsed.as_secs_f64();
    tracing::info!(
        "mined {} tasks in {seconds:.3} s: {:.0} a second",
        table.completed(),
        table.completed() as f64 / seconds
    );
    Ok(())
}
