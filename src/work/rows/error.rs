//! Why rows cannot be scored. Each message goes on from the words that say which row, or which header.

use std::fmt;

use crate::work::cells::OpenQuote;
use crate::work::path::Printable;

const NAMES_SHOWN: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub struct Names(pub Vec<String>);

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (place, name) in self.0.iter().enumerate().take(NAMES_SHOWN) {
            let name = &name[..name.floor_char_boundary(60)];
            write!(f, "{}\"{}\"", if place == 0 { "" } else { ", " }, Printable(name))?;
        }
        match self.0.len() {
            0 => f.write_str("none"),
            count if count > NAMES_SHOWN => write!(f, " and {} more", count - NAMES_SHOWN),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RowError {
    #[error(transparent)]
    Quote(#[from] OpenQuote),
    #[error("has {0} cells, and the header has {count}: {1}", count = .1.0.len())]
    Ragged(usize, Names),
    #[error("has no column \"{0}\"; the columns are {1}")]
    Missing(String, Names),
    #[error("has the column \"{0}\" twice; the columns are {1}")]
    Doubled(String, Names),
    #[error("has a column \"{0}\" already; name the columns that should pass with --keep")]
    Taken(String),
    #[error(
        "has the columns {0}, and the result has {1}; name those that should pass with --keep, or give --format jsonl"
    )]
    OtherColumns(Names, Names),
    #[error("is not a JSON object: {0}")]
    NotAnObject(String),
    #[error("has something other than text in \"{0}\"; a.b reaches inside an object")]
    NotText(String),
    #[error("has bytes that are not UTF-8, which JSON cannot hold; give its --encoding, such as latin1")]
    NotUtf8,
}
