//! Format 2: how a job's work looks on disk. The rules in `format` hold here too.

use std::num::NonZeroU16;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::work::command::{self, ByKey, Commands, Reducers, Shell};
use crate::work::path::BytePath;
use crate::work::rows::{self, RowJob, TableShape};
use crate::work::sentiment::{self, TextEncoding, WeightedList, WordList, WordRule};
use crate::work::{self, piece};

/// Format 1 has this too, without a shell or a manner.
#[derive(Serialize, Deserialize)]
pub enum Work {
    Sentiment(Analysis),
    Rows {
        analysis: Analysis,
        column: Option<String>,
        keep: Vec<String>,
        shape: Shape,
    },
    Command {
        map: String,
        reduce: Option<String>,
        timeout: Option<Duration>,
        ok_exit: Vec<u8>,
        shell: Option<String>,
        manner: Option<Box<Manner>>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Manner {
    /// Nothing for files.
    columns: Option<Columns>,
    marker: Option<String>,
    is_batched: bool,
    creates: Vec<String>,
    send: Vec<BytePath>,
    environment: Vec<(String, BytePath)>,
    threads: Option<u32>,
    tags: bool,
    is_split: bool,
    /// The number of reducers, unless that is automatic, and the combiner.
    by_key: Option<(Option<NonZeroU16>, Option<String>)>,
}

#[derive(Serialize, Deserialize)]
enum Columns {
    Lists(usize),
    Named(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub enum Rule {
    Letters,
    Hyphenated,
}

impl From<work::Work> for Work {
    fn from(work: work::Work) -> Self {
        match work {
            work::Work::Sentiment(analysis) => Self::Sentiment(analysis.into()),
            work::Work::Rows(job) => Self::Rows {
                analysis: job.analysis.into(),
                column: job.column,
                keep: job.keep,
                shape: job.shape.into(),
            },
            work::Work::Command(commands) => {
                let Commands {
                    map,
                    reduce,
                    timeout,
                    ok_exit,
                    shell,
                    columns,
                    marker,
                    is_batched,
                    creates,
                    send,
                    environment,
                    threads,
                    tags,
                    is_split,
                    by_key,
                } = *commands;
                let columns = match columns {
                    command::Columns::Files => None,
                    command::Columns::Lists(count) => Some(Columns::Lists(count)),
                    command::Columns::Named(names) => Some(Columns::Named(names)),
                };
                let by_key = by_key.map(|ByKey { reducers, combine }| match reducers {
                    Reducers::Count(count) => (Some(count), combine),
                    Reducers::Auto => (None, combine),
                });
                let manner = Some(
                    Manner { columns, marker, is_batched, creates, send, environment, threads, tags, is_split, by_key }
                        .into(),
                );
                Self::Command { map, reduce, timeout, ok_exit, shell: Some(shell.0), manner }
            }
        }
    }
}

impl From<Work> for work::Work {
    fn from(work: Work) -> Self {
        match work {
            Work::Sentiment(analysis) => Self::Sentiment(analysis.into()),
            Work::Rows { analysis, column, keep, shape } => {
                Self::Rows(RowJob { analysis: analysis.into(), column, keep, shape: shape.into() }.into())
            }
            Work::Command { map, reduce, timeout, ok_exit, shell, manner } => {
                let Manner { columns, marker, is_batched, creates, send, environment, threads, tags, is_split, by_key } =
                    *manner.unwrap_or_default();
                let columns = match columns {
                    None => command::Columns::Files,
                    Some(Columns::Lists(count)) => command::Columns::Lists(count),
                    Some(Columns::Named(names)) => command::Columns::Named(names),
                };
                let by_key = by_key
                    .map(|(count, combine)| ByKey { reducers: count.map_or(Reducers::Auto, Reducers::Count), combine });
                let shell = shell.map(Shell).unwrap_or_default();
                Self::Command(Box::new(Commands {
                    map,
                    reduce,
                    timeout,
                    ok_exit,
                    shell,
                    columns,
                    marker,
                    is_batched,
                    creates,
                    send,
                    environment,
                    threads,
                    tags,
                    is_split,
                    by_key,
                }))
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Analysis {
    rule: Rule,
    encoding: TextEncoding,
    positive: Option<String>,
    negative: Option<String>,
    /// Nothing for a count.
    method: Option<Method>,
    #[serde(default)]
    explain: u8,
}

#[derive(Serialize, Deserialize)]
enum Method {
    /// In billionths.
    Weights(Vec<(String, i64)>),
    Vader,
}

impl From<sentiment::Analysis> for Analysis {
    fn from(sentiment::Analysis { rule, encoding, positive, negative, method, explain }: sentiment::Analysis) -> Self {
        let rule = match rule {
            WordRule::Letters => Rule::Letters,
            WordRule::Hyphenated => Rule::Hyphenated,
        };
        let method = match method {
            sentiment::Method::Count => None,
            sentiment::Method::Weights(list) => Some(Method::Weights(list.0)),
            sentiment::Method::Vader => Some(Method::Vader),
        };
        Self {
            rule,
            encoding,
            positive: positive.map(|list| list.0),
            negative: negative.map(|list| list.0),
            method,
            explain,
        }
    }
}

impl From<Analysis> for sentiment::Analysis {
    fn from(Analysis { rule, encoding, positive, negative, method, explain }: Analysis) -> Self {
        let rule = match rule {
            Rule::Letters => WordRule::Letters,
            Rule::Hyphenated => WordRule::Hyphenated,
        };
        let method = match method {
            None => sentiment::Method::Count,
            Some(Method::Weights(list)) => sentiment::Method::Weights(WeightedList(list)),
            Some(Method::Vader) => sentiment::Method::Vader,
        };
        Self { rule, encoding, positive: positive.map(WordList), negative: negative.map(WordList), method, explain }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Shape {
    /// The names, the header, the delimiter, and whether lines end with CRLF.
    Table(Vec<String>, BytePath, u8, bool),
    JsonLines,
    JsonArray,
}

impl From<rows::Shape> for Shape {
    fn from(shape: rows::Shape) -> Self {
        match shape {
            rows::Shape::Table(table) => Self::Table(table.names, table.header, table.delimiter, table.has_crlf),
            rows::Shape::JsonLines => Self::JsonLines,
            rows::Shape::JsonArray => Self::JsonArray,
        }
    }
}

impl From<Shape> for rows::Shape {
    fn from(shape: Shape) -> Self {
        match shape {
            Shape::Table(names, header, delimiter, has_crlf) => {
                Self::Table(TableShape { names, header, delimiter, has_crlf })
            }
            Shape::JsonLines => Self::JsonLines,
            Shape::JsonArray => Self::JsonArray,
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Form {
    Table(Option<u8>),
    JsonLines,
    JsonValues,
    Lines,
}

impl From<piece::Form> for Form {
    fn from(form: piece::Form) -> Self {
        match form {
            piece::Form::Table(delimiter) => Self::Table(delimiter),
            piece::Form::JsonLines => Self::JsonLines,
            piece::Form::JsonValues => Self::JsonValues,
            piece::Form::Lines => Self::Lines,
        }
    }
}

impl From<Form> for piece::Form {
    fn from(form: Form) -> Self {
        match form {
            Form::Table(delimiter) => Self::Table(delimiter),
            Form::JsonLines => Self::JsonLines,
            Form::JsonValues => Self::JsonValues,
            Form::Lines => Self::Lines,
        }
    }
}
