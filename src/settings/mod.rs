//! Layered settings. Later wins: the built-in file, the user's file, each `--config` file, the
//! environment, flags.
//!
//! Every layer is turned into text and checked alone, by the same parser that later reads it, so an
//! error names the layer that it is in, and nothing is coerced on the way.

pub mod keys;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use config::{FileFormat, Source as _, Value, ValueKind};

use crate::store::folders;
use crate::work::path::shown;
use crate::work::read_up_to;
use keys::{ALL, Key, Setting};

const BUILT_IN: &str = include_str!("../../settings/default.toml");
const PREFIX: &str = "EVENKEEL_";
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    BuiltIn,
    File(PathBuf),
    Variable(String),
    Flag(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built in"),
            Self::File(path) => shown(path).fmt(f),
            Self::Variable(name) => f.write_str(name),
            Self::Flag(flag) => write!(f, "--{flag}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct SettingsError {
    place: Source,
    problem: String,
}

#[derive(Default)]
pub struct Settings(BTreeMap<&'static str, (String, Source)>);

impl Settings {
    /// `flags` are settings' names, with their values.
    pub fn load<'a>(files: &[PathBuf], flags: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        settings.add_toml(BUILT_IN, &Source::BuiltIn)?;
        let users = folders::config_home().ok().map(|home| home.join("config.toml")).filter(|path| path.exists());
        users.iter().chain(files).try_for_each(|path| settings.add_file(path))?;
        std::env::vars_os().try_for_each(|(name, value)| settings.add_variable(&name.to_string_lossy(), value))?;
        for (name, value) in flags {
            settings.set(name, value, Source::Flag(name.replace('_', "-")))?;
        }
        Ok(settings)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), SettingsError> {
        let source = Source::File(path.into());
        let bytes = std::fs::File::open(path).and_then(|file| read_up_to(LARGEST_FILE, file));
        let bytes = bytes.map_err(|error| SettingsError {
            place: source.clone(),
            problem: format!("cannot read these settings: {error}"),
        })?;
        self.add_toml(&encoding_rs::UTF_8.decode(&bytes).0, &source)
    }

    fn add_toml(&mut self, text: &str, source: &Source) -> Result<(), SettingsError> {
        let table = config::File::from_str(text, FileFormat::Toml).collect().map_err(|error| {
            // The library's message is a place, a drawing of the line, and a reason.
            let message = error.to_string();
            let (place, reason) =
                (message.lines().next().unwrap_or_default(), message.lines().last().unwrap_or_default());
            SettingsError {
                place: source.clone(),
                problem: format!("{place}: {reason}; settings are written as `delay = \"3s\"`"),
            }
        })?;
        BTreeMap::from_iter(table).iter().try_for_each(|(name, value)| self.set(name, &as_text(value), source.clone()))
    }

    fn add_variable(&mut self, name: &str, value: OsString) -> Result<(), SettingsError> {
        let Some(key) = name.strip_prefix(PREFIX).filter(|_| !value.is_empty()) else { return Ok(()) };
        let source = Source::Variable(name.into());
        let value = value
            .into_string()
            .map_err(|_| SettingsError { place: source.clone(), problem: "it is not UTF-8".into() })?;
        self.set(&key.to_lowercase(), &value, source)
    }

    fn set(&mut self, name: &str, value: &str, source: Source) -> Result<(), SettingsError> {
        let refuse = |problem| SettingsError { place: source.clone(), problem };
        let setting = ALL.iter().find(|setting| setting.name() == name).ok_or_else(|| refuse(unknown(name)))?;
        setting.check(value).map_err(|allowed| refuse(format!("{name} cannot be \"{value}\": {allowed}")))?;
        self.0.insert(setting.name(), (value.into(), source));
        Ok(())
    }

    /// Nothing if no layer sets it.
    pub fn get<T>(&self, key: &Key<T>) -> Option<T> {
        key.parse(&self.0.get(key.name())?.0).ok()
    }

    /// For a key that the built-in file sets.
    pub fn value<T>(&self, key: &Key<T>) -> T {
        self.get(key).expect("the built-in settings have this key")
    }

    /// Nothing if the user has not set it, for a command with a default of its own.
    pub fn chosen<T>(&self, key: &Key<T>) -> Option<T> {
        self.lookup(key).filter(|(_, source)| **source != Source::BuiltIn).and_then(|_| self.get(key))
    }

    /// `~/` is the home directory, and a relative path in a file starts from that file's folder.
    pub fn path(&self, key: &Key<PathBuf>) -> Option<PathBuf> {
        let path = self.get(key)?;
        Some(match (path.strip_prefix("~").ok().zip(std::env::home_dir()), self.lookup(key)?.1) {
            (Some((rest, home)), _) => home.join(rest),
            (None, Source::File(file)) => file.with_file_name(path),
            (None, _) => path,
        })
    }

    pub fn lookup(&self, setting: &dyn Setting) -> Option<(&str, &Source)> {
        self.0.get(setting.name()).map(|(text, source)| (text.as_str(), source))
    }
}

/// As the value would be written in a variable or a flag.
fn as_text(value: &Value) -> String {
    match &value.kind {
        ValueKind::Array(items) => {
            let nested = items.iter().any(|item| matches!(item.kind, ValueKind::Array(_)));
            Vec::from_iter(items.iter().map(as_text)).join(if nested { "; " } else { ", " })
        }
        ValueKind::Table(_) => String::new(),
        other => other.to_string(),
    }
}

fn unknown(name: &str) -> String {
    let names = || ALL.iter().map(|setting| setting.name());
    let likeness = |known: &&str| (strsim::jaro_winkler(&name.to_lowercase(), known) * 1000.0) as u32;
    match names().max_by_key(likeness).filter(|known| likeness(known) > 850) {
        Some(nearest) => format!("there is no setting \"{name}\"; did you mean {nearest}?"),
        None => format!("there is no setting \"{name}\"; the settings are {}", Vec::from_iter(names()).join(", ")),
    }
}
