//! The command line. Each command has a file: it parses, starts actors, and prints.

mod cluster;
mod command_options;
mod common;
mod config;
mod dashboard;
mod delivery;
mod demo;
mod evaluate;
mod filters;
mod following;
mod help;
mod hints;
mod hosts;
mod inspect;
mod job_options;
mod job_source;
mod log;
mod progress;
mod registry;
mod role_options;
mod roles;
mod run;
mod sentiment_options;
mod start;
mod submit;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches};

use crate::settings::Settings;
use crate::settings::keys::{self, Setting};
use crate::sources::lists;
use crate::work::process::{limits, signals};
use common::{Usage, is_closed_pipe, program, usage};
use help::EVERYWHERE;

/// Spreads many small tasks over a few or a few hundred machines.
#[derive(clap::Parser)]
#[command(version, subcommand_help_heading = "Commands (with none, the --role is run)")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Read settings from a file; later files win
    #[arg(long, value_name = "FILE", global = true, help_heading = EVERYWHERE)]
    config: Vec<PathBuf>,
    /// Log more, such as each file
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = EVERYWHERE)]
    verbose: u8,
    /// Log only warnings and errors
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = EVERYWHERE)]
    quiet: u8,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a job in this process
    Run(run::Run),
    /// Run a job on a cluster
    Submit(submit::Submit),
    /// Show the cluster's nodes and jobs, and why a job is not moving
    Status(cluster::Listing),
    /// List the server's jobs
    Jobs(cluster::Listing),
    /// Wait for a job, and print its result
    Wait(cluster::Wait),
    /// Stop a job, and keep what it has finished
    Cancel(cluster::Cancel),
    /// Go on with a failed or cancelled job, and print its result
    Retry(cluster::Retry),
    /// List a job's tasks, with their states, times and memory
    Tasks(inspect::Tasks),
    /// Print a task's standard output and error
    Logs(inspect::Logs),
    /// Serve a live page of the cluster, and metrics for Prometheus
    Dashboard,
    /// Run all roles in this process, on built-in data
    Demo(demo::Demo),
    /// Measure the policies and the ring, and plot the results
    Evaluate(evaluate::Evaluate),
    /// Check mined lines, and report bad and duplicate ones
    Verify(verify::Verify),
    /// The map step as a filter: one record for each file
    Score(filters::Score),
    /// The sort step as a filter: records in, the ranking out
    Rank(filters::Rank),
    /// Show each setting, and where its value comes from
    Config,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Be a compute node for the server on standard input and output
    #[command(hide = true)]
    Attach(hosts::Attach),
}

/// The settings that each command has flags for.
const FLAGS: &[(&str, &[&dyn Setting])] = &[
    ("run", run::SETTINGS),
    ("submit", cluster::SETTINGS),
    ("status", cluster::SETTINGS),
    ("jobs", cluster::SETTINGS),
    ("wait", cluster::SETTINGS),
    ("cancel", cluster::SETTINGS),
    ("retry", cluster::SETTINGS),
    ("tasks", inspect::SETTINGS),
    ("logs", inspect::SETTINGS),
    ("dashboard", dashboard::SETTINGS),
    ("demo", demo::SETTINGS),
    ("evaluate", evaluate::SETTINGS),
    ("verify", &[&keys::DIFFICULTY]),
    ("config", keys::ALL),
];

/// Runs the command line, and returns the exit status.
pub fn main() -> ExitCode {
    limits::prepare_process();
    crate::actors::worker::exit_on_other_panics();
    let status = run_command_line();
    signals::die_if_due();
    status
}

fn run_command_line() -> ExitCode {
    let mut words = Vec::from_iter(std::env::args_os());
    // Nothing in a list is an option, whatever it looks like.
    let lists = words.split_off(words.iter().position(|word| lists::is_separator(word)).unwrap_or(words.len()));
    let has = |word: &str| words.iter().any(|it| it == word);
    let parser = if ["-h", "--help", "help"].into_iter().any(has) { whole_parser() } else { parser(has) };
    let matches = parser.get_matches_from(words);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let _log = log::start(cli.verbose.cmp(&cli.quiet), cli.command.is_none());
    match dispatch(cli, &matches, &lists) {
        Ok(status) => status,
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

fn dispatch(cli: Cli, matches: &ArgMatches, lists: &[OsString]) -> Result<ExitCode> {
    let levels = [Some(matches), matches.subcommand().map(|(_, matches)| matches)];
    let flags = levels.into_iter().flatten().flat_map(|matches| {
        keys::ALL
            .iter()
            .filter_map(|setting| Some((setting.name(), matches.try_get_one::<String>(setting.name()).ok()??.as_str())))
    });
    let settings = &Settings::load(&cli.config, flags).map_err(usage)?;
    if let Some((command @ ("run" | "submit"), _)) = matches.subcommand() {
        warn_of_options_in(lists, command);
    } else if !lists.is_empty() {
        return Err(usage("::: is for `run` and `submit`"));
    }
    match cli.command {
        None => roles::run(settings),
        Some(Command::Run(run)) => run.run(lists, settings),
        Some(Command::Submit(submit)) => submit.run(lists, settings),
        Some(Command::Status(listing)) => listing.run(settings, true),
        Some(Command::Jobs(listing)) => listing.run(settings, false),
        Some(Command::Wait(wait)) => wait.run(settings),
        Some(Command::Cancel(cancel)) => cancel.run(settings),
        Some(Command::Retry(retry)) => retry.run(settings),
        Some(Command::Tasks(tasks)) => tasks.run(settings),
        Some(Command::Logs(logs)) => logs.run(settings),
        Some(Command::Dashboard) => dashboard::run(settings),
        Some(Command::Demo(demo)) => demo.run(settings),
        Some(Command::Evaluate(evaluate)) => evaluate.run(settings),
        Some(Command::Verify(verify)) => verify.run(settings),
        Some(Command::Score(score)) => score.run(),
        Some(Command::Rank(rank)) => rank.run(),
        Some(Command::Attach(attach)) => attach.run(settings),
        Some(Command::Config) => config::run(settings),
        Some(Command::Completions { shell }) => {
            // The generator panics on a closed pipe, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut whole_parser(), program(), &mut script);
            Ok(io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
        }
    }
}

fn warn_of_options_in(lists: &[OsString], command: &str) {
    let mut options = lists.iter().filter_map(|word| word.to_str()?.strip_prefix("--")).peekable();
    let Some(command) = options.peek().and_then(|_| whole_parser().find_subcommand(command).cloned()) else { return };
    if let Some(option) = options.find(|&option| command.get_arguments().any(|known| known.get_long() == Some(option)))
    {
        tracing::warn!("--{option} comes after :::, so it is a value for the tasks; options go before the lists");
    }
}

fn whole_parser() -> clap::Command {
    help::arrange(parser(|_| true))
}

/// Building every command's options would take a good part of a short command's time.
fn parser(may_be_called: impl Fn(&str) -> bool) -> clap::Command {
    let everywhere: [&dyn Setting; 2] = [&keys::KEY, &keys::SEED];
    let flags = |settings: &[&dyn Setting]| {
        let own = settings.iter().filter(|setting| everywhere.iter().all(|global| global.name() != setting.name()));
        own.map(|&setting| flag(setting)).collect::<Vec<_>>()
    };
    let mut parser = Cli::command()
        .name(program())
        .args(everywhere.map(|setting| flag(setting).global(true).help_heading(EVERYWHERE)))
        .args(flags(&roles::all_settings()));
    for (name, settings) in
        FLAGS.iter().chain([&("attach", &hosts::attach_settings()[..])]).filter(|(name, _)| may_be_called(name))
    {
        parser = parser.mut_subcommand(name, |command| {
            command.args(flags(settings).into_iter().map(|flag| {
                // These commands listen for nothing else.
                let is_listen = flag.get_id() == keys::DASHBOARD_LISTEN.name() && *name != "config";
                if is_listen { flag.long("listen").alias("dashboard-listen") } else { flag }
            }))
        });
    }
    parser
}

fn flag(setting: &dyn Setting) -> Arg {
    let name = setting.name();
    let flag = Arg::new(name).long(name.replace('_', "-")).help(setting.help()).overrides_with(name);
    let flag = flag.short((name == keys::THREADS.name()).then_some('j'));
    match setting.placeholder() {
        Some(placeholder) => flag.value_name(placeholder).allow_negative_numbers(true),
        None => flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        super::whole_parser().debug_assert();
    }
}
