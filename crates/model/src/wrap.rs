//! Arithmetic on counters that wrap.

/// The low `width` bits.
pub const fn mask(width: u8) -> u64 {
    if width >= 64 { u64::MAX } else { (1 << width) - 1 }
}

/// How far a counter of `width` bits has moved, if it wrapped at most once.
pub const fn step(before: u64, after: u64, width: u8) -> u64 {
    after.wrapping_sub(before) & mask(width)
}

/// Adds each step to its total, and says whether all were within `limit`, which is below 2^63.
#[inline(never)] // Its callers are built for size, which would keep it from being vectorised.
pub fn add_steps(totals: &mut [u64], last: &[u64], raw: &[u64], mask: u64, limit: u64) -> bool {
    let mut excess = 0;
    for ((total, last), raw) in totals.iter_mut().zip(last).zip(raw) {
        let step = raw.wrapping_sub(*last) & mask;
        *total = total.wrapping_add(step);
        // Sign bits, since SSE2 cannot compare 64-bit numbers.
        excess |= limit.wrapping_sub(step) | step;
    }
    excess >> 63 == 0
}

/// Slack in a step's limit, since a sweep reads each counter a little before or after the clock.
pub const READ_SKEW_SECONDS: f64 = 0.25;

/// The largest step that can be believed of a counter that rises by at most `max_rate` a second.
/// A larger one is a reset or a reload.
pub fn largest_step(max_rate: f64, seconds: f64) -> u64 {
    ((max_rate * (seconds + READ_SKEW_SECONDS)) as u64).min(u64::MAX >> 1)
}

/// Whether `raw` is at most one step past zero or half the range, where other tools start their counters.
/// A reload can pass for an ordinary step, so such a counter is suspect when one beside it was reloaded.
pub fn near_a_fresh_start(raw: u64, width: u8, largest_step: u64) -> bool {
    raw & mask(width) >> 1 <= largest_step
}

/// The least time in which a counter can go all the way round.
pub fn seconds_to_wrap(width: u8, max_rate: f64) -> f64 {
    mask(width) as f64 / max_rate
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_cross_the_wrap() {
        assert_eq!(step((1 << 48) - 100, 50, 48), 150);
        assert_eq!(step(4_294_960_000, 9_088, 32), 16_384);
    }

    #[test]
    fn a_reset_is_too_large_a_step() {
        assert!(step(5_000_000_000, 1_200, 48) > largest_step(1e11, 1.0));
        assert!(step(5_000_000_000, 1_200, 64) > largest_step(f64::INFINITY, 1.0));
    }

    #[test]
    fn energy_at_350_watts_wraps_in_749_seconds() {
        assert_eq!(seconds_to_wrap(32, 350.0 * 16384.0).round(), 749.0);
    }
}
