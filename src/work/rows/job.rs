//! A job of rows, as it is submitted.

use serde::{Deserialize, Serialize};

use crate::work::path::BytePath;
use crate::work::sentiment::{Analysis, Method};

/// A piece is held in memory, with the row that ends it.
pub const LONGEST_ROW: u64 = 8 << 20;
pub const LINE_COLUMNS: [&str; 3] = ["path", "line", "text"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowJob {
    pub analysis: Analysis,
    /// Nothing for the lines of a text.
    pub column: Option<String>,
    /// None for all.
    pub keep: Vec<String>,
    pub shape: Shape,
}

/// What the result looks like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Table(TableShape),
    JsonLines,
    /// Tasks write lines, and whoever delivers them adds the brackets and commas.
    JsonArray,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableShape {
    /// Of the columns that pass.
    pub names: Vec<String>,
    /// The same as they are to be written, each with a delimiter after it.
    pub header: BytePath,
    pub delimiter: u8,
    pub has_crlf: bool,
}

impl RowJob {
    /// The columns that it adds.
    pub fn added(&self) -> Vec<&'static str> {
        let mut names = vec!["sentiment_positive", "sentiment_negative", "sentiment_score"];
        if self.analysis.method == Method::Vader {
            names.push("sentiment_neutral");
        }
        if self.analysis.explain > 0 {
            names.push("sentiment_words");
        }
        names
    }
}
