//! Brings a job's files to machines that cannot see them, and brings back what its tasks write there.
//!
//! ```text
//!             upload            sender             receiver
//! submitter ──────────▶ server ────────▶ session ──────────▶ a node's sandbox
//!           ◀──────────        ◀──────────────────────────── (both in `execute`)
//!             collect           returns, after the attempt has won
//! ```
//!
//! **Nobody is told what is shared.** A job carries its directory's `origin`, and each input its fingerprint.
//! A process that finds the same works in place, and otherwise asks for a copy. A doubt costs a copy, and never
//! a wrong file.
//!
//! **A node names tasks, not files.** The server works out what each `needs`, from the job's own line. An
//! input is sent as it is. A file that many tasks may need is named by its digest, and sent only if the node
//! lacks that content.
//!
//! **What comes back is a task's third stream,** beside its output and errors. It waits in the store, and goes if its
//! attempt loses. The winner's files make their `landing` before the journal hears that the task is done.
//!
//! **A server that cannot see the directory has a `mirror`** of the part that the job needs, and treats that as the
//! directory. The client uploads into it, and at the end lands what has changed there, by the same rules.
//!
//! Everything here blocks, so no async thread calls it.

mod draft;
pub mod fragments;
pub mod landing;
pub mod mirror;
pub mod needs;
pub mod origin;
pub mod pieces;
pub mod returns;
pub mod sender;
pub mod upload;
pub mod view;
