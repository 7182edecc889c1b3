//! A bar chart of repeated measurements.

use maud::{Markup, html};

use super::plot::{Plot, px, ticks};
use super::units::figure;

const WIDTH: f32 = 720.0;
const LEFT: f32 = 116.0;
const RIGHT: f32 = 64.0;
const BAR: f32 = 18.0;
const GROUP_HEADING: f32 = 26.0;

#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub mean: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let fold = |pick: fn(f64, f64) -> f64| values.iter().copied().reduce(pick).unwrap_or(0.0);
        Self { least: fold(f64::min), mean: fold(|a, b| a + b) / values.len().max(1) as f64, most: fold(f64::max) }
    }
}

pub struct Bars {
    pub title: &'static str,
    pub unit: &'static str,
    pub series: Vec<String>,
    /// Each has one bar for each series.
    pub groups: Vec<(String, Vec<Spread>)>,
}

impl Bars {
    /// Measurements are a group, a series and a value. Groups and series come in the order of their first.
    pub fn of(title: &'static str, unit: &'static str, measurements: &[(String, String, f64)]) -> Self {
        let series = distinct(measurements.iter().map(|(_, series, _)| series));
        let bar = |group: &String, series: &String| {
            let alike = measurements.iter().filter(|it| (&it.0, &it.1) == (group, series));
            Spread::of(&Vec::from_iter(alike.map(|it| it.2)))
        };
        let groups = distinct(measurements.iter().map(|(group, ..)| group));
        let groups =
            groups.iter().map(|group| (group.clone(), series.iter().map(|it| bar(group, it)).collect())).collect();
        Self { title, unit, series, groups }
    }

    pub fn plot(&self) -> Plot {
        let top = self.groups.iter().flat_map(|(_, bars)| bars).map(|bar| bar.most).fold(1e-9, f64::max);
        let x = |value: f64| px(LEFT + (value / top) as f32 * (WIDTH - LEFT - RIGHT));
        let group_height = GROUP_HEADING + BAR * self.series.len() as f32;
        let bottom = group_height * self.groups.len() as f32 + 6.0;
        let content = html! {
            @for (value, label) in ticks(0.0..top, 7) {
                line.rule x1=(x(value)) x2=(x(value)) y1=(GROUP_HEADING - 4.0) y2=(bottom) {}
                text.faint.middle x=(x(value)) y=(bottom + 15.0) { (label) }
            }
            text.faint.middle x=(x(top / 2.0)) y=(bottom + 33.0) { (self.unit) }
            @for (place, (group, bars)) in self.groups.iter().enumerate() {
                @let top = group_height * place as f32 + GROUP_HEADING;
                text y=(top - 6.0) font-weight="600" { (group) }
                @for (index, (series, bar)) in self.series.iter().zip(bars).enumerate() {
                    @let y = top + BAR * index as f32;
                    text.faint.end x=(LEFT - 8.0) y=(y + 12.0) { (series) }
                    rect class={ "series-" (index % 3) } x=(LEFT) y=(y + 1.0) width=(px(x(bar.mean) - LEFT).max(1.0)) height=(BAR - 4.0) rx="2" {}
                    line.whisker x1=(x(bar.least)) x2=(x(bar.most)) y1=(y + 8.0) y2=(y + 8.0) {}
                    text x=(x(bar.most) + 6.0) y=(y + 12.0) { (figure(bar.mean)) }
                }
            }
        };
        Plot { width: WIDTH as u32, height: bottom as u32 + 38, title: self.title.into(), content }
    }

    pub fn table(&self) -> Markup {
        html! {
            table {
                thead { tr { th { (self.unit) } @for series in &self.series { th.number { (series) } } } }
                tbody {
                    @for (group, bars) in &self.groups {
                        tr {
                            th { (group) }
                            @for bar in bars {
                                td.number { (figure(bar.mean)) span.faint { " (" (figure(bar.least)) " to " (figure(bar.most)) ")" } }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn distinct<'a>(values: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = Vec::new();
    for value in values {
        if !seen.contains(value) {
            seen.push(value.clone());
        }
    }
    seen
}
