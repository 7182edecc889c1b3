//! Prints the most positive and the most negative of some texts.
//!
//! `cargo run --example rank -- data/samples`

use std::path::PathBuf;

use evenkeel::{Analysis, rank_files};

fn main() -> std::io::Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let ranking = rank_files(&paths, &Analysis::default())?;
    let mut scored = ranking.iter().filter_map(|record| Some((&record.path, record.sentiment().ok()?.score?)));
    for (path, score) in [scored.next(), scored.next_back()].into_iter().flatten() {
        println!("{score:+.3} {path}");
    }
    Ok(())
}
