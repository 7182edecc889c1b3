//! A bar chart of repeated measurements, as SVG.

use std::io;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
pub const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
];
pub const FONT: &str = "sans-serif";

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
    pub title: String,
    pub x_label: &'static str,
    pub y_label: &'static str,
    pub groups: Vec<String>,
    /// Each has one bar in each group.
    pub series: Vec<(String, Vec<Spread>)>,
}

/// Draws on a white canvas.
pub fn draw_svg(
    size: (u32, u32),
    draw: impl FnOnce(&Canvas) -> Result<(), DrawingAreaErrorKind<io::Error>>,
) -> io::Result<String> {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    canvas.fill(&WHITE).and_then(|()| draw(&canvas)).and_then(|()| canvas.present()).map_err(io::Error::other)?;
    drop(canvas);
    Ok(svg)
}

pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, plotters::coord::Shift>;

/// A row of coloured squares with their names.
pub fn draw_legend<'a>(
    canvas: &Canvas,
    (mut x, y): (i32, i32),
    entries: impl Iterator<Item = (&'a str, RGBColor)>,
) -> Result<(), DrawingAreaErrorKind<io::Error>> {
    for (name, colour) in entries {
        canvas.draw(&Rectangle::new([(x, y - 6), (x + 12, y + 6)], colour.filled()))?;
        canvas.draw(&Text::new(
            name,
            (x + 18, y),
            TextStyle::from((FONT, 16)).pos(Pos::new(HPos::Left, VPos::Center)),
        ))?;
        x += 46 + 7 * name.chars().count() as i32;
    }
    Ok(())
}

/// Three significant digits or so.
pub fn figure(value: f64) -> String {
    format!(
        "{value:.*}",
        if value >= 100.0 {
            0
        } else if value >= 10.0 {
            1
        } else if value >= 1.0 {
            2
        } else {
            3
        }
    )
}

impl Bars {
    /// Each bar is a mean, and its whisker runs from the least to the most.
    pub fn to_svg(&self) -> io::Result<String> {
        let top = self.series.iter().flat_map(|(_, bars)| bars).map(|bar| bar.most).fold(1e-9, f64::max) * 1.1;
        let longest = self.groups.iter().map(String::len).max().unwrap_or(0) as u32;
        let width = 110 + self.groups.len() as u32 * (8 * longest).max(150);
        draw_svg((width.max(860), 440), |canvas| {
            canvas.draw(&Text::new(self.title.as_str(), (80, 14), (FONT, 21)))?;
            draw_legend(canvas, (80, 52), self.series.iter().map(|(name, _)| name.as_str()).zip(COLOURS))?;
            let groups = self.groups.len() as f64;
            let mut chart = ChartBuilder::on(canvas)
                .margin(15)
                .margin_top(72)
                .x_label_area_size(52)
                .y_label_area_size(65)
                .build_cartesian_2d(0.0..groups, 0.0..top)?;
            let mut mesh = chart.configure_mesh();
            mesh.disable_x_mesh().x_labels(0).y_labels(7).max_light_lines(0).bold_line_style(BLACK.mix(0.1));
            mesh.y_label_formatter(&|y| format!("{}", *y as f32))
                .label_style((FONT, 15))
                .x_desc(self.x_label)
                .y_desc(self.y_label)
                .axis_desc_style((FONT, 16))
                .draw()?;

            let centred = |size, at| TextStyle::from((FONT, size)).pos(Pos::new(HPos::Center, at));
            for (group, name) in self.groups.iter().enumerate() {
                let (x, y) = chart.backend_coord(&(group as f64 + 0.5, 0.0));
                canvas.draw(&Text::new(name.as_str(), (x, y + 10), centred(15, VPos::Top)))?;
            }
            let width = 0.84 / self.series.len() as f64;
            for (index, ((_, bars), colour)) in self.series.iter().zip(COLOURS).enumerate() {
                for (group, &Spread { least, mean, most }) in bars.iter().enumerate() {
                    let x = group as f64 + 0.08 + (index as f64 + 0.5) * width;
                    let area = chart.plotting_area();
                    area.draw(&Rectangle::new([(x - 0.46 * width, 0.0), (x + 0.46 * width, mean)], colour.filled()))?;
                    area.draw(&PathElement::new([(x, least), (x, most)], BLACK))?;
                    area.draw(&Text::new(figure(mean), (x, most + top / 90.0), centred(13, VPos::Bottom)))?;
                }
            }
            Ok(())
        })
    }
}
