//! Users' own map and reduce commands.

mod call;
mod claim;
mod map_line;
mod placeholder;
mod program;
mod quote;
mod runner;
mod shell;
mod spec;
mod tag;

pub use call::{Call, Columns, Seat, values_of};
pub use claim::{end_claim, is_whole};
pub use map_line::{MapLine, Unrunnable, check_filter, filter_mentions};
pub use quote::quoted;
pub use runner::{CommandRunner, Ran, Stdin, Task};
pub use shell::{BatchCost, Mention, Redirection, Shell};
pub use spec::{ByKey, Commands, Reducers};
