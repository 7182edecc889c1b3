//! What one task fills its command line with.
//!
//! A task's *arguments* are its values with NUL between them, which no value can hold. They make one row,
//! or with `--batch` several, and a row has a value for each of the job's columns.

use serde::{Deserialize, Serialize};

use crate::work::path::BytePath;

/// What the values in a row are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Columns {
    /// One file, from `PATH...`.
    #[default]
    Files,
    /// One from each of this many lists.
    Lists(usize),
    /// A table's.
    Named(Vec<String>),
}

impl Columns {
    pub fn width(&self) -> usize {
        match self {
            Self::Files => 1,
            Self::Lists(count) => (*count).max(1),
            Self::Named(names) => names.len().max(1),
        }
    }
}

pub fn values_of(arguments: &BytePath) -> impl Iterator<Item = &[u8]> + Clone {
    arguments.as_bytes().split(|&byte| byte == 0)
}

/// What a node has set aside for a task while it runs.
#[derive(Clone, Debug, Default)]
pub struct Seat {
    /// From 1. No other task that is running there has the same.
    pub slot: usize,
    pub gpus: Vec<String>,
    /// In bytes.
    pub sort_memory: usize,
}

pub struct Call<'a> {
    pub values: Vec<&'a [u8]>,
    pub columns: &'a Columns,
    /// From 1.
    pub number: u32,
    pub slot: usize,
}

impl<'a> Call<'a> {
    pub fn new(arguments: &'a BytePath, columns: &'a Columns, number: u32, slot: usize) -> Self {
        Self { values: values_of(arguments).collect(), columns, number, slot }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[&'a [u8]]> + Clone {
        self.values.chunks(self.columns.width())
    }
}
