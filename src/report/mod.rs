//! What users read: tables, JSON, CSV and plots. Names and messages from users and peers stay text
//! in all of them.

pub mod bars;
pub mod evaluation;
pub mod ranking;
pub mod ring;
pub mod status;
pub mod timeline;

use std::io::{self, Write};

use serde::Serialize;

use crate::work::path::steers_display;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

/// Writes rows in aligned columns. `numeric` says which are set to the right.
fn write_columns<const N: usize>(
    to: &mut dyn Write,
    header: [&str; N],
    numeric: std::ops::Range<usize>,
    rows: &[[String; N]],
) -> io::Result<()> {
    let header = [header.map(String::from)];
    let rows = || header.iter().chain(rows);
    let widths: [usize; N] =
        std::array::from_fn(|column| rows().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in rows() {
        let pad = |(column, (cell, width)): (usize, (&String, usize))| match numeric.contains(&column) {
            true => format!("{cell:>width$}"),
            false => format!("{cell:<width$}"),
        };
        writeln!(to, "{}", Vec::from_iter(row.iter().zip(widths).enumerate().map(pad)).join("  ").trim_end())?;
    }
    Ok(())
}

/// Writes JSON on one line. It also escapes the characters that JSON allows but a terminal obeys.
fn write_json(to: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    struct TerminalSafe;

    impl serde_json::ser::Formatter for TerminalSafe {
        fn write_string_fragment<W: ?Sized + Write>(&mut self, to: &mut W, text: &str) -> io::Result<()> {
            let mut written = 0;
            for (at, found) in text.match_indices(|character| character > '~' && steers_display(character)) {
                to.write_all(&text.as_bytes()[written..at])?;
                found.encode_utf16().try_for_each(|unit| write!(to, "\\u{unit:04x}"))?;
                written = at + found.len();
            }
            to.write_all(&text.as_bytes()[written..])
        }
    }

    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(to, TerminalSafe))?)
}
