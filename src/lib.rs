pub mod work;
pub use work::Fault;
pub use work::sentiment::{Analysis, Scorer};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7105);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
