//! Stops work from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::fault::Fault;

/// The time between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);

/// Asks running work to stop. Work looks at it several times a second.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns sooner if it is cancelled.
    pub fn wait_until(&self, time: Instant) {
        while let Some(left) = time.checked_duration_since(Instant::now()).filter(|_| self.check().is_ok()) {
            std::thread::sleep(left.min(Duration::from_millis(5)));
        }
    }

    pub fn check(&self) -> Result<(), Fault> {
        if self.0.load(Ordering::Relaxed) { Err(Fault::Failed("cancelled".into())) } else { Ok(()) }
    }
}
