//! A number that knows what it covers. Its quality is worked out from that, and never stored.

mod amount;
mod cause;
mod figure;
mod formula;

pub use amount::Across;
pub(crate) use amount::Amount;
pub(crate) use cause::{Cause, Share, Shortfall};
pub use figure::Figure;
use hwtally_model::{EventId, Flag, Kind, Place, Quality, Unit};
use serde::{Deserialize, Serialize};

/// An extent in place and time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coverage {
    pub places: u64,
    /// Summed over the places. Whole numbers decide the quality, so that no rounding can.
    pub intervals: u64,
    /// Summed over the places. It is NaN if some of the time has no known length.
    pub seconds: f64,
}

impl Coverage {
    fn merge(&mut self, other: Coverage, across: Across) {
        self.places =
            if across == Across::Places { self.places + other.places } else { self.places.max(other.places) };
        self.intervals = self.intervals.saturating_add(other.intervals);
        self.seconds += other.seconds;
    }
}

#[derive(Debug, thiserror::Error)]
#[error("only counts of one event can be added")]
pub struct OtherEvent;

/// The count or level of one event, or the value of a formula, over some places and some time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    /// `None` for the value of a formula.
    event: Option<EventId>,
    /// `None` if nothing valid was measured.
    amount: Option<Amount>,
    /// What it should cover. A CPU that is offline lowers this, and one that is excluded or hidden does not.
    expected: Coverage,
    counted: Coverage,
    /// Each reason why it may not be right, in the order of the causes.
    shortfalls: Vec<Shortfall>,
}

impl Measured {
    /// A number of `event` that covers no place and no time yet.
    pub(crate) fn nothing(event: EventId) -> Measured {
        let (expected, counted) = Default::default();
        Measured { event: Some(event), amount: None, expected, counted, shortfalls: Vec::new() }
    }

    /// Takes in `places` that are like `one` but for their counts, which add up to `count`. It does nothing, and
    /// returns false, unless `one` is `ok`.
    pub(crate) fn add_places_like(&mut self, one: &Measured, places: u64, count: u128, scale: f64) -> bool {
        let Some(amount) = one.amount.filter(|_| one.quality() == Quality::Ok) else { return false };
        let times = |it: Coverage| Coverage {
            places,
            intervals: it.intervals.saturating_mul(places),
            seconds: it.seconds * places as f64,
        };
        self.add_place(
            Some(&amount.in_places(places, count, scale)),
            times(one.expected),
            times(one.counted),
        );
        true
    }

    /// Takes in one more place of its event.
    #[inline]
    pub(crate) fn add_place(&mut self, amount: Option<&Amount>, expected: Coverage, counted: Coverage) {
        self.add(amount, [expected, counted], Across::Places);
    }

    #[inline(always)]
    fn add(&mut self, amount: Option<&Amount>, [expected, counted]: [Coverage; 2], across: Across) {
        match (&mut self.amount, amount) {
            (Some(sum), Some(more)) => sum.merge(more, across),
            (sum @ None, more) => *sum = more.copied(),
            (Some(_), None) => {}
        }
        self.expected.merge(expected, across);
        self.counted.merge(counted, across);
    }

    /// Gives the shortfall that now holds it.
    pub(crate) fn add_shortfall(&mut self, shortfall: Shortfall) -> &mut Shortfall {
        match self.shortfalls.binary_search_by(|known| known.order().cmp(&shortfall.order())) {
            Ok(at) => {
                self.shortfalls[at].merge(shortfall);
                &mut self.shortfalls[at]
            }
            Err(at) => self.shortfalls.insert_mut(at, shortfall),
        }
    }

    /// Adds a number of the same event.
    pub fn merge(&mut self, other: Measured, across: Across) -> Result<(), OtherEvent> {
        if self.event.is_none() || self.event != other.event {
            return Err(OtherEvent);
        }
        self.add(other.amount.as_ref(), [other.expected, other.counted], across);
        other.shortfalls.into_iter().for_each(|shortfall| _ = self.add_shortfall(shortfall));
        Ok(())
    }

    /// Makes it one place of this name, as a host is in a job's sum.
    pub(crate) fn put_in_one_place(&mut self, name: &str) {
        let place = (Unit::Os, Place { name: Some(name.into()), ..Place::NODE });
        self.shortfalls.iter_mut().for_each(|shortfall| shortfall.places = [place.clone()].into());
        (self.expected.places, self.counted.places) = (1, 1);
    }

    pub(crate) fn spread_over(&mut self, seconds: f64) {
        let longer =
            |it: Amount| if it.seconds > 0.0 { seconds * it.places as f64 / it.seconds } else { 0.0 };
        let Some(amount) = self.amount.filter(|&it| it.kind == Kind::Counter && longer(it) > 1.0) else {
            return;
        };
        let factor = longer(amount);
        self.amount = Some(Amount {
            rate: amount.rate / factor,
            seconds: amount.seconds * factor,
            seconds_range: [seconds; 2],
            ..amount
        });
    }

    /// Takes in a part of which nothing is known, and which is `size` times as large as all that is there.
    pub(crate) fn add_missing(&mut self, size: f64, why: &str) {
        self.expected.merge(
            Coverage {
                places: 0,
                intervals: 1,
                seconds: if size.is_finite() { self.expected.seconds * size } else { f64::NAN },
            },
            Across::Places,
        );
        let has_value = self.amount.is_some();
        self.add_shortfall(Shortfall { has_value, ..Shortfall::new(Cause::Missing, Some(why.into())) });
    }

    /// The one rule by which a number gets its quality.
    pub fn quality(&self) -> Quality {
        if self.amount.is_none() {
            Quality::Invalid
        } else if self.counted.intervals < self.expected.intervals {
            Quality::Partial
        } else if self.shortfalls.is_empty() {
            Quality::Ok
        } else {
            Quality::Estimated
        }
    }

    /// Why it is not `ok`, if it is not.
    pub fn reason(&self) -> Option<String> {
        let sentence = |shortfall: &Shortfall| match self.instances(shortfall) {
            Some(instances) => format!("{instances}: {}", shortfall.text()),
            None => shortfall.text(),
        };
        let of_input = |shortfalls: &[Shortfall]| {
            let sentences = shortfalls.iter().map(sentence).collect::<Vec<_>>().join("; ");
            shortfalls[0].input.as_ref().map_or(sentences.clone(), |input| format!("{input}: {sentences}"))
        };
        let reasons = self.shortfalls.chunk_by(|a, b| a.input == b.input).map(of_input);
        (self.quality() != Quality::Ok).then(|| reasons.collect::<Vec<_>>().join("; "))
    }

    /// The places that `shortfall` touches, unless it is all of them.
    pub(crate) fn instances(&self, shortfall: &Shortfall) -> Option<String> {
        let all = shortfall.places_of_input.unwrap_or(self.expected.places);
        (!shortfall.places.is_empty() && (shortfall.places.len() as u64) < all)
            .then(|| shortfall.name_places())
    }

    pub(crate) fn shortfalls(&self) -> &[Shortfall] {
        &self.shortfalls
    }

    /// In the event's units: a count times its scale, a gauge's mean, or a status word. It is finite.
    pub fn value(&self) -> Option<f64> {
        self.amount.map(|amount| amount.value()).filter(|value| value.is_finite())
    }

    /// A counter's count, scaled up if event sets took turns.
    pub fn count(&self) -> Option<u128> {
        self.of_kind(Kind::Counter).map(|amount| amount.count)
    }

    /// A counter's value a second, over the time in which each place was counted.
    pub fn rate(&self) -> Option<f64> {
        self.of_kind(Kind::Counter).map(|amount| amount.rate).filter(|rate| rate.is_finite())
    }

    /// Every bit that was ever set in a status word.
    pub fn bits(&self) -> Option<u64> {
        self.of_kind(Kind::Bits).map(|amount| amount.bits)
    }

    /// A counter's value with nothing made up for the turns of other event sets.
    pub fn counted_value(&self) -> Option<f64> {
        self.of_kind(Kind::Counter).map(|amount| amount.counted_value)
    }

    /// The time that [`Measured::counted_value`] covers, averaged over the places that have a value.
    pub fn counted_seconds(&self) -> f64 {
        self.amount.map_or(0.0, |amount| amount.counted_seconds / amount.places as f64)
    }

    /// The share of its places and time that was counted, unless there was nothing to count or the length
    /// of that time is unknown.
    pub fn coverage(&self) -> Option<f64> {
        let is_whole = self.counted.intervals >= self.expected.intervals
            && self.counted.seconds >= self.expected.seconds;
        match self.amount {
            None => (!self.was_absent()).then_some(0.0),
            Some(_) if is_whole => Some(1.0),
            Some(_) => Some(self.counted.seconds / self.expected.seconds)
                .filter(|it| it.is_finite())
                .map(|it| it.min(1.0)),
        }
    }

    /// Whether each place was counted, for at least half of the time.
    pub(crate) fn has_every_place(&self) -> bool {
        self.counted.places >= self.expected.places
            && self.coverage() >= Some(0.5)
            && self.shortfalls.iter().all(|it| it.cause != Cause::Missing)
    }

    /// Whether its places were offline throughout, so that there was nothing to count.
    pub fn was_absent(&self) -> bool {
        let is_offline = |shortfall: &Shortfall| shortfall.cause == Cause::Flag(Flag::OFFLINE);
        let mut own = self.shortfalls.iter().filter(|shortfall| !shortfall.cause.touches_every_series());
        self.amount.is_none() && own.next().is_some_and(is_offline) && own.next().is_none()
    }

    /// Whether a takeover that is found later could still withdraw some of it.
    pub fn is_unchecked(&self) -> bool {
        self.shortfalls.iter().any(|shortfall| shortfall.cause == Cause::Unchecked)
    }

    /// Whether it is `ok`, or would be over a time that is long beside the steps in which its counter moves.
    pub fn is_exact_but_for_steps(&self) -> bool {
        self.quality() <= Quality::Estimated && self.shortfalls.iter().all(|it| it.cause == Cause::Coarse)
    }

    /// Whether the reason why it is not `ok` lies in its formula, and not in a counter.
    pub(crate) fn has_own_reason(&self) -> bool {
        self.event.is_none() && self.shortfalls.iter().any(|shortfall| shortfall.input.is_none())
    }

    fn of_kind(&self, kind: Kind) -> Option<&Amount> {
        self.amount.as_ref().filter(|amount| amount.kind == kind)
    }
}
