//! The arithmetic of sums over places and over time.

use hwtally_model::{Kind, Series};
use hwtally_store::Tally;
use serde::{Deserialize, Serialize};

/// The direction in which two numbers are put together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Across {
    /// The same time in other places, which may be on other hosts.
    Places,
    /// The same places at a later time.
    Time,
}

/// What was validly measured in one or more places. Values are in the event's units.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Amount {
    pub kind: Kind,
    pub is_averaged: bool,
    pub places: u64,
    /// A counter's count, scaled up to the time in which another event set had the counter.
    pub count: u128,
    /// How far below and above `count` the truth can lie, where edges are interpolated.
    pub slack: [u128; 2],
    /// The sum of the places' counts or mean levels.
    pub sum: f64,
    /// The part of a counter's `sum` that was not made up by scaling.
    pub counted_value: f64,
    /// The sum of the places' rates.
    pub rate: f64,
    /// The least and the most that a gauge was.
    pub range: [f64; 2],
    pub bits: u64,
    /// The time that `sum` covers, summed over the places.
    pub seconds: f64,
    /// The least and the most that one place adds to `seconds`.
    pub seconds_range: [f64; 2],
    /// The time that `counted_value` covers, summed over the places.
    pub counted_seconds: f64,
}

impl Amount {
    /// A number that is of no particular kind, such as the value of a formula.
    pub fn plain(value: f64) -> Amount {
        Amount {
            kind: Kind::Gauge,
            is_averaged: false,
            places: 1,
            count: 0,
            slack: [0; 2],
            sum: value,
            counted_value: value,
            rate: 0.0,
            range: [value; 2],
            bits: 0,
            seconds: 0.0,
            seconds_range: [0.0; 2],
            counted_seconds: 0.0,
        }
    }

    /// The amount of one series, if it has a value. `seconds` converts ticks.
    #[inline(always)]
    pub fn of(series: &Series, tally: &Tally, seconds: impl Fn(u64) -> f64) -> Option<Amount> {
        let (counted_seconds, all) =
            (seconds(tally.ticks), seconds(tally.ticks.saturating_add(tally.extras().rotated_out)));
        let blank = Amount {
            kind: series.kind,
            is_averaged: series.quantity.is_averaged,
            seconds: all,
            seconds_range: [all; 2],
            counted_seconds,
            ..Amount::plain(0.0)
        };
        match series.kind {
            _ if !tally.has_value() => None,
            Kind::Counter => {
                let made_up = match (tally.extras().rotated_out, tally.ticks) {
                    (0, _) | (_, 0) => 0,
                    (out, counted) => (tally.count as f64 * out as f64 / counted as f64).round() as u128,
                };
                let (count, counted_value) =
                    (tally.count.saturating_add(made_up), tally.count as f64 * series.scale);
                let sum = if made_up == 0 { counted_value } else { count as f64 * series.scale };
                let rate = counted_value / counted_seconds;
                Some(Amount { count, slack: tally.extras().slack, sum, counted_value, rate, ..blank })
            }
            Kind::Gauge => tally.extras().levels.map(|levels| Amount {
                sum: levels.mean() * series.scale,
                range: [levels.min, levels.max].map(|level| level as f64 * series.scale),
                ..blank
            }),
            Kind::Bits => Some(Amount { bits: tally.extras().bits, ..blank }),
        }
    }

    /// The amount of `places` counters that counted for as long as this one, and `count` in all.
    pub fn in_places(self, places: u64, count: u128, scale: f64) -> Amount {
        let sum = count as f64 * scale;
        Amount {
            places,
            count,
            sum,
            counted_value: sum,
            rate: sum / self.counted_seconds,
            seconds: self.seconds * places as f64,
            counted_seconds: self.counted_seconds * places as f64,
            ..self
        }
    }

    /// The amount of one place over a longer time, for the rest of which it was not there and added nothing.
    pub fn spread_over(self, seconds: f64) -> Amount {
        if self.is_averaged || seconds <= self.seconds {
            return self;
        }
        let share = self.seconds / seconds;
        let spread = Amount { rate: self.rate * share, seconds, seconds_range: [seconds; 2], ..self };
        match self.kind {
            Kind::Gauge => Amount { sum: self.sum * share, range: widest(self.range, [0.0; 2]), ..spread },
            Kind::Counter | Kind::Bits => spread,
        }
    }

    pub fn value(&self) -> f64 {
        match self.kind {
            Kind::Bits => self.bits as f64,
            _ if self.is_averaged => self.sum / self.places as f64,
            _ => self.sum,
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Amount, across: Across) {
        self.count = self.count.saturating_add(other.count);
        self.slack = [0, 1].map(|side| self.slack[side].saturating_add(other.slack[side]));
        self.counted_value += other.counted_value;
        self.bits |= other.bits;
        match across {
            Across::Places => self.add_places(other),
            Across::Time => self.add_time(other),
        }
    }

    fn add_places(&mut self, other: &Amount) {
        self.range = match self.is_averaged {
            true => widest(self.range, other.range),
            false => [0, 1].map(|side| self.range[side] + other.range[side]),
        };
        self.places += other.places;
        self.sum += other.sum;
        self.rate += other.rate;
        self.seconds += other.seconds;
        self.seconds_range = widest(self.seconds_range, other.seconds_range);
        self.counted_seconds += other.counted_seconds;
    }

    /// The times of the average place add up, however many places each side has.
    fn add_time(&mut self, later: &Amount) {
        let places = self.places.max(later.places);
        let [these, those] = [&*self, later].map(|amount| places as f64 / amount.places as f64);
        let (before, after) = (self.seconds * these, later.seconds * those);
        self.sum = match self.kind {
            Kind::Gauge => {
                let mean = (self.value() * before + later.value() * after) / (before + after);
                if self.is_averaged { mean * places as f64 } else { mean }
            }
            _ => self.sum + later.sum,
        };
        self.range = widest(self.range, later.range);
        self.seconds = before + after;
        self.seconds_range = [0, 1].map(|side| self.seconds_range[side] + later.seconds_range[side]);
        self.counted_seconds = self.counted_seconds * these + later.counted_seconds * those;
        self.rate = self.counted_value * places as f64 / self.counted_seconds;
        self.places = places;
    }
}

fn widest(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}
