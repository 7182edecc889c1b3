//! Tells a registry that is being watched what the node is doing, a few times a second at most.

use std::time::Duration;

use crate::messages::Time;
use crate::messages::ring::{Gift, Glimpse};

const EVERY: Duration = Duration::from_millis(100);
/// Easy rounds can pass far faster than anyone could watch them.
const MOST_GIFTS: usize = 16;

#[derive(Default)]
pub struct Glimpses {
    told: Glimpse,
    gifts: Vec<Gift>,
    quiet_until: Time,
    has_news: bool,
}

impl Glimpses {
    pub fn on_gift(&mut self, gift: Gift) {
        if self.gifts.len() == MOST_GIFTS {
            self.gifts.remove(0);
        }
        self.gifts.push(gift);
    }

    /// `current`, with the gifts, if it is news and is due.
    pub fn next(&mut self, current: Glimpse, now: Time) -> Option<Glimpse> {
        self.has_news = current != self.told || !self.gifts.is_empty();
        if !self.has_news || now < self.quiet_until {
            return None;
        }
        (self.told, self.quiet_until, self.has_news) = (current.clone(), now + EVERY, false);
        Some(Glimpse { gifts: std::mem::take(&mut self.gifts), ..current })
    }

    pub fn deadline(&self) -> Option<Time> {
        self.has_news.then_some(self.quiet_until)
    }
}
