//! The server: takes jobs from clients, has nodes run their tasks, and hands the results on.
//!
//! ```text
//! client ──inputs──▶ server ──assignment──▶ node ──chunks──▶ store ──chunks──▶ client
//!                       ▲                                      │
//!                       └──────── the reduce stage's input ◀───┘
//! ```
//!
//! # The life of a task
//!
//! A job is one or two *stages*: the maps, and then perhaps a reduce. A task turns a payload into bytes,
//! and nothing here knows how. All that the scheduler sees of the work is its size and its
//! [`Rules`](crate::messages::mapreduce::Rules).
//!
//! **It is born in the journal.** A job is a list of entries, and the server believes an entry only when
//! the store echoes it back. So `results` is always what a restart would rebuild, and starting, resuming
//! and retrying are one path: apply the entries, and queue the tasks that are still open.
//!
//! **It waits in a queue.** Jobs take `turns`, the one with the fewest threads first. The `policy` then
//! chooses a node, and how many tasks go together.
//!
//! **It is attempted.** An *attempt* is one node's try. The node may reject it, hand it back, stall it,
//! fail at it, be unable to do it, or vanish. Each of these only adds to the task's `history`, and one
//! function, `History::need`, then says what the task needs next: nothing, a node, a backup, a pause, or
//! to be given up. No event has a remedy of its own, so no order of events can strand a task.
//!
//! **It is decided.** An attempt's bytes flow into the store as they are made (`job_store`). The first attempt
//! to finish wins, and the others are cancelled. A late report names an attempt that no longer has the
//! task, and is dropped. That is why a task may *run* twice, but has exactly one result. Files that the winner
//! has returned are [landed](crate::files) before the result is noted.
//!
//! **It is delivered.** Once the journal has the result, a `follower` reads it back for each client, in
//! order and at the client's pace. The reduce stage reads the same bytes the same way (`feed`). Both check
//! them, and a task whose bytes were damaged on disk is open again.
//!
//! **A reduce task is a task like any other.** With `--by-key` there are several, and the `reduction` gives each a
//! range of the keys. What one reads, like a piece that a node cannot see, comes through its attempt's `intake`.
//!
//! # Who is to blame
//!
//! A task that a node was *unable* to do may be a bad file or a bad node. It goes to other nodes, and is
//! given up when every node has been unable, or three that have completed other tasks. A node is blamed
//! only when another completes the same task, so a bad file cannot get a good node set aside (`job_nodes`).
//!
//! # What it does not promise
//!
//! A node that is frozen, and not dead, can go on with a command after we have started it elsewhere. A
//! crash forgets the results of its last few milliseconds, and their tasks run again. All bytes pass
//! through this one process.

mod assigning;
mod attempts;
mod clients;
mod cluster;
mod effect;
mod ended;
mod feed;
mod follower;
mod halt;
mod history;
mod intake;
mod job;
mod job_nodes;
mod job_store;
mod jobs;
mod machine;
mod map_record;
mod mistakes;
mod nodes;
mod policy;
mod portion;
mod queue;
mod rate;
mod reduction;
mod refusal;
mod remains;
mod results;
mod scheduler;
mod source;
mod stage;
mod status;
mod stopping;
mod tallies;
mod task_table;
mod traces;
mod turns;
mod watch;

pub use effect::{Effect, Event, Newcomers, Reader};
pub use ended::Retention;
pub use jobs::Options;
pub use machine::Server;
pub use policy::PolicyName;
