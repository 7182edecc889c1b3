//! How fast a job's tasks are ending.

use std::time::Duration;

use crate::messages::Time;

/// A rate that is measured over less time than this is not worth showing.
const SHORTEST: Duration = Duration::from_secs(1);
/// The rate is over the last one or two periods, each of at least this time and this many tasks.
const PERIOD: (Duration, u64) = (Duration::from_secs(15), 50);

/// It leaves out what an earlier run or server did, and the wait for the first node.
#[derive(Default)]
pub struct Rate {
    ended: u64,
    /// When the last two periods began, and how many tasks had ended by then.
    periods: Option<[(Time, u64); 2]>,
}

impl Rate {
    pub fn on_started(&mut self, now: Time) {
        self.periods.get_or_insert([(now, 0); 2]);
    }

    pub fn on_ended(&mut self, now: Time) {
        self.ended += 1;
        if let Some([earlier, later]) = &mut self.periods
            && now - later.0 >= PERIOD.0
            && self.ended - later.1 >= PERIOD.1
        {
            *earlier = std::mem::replace(later, (now, self.ended));
        }
    }

    pub fn a_second(&self, now: Time) -> Option<f64> {
        let [(since, before), _] = self.periods?;
        let (time, tasks) = (now.saturating_sub(since), self.ended - before);
        (time >= SHORTEST && tasks > 0).then(|| tasks as f64 / time.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_follows_a_cluster_that_has_grown() {
        let mut rate = Rate::default();
        rate.on_started(Time::from_secs(100));
        assert_eq!(rate.a_second(Time::from_secs(110)), None);
        for second in 101..=300 {
            for _ in 0..if second <= 200 { 2 } else { 40 } {
                rate.on_ended(Time::from_secs(second));
            }
            match second {
                110 => assert_eq!(rate.a_second(Time::from_secs(second)), Some(2.0)),
                300 => assert!((39.0..43.0).contains(&rate.a_second(Time::from_secs(second)).unwrap())),
                _ => {}
            }
        }
    }
}
