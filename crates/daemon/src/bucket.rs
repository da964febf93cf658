//! A limit on a rate.

use std::time::{Duration, Instant};

/// A token bucket that starts full. Its depth and each cost are given as the time it takes to earn them.
#[derive(Default)]
pub struct Bucket {
    full_at: Option<Instant>,
}

impl Bucket {
    /// Spends `cost` if the bucket has that much.
    pub fn try_spend(&mut self, now: Instant, cost: Duration, depth: Duration) -> bool {
        let affordable = self.after_spending(now, cost) <= now + depth;
        if affordable {
            self.borrow(now, cost, depth);
        }
        affordable
    }

    /// Spends `cost`, and returns how long the bucket will be in debt.
    pub fn borrow(&mut self, now: Instant, cost: Duration, depth: Duration) -> Duration {
        self.full_at.insert(self.after_spending(now, cost)).saturating_duration_since(now + depth)
    }

    fn after_spending(&self, now: Instant, cost: Duration) -> Instant {
        self.full_at.map_or(now, |full_at| full_at.max(now)) + cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_flood_gets_one_burst_and_then_the_rate() {
        let (start, mut bucket) = (Instant::now(), Bucket::default());
        let granted =
            (0..=5000).filter(|&ms| bucket.try_spend(start + SECOND * ms / 1000, SECOND / 10, SECOND));
        assert_eq!(granted.count(), 10 + 50);
    }

    #[test]
    fn debt_is_waited_off() {
        let (now, mut bucket) = (Instant::now(), Bucket::default());
        assert_eq!(bucket.borrow(now, 10 * SECOND, 10 * SECOND), Duration::ZERO);
        assert_eq!(bucket.borrow(now + SECOND, 3 * SECOND, 10 * SECOND), 2 * SECOND);
    }
}
