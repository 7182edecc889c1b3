//! What all pictures and pages share: their look, and their axes. `maud` escapes all text that goes into them.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};

pub const PAGE_STYLE: &str = include_str!("page.css");
pub const PLOT_STYLE: &str = include_str!("plot.css");

const MARGIN: u32 = 20;
const HEADING: u32 = 62;

/// A picture, to be put in a page or in a file of its own.
pub struct Plot {
    pub width: u32,
    pub height: u32,
    pub title: String,
    pub content: Markup,
}

impl Plot {
    /// The page must have [`PLOT_STYLE`] and the [`patterns`].
    pub fn in_page(&self) -> Markup {
        let Self { width, height, title, content } = self;
        html! {
            svg.plot width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(title) {
                (content)
            }
        }
    }

    pub fn to_file(&self, subtitle: &str) -> String {
        let (width, height) = (self.width + 2 * MARGIN, self.height + HEADING + MARGIN);
        let svg = html! {
            svg.plot xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
                style { (PreEscaped(PLOT_STYLE)) }
                (patterns())
                rect.paper width=(width) height=(height) rx="10" {}
                text.heading x=(MARGIN) y="30" { (self.title) }
                text.faint x=(MARGIN) y="49" { (subtitle) }
                g transform={ "translate(" (MARGIN) " " (HEADING) ")" } { (self.content) }
            }
        };
        svg.into_string() + "\n"
    }
}

/// How every page begins.
pub fn head(title: &str) -> Markup {
    html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width";
        title { (title) }
    }
}

/// The textures by which marks are told apart without their colours.
pub fn patterns() -> Markup {
    let textures = [
        ("delayed", "M-1 1l2-2M0 6l6-6M5 7l2-2"),
        ("failed", "M0 0l6 6M6 0l-6 6"),
        ("backup", "M3 3h.01"),
        ("reduce", "M3 0v6"),
    ];
    html! {
        defs {
            @for (name, path) in textures {
                pattern id={ "texture-" (name) } width="6" height="6" patternUnits="userSpaceOnUse" {
                    rect class={ "ground-" (name) } width="6" height="6" {}
                    path class={ "texture-" (name) } d=(path) {}
                }
            }
        }
    }
}

/// A coordinate, with no more digits than a screen can use.
pub fn px(value: f32) -> f32 {
    (value * 10.0).round() / 10.0
}

/// At most about `most` round numbers in a range, each with its label.
pub fn ticks(range: Range<f64>, most: usize) -> Vec<(f64, String)> {
    let least_step = ((range.end - range.start) / most.max(1) as f64).max(1e-9);
    let power = 10f64.powf(least_step.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().map(|it| it * power).find(|&it| it >= least_step).unwrap_or(10.0 * power);
    let (first, decimals) = ((range.start / step).ceil(), (-step.log10().floor()).max(0.0) as usize);
    let values = (0..=most).map(|index| (first + index as f64) * step).take_while(|&value| value <= range.end);
    values.map(|value| (value, format!("{value:.decimals$}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_have_the_digits_that_tell_them_apart() {
        let labels = |range, most| Vec::from_iter(ticks(range, most).into_iter().map(|(_, label)| label)).join(" ");
        assert_eq!(labels(0.0..9.3, 5), "0 2 4 6 8");
        assert_eq!(labels(61.27..61.61, 4), "61.3 61.4 61.5 61.6");
        assert_eq!(labels(0.0..1800.0, 4), "0 500 1000 1500");
    }
}
