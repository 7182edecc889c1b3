//! Every setting: its name, its help, and the type that checks it.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;

use crate::mapreduce::server::PolicyName;
use crate::messages::ring::Balance;
use crate::messages::{Bounded, Probability, RingSize, Rounds, Slots, Threads};
use crate::net::{Address, Hosts};
use crate::work::Size;
use crate::work::mining::Difficulty;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Role {
    Server,
    Compute,
    Registry,
    Ring,
}

pub struct Key<T> {
    name: &'static str,
    placeholder: &'static str,
    help: &'static str,
    parse: fn(&str) -> Result<T, String>,
}

impl<T> Key<T> {
    const fn new(
        name: &'static str,
        placeholder: &'static str,
        parse: fn(&str) -> Result<T, String>,
        help: &'static str,
    ) -> Self {
        Self { name, placeholder, help, parse }
    }

    pub fn parse(&self, text: &str) -> Result<T, String> {
        (self.parse)(text.trim())
    }
}

/// A [`Key`] of any type.
pub trait Setting {
    fn name(&self) -> &'static str;
    /// What stands for its value in help. A switch has none.
    fn placeholder(&self) -> Option<&'static str>;
    fn help(&self) -> &'static str;
    /// The error says what is allowed.
    fn check(&self, text: &str) -> Result<(), String>;
}

impl<T> Setting for Key<T> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn placeholder(&self) -> Option<&'static str> {
        Some(self.placeholder).filter(|placeholder| !placeholder.is_empty())
    }

    fn help(&self) -> &'static str {
        self.help
    }

    fn check(&self, text: &str) -> Result<(), String> {
        self.parse(text).map(drop)
    }
}

pub const ROLE: Key<Role> = Key::new("role", "ROLE", choice, "What to run as: server, compute, registry or ring");
pub const KEY: Key<PathBuf> =
    Key::new("key", "FILE", text, "The cluster key, made if missing [default: $XDG_CONFIG_HOME/evenkeel/cluster.key]");
pub const SEED: Key<u64> = Key::new("seed", "N", seed, "Seeds the random choices [default: a new one each time]");
pub const LISTEN: Key<Address> = Key::new(
    "listen",
    "ADDR",
    parsed,
    "Where to listen [default: 127.0.0.1:7105 for a server, 127.0.0.1:7106 for a registry]",
);

pub const POLICY: Key<PolicyName> =
    Key::new("policy", "POLICY", choice, "How tasks are assigned: adaptive (the default), random or load-balancing");
pub const WORK_DIR: Key<PathBuf> =
    Key::new("work_dir", "DIR", text, "Where tasks' results are kept [default: $XDG_STATE_HOME/evenkeel]");
pub const KEEP_JOBS: Key<Bounded<1, 10_000>> =
    Key::new("keep_jobs", "N", parsed, "How many ended jobs the server keeps, of those whose results were fetched");
pub const KEEP_FOR: Key<Duration> = Key::new("keep_for", "TIME", duration, "How long the server keeps an ended job");

pub const HOSTS: Key<Hosts> = Key::new(
    "hosts",
    "LIST",
    parsed,
    "Start a node on each of these machines, through ssh; : is this one, and 4/HOST has 4 threads",
);
pub const HOSTS_FILE: Key<PathBuf> =
    Key::new("hosts_file", "FILE", text, "The same, from a file with one on each line");
pub const SSH: Key<String> = Key::new("ssh", "COMMAND", text, "What to run in place of ssh, such as 'ssh -p 2222'");

pub const SERVER: Key<Address> = Key::new("server", "ADDR", parsed, "The server to call [default: 127.0.0.1:7105]");
pub const PATIENCE: Key<Duration> = Key::new(
    "patience",
    "TIME",
    duration,
    "How long a client waits for a lost server to come back, or `run` for its hosts",
);
pub const NAME: Key<String> =
    Key::new("name", "NAME", name, "What reports call this compute node [default: its host and process id]");
pub const THREADS: Key<Threads> =
    Key::new("threads", "N", parsed, "The size of the thread pool [default: one for each core]");
pub const TOTAL_MEMORY: Key<Size> = Key::new(
    "total_memory",
    "SIZE",
    parsed,
    "The memory that tasks can reserve [default: all that this process may use]",
);
pub const GPU_IDS: Key<Vec<String>> = Key::new(
    "gpu_ids",
    "LIST",
    gpu_ids,
    "The GPUs that tasks can reserve, or none [default: CUDA_VISIBLE_DEVICES, or else all]",
);
pub const LOAD_PROBABILITY: Key<Probability> = Key::new(
    "load_probability",
    "P",
    parsed,
    "The chance of delaying a task and, under load-balancing, of rejecting one",
);
pub const DELAY: Key<Duration> = Key::new("delay", "TIME", duration, "The injected delay");
pub const SLOTS: Key<Slots> =
    Key::new("slots", "N", parsed, "How many tasks a compute node holds at once, delayed ones included");
pub const ALLOW_COMMANDS: Key<bool> =
    Key::new("allow_commands", "", switch, "Run jobs' --map and --reduce commands, as this user");
pub const CACHE_DIR: Key<PathBuf> = Key::new(
    "cache_dir",
    "DIR",
    text,
    "Where a node keeps the files that it cannot see in place [default: $XDG_CACHE_HOME/evenkeel]",
);
pub const CACHE_SIZE: Key<Size> =
    Key::new("cache_size", "SIZE", parsed, "How much of jobs' shared files a node keeps for later");
pub const SORT_MEMORY: Key<Size> = Key::new(
    "sort_memory",
    "SIZE",
    parsed,
    "What a node's threads may use in all to sort by key, before they spill to $TMPDIR [default: 128M, and at least 4M each]",
);
pub const DRAIN: Key<Duration> =
    Key::new("drain", "TIME", duration, "How long running tasks get to finish after SIGTERM");

pub const REGISTRY: Key<Address> =
    Key::new("registry", "ADDR", parsed, "The registry to call [default: 127.0.0.1:7106]");
pub const ADVERTISE: Key<Address> = Key::new(
    "advertise",
    "ADDR",
    parsed,
    "Where its neighbour can call this ring node [default: where the registry sees it]",
);
pub const NODES: Key<RingSize> = Key::new("nodes", "N", parsed, "How many ring nodes to wait for");
pub const ROUNDS: Key<Rounds> =
    Key::new("rounds", "N", parsed, "Run this many rounds unattended, with pools of --threads");
pub const DIFFICULTY: Key<Difficulty> =
    Key::new("difficulty", "BITS", parsed, "The zero bits that a mined line's SHA-256 starts with");
pub const BALANCE: Key<Balance> =
    Key::new("balance", "WHAT", choice, "What the ring evens out: count (the default), speed or none");

pub const DASHBOARD: Key<bool> = Key::new("dashboard", "", switch, "Serve a live page, and say its URL");
pub const DASHBOARD_LISTEN: Key<Address> =
    Key::new("dashboard_listen", "ADDR", parsed, "Where to serve the page [default: a free port of 127.0.0.1]");
pub const METRICS_TOKEN: Key<PathBuf> =
    Key::new("metrics_token", "FILE", text, "A lasting token that opens /metrics and nothing else, made if missing");

pub const TASK_TIME: Key<Duration> =
    Key::new("task_time", "TIME", task_time, "What a task takes on the quick nodes, beside the silent straggler");
pub const SCENARIOS: Key<Vec<Vec<Probability>>> =
    Key::new("scenarios", "LISTS", scenarios, "Clusters to evaluate, as load probabilities: '0.2,0.2; 0.1,0.9'");
pub const FEW_SLOTS: Key<Bounded<1, 1000>> =
    Key::new("few_slots", "N", parsed, "Each node's slots in the experiment with few");
pub const FILES: Key<Bounded<1, 1_000_000>> = Key::new("files", "N", parsed, "The size of the built-in corpus");
pub const POOLS: Key<Vec<Threads>> = Key::new("pools", "LIST", list, "The ring's pool sizes to evaluate");
pub const REPEATS: Key<Bounded<1, 1000>> = Key::new("repeats", "N", parsed, "How often each experiment is run");

pub const ALL: &[&dyn Setting] = &[
    &ROLE,
    &KEY,
    &SEED,
    &LISTEN,
    &POLICY,
    &WORK_DIR,
    &KEEP_JOBS,
    &KEEP_FOR,
    &HOSTS,
    &HOSTS_FILE,
    &SSH,
    &SERVER,
    &PATIENCE,
    &NAME,
    &THREADS,
    &TOTAL_MEMORY,
    &GPU_IDS,
    &LOAD_PROBABILITY,
    &DELAY,
    &SLOTS,
    &ALLOW_COMMANDS,
    &CACHE_DIR,
    &CACHE_SIZE,
    &SORT_MEMORY,
    &DRAIN,
    &REGISTRY,
    &ADVERTISE,
    &NODES,
    &ROUNDS,
    &DIFFICULTY,
    &BALANCE,
    &DASHBOARD,
    &DASHBOARD_LISTEN,
    &METRICS_TOKEN,
    &TASK_TIME,
    &SCENARIOS,
    &FEW_SLOTS,
    &FILES,
    &POOLS,
    &REPEATS,
];

fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

fn text<T: for<'a> From<&'a str>>(text: &str) -> Result<T, String> {
    if text.is_empty() { Err("expected some text".into()) } else { Ok(text.into()) }
}

fn name(name: &str) -> Result<String, String> {
    if name.len() > 100 { Err("expected at most 100 bytes".into()) } else { text(name) }
}

fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    let names = T::value_variants().iter().filter_map(T::to_possible_value).map(|value| value.get_name().to_owned());
    T::from_str(text, true).map_err(|_| format!("expected one of {}", Vec::from_iter(names).join(", ")))
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

fn seed(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| format!("expected a whole number from 0 to {}", u64::MAX))
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text
        .parse()
        .map_or_else(|_| humantime::parse_duration(text).ok(), |seconds| Duration::try_from_secs_f64(seconds).ok());
    let in_range = |time: &Duration| time.as_secs() <= 100 * 366 * 24 * 3600;
    parsed.filter(in_range).ok_or_else(|| "expected a time such as 250ms, 3s, 10m or 7days, up to 100years".into())
}

fn task_time(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_micros(100)..=Duration::from_secs(10);
    duration(text).ok().filter(|time| allowed.contains(time)).ok_or_else(|| "expected a time from 100us to 10s".into())
}

fn list<T: FromStr<Err: Display>>(text: &str) -> Result<Vec<T>, String> {
    let items: Vec<T> = text
        .split(',')
        .map(|item| parsed(item.trim()).map_err(|allowed| format!("in this list, {allowed}")))
        .collect::<Result<_, _>>()?;
    if items.len() <= 64 { Ok(items) } else { Err("expected at most 64 items in a list".into()) }
}

fn gpu_ids(text: &str) -> Result<Vec<String>, String> {
    let ids: Vec<String> = if ["", "none"].contains(&text) { Vec::new() } else { list(text)? };
    let is_sound = |(place, id): (usize, &String)| {
        !id.is_empty() && !id.contains(char::is_whitespace) && !ids[..place].contains(id)
    };
    if ids.iter().enumerate().all(is_sound) {
        Ok(ids)
    } else {
        Err("expected different ids with commas between, such as 0,1".into())
    }
}

fn scenarios(text: &str) -> Result<Vec<Vec<Probability>>, String> {
    let scenarios: Vec<Vec<Probability>> = text.split(';').map(list).collect::<Result<_, _>>()?;
    if scenarios.iter().any(|nodes| nodes.iter().all(|probability| probability.is_certain())) {
        return Err("expected a probability below 1 in each scenario, or load-balancing would never finish".into());
    }
    Ok(scenarios)
}
