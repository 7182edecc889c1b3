//! The options that say how to score texts, and which.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

use super::common::usage;
use crate::report::Format;
use crate::sources::opening::{RowFormat, RowOptions};
use crate::work::path::{Printable, shown};
use crate::work::sentiment::{
    Analysis, ListError, Method, Omitted, TextEncoding, Unusable, WeightedList, WordList, WordRule,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum MethodName {
    /// The balance of positive and negative words, or of their weights
    Count,
    /// VADER's rules and lexicon, for posts and other short English texts
    Vader,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sentiment")]
pub struct SentimentOptions {
    /// Score this column of each row of CSV, TSV or JSON, and print the rows with their scores; a.b reaches inside
    #[arg(long, value_name = "NAME", group = "rows", value_parser = NonEmptyStringValueParser::new())]
    column: Option<String>,
    /// Score each line of the texts, likewise
    #[arg(long, group = "rows")]
    lines: bool,
    /// Only these columns pass
    #[arg(long, value_name = "A,B", requires = "rows", value_delimiter = ',')]
    keep: Vec<String>,
    /// What makes the score [default: count]
    #[arg(long)]
    method: Option<MethodName>,
    /// Words and phrases with weights, as in AFINN, in place of the built-in lists
    #[arg(long, value_name = "FILE", conflicts_with_all = ["positive", "negative"])]
    lexicon: Option<PathBuf>,
    /// Also give the N entries that weighed most
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    explain: u8,
    /// What a word is [default: letters]
    #[arg(long, value_name = "RULE")]
    words: Option<WordRule>,
    /// The encoding of texts without a byte order mark, such as latin1 [default: utf-8]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<TextEncoding>,
    /// Positive words, one a line, in place of the built-in ones
    #[arg(long, value_name = "FILE")]
    positive: Option<PathBuf>,
    /// Negative words, likewise
    #[arg(long, value_name = "FILE")]
    negative: Option<PathBuf>,
}

impl SentimentOptions {
    pub fn lists(&self) -> impl Iterator<Item = &Path> {
        self.positive.iter().chain(&self.negative).chain(&self.lexicon).map(PathBuf::as_path)
    }

    pub fn has_rows(&self) -> bool {
        self.column.is_some() || self.lines
    }

    pub fn rows(&self, format: Option<Format>) -> Result<RowOptions> {
        let format = format.map(|format| match format {
            Format::Table => Err(usage("rows are printed in their own format, or with --format csv, jsonl or json")),
            Format::Csv => Ok(RowFormat::Csv),
            Format::Jsonl => Ok(RowFormat::JsonLines),
            Format::Json => Ok(RowFormat::JsonArray),
        });
        let keep = self.keep.iter().map(|name| name.trim().into()).collect();
        Ok(RowOptions { column: self.column.clone(), keep, format: format.transpose()? })
    }

    pub fn analysis(&self) -> Result<Analysis> {
        let (rule, is_vader) = (self.words.unwrap_or_default(), self.method == Some(MethodName::Vader));
        if is_vader && (self.words.is_some() || self.lists().next().is_some()) {
            return Err(usage(
                "--method vader has its own words, so it takes no --lexicon, --positive, --negative or --words",
            ));
        }
        let method = match &self.lexicon {
            Some(path) => Method::Weights(read_lexicon(path, rule)?),
            None if is_vader => Method::Vader,
            None => Method::Count,
        };
        let [positive, negative] =
            [&self.positive, &self.negative].map(|path| path.as_ref().map(|path| read_list(path, rule)).transpose());
        let (encoding, explain) = (self.encoding.unwrap_or_default(), self.explain);
        Ok(Analysis { rule, encoding, positive: positive?, negative: negative?, method, explain })
    }
}

fn read_list(path: &Path, rule: WordRule) -> Result<WordList> {
    let read = File::open(path).map_err(Into::into).and_then(|file| WordList::read(file, rule));
    let (list, unusable) = read.map_err(|error| usage(format!("cannot use the word list {}: {error}", shown(path))))?;
    if let Some(unusable) = unusable {
        tracing::warn!("in the word list {}, {unusable}; such entries are ignored", shown(path));
    }
    Ok(list)
}

fn read_lexicon(path: &Path, rule: WordRule) -> Result<WeightedList> {
    let read =
        File::open(path).map_err(|error| ListError::from(error).into()).and_then(|file| WeightedList::read(file, rule));
    let (list, Omitted { unusable, overruled, skipped }) =
        read.map_err(|error| usage(format!("cannot use the lexicon {}: {error}", shown(path))))?;
    let warnings = [
        (unusable, "are not words or phrases, and are ignored"),
        (overruled, "come again with another weight, and the last stands"),
        (skipped, "at the top have no weight, and are taken for a header"),
    ];
    for (entries, what) in warnings {
        if let Some(Unusable { count, example }) = entries {
            tracing::warn!(
                "in the lexicon {}, some entries {what}: {count}, such as \"{}\"",
                shown(path),
                Printable(&example)
            );
        }
    }
    Ok(list)
}
