//! `config`: every setting, its value and its source, in a form that is itself a settings file.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::settings::Settings;
use crate::settings::keys::ALL;

pub fn run(settings: &Settings) -> Result<ExitCode> {
    let mut out = io::stdout().lock();
    for &setting in ALL {
        let name = setting.name();
        let (assignment, comment) = match settings.lookup(setting) {
            Some((value, source)) if is_bare(value) => (format!("{name} = {value}"), source.to_string()),
            Some((value, source)) => (format!("{name} = {}", serde_json::to_string(value)?), source.to_string()),
            None => (format!("# {name} is not set"), setting.help().into()),
        };
        writeln!(out, "{assignment:<32} # {comment}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether TOML would read this text, without quotes, as the same value.
fn is_bare(value: &str) -> bool {
    value.parse::<bool>().is_ok()
        || value.parse::<f64>().is_ok_and(|number| number.abs() < 1e15 && number.to_string() == value)
}
