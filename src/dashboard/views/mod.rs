//! The page's views, as HTML. They only draw: their facts are given to them.
//!
//! An element with an `id` keeps its place in the page from one look to the next, and with it the keyboard's focus.

mod cluster;
mod job;
mod parts;
mod policies;
mod ranking;
mod ring;
mod ring_picture;
mod shell;
mod task;

pub use cluster::cluster;
pub use job::{Controls, job, loading, timeline};
pub use parts::{canvas, sentence};
pub use policies::{policies, policy};
pub use ranking::ranking;
pub use ring::ring;
pub use shell::{framed, refusal, shell};
pub use task::task;
