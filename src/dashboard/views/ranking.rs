//! A ranking: the spread of its scores, and its top and bottom files.

use maud::{Markup, html};

use super::parts::{canvas, sentence};
use crate::dashboard::lines::Trouble;
use crate::dashboard::scores::{BINS, Scores};
use crate::report::plot::{Plot, px};
use crate::report::units::{counted, grouped};
use crate::work::path::BytePath;

const HEIGHT: f32 = 230.0;

/// Nothing while the scores are being read.
pub fn ranking(scores: Option<&Result<Scores, Trouble>>, width: u32) -> Markup {
    html! {
        #scores .columns {
            @match scores {
                None => section.card.empty { "Reading the ranking…" },
                Some(Err(trouble)) => section.card.empty { (sentence(&trouble.to_string())) },
                Some(Ok(scores)) => {
                    section.card {
                        h2 { "Spread of scores" }
                        (histogram(scores, canvas(width, 2).width).in_page())
                        p.faint {
                            (counted(scores.scored, "file")) " scored"
                            @if scores.unscored > 0 { ", and " (grouped(scores.unscored)) " with no listed word" } "."
                        }
                    }
                    section.card { h2 { "Top and bottom" } (ends(scores)) }
                }
            }
        }
    }
}

fn histogram(Scores { bins, .. }: &Scores, width: u32) -> Plot {
    let (most, step) = (bins.iter().copied().max().unwrap_or(0).max(1), (width as f32 - 24.0) / BINS as f32);
    let (x, score) = (|bin: usize| px(12.0 + bin as f32 * step), |bin: usize| 2.0 * bin as f32 / BINS as f32 - 1.0);
    let content = html! {
        text.faint x="12" y="10" { (counted(most, "file")) }
        line.rule x1="12" x2=(x(BINS)) y1="16.5" y2="16.5" {}
        @for (bin, &files) in bins.iter().enumerate().filter(|&(_, &files)| files > 0) {
            @let height = px(((HEIGHT - 17.0) * files as f32 / most as f32).max(1.5));
            rect.done x=(x(bin)) y=(px(HEIGHT - height)) width=(px(step - 2.0)) height=(height) rx="2" {
                title { (counted(files, "file")) (format!(" from {:.1} to {:.1}", score(bin), score(bin + 1))) }
            }
        }
        line.rule x1="12" x2=(x(BINS)) y1=(HEIGHT + 0.5) y2=(HEIGHT + 0.5) {}
        @for bin in (0..=BINS).step_by(BINS / 4) { text.faint.middle x=(x(bin)) y=(HEIGHT + 17.0) { (score(bin)) } }
    };
    Plot { width, height: HEIGHT as u32 + 22, title: "How many files have each score".into(), content }
}

fn ends(Scores { top, bottom, .. }: &Scores) -> Markup {
    let row = |(rank, path, score): &(u64, BytePath, f64)| {
        html! { tr { td.number.faint { (grouped(*rank)) } td.name { code { (path.to_string()) } } td.number { (format!("{score:.4}")) } } }
    };
    html! {
        table.ends {
            thead { tr { th.number { "Rank" } th { "File" } th.number { "Score" } } }
            tbody { @for file in top { (row(file)) } }
            tbody { @for file in bottom { (row(file)) } }
        }
    }
}
