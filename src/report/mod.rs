//! What users read: tables, JSON, CSV and plots. Names and messages from users and peers stay text
//! in all of them.

mod bars;
pub mod columns;
pub mod evaluation;
mod json;
pub mod plot;
pub mod ranking;
pub mod ring;
pub mod status;
pub mod tasks;
pub mod timeline;
pub mod units;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Jsonl,
}
