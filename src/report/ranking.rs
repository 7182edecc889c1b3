//! A ranking, as a table, JSON, JSON Lines or CSV. Records stream through, so a million cost no memory.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::Duration;

use bstr::ByteSlice;
use serde::Serialize;

use super::Format;
use super::json::write_json;
use crate::messages::mapreduce::{Failure, NodeTally};
use crate::work::cells::{is_formula, write_cell, write_inert};
use crate::work::path::{BytePath, Printable};
use crate::work::sentiment::{Amount, Record, Sentiment, Word, in_a_line};

/// What JSON says of the job that made a ranking.
pub struct JobFacts<'a> {
    pub nodes: &'a [NodeTally],
    pub output: &'a BytePath,
    pub elapsed: Duration,
}

/// What was found in the records that have been written.
#[derive(Default)]
pub struct Written {
    /// The files that had bytes which did not decode: how many, and the first few.
    pub undecodable: usize,
    pub examples: Vec<BytePath>,
    /// Whether there are columns for `neutral`, and for `words`.
    extras: [bool; 2],
}

/// Begins a ranking with the scored `records`, which are in order. `finish` writes the rest.
pub fn begin(
    to: &mut dyn Write,
    format: Format,
    records: impl Iterator<Item = io::Result<Record>>,
) -> io::Result<Written> {
    let scored = |record: Record| record.sentiment().ok().map(Cow::into_owned).map(|it| (record.path, it));
    let (mut written, mut scored) =
        (Written::default(), records.filter_map(|it| it.map(scored).transpose()).peekable());
    if let Some(Ok((_, first))) = scored.peek() {
        written.extras = [first.neutral.is_some(), first.words.is_some()];
    }
    let extras = written.extras;
    let scored = scored.inspect(|scored| {
        if let Ok((path, Sentiment { undecodable: true, .. })) = scored {
            written.undecodable += 1;
            if written.undecodable <= 10 {
                written.examples.push(path.clone());
            }
        }
    });
    match format {
        Format::Table => begin_table(to, extras, scored),
        Format::Json | Format::Jsonl => begin_objects(to, format, scored),
        Format::Csv => begin_csv(to, extras, scored),
    }?;
    Ok(written)
}

pub fn finish(
    to: &mut dyn Write,
    format: Format,
    written: &Written,
    failures: &[Failure],
    job: Option<&JobFacts>,
) -> io::Result<()> {
    match format {
        Format::Table => finish_table(to, written.extras, failures),
        Format::Json => finish_object(to, failures, job),
        Format::Jsonl => write_failures(to, format, failures),
        Format::Csv => finish_csv(to, written.extras, failures),
    }
}

type Scored = io::Result<(BytePath, Sentiment)>;

fn begin_table(
    to: &mut dyn Write,
    [has_neutral, _]: [bool; 2],
    scored: impl Iterator<Item = Scored>,
) -> io::Result<()> {
    writeln!(to, "   rank    score   positive   negative{}  file", if has_neutral { "    neutral" } else { "" })?;
    let (mut line, mut shown) = (String::new(), (None, "-".to_owned()));
    for (rank, scored) in (1..).zip(scored) {
        let (path, Sentiment { positive, negative, neutral, score, words, .. }) = scored?;
        if shown.0 != score {
            shown = (score, score.map_or("-".into(), |score| format!("{score:.4}")));
        }
        line.clear();
        add_column(&mut line, 7, itoa::Buffer::new().format::<u64>(rank));
        add_column(&mut line, 8, &shown.1);
        for amount in [positive, negative] {
            Amount(amount).with_text(|text| add_column(&mut line, 10, text));
        }
        if has_neutral {
            add_column(&mut line, 10, &neutral.map(|it| it.to_string()).unwrap_or_default());
        }
        line.push(' ');
        path.write(&mut line).map_err(io::Error::other)?;
        if let Some(words) = words.filter(|words| !words.is_empty()) {
            write!(line, "  ({})", Printable(&in_a_line(&words))).map_err(io::Error::other)?;
        }
        line.push('\n');
        to.write_all(line.as_bytes())?;
    }
    Ok(())
}

/// To the right of its width, and with a space after it. `write!` pads a character at a time, which is slow.
fn add_column(line: &mut String, width: usize, text: &str) {
    line.extend([&"          "[..width.saturating_sub(text.len())], text, " "]);
}

fn finish_table(to: &mut dyn Write, [has_neutral, _]: [bool; 2], failures: &[Failure]) -> io::Result<()> {
    let neutral = if has_neutral { "          -" } else { "" };
    for Failure { path, error, .. } in failures {
        writeln!(to, "      -   failed          -          -{neutral}  {path} ({})", Printable(error))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct JsonFile<'a> {
    path: Cow<'a, str>,
    /// Tells apart names that are not UTF-8, which JSON cannot hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    path_escaped: Option<String>,
    #[serde(flatten)]
    result: JsonResult<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum JsonResult<'a> {
    Scored {
        positive: Amount,
        negative: Amount,
        #[serde(skip_serializing_if = "Option::is_none")]
        neutral: Option<f64>,
        score: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        words: Option<Vec<Word>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        undecodable: bool,
    },
    Failed {
        error: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        node: &'a str,
    },
}

fn write_file(to: &mut dyn Write, format: Format, index: usize, path: &BytePath, result: JsonResult) -> io::Result<()> {
    let text = path.as_bytes().to_str_lossy();
    let (before, after) = match (format, index) {
        (Format::Jsonl, _) => ("", "\n"),
        (_, 0) => ("\n  ", ""),
        _ => (",\n  ", ""),
    };
    to.write_all(before.as_bytes())?;
    write_json(
        to,
        &JsonFile { path_escaped: matches!(text, Cow::Owned(_)).then(|| path.to_string()), path: text, result },
    )?;
    to.write_all(after.as_bytes())
}

fn begin_objects(to: &mut dyn Write, format: Format, scored: impl Iterator<Item = Scored>) -> io::Result<()> {
    if format == Format::Json {
        write!(to, "{{\"files\": [")?;
    }
    for (index, scored) in scored.enumerate() {
        let (path, Sentiment { positive, negative, neutral, score, words, undecodable }) = scored?;
        let (positive, negative) = (Amount(positive), Amount(negative));
        write_file(
            to,
            format,
            index,
            &path,
            JsonResult::Scored { positive, negative, neutral, score, words, undecodable },
        )?;
    }
    Ok(())
}

fn write_failures(to: &mut dyn Write, format: Format, failures: &[Failure]) -> io::Result<()> {
    for (index, Failure { path, node, error, .. }) in failures.iter().enumerate() {
        write_file(to, format, index, path, JsonResult::Failed { error, node })?;
    }
    Ok(())
}

fn finish_object(to: &mut dyn Write, failures: &[Failure], job: Option<&JobFacts>) -> io::Result<()> {
    write!(to, "],\n \"failed\": [")?;
    write_failures(to, Format::Json, failures)?;
    write!(to, "]")?;
    if let Some(JobFacts { nodes, output, elapsed }) = job {
        write!(to, ",\n \"nodes\": ")?;
        write_json(to, nodes)?;
        write!(to, ",\n \"output\": ")?;
        write_json(to, &output.as_bytes().to_str_lossy())?;
        write!(to, ",\n \"elapsed_seconds\": {:.6}", elapsed.as_secs_f64())?;
    }
    writeln!(to, "}}")
}

fn begin_csv(
    to: &mut dyn Write,
    [has_neutral, has_words]: [bool; 2],
    scored: impl Iterator<Item = Scored>,
) -> io::Result<()> {
    let (mut line, [neutral, words]) =
        (Vec::new(), [(has_neutral, "neutral,"), (has_words, "words,")].map(|(has, name)| if has { name } else { "" }));
    writeln!(to, "path,positive,negative,score,{neutral}{words}error")?;
    for scored in scored {
        let (path, Sentiment { positive, negative, neutral, score, words, .. }) = scored?;
        write_path(&mut line, &path);
        write!(line, ",{},{},", Amount(positive), Amount(negative))?;
        for number in [score, neutral].into_iter().take(1 + usize::from(has_neutral)) {
            number.map_or(Ok(()), |number| write!(line, "{number}"))?;
            line.push(b',');
        }
        if has_words {
            write_inert(&mut line, Printable(&in_a_line(&words.unwrap_or_default())).to_string().as_bytes());
            line.push(b',');
        }
        line.push(b'\n');
        to.write_all(&line)?;
        line.clear();
    }
    Ok(())
}

fn finish_csv(to: &mut dyn Write, extras: [bool; 2], failures: &[Failure]) -> io::Result<()> {
    let mut line = Vec::new();
    for Failure { path, error, .. } in failures {
        write_path(&mut line, path);
        line.resize(line.len() + 4 + extras.iter().filter(|&&has| has).count(), b',');
        write_inert(&mut line, Printable(error).to_string().as_bytes());
        line.push(b'\n');
    }
    to.write_all(&line)
}

/// A path that a spreadsheet would take for a formula is relative, so with `./` it is the same path.
fn write_path(line: &mut Vec<u8>, path: &BytePath) {
    let path = path.to_string().into_bytes();
    write_cell(line, if is_formula(&path) { "./" } else { "" }, &path);
}
