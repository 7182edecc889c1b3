//! The registry's table.

use std::io::{self, Write};
use std::net::SocketAddr;

use super::columns::Columns;
use crate::messages::ring::Row;

pub fn total(nodes: &[(SocketAddr, Row)]) -> Row {
    let sum = |of: fn(&Row) -> u64| nodes.iter().map(|(_, row)| of(row)).sum();
    Row {
        generated: sum(|row| row.generated),
        pulled: sum(|row| row.pulled),
        pushed: sum(|row| row.pushed),
        completed: sum(|row| row.completed),
        lost: false,
    }
}

/// Of the completed tasks.
pub fn percent(row: &Row, total: &Row) -> f64 {
    100.0 * row.completed as f64 / total.completed.max(1) as f64
}

pub fn write(to: &mut dyn Write, nodes: &[(SocketAddr, Row)]) -> io::Result<()> {
    let total = total(nodes);
    let cells = |name: String, row: &Row| {
        let [generated, pulled, pushed, completed] =
            [row.generated, row.pulled, row.pushed, row.completed].map(|tasks| tasks.to_string());
        let percent = format!("{:.4}", percent(row, &total));
        [name + if row.lost { "(lost)" } else { "" }, generated, pulled, pushed, completed, percent]
    };
    let rows: Vec<_> = nodes
        .iter()
        .map(|(address, row)| cells(address.to_string(), row))
        .chain([cells("Total".into(), &total)])
        .collect();
    Columns::new(["Node", "Generated", "Pulled", "Pushed", "Completed", "Percent"], 1..6, rows).write(to)
}
