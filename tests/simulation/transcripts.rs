//! The protocol's main scenarios, as what happens and what the real server says to it.
//!
//! Each line at the margin is done to the server. The indented lines after it are all that it must send,
//! but for progress, credit and descriptions. Nodes have one thread, and the disk takes no time.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use evenkeel::local::node_options;
use evenkeel::machine::{LinkEvent, LinkId, Machine};
use evenkeel::mapreduce::server::{Effect, Event, Options, PolicyName, Retention, Server};
use evenkeel::messages::mapreduce::*;
use evenkeel::messages::{Threads, Time};
use evenkeel::work::TaskError;

use crate::mapreduce::JobKind;
use crate::mapreduce::disk::Disk;
use crate::world::START;

const CLIENT: LinkId = LinkId(0);
const JOB: JobId = JobId(0);

struct Stage {
    policy: PolicyName,
    server: Server,
    disk: Disk,
    now: Time,
    assigned: BTreeMap<AttemptId, Vec<TaskId>>,
    position: Position,
    transcript: String,
}

#[track_caller]
fn check(policy: PolicyName, expected: &str) {
    let expected = String::from_iter(
        expected.lines().skip(1).filter(|line| !line.trim().is_empty()).map(|line| format!("{}\n", &line[8..])),
    );
    let (mut disk, (assigned, position, transcript)) = (Disk::default(), Default::default());
    let mut stage =
        Stage { policy, server: boot(policy, &mut disk, START), disk, now: START, assigned, position, transcript };
    for line in expected.lines().filter(|line| !line.starts_with(' ')) {
        writeln!(stage.transcript, "{line}").unwrap();
        stage.act(line);
    }
    assert!(stage.transcript == expected, "it went like this:\n{}", stage.transcript);
}

fn boot(policy: PolicyName, disk: &mut Disk, now: Time) -> Server {
    let retention = Retention { jobs: 100, time: Duration::MAX };
    Server::new(
        Options { policy, retention, folder: Default::default(), notes_starts: false, seed: 1 },
        disk.recover(),
        now,
    )
}

impl Stage {
    fn act(&mut self, line: &str) {
        match Vec::from_iter(line.split(' '))[..] {
            ["submit", count, kind, ..] => {
                let commands =
                    JobKind::Commands { reduces: line.contains("--reduce"), backups: line.contains("--backups") };
                let spec = if kind.starts_with("text") { JobKind::Ranking } else { commands }.spec().into();
                let inputs = vec![Input { size: 1_000_000, ..Input::of_values(Vec::new()) }; count.parse().unwrap()];
                self.ask(ClientToServer::Submit {
                    job: JOB,
                    spec,
                    first: InputPage { offset: 0, inputs, is_last: true },
                });
                self.follow();
            }
            ["cancel"] => self.ask(ClientToServer::Cancel(JOB)),
            ["retry"] | ["the", "retry", "is", "resent"] => {
                self.ask(ClientToServer::Retry { job: JOB, id: RetryId(1), changes: Changes::default() });
                self.position = Position::default();
                self.follow();
            }
            [seconds, "s", "pass"] => {
                let until = self.now + Duration::from_secs(seconds.parse().unwrap());
                while let Some(deadline) = self.server.deadline().filter(|&deadline| deadline <= until) {
                    self.now = deadline;
                    self.settle();
                }
                self.now = until;
            }
            ["the", "server", "restarts"] => {
                self.server = boot(self.policy, &mut self.disk, self.now);
                self.follow();
            }
            [node, ref action @ ..] => self.act_as(LinkId(node[1..].parse().unwrap()), action),
            [] => unreachable!(),
        }
    }

    fn act_as(&mut self, node: LinkId, action: &[&str]) {
        let attempt = AttemptId(action.last().and_then(|word| word.strip_prefix('#')?.parse().ok()).unwrap_or(0));
        let tasks = self.assigned.get(&attempt).cloned().unwrap_or_default();
        let report = |error| ComputeToServer::Finished(attempt, Report::of_error(tasks.clone(), &error));
        let message = match action {
            ["joins"] => ComputeToServer::Join(node_options(format!("n{}", node.0), Threads::clamped(1)).introduction),
            ["is", "lost"] => return self.step(Event::Node(node, LinkEvent::Closed(String::new()))),
            ["has", "stopped"] => ComputeToServer::Released(JOB),
            ["reads", _] => ComputeToServer::Credit(attempt, WINDOW),
            ["rejects", _] => ComputeToServer::Rejected(attempt),
            ["stalls", _] => ComputeToServer::Stalled { attempt, tasks },
            ["fails", _] => report(TaskError::Failed("exit status 1".into())),
            ["cannot", "open", _] => report(TaskError::Unable("no such file".into())),
            ["cannot", "start", _] => report(TaskError::Unfit("no such program".into())),
            ["finishes", _] => {
                let outcomes = tasks
                    .iter()
                    .map(|&task| Outcome { task, error: None, tails: [5, 0], seconds: 0.2, command: None })
                    .collect();
                let tails = tasks.iter().flat_map(|task| format!("{}@n{} ", task.0, node.0).into_bytes()).collect();
                ComputeToServer::Finished(attempt, Report { outcomes, tails, took: Duration::from_millis(200) })
            }
            _ => panic!("no node can do this: {action:?}"),
        };
        self.step(Event::Node(node, LinkEvent::Received(message)));
    }

    fn follow(&mut self) {
        self.ask(ClientToServer::Follow { job: JOB, from: self.position, interest: Interest::Result });
    }

    fn ask(&mut self, request: ClientToServer) {
        self.step(Event::Client(CLIENT, LinkEvent::Received(request)));
    }

    fn step(&mut self, event: Event) {
        self.server.step(self.now, event);
        self.settle();
    }

    fn settle(&mut self) {
        loop {
            let mut events = Vec::new();
            for effect in self.server.settle(self.now) {
                match effect {
                    Effect::ToNode(node, message) => self.show_to_node(node, &message),
                    Effect::ToClient(_, message) => self.show_to_client(&message),
                    Effect::HangUpOnNode(_) => unreachable!("no node calls twice"),
                    Effect::Supply(..)
                    | Effect::ReadPiece { .. }
                    | Effect::StorePiece(..)
                    | Effect::Land(_)
                    | Effect::Survey(..)
                    | Effect::Mirror { .. } => {
                        unreachable!("no file travels")
                    }
                    Effect::Store(request) => events.extend(self.disk.perform(request).into_iter().map(Event::Store)),
                    Effect::Read { reader, folder, extents } => {
                        events.push(Event::Read(reader, self.disk.read(&folder, &extents)))
                    }
                }
            }
            events.extend(self.disk.commit().into_iter().map(Event::Store));
            if events.is_empty() {
                return self.server.check_invariants();
            }
            for event in events {
                self.server.step(self.now, event);
            }
        }
    }

    fn show_to_node(&mut self, node: LinkId, message: &ServerToCompute) {
        let numbers = |tasks: &[TaskId]| Vec::from_iter(tasks.iter().map(|task| task.0));
        let text = match message {
            ServerToCompute::Assign(assignment @ Assignment { attempt, tasks, .. }) => {
                self.assigned.insert(*attempt, assignment.task_ids());
                match &tasks[0].1 {
                    Payload::Input(_) => format!("Assign #{} {:?}", attempt.0, numbers(&assignment.task_ids())),
                    Payload::Runs(runs) => format!("Assign #{}, the reduce of runs {runs:?}", attempt.0),
                    Payload::Intermediate(names) => format!("Assign #{}, the reduce of files {names:?}", attempt.0),
                }
            }
            ServerToCompute::Cancel { attempt, .. } => format!("Cancel #{}", attempt.0),
            ServerToCompute::Input(attempt, bytes) => {
                format!("Input #{} {:?}", attempt.0, String::from_utf8_lossy(bytes))
            }
            ServerToCompute::Release(_) => "Release".into(),
            _ => return,
        };
        writeln!(self.transcript, "    → n{}      {text}", node.0).unwrap();
    }

    fn show_to_client(&mut self, message: &ServerToClient) {
        self.position.pass(message);
        let text = match message {
            ServerToClient::Accepted => "Accepted".into(),
            ServerToClient::Stopped(_) => "Stopped".into(),
            ServerToClient::Refused(why) => format!("Refused: {why}"),
            ServerToClient::Chunk(chunk) => format!("Chunk {:?}", String::from_utf8_lossy(&chunk.bytes)),
            ServerToClient::Failed(Failure { task, node, error, .. }) => {
                format!("Failed: {} on {node}, {error}", task.0)
            }
            ServerToClient::Ended(summary) => format!(
                "Ended: {}{}",
                summary.status.state,
                summary.error.as_ref().map(|why| format!(", {why}")).unwrap_or_default()
            ),
            _ => return,
        };
        writeln!(self.transcript, "    → client  {text}").unwrap();
    }
}

#[test]
fn output_comes_in_order_as_soon_as_it_can() {
    let transcript = r#"
        n1 joins
        n2 joins
        submit 3 commands
            → client  Accepted
            → n1      Assign #1 [0]
            → n2      Assign #2 [1]
        n2 finishes #2
            → n2      Assign #3 [2]
        n1 finishes #1
            → client  Chunk "0@n1 1@n2 "
        n2 finishes #3
            → n1      Release
            → n2      Release
            → client  Chunk "2@n2 "
            → client  Ended: done
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn under_load_balancing_a_rejected_task_moves_on_and_the_sort_is_given_a_file_for_each() {
    let transcript = r#"
        n1 joins
        n2 joins
        submit 2 texts
            → client  Accepted
            → n2      Assign #1 [0]
            → n2      Assign #2 [1]
        n2 rejects #1
            → n1      Assign #3 [0]
        n2 finishes #2
        n1 finishes #3
            → n2      Assign #4, the reduce of files [1, 2]
        n2 reads #4
            → n2      Input #4 "1@n2 0@n1 "
            → n2      Input #4 ""
        n2 finishes #4
            → n2      Release
            → n1      Release
            → client  Chunk "2@n2 "
            → client  Ended: done
    "#;
    check(PolicyName::LoadBalancing, transcript);
}

#[test]
fn a_stalled_task_is_backed_up_and_the_first_to_finish_wins() {
    let transcript = r#"
        n1 joins
        n2 joins
        submit 1 command --backups
            → client  Accepted
            → n1      Assign #1 [0]
        n1 stalls #1
            → n2      Assign #2 [0]
        n2 finishes #2
            → n1      Cancel #1
            → n1      Release
            → n2      Release
            → client  Chunk "0@n2 "
            → client  Ended: done
        n1 finishes #1
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn a_lost_nodes_command_waits_until_it_must_have_stopped() {
    let transcript = r#"
        n1 joins
        n2 joins
        submit 1 command
            → client  Accepted
            → n1      Assign #1 [0]
        n1 is lost
        6 s pass
        2 s pass
            → n2      Assign #2 [0]
        n2 finishes #2
            → n2      Release
            → client  Chunk "0@n2 "
            → client  Ended: done
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn a_restart_repeats_neither_a_finished_task_nor_its_output() {
    let transcript = r#"
        n1 joins
        submit 2 commands
            → client  Accepted
            → n1      Assign #1 [0]
        n1 finishes #1
            → n1      Assign #2 [1]
            → client  Chunk "0@n1 "
        the server restarts
        n1 joins
        8 s pass
            → n1      Assign #1 [1]
        n1 finishes #1
            → n1      Release
            → client  Chunk "1@n1 "
            → client  Ended: done
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn a_cancelled_job_goes_on_once_its_commands_have_stopped() {
    let transcript = r#"
        n1 joins
        submit 2 commands
            → client  Accepted
            → n1      Assign #1 [0]
        n1 finishes #1
            → n1      Assign #2 [1]
            → client  Chunk "0@n1 "
        cancel
            → n1      Cancel #2
            → n1      Release
            → client  Stopped
            → client  Ended: cancelled
        retry
            → client  Accepted
            → client  Chunk "0@n1 "
        n1 has stopped
        1 s pass
            → n1      Assign #3 [1]
        n1 finishes #3
            → n1      Release
            → client  Chunk "1@n1 "
            → client  Ended: done
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn a_resent_retry_runs_nothing_again() {
    let transcript = r#"
        n1 joins
        submit 1 command
            → client  Accepted
            → n1      Assign #1 [0]
        n1 fails #1
            → client  Failed: 0 on n1, exit status 1
            → n1      Release
            → client  Ended: failed
        n1 has stopped
        retry
            → client  Accepted
            → n1      Assign #2 [0]
        n1 fails #2
            → client  Failed: 0 on n1, exit status 1
            → n1      Release
            → client  Ended: failed
        n1 has stopped
        the retry is resent
            → client  Accepted
            → client  Failed: 0 on n1, exit status 1
            → client  Ended: failed
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn a_program_that_no_node_has_is_tried_once_on_each() {
    let transcript = r#"
        n1 joins
        n2 joins
        submit 1000 commands
            → client  Accepted
            → n1      Assign #1 [0]
            → n2      Assign #2 [1]
        n1 cannot start #1
        n2 cannot start #2
            → n1      Release
            → n2      Release
            → client  Ended: failed, no such program
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn a_hung_first_task_is_backed_up_and_again_if_the_backup_cannot_run() {
    let transcript = r#"
        n1 joins
        n2 joins
        n3 joins
        submit 1 command --backups
            → client  Accepted
            → n1      Assign #1 [0]
        3 s pass
            → n2      Assign #2 [0]
        n2 cannot open #2
            → n3      Assign #3 [0]
        n3 finishes #3
            → n1      Cancel #1
            → n1      Release
            → n2      Release
            → n3      Release
            → client  Chunk "0@n3 "
            → client  Ended: done
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn backups_leave_a_slow_reduce_alone() {
    let transcript = r#"
        n1 joins
        n2 joins
        submit 1 command --backups --reduce
            → client  Accepted
            → n1      Assign #1 [0]
        n1 finishes #1
            → n1      Assign #2, the reduce of files [1]
        600 s pass
    "#;
    check(PolicyName::Adaptive, transcript);
}

#[test]
fn a_node_that_was_set_aside_is_asked_again_when_it_is_the_last() {
    let transcript = r#"
        n1 joins
        n2 joins
        submit 3 commands
            → client  Accepted
            → n1      Assign #1 [0]
            → n2      Assign #2 [1]
        n1 cannot start #1
        n2 finishes #2
            → n2      Assign #3 [0]
        n2 is lost
            → n1      Assign #4 [2]
        n1 finishes #4
    "#;
    check(PolicyName::Adaptive, transcript);
}
