//! `--role registry`: the console, or the unattended form.

use std::io::{self, BufRead, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::mpsc;

use actix::Addr;
use anyhow::Result;

use super::roles::{ENDINGS, REGISTRY_PORT, listen, threads};
use super::{cluster_key, decoded, exit_status, usage};
use crate::actors::registry::RegistryActor;
use crate::actors::{Happened, Runtime};
use crate::protocol::registry::{Answer, Command, HELP, Options, Table};
use crate::report;
use crate::settings::{Settings, Source, keys};

pub fn run(settings: &Settings, runtime: &Runtime) -> Result<ExitCode> {
    let script =
        settings.get(&keys::ROUNDS).map(|rounds| [Command::SetupOverlay(threads(settings)), Command::Start(rounds)]);
    if script.is_none() && matches!(settings.lookup(&keys::THREADS), Some((_, Source::Flag(_)))) {
        return Err(usage(
            "--threads is for an unattended run, which also needs --rounds; at the console, give `setup-overlay THREADS`",
        ));
    }
    let (difficulty, balance) = (settings.value(&keys::DIFFICULTY), settings.value(&keys::BALANCE));
    let options = Options { nodes: settings.get(&keys::NODES), unattended: script.is_some(), difficulty, balance };
    let (key, socket) = (cluster_key(settings)?, listen(settings, REGISTRY_PORT)?);
    let address = socket.local_addr()?;
    let (answer, answers) = mpsc::channel();
    let registry = runtime.enter(move || {
        let registry = RegistryActor::start(options, answer);
        RegistryActor::listen(registry.clone(), socket, key).map(|()| registry)
    })?;
    let quitting = registry.clone();
    runtime.on_signals(&ENDINGS, move |_| quitting.do_send(Happened(Command::Quit)))?;
    let hint = if script.is_none() && io::stdin().is_terminal() { "; type `help` for its commands" } else { "" };
    tracing::info!("registry listening on {address}{hint}");

    // Commands come from a thread of their own, since a signal must be answered while it waits for input.
    let (next, turns) = mpsc::channel();
    let commanded = registry.clone();
    std::thread::spawn(move || match script {
        Some(script) => give(script.into_iter(), &commanded, &turns),
        None => give(typed_commands(), &commanded, &turns),
    });

    let (mut succeeded, mut tables, mut unprinted) = (true, 0, Ok(()));
    for answer in answers.iter().take_while(|answer| !matches!(answer, Answer::Quit)) {
        tables += usize::from(matches!(answer, Answer::Table(_)));
        succeeded &= !matches!(answer, Answer::Failed(_));
        unprinted = unprinted.and_then(|()| print(answer));
        if unprinted.is_err() || (options.unattended && !succeeded) {
            registry.do_send(Happened(Command::Quit));
        } else {
            let _ = next.send(());
        }
    }
    runtime.linger();
    unprinted?;
    Ok(exit_status(succeeded && (tables > 0 || !options.unattended)))
}

/// Gives each command when the last has been answered, and then quits.
fn give(commands: impl Iterator<Item = Command>, registry: &Addr<RegistryActor>, turns: &mpsc::Receiver<()>) {
    for command in commands.chain([Command::Quit]) {
        registry.do_send(Happened(command));
        if turns.recv().is_err() {
            return;
        }
    }
}

fn typed_commands() -> impl Iterator<Item = Command> {
    let lines = decoded(io::stdin())
        .split(b'\n')
        .map_while(Result::ok)
        .map(|line| String::from_utf8_lossy(&line).trim().to_owned());
    lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter_map(|line| line.parse().inspect_err(|why| tracing::error!("{why}")).ok())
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
