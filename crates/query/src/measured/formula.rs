//! How a formula's value takes on the coverage of its inputs, and how physics checks it.

use hwtally_events::metrics::{NoValue, Reading};
use hwtally_model::{Bounds, Kind, Quality};

use super::{Across, Amount, Cause, Measured, Shortfall};

/// Counters are read one after another, so a ratio at its limit can pass it by this share of its range.
const READ_SKEW: f64 = 0.005;
/// Further out than this share of its range, a value is not even an estimate.
const FAR_OUT: f64 = 0.25;

impl Measured {
    /// What a formula reads of it, given how many sockets it has values from. If its places were counted
    /// for unequal times, the time given `for_a_rate` is such that their rates add up: a node's watts are
    /// those of its sockets.
    pub(crate) fn reading(&self, sockets: usize, for_a_rate: bool) -> Option<Reading> {
        let amount = self.amount?;
        let seconds = match (amount.seconds_range, amount.sum / amount.rate) {
            ([shortest, longest], _) if shortest == longest => longest,
            (_, seconds) if for_a_rate && seconds.is_normal() => seconds,
            _ => amount.seconds / amount.places as f64,
        };
        let sum = if amount.kind == Kind::Bits { amount.value() } else { amount.sum };
        let peak = (amount.kind == Kind::Gauge).then_some(amount.range[1]);
        Some(Reading { sum, peak, seconds, instances: amount.places as usize, sockets })
    }

    /// The `value` of a formula over `inputs`, which have these labels. It covers no more than they do, and
    /// gives the reasons of the worst.
    pub fn derived<'a>(
        value: Result<f64, NoValue>,
        inputs: impl IntoIterator<Item = (&'a str, &'a Measured)>,
    ) -> Measured {
        let (expected, counted) = Default::default();
        let mut result = Measured { event: None, amount: None, expected, counted, shortfalls: Vec::new() };
        let mut worst: Option<(&str, &Measured)> = None;
        for (label, input) in inputs {
            result.add(None, [input.expected, input.counted], Across::Places);
            if input.quality() > worst.map_or(Quality::Ok, |(_, worst)| worst.quality()) {
                worst = Some((label, input));
            }
        }
        let has_inputs = worst.is_none_or(|(_, input)| input.amount.is_some());
        result.amount = value.ok().filter(|_| has_inputs).map(Amount::plain);
        match (value, worst) {
            (Err(no_value), _) if has_inputs => {
                result.add_shortfall(Shortfall::new(Cause::Formula(no_value), None));
            }
            (_, Some((label, input))) => {
                let of_input = |shortfall: &Shortfall| Shortfall {
                    input: Some(label.into()),
                    places_of_input: Some(input.expected.places),
                    ..shortfall.clone()
                };
                result.shortfalls = input.shortfalls.iter().map(of_input).collect();
            }
            (_, None) => {}
        }
        result
    }

    /// Makes a formula's value no better than an estimate.
    pub(crate) fn with_caveat(mut self, caveat: Option<&str>) -> Measured {
        if let Some(caveat) = caveat.filter(|_| self.amount.is_some()) {
            self.shortfalls.push(Shortfall::new(Cause::Caveat, Some(caveat.into())));
        }
        self
    }

    /// Marks a formula's value that is outside `bounds`, or withdraws it if it is far outside.
    pub(crate) fn checked_against(mut self, bounds: Bounds) -> Measured {
        let Some(value) = self.value().filter(|&value| !bounds.contains(value)) else { return self };
        let nearest = value.max(bounds.least.unwrap_or(value)).min(bounds.most.unwrap_or(f64::INFINITY));
        let range = bounds.most.zip(bounds.least).map_or(0.0, |(most, least)| most - least);
        match (value - nearest).abs() / range {
            ..=READ_SKEW => self.amount = Some(Amount::plain(nearest)),
            excess => {
                self.amount.take_if(|_| excess > FAR_OUT);
                let side = if value > nearest { "above" } else { "below" };
                let detail = format!("its counters give a value {side} {nearest}, which is impossible");
                self.shortfalls.push(Shortfall::new(Cause::Impossible, Some(detail.into())));
            }
        }
        self
    }
}
