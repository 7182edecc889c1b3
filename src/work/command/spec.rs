//! A job's commands, as they are submitted.

use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call::Columns;
use super::placeholder::Marks;
use super::shell::Shell;
use crate::work::path::BytePath;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commands {
    pub map: String,
    pub reduce: Option<String>,
    /// For each run of the map command.
    pub timeout: Option<Duration>,
    /// Exit statuses of the map command, besides 0, that mean success.
    pub ok_exit: Vec<u8>,
    /// For a line that needs one.
    pub shell: Shell,
    pub columns: Columns,
    /// What stands for `{}`, if the user has chosen something else.
    pub marker: Option<String>,
    /// Whether a task may have several rows.
    pub is_batched: bool,
    /// Patterns for the files that each task writes.
    pub creates: Vec<String>,
    /// Files and folders that every task needs, besides those that its line names.
    pub send: Vec<BytePath>,
    /// Names and values. The values may be secrets.
    pub environment: Vec<(String, BytePath)>,
    /// How many threads to tell a command to use.
    pub threads: Option<u32>,
    /// Whether each line of output starts with its task's values.
    pub tags: bool,
    /// Whether each task is a piece of a file.
    pub is_split: bool,
    pub by_key: Option<ByKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByKey {
    pub reducers: Reducers,
    pub combine: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reducers {
    Count(NonZeroU16),
    /// One for each thread.
    Auto,
}

impl Reducers {
    pub const ONE: Self = Self::Count(NonZeroU16::MIN);
    pub const MOST: usize = 4096;
}

impl FromStr for Reducers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = text.parse().ok().filter(|count: &NonZeroU16| usize::from(count.get()) <= Self::MOST);
        let auto = (text == "auto").then_some(Self::Auto);
        count.map(Self::Count).or(auto).ok_or_else(|| format!("expected a number from 1 to {}, or auto", Self::MOST))
    }
}

impl Commands {
    pub(super) fn marks(&self) -> Marks<'_> {
        Marks { columns: &self.columns, marker: self.marker.as_deref() }
    }

    /// What looks like a column's placeholder, and will pass on as text.
    pub fn stray_name(&self) -> Option<&str> {
        [&self.map].into_iter().chain(&self.creates).find_map(|text| self.marks().stray(text))
    }

    /// With `to` wherever a path in them starts with `from`. `to` must need no quotes.
    pub fn moved(&self, from: &str, to: &str) -> Self {
        let is_edge = |next: Option<char>| next.is_none_or(|it| it.is_whitespace() || "'\"`=:;&|<>()".contains(it));
        let rewrite = |text: &String| {
            let mut text = text.clone();
            for at in Vec::from_iter(text.rmatch_indices(from).map(|(at, _)| at)) {
                let after = text[at + from.len()..].chars().next();
                if is_edge(text[..at].chars().next_back()) && (after == Some('/') || is_edge(after)) {
                    text.replace_range(at..at + from.len(), to);
                }
            }
            text
        };
        let (map, reduce) = (rewrite(&self.map), self.reduce.as_ref().map(rewrite));
        let by_key = self.by_key.as_ref().map(|it| ByKey { combine: it.combine.as_ref().map(rewrite), ..*it });
        Self { map, reduce, by_key, creates: self.creates.iter().map(rewrite).collect(), ..self.clone() }
    }

    pub fn combine(&self) -> Option<&str> {
        self.by_key.as_ref()?.combine.as_deref()
    }

    /// Whether each task is one file, or a piece of one.
    pub fn is_of_files(&self) -> bool {
        self.columns == Columns::Files && !self.is_batched
    }
}
