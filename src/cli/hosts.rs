//! `--hosts`, and `attach`, which is what runs on each of them.

use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::common::usage;
use super::role_options::{compute_options, serve};
use crate::actors::Runtime;
use crate::actors::hosts::Plan;
use crate::actors::link::Callee;
use crate::net::{Host, Hosts, ssh};
use crate::settings::keys::{self, Setting};
use crate::settings::{Settings, Source};
use crate::sources::lines::decoded;
use crate::work::path::shown;
use crate::work::read_up_to;

const LARGEST_FILE: u64 = 1 << 20;

/// Given as flags, these hold for every host. Otherwise each has its own settings.
const PASSED_ON: &[&dyn Setting] = &[
    &keys::THREADS,
    &keys::TOTAL_MEMORY,
    &keys::GPU_IDS,
    &keys::LOAD_PROBABILITY,
    &keys::DELAY,
    &keys::SLOTS,
    &keys::CACHE_DIR,
    &keys::CACHE_SIZE,
    &keys::SORT_MEMORY,
];

pub fn attach_settings() -> Vec<&'static dyn Setting> {
    [PASSED_ON, &[&keys::NAME, &keys::ALLOW_COMMANDS]].concat()
}

/// Those of `--hosts` and `--hosts-file`. A flag for one overrules a settings file's word on the other.
pub fn read(settings: &Settings) -> Result<Vec<Host>> {
    let is_flag = |setting| matches!(settings.lookup(setting), Some((_, Source::Flag(_))));
    let counts = |setting, other| is_flag(setting) || !is_flag(other);
    let mut hosts =
        settings.get(&keys::HOSTS).filter(|_| counts(&keys::HOSTS, &keys::HOSTS_FILE)).unwrap_or_default().0;
    if let Some(path) = settings.path(&keys::HOSTS_FILE).filter(|_| counts(&keys::HOSTS_FILE, &keys::HOSTS)) {
        let refuse = |why: String| usage(format!("cannot use the hosts in {}: {why}", shown(&path)));
        let text = File::open(&path).and_then(|file| read_up_to(LARGEST_FILE, decoded(file)));
        let text = text.map_err(|error| refuse(error.to_string()))?;
        let Hosts(mut more) =
            String::from_utf8_lossy(&text).parse::<Hosts>().map_err(|error| refuse(error.to_string()))?;
        more.retain(|host| hosts.iter().all(|known| known.name != host.name));
        hosts.append(&mut more);
    }
    Ok(hosts)
}

/// For the hosts other than this machine.
pub fn plan(hosts: &[Host], settings: &Settings, runs_commands: bool, may_want_gpus: bool) -> Plan {
    let mut common = vec![format!("--allow-commands={runs_commands}")];
    if !may_want_gpus {
        common.push("--gpu-ids=none".into());
    }
    for setting in PASSED_ON {
        if let Some((value, flag @ Source::Flag(_))) = settings.lookup(*setting) {
            common.push(format!("{flag}={value}"));
        }
    }
    let with_options = |Host { name, threads }: &Host| {
        let own = [format!("--name={name}")].into_iter().chain(threads.map(|it| format!("--threads={}", it.get())));
        (name.clone(), common.iter().cloned().chain(own).collect())
    };
    let hosts = hosts.iter().filter(|host| !host.is_this_machine()).map(with_options).collect();
    Plan { ssh: settings.value(&keys::SSH), hosts, patience: None }
}

#[derive(clap::Args)]
pub struct Attach {
    /// Only say which servers this binary can work for
    #[arg(long)]
    identify: bool,
}

impl Attach {
    pub fn run(&self, settings: &Settings) -> Result<ExitCode> {
        if self.identify {
            return Ok(writeln!(io::stdout(), "{}", ssh::identity()).map(|()| ExitCode::SUCCESS)?);
        }
        let (name, runs_commands) =
            (settings.get(&keys::NAME).unwrap_or_default(), settings.value(&keys::ALLOW_COMMANDS));
        let options = compute_options(settings, name, runs_commands, runs_commands);
        io::stdout().write_all(ssh::ready_line().as_bytes())?;
        serve(options, Callee::Parent, settings, &Runtime::start()?).map(|()| ExitCode::SUCCESS)
    }
}
