//! Times and counts, as people read them.

use std::time::Duration;

/// A time, in about seven characters.
pub fn brief(seconds: f64) -> String {
    let units = [(1e-3, 1e-6, "µs"), (0.1, 1e-3, "ms"), (1000.0, 1.0, "s"), (1e6, 3600.0, "h")];
    let (_, unit, name) = units.into_iter().find(|&(below, ..)| seconds < below).unwrap_or((0.0, 86_400.0, "d"));
    format!("{:.*} {name}", usize::from(name != "µs"), seconds / unit)
}

/// In its two largest units, and never less than it is.
pub fn roughly(time: Duration) -> String {
    let seconds = time.as_secs().saturating_add(1);
    let unit =
        [(86_400, 3600), (3600, 60)].into_iter().find(|&(least, _)| seconds >= least).map_or(1, |(_, unit)| unit);
    humantime::format_duration(Duration::from_secs(seconds / unit * unit)).to_string()
}

/// With commas between the thousands.
pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

/// "1 task", or "1,200 tasks".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// Three significant digits or so.
pub fn figure(value: f64) -> String {
    match [10.0, 1.0].into_iter().position(|least| value >= least) {
        _ if value >= 100.0 => grouped(value.round() as u64),
        Some(place) => format!("{value:.*}", place + 1),
        None => format!("{value:.3}"),
    }
}
