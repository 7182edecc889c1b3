//! A private home for each test, and processes that end with it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use evenkeel::actors::Runtime;
use evenkeel::actors::client::ServerHandle;
use evenkeel::actors::link::Callee;
use evenkeel::net::ClusterKey;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const NODE: &str = env!("CARGO_BIN_EXE_node");
pub const POLICIES: [&str; 3] = ["adaptive", "random", "load-balancing"];

/// Only a hang takes this long, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Lab {
    root: tempfile::TempDir,
    /// A loopback address of its own, so that a restarted server finds its port still free.
    pub ip: String,
    started: AtomicU32,
}

impl Lab {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        ["work", "logs"].iter().for_each(|folder| fs::create_dir(root.path().join(folder)).unwrap());
        let [a, b, c] = rand::random::<[u8; 3]>().map(|byte| byte % 250 + 2);
        Self { root, ip: format!("127.{a}.{b}.{c}"), started: AtomicU32::new(0) }
    }

    /// A path in the working directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn home(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes texts into `in/`, and returns the ranking that they must get.
    pub fn texts(&self, count: u64) -> Vec<Counted> {
        let mut expected: Vec<_> = (0..count).map(|n| (format!("in/{n:04}"), 1 + n % 7, 1 + n % 11)).collect();
        expected.iter().for_each(|(path, good, bad)| {
            self.write(path, "good ".repeat(*good as usize) + &"bad ".repeat(*bad as usize))
        });
        expected.sort_by(|a, b| (b.1 * a.2).cmp(&(a.1 * b.2)));
        expected
    }

    /// A shell line, in which `node` is the binary under test.
    pub fn shell(&self, line: &str) -> Command {
        // Under `nohup`, or in the background, the tests' own ignored signals would be inherited.
        let mut command = Command::new("env");
        command.args(["--default-signal", "/bin/sh", "-c", &format!("node() {{ \"$0\" \"$@\"; }}; {line}"), NODE]);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.root.path())
            .current_dir(self.path(""));
        command
    }

    pub fn start(&self, command: &mut Command) -> Process {
        let log = self.home("logs").join(self.started.fetch_add(1, Ordering::Relaxed).to_string());
        let (out, err) = (log.with_extension("out"), log.with_extension("err"));
        let child = command
            .stdin(Stdio::piped())
            .stdout(File::create(&out).unwrap())
            .stderr(File::create(&err).unwrap())
            .spawn()
            .unwrap();
        Process { child, out, err }
    }

    /// Starts `node ARGUMENTS` as a process of its own, after the shell has done `setup`. That may set `THROUGH` to a
    /// command, and `FIRST` to its first argument, which then start it.
    pub fn spawn_after(&self, setup: &str, arguments: &str) -> Process {
        self.start(&mut self.shell(&format!("{setup}; exec $THROUGH ${{FIRST:+\"$FIRST\"}} \"$0\" {arguments}")))
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        self.spawn_after(":", arguments)
    }

    pub fn run(&self, line: &str) -> Ended {
        self.start(&mut self.shell(line)).end()
    }

    /// The names of the intermediate files in the default work directory.
    pub fn parts(&self) -> Vec<PathBuf> {
        let entries =
            walkdir::WalkDir::new(self.home(".local/state")).into_iter().flatten().map(walkdir::DirEntry::into_path);
        entries
            .filter(|path| {
                let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
                folder == OsStr::new("parts") || folder.as_encoded_bytes().starts_with(b".trash")
            })
            .collect()
    }

    #[track_caller]
    pub fn parts_go(&self) {
        eventually("the intermediate files are removed", || self.parts().is_empty().then_some(()));
    }

    /// Writes `in/00` and so on, each with its number on a line. Returns them joined.
    pub fn numbered(&self, count: usize) -> String {
        for number in 0..count {
            self.write(format!("in/{number:02}"), format!("{number}\n"));
        }
        (0..count).map(|number| format!("{number}\n")).collect()
    }

    /// The lines of `runs`, sorted and with spaces between, which is then emptied.
    pub fn take_runs(&self) -> String {
        let runs = self.run("touch runs; sort runs | paste -sd ' '; rm runs").out;
        runs.trim().into()
    }

    #[track_caller]
    pub fn awaits(&self, file: &str) {
        eventually(file, || self.path(file).exists().then_some(()));
    }

    pub fn cluster(&self, server: &str, nodes: &[&str]) -> Cluster<'_> {
        self.cluster_after(":", server, nodes)
    }

    /// Returns once all the nodes have joined. They are named n0, n1 and so on.
    pub fn cluster_after(&self, setup: &str, server: &str, nodes: &[&str]) -> Cluster<'_> {
        let process = self.spawn_after(setup, &format!("--role server --listen {}:0 {server}", self.ip));
        let mut cluster = Cluster {
            lab: self,
            address: process.address(),
            options: server.into(),
            server: process,
            nodes: Vec::new(),
        };
        nodes.iter().for_each(|options| cluster.add_node(setup, options));
        cluster
    }
}

pub struct Cluster<'a> {
    pub lab: &'a Lab,
    options: String,
    pub address: String,
    pub server: Process,
    pub nodes: Vec<Process>,
}

impl Cluster<'_> {
    pub fn add_node(&mut self, setup: &str, options: &str) {
        let name = format!("n{}", self.nodes.len());
        self.nodes.push(self.lab.spawn_after(
            setup,
            &format!("--role compute --server {} --name {name} --threads 2 {options}", self.address),
        ));
        self.server.logs(&format!("node {name} joined"));
    }

    pub fn restart_server(&mut self) {
        self.server.kill();
        self.server = self.lab.spawn(&format!("--role server --listen {} {}", self.address, self.options));
    }

    pub fn jobs(&self) -> usize {
        self.run("jobs --format json").exits(0).json()["jobs"].as_array().unwrap().len()
    }

    pub fn key(&self) -> ClusterKey {
        ClusterKey::load(&self.lab.home(".config/evenkeel/cluster.key")).unwrap()
    }

    /// A client in this process, which lasts as long as the runtime.
    pub fn connect(&self) -> (Runtime, ServerHandle) {
        let runtime = Runtime::start().unwrap();
        let server =
            ServerHandle::connect(&runtime, Callee::Remote(self.address.parse().unwrap(), self.key()), PATIENCE);
        (runtime, server)
    }

    /// Starts a client's command.
    pub fn spawn(&self, arguments: &str) -> Process {
        let (options, lists) = arguments.split_at(arguments.find(" :::").unwrap_or(arguments.len()));
        self.lab.spawn(&format!("{options} --server {}{lists}", self.address))
    }

    pub fn run(&self, arguments: &str) -> Ended {
        self.spawn(arguments).end()
    }

    /// Waits until the latest job has completed this many tasks, and returns its id.
    pub fn completes(&self, tasks: u64) -> String {
        eventually("tasks are completed", || {
            let jobs = self.run("jobs --format json").json();
            let job = jobs["jobs"].as_array()?.last().filter(|job| job["completed"].as_u64() >= Some(tasks))?;
            Some(job["id"].as_str()?.to_owned())
        })
    }
}

pub struct Process {
    child: Child,
    out: PathBuf,
    err: PathBuf,
}

impl Process {
    pub fn stdout(&self) -> String {
        String::from_utf8(fs::read(&self.out).unwrap()).unwrap()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.err).unwrap()).into_owned()
    }

    /// Waits for a log line with this text, and returns the rest of the line.
    #[track_caller]
    pub fn logs(&self, text: &str) -> String {
        eventually(text, || Some(self.stderr().split_once(text)?.1.split_once('\n')?.0.to_owned()))
    }

    #[track_caller]
    pub fn prints(&self, text: &str) {
        eventually(text, || (self.stdout() == text).then_some(()));
    }

    pub fn address(&self) -> String {
        self.logs("listening on ").split([',', ';']).next().unwrap().into()
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    pub fn processor_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let ticks =
            stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap());
        Duration::from_millis(10 * ticks.sum::<u64>())
    }

    /// The most memory that it has used, in MB.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1000
    }

    /// Closes its input, and waits for it.
    #[track_caller]
    pub fn end(&mut self) -> Ended {
        self.child.stdin.take();
        let status = eventually("the process exits", || self.child.try_wait().unwrap());
        // As Python has it, a process that died by a signal has its number, negated.
        let status = status.code().or(status.signal().map(|signal| -signal));
        Ended { status, out: self.stdout(), err: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.stderr();
            eprintln!(
                "--- process {}:\n{}",
                self.child.id(),
                &log[log.floor_char_boundary(log.len().saturating_sub(2000))..]
            );
        }
    }
}

/// A path, and its positive and negative words.
pub type Counted = (String, u64, u64);

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no {text:?} in: {}", self.err);
        self
    }

    /// It printed no result, and one line of error with this text.
    #[track_caller]
    pub fn refuses(self, status: i32, text: &str) {
        let errors = Vec::from_iter(self.err.lines().filter(|line| line.contains("error: ")));
        assert!(self.out.is_empty() && matches!(errors[..], [line] if line.contains(text)), "no {text:?} in: {self:?}");
        self.exits(status);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn ranking(&self) -> Vec<Counted> {
        let counted = |file: &Value| {
            Some((file["path"].as_str()?.into(), file["positive"].as_u64()?, file["negative"].as_u64()?))
        };
        self.json()["files"].as_array().unwrap().iter().map(|file| counted(file).unwrap()).collect()
    }

    /// One of the nodes' numbers, in the order of their names.
    pub fn by_node(&self, field: &str) -> Vec<u64> {
        let mut nodes = self.json()["nodes"].as_array().unwrap().clone();
        nodes.sort_by_key(|node| node["name"].to_string());
        nodes.iter().map(|node| node[field].as_u64().unwrap()).collect()
    }
}
