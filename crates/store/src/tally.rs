//! The sum of one series over time.

use std::sync::Arc;

use hwtally_model::Flag;

use crate::fraction::Fraction;

/// A set of flags. All degrees of multiplexing are one member, and so are all flags of a newer hwtally.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub(crate) u64);

impl Flags {
    const MULTIPLEXED: u8 = 63;

    pub fn only(flag: Flag) -> Flags {
        Flags(1 << flag.coverage().map_or(flag.0.min(Self::MULTIPLEXED - 1), |_| Self::MULTIPLEXED))
    }

    pub fn insert(&mut self, flag: Flag) {
        self.0 |= Flags::only(flag).0;
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, flag: Flag) -> bool {
        let rest = Flags(self.0 & !Flags::only(flag).0);
        std::mem::replace(self, rest) != rest
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Flag> {
        let count = (u64::BITS - self.0.leading_zeros()) as u8;
        (0..count).filter(move |bit| self.0 >> bit & 1 == 1).map(|bit| match bit {
            Self::MULTIPLEXED => Flag::multiplexed(0),
            _ => Flag(bit),
        })
    }
}

/// The readings of a gauge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    /// The sum of each level times its weight.
    pub(crate) weighted: i128,
    /// The sum of the weights. A weight is an interval's ticks, or 1 if the TSC stood still.
    pub(crate) weight: u64,
    pub min: i64,
    pub max: i64,
}

impl Levels {
    pub fn mean(&self) -> f64 {
        (self.weighted as f64 / self.weight as f64).max(self.min as f64).min(self.max as f64)
    }

    /// The readings of a gauge that was at `level` all the time.
    pub fn steady(level: i64) -> Levels {
        Levels { weighted: level.into(), weight: 1, min: level, max: level }
    }

    pub(crate) fn merge(this: &mut Option<Levels>, other: Levels) {
        *this = Some(this.map_or(other, |this| Levels {
            weighted: this.weighted.saturating_add(other.weighted),
            weight: this.weight.saturating_add(other.weight),
            min: this.min.min(other.min),
            max: this.max.max(other.max),
        }));
    }
}

/// It fills one cache line, since reports hold many for each series.
#[derive(Clone, Debug, Default, Eq)]
pub struct Tally {
    /// The sum over the intervals that have a value.
    pub count: u128,
    /// The length of those intervals.
    pub ticks: u64,
    /// Their number.
    pub intervals: u64,
    /// Whether the first and the last reading were polled. Those in between cancel out.
    pub polled: [bool; 2],
    /// Every flag that was met, but `OK` and `POLLED`.
    pub flags: Flags,
    /// `None` stands for the default.
    pub extras: Option<Box<Extras>>,
}

/// What a counter that counted all the time has no use for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extras {
    /// What a doubt said about one of the flags.
    pub detail: Option<(Flag, Arc<str>)>,
    /// The number of intervals in which the place was not there: its CPU offline, or its device unplugged.
    pub absent_intervals: u64,
    /// The part of `ticks` in which the kernel had given the counter to another event.
    pub multiplexed_out: u64,
    /// The ticks, beyond `ticks`, in which another event set had the counter.
    pub rotated_out: u64,
    /// The number of intervals that those make up.
    pub rotated_intervals: u64,
    /// How far below and above `count` the truth can lie, where edges are interpolated.
    pub slack: [u128; 2],
    pub levels: Option<Levels>,
    /// Every bit that was ever set in a status word.
    pub bits: u64,
}

impl Extras {
    pub const NONE: Extras = Extras {
        detail: None,
        absent_intervals: 0,
        multiplexed_out: 0,
        rotated_out: 0,
        rotated_intervals: 0,
        slack: [0; 2],
        levels: None,
        bits: 0,
    };

    /// As a tally holds them.
    pub fn boxed(self) -> Option<Box<Extras>> {
        (self != Extras::NONE).then(|| self.into())
    }

    fn merge(&mut self, later: &Extras) {
        if self.detail.is_none() {
            self.detail.clone_from(&later.detail);
        }
        self.absent_intervals += later.absent_intervals;
        self.multiplexed_out = self.multiplexed_out.saturating_add(later.multiplexed_out);
        self.rotated_out = self.rotated_out.saturating_add(later.rotated_out);
        self.rotated_intervals += later.rotated_intervals;
        self.slack = [self.slack[0] + later.slack[0], self.slack[1] + later.slack[1]];
        later.levels.into_iter().for_each(|levels| Levels::merge(&mut self.levels, levels));
        self.bits |= later.bits;
    }
}

impl PartialEq for Tally {
    fn eq(&self, other: &Tally) -> bool {
        let own = |it: &Tally| (it.count, it.ticks, it.intervals, it.polled, it.flags);
        own(self) == own(other) && self.extras() == other.extras()
    }
}

impl Tally {
    #[inline]
    pub fn has_value(&self) -> bool {
        self.intervals > 0
    }

    #[inline]
    pub fn extras(&self) -> &Extras {
        static NONE: Extras = Extras::NONE;
        self.extras.as_deref().unwrap_or(&NONE)
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_with(|| Extras::NONE.into())
    }

    /// Starts again with no intervals, in the memory that it has.
    #[inline]
    pub(crate) fn clear(&mut self) {
        if let Some(extras) = &mut self.extras {
            **extras = Extras::NONE;
        }
        let Tally { count, ticks, intervals, polled, flags, extras: _ } = self;
        (*count, *ticks, *intervals, *polled, *flags) = (0, 0, 0, [false; 2], Flags(0));
    }

    /// What it can be said to hold of `part` of its time, if the counts were spread evenly.
    pub(crate) fn part(&self, part: Fraction) -> Tally {
        let count = u64::try_from(self.count).map_or_else(
            |_| (self.count as f64 * (part.to - part.from)) as u128,
            |count| part.of(count).into(),
        );
        let (count, whole) = (count.min(self.count), self.extras());
        let scaled = |levels: Levels| {
            let weight = part.of(levels.weight).max(1);
            Levels { weighted: (levels.mean() * weight as f64) as i128, weight, ..levels }
        };
        let extras = Extras {
            multiplexed_out: part.of(whole.multiplexed_out),
            rotated_out: part.of(whole.rotated_out),
            slack: [count, self.count - count],
            levels: whole.levels.map(scaled),
            ..whole.clone()
        };
        Tally { count, ticks: part.of(self.ticks), extras: extras.boxed(), ..*self }
    }

    /// Keeps `share` of it, rounded down so that shares never add up to more than the whole.
    pub fn keep_share(&mut self, share: f64, why: Flag) {
        if !self.has_value() {
            return;
        }
        // A sum of rounded shares can pass 1 in its last bits.
        let share = if share < 1.0 { share * (1.0 - 1e-12) } else { 1.0 };
        self.count = ((self.count as f64 * share) as u128).min(self.count);
        if let Some(levels) = self.extras.as_mut().and_then(|extras| extras.levels.as_mut()) {
            [levels.min, levels.max] = [levels.min, levels.max].map(|level| (level as f64 * share) as i64);
            levels.weighted = (levels.weighted as f64 * share) as i128;
        }
        self.flags.insert(why);
    }

    /// Adds the tally of the intervals that follow.
    #[inline]
    pub fn merge(&mut self, later: &Tally) {
        if later.has_value() {
            self.polled = [if self.has_value() { self.polled[0] } else { later.polled[0] }, later.polled[1]];
        }
        self.count = self.count.saturating_add(later.count);
        self.ticks = self.ticks.wrapping_add(later.ticks);
        self.intervals += later.intervals;
        self.flags.0 |= later.flags.0;
        if let Some(extras) = &later.extras {
            self.extras_mut().merge(extras);
        }
    }
}
