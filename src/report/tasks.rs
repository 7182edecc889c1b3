//! The table of a job's tasks. CSV and JSON are written as the rows come.

use std::io::{self, Write};
use std::time::SystemTime;

use bstr::ByteSlice;
use serde::Serialize;

use super::Format;
use super::columns::{Columns, shortened};
use super::json::write_json;
use super::units::brief;
use crate::messages::mapreduce::{Input, TaskRow};
use crate::work::Size;
use crate::work::cells::write_inert;
use crate::work::command::{quoted, values_of};
use crate::work::path::Printable;

const LONGEST_ARGUMENTS: usize = 60;

#[derive(Serialize)]
struct Row {
    number: u32,
    arguments: Vec<String>,
    state: String,
    node: Option<String>,
    attempts: u32,
    started: Option<String>,
    seconds: Option<f32>,
    cpu_seconds: Option<f32>,
    peak_memory_bytes: Option<u64>,
    exit: Option<u8>,
}

impl From<&TaskRow> for Row {
    fn from(TaskRow { task, input, state, node, run }: &TaskRow) -> Self {
        let started = SystemTime::UNIX_EPOCH.checked_add(run.started).filter(|_| !run.started.is_zero());
        Self {
            number: task.number(),
            arguments: values_of(&input.arguments)
                .map(|value| value.to_str_lossy().into())
                .chain(range(input))
                .collect(),
            state: state.to_string(),
            node: node.clone(),
            attempts: run.attempts,
            started: started.map(|time| humantime::format_rfc3339_millis(time).to_string()),
            seconds: started.map(|_| run.seconds),
            cpu_seconds: run.usage.map(|usage| usage.cpu_seconds),
            peak_memory_bytes: run.usage.and_then(|usage| usage.peak_memory),
            exit: run.usage.map(|usage| usage.exit),
        }
    }
}

/// Where in its input a piece starts, and where the next does.
fn range(input: &Input) -> Option<String> {
    input.piece.as_ref().map(|piece| format!("{:?}", piece.range()))
}

/// One value as it is, and several as a shell would take them.
pub fn arguments_in_a_line(input: &Input) -> String {
    match &Vec::from_iter(values_of(&input.arguments))[..] {
        [_] => Vec::from_iter([input.arguments.to_string()].into_iter().chain(range(input))).join(" "),
        values => Vec::from_iter(values.iter().map(|value| quoted(&value.to_vec().into()))).join(" "),
    }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub struct TaskWriter<'a> {
    to: &'a mut dyn Write,
    format: Format,
    /// A table's columns are as wide as their widest cells, so it comes at the end.
    table: Vec<[String; 10]>,
    written: usize,
}

impl<'a> TaskWriter<'a> {
    pub fn new(to: &'a mut dyn Write, format: Format) -> Self {
        Self { to, format, table: Vec::new(), written: 0 }
    }

    /// Nothing is written until there is a row or the end, so an error before that comes alone.
    fn begin(&mut self) -> io::Result<()> {
        match self.format {
            Format::Csv if self.written == 0 => writeln!(
                self.to,
                "number,arguments,state,node,attempts,started,seconds,cpu_seconds,peak_memory_bytes,exit"
            ),
            Format::Json if self.written == 0 => write!(self.to, "{{\"tasks\": ["),
            _ => Ok(()),
        }
    }

    pub fn add(&mut self, task: &TaskRow) -> io::Result<()> {
        self.begin()?;
        self.written += 1;
        let row = Row::from(task);
        let node = Printable(row.node.as_deref().unwrap_or_default()).to_string();
        let (number, attempts, exit) = (row.number.to_string(), row.attempts.to_string(), or_empty(row.exit));
        match self.format {
            Format::Json => {
                self.to.write_all(if self.written == 1 { b"\n  " } else { b",\n  " })?;
                write_json(self.to, &row)
            }
            Format::Jsonl => write_json(self.to, &row).and_then(|()| writeln!(self.to)),
            Format::Csv => {
                let arguments = arguments_in_a_line(&task.input);
                let [seconds, cpu] = [row.seconds, row.cpu_seconds].map(or_empty);
                let (started, memory, mut line) = (or_empty(row.started), or_empty(row.peak_memory_bytes), Vec::new());
                for cell in [number, arguments, row.state, node, attempts, started, seconds, cpu, memory, exit] {
                    write_inert(&mut line, cell.as_bytes());
                    line.push(b',');
                }
                line.pop();
                line.push(b'\n');
                self.to.write_all(&line)
            }
            Format::Table => {
                let [seconds, cpu] =
                    [row.seconds, row.cpu_seconds].map(|time| or_empty(time.map(|time| brief(time.into()))));
                let started = or_empty(
                    row.started.as_ref().and_then(|time| time.split_once('.')).map(|(time, _)| format!("{time}Z")),
                );
                let (memory, arguments) = (
                    or_empty(row.peak_memory_bytes.map(Size)),
                    shortened(&arguments_in_a_line(&task.input), LONGEST_ARGUMENTS),
                );
                self.table.push([number, arguments, row.state, node, attempts, started, seconds, cpu, memory, exit]);
                Ok(())
            }
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.begin()?;
        match self.format {
            Format::Json => writeln!(self.to, "]}}"),
            Format::Csv | Format::Jsonl => Ok(()),
            Format::Table => {
                let header =
                    ["Number", "Arguments", "State", "Node", "Attempts", "Started", "Time", "CPU", "Memory", "Exit"];
                Columns::new(header, 4..10, self.table).write(self.to)
            }
        }
    }
}
