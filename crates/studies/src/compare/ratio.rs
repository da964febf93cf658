//! One quantity on both sides, and the verdict on it.

use serde::Serialize;

use crate::stats::{Ranked, Welch, finite, mean};

/// The chance that a comparison of like runs calls any difference at all.
pub(super) const SIGNIFICANCE: f64 = 0.05;
/// Two runs say next to nothing about the spread.
const LEAST_RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Higher,
    Lower,
    /// No difference shows above the run-to-run spread.
    NoDifference,
    TooFewRuns,
    /// One side has no usable value.
    Missing,
}

/// The means of both sides, and b / a with its interval. All the intervals of a comparison hold together 95 times in 100.
#[derive(Clone, Debug, Serialize)]
pub struct Ratio {
    pub a: Option<f64>,
    pub b: Option<f64>,
    pub runs_a: usize,
    pub runs_b: usize,
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Corrected for the number of ratios, so it is under 0.05 just when the interval leaves out 1.
    pub p: Option<f64>,
    pub significant: bool,
    pub verdict: Verdict,
    /// Why there is no ratio or no interval.
    pub reason: Option<String>,
}

impl Ratio {
    /// Each side is in the order of time. `risk` is this ratio's part of the chance of a false alarm.
    pub fn of(a: &[f64], b: &[f64], risk: f64) -> Ratio {
        let (mean_a, mean_b) = (mean(a), mean(b));
        let enough = a.len().min(b.len()) >= LEAST_RUNS;
        let welch = Welch::with_drift(a, b).filter(|_| enough);
        let interval = welch.and_then(|welch| welch.ratio_interval(risk));
        let reason = match (mean_a, mean_b) {
            (None, None) => Some("not measured in A or B".into()),
            (None, _) => Some("not measured in A".into()),
            (_, None) => Some("not measured in B".into()),
            _ if !enough => Some(format!("too few runs: each side needs {LEAST_RUNS}")),
            _ if welch.is_none() => Some("no run-to-run variation, so no interval".into()),
            _ if interval.is_none() => Some("A cannot be told from zero, so no interval".into()),
            _ => None,
        };
        let mut ratio = Ratio {
            a: mean_a,
            b: mean_b,
            runs_a: a.len(),
            runs_b: b.len(),
            ratio: mean_a.zip(mean_b).and_then(|(a, b)| finite(b / a)),
            low: interval.map(
                |(low, _)| if a.iter().chain(b).all(|&value| value >= 0.0) { low.max(0.0) } else { low },
            ),
            high: interval.map(|(_, high)| high),
            p: enough
                .then(|| welch.and_then(Welch::p).unwrap_or_else(|| p_by_ranks(a, b)))
                .map(|p| (p * SIGNIFICANCE / risk).min(1.0)),
            significant: false,
            verdict: Verdict::Missing,
            reason,
        };
        ratio.judge();
        ratio
    }

    fn judge(&mut self) {
        self.significant = self.p.is_some_and(|p| p < SIGNIFICANCE);
        self.verdict = match self.a.zip(self.b) {
            None => Verdict::Missing,
            Some(_) if self.p.is_none() => Verdict::TooFewRuns,
            Some(_) if !self.significant => Verdict::NoDifference,
            Some((a, b)) if b > a => Verdict::Higher,
            Some(_) => Verdict::Lower,
        };
    }

    /// How far the ratio is from 1, either way; 0 unless it is significant.
    pub(super) fn clear_change(&self) -> f64 {
        if self.significant { self.ratio.map_or(f64::INFINITY, |ratio| ratio.abs().ln().abs()) } else { 0.0 }
    }
}

/// For samples that each hold one value, where no t-test can be made.
fn p_by_ranks(a: &[f64], b: &[f64]) -> f64 {
    let above = |low: &[f64], high| Ranked::new(low.to_vec()).p_above(high);
    (2.0 * above(a, b).min(above(b, a))).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_of_times_is_never_negative() {
        assert_eq!(Ratio::of(&[1.0, 1.1, 0.9], &[1.0, 1.0, 9.0], 0.05).low, Some(0.0));
    }

    #[test]
    fn what_cannot_be_judged_says_why() {
        for (a, b, verdict, reason) in [
            (&[1.0][..], &[2.0, 2.1, 2.2][..], Verdict::TooFewRuns, "too few runs"),
            (&[1.0, 2.0, 3.0], &[], Verdict::Missing, "not measured in B"),
            (&[0.1; 5], &[0.1; 7], Verdict::NoDifference, "no run-to-run variation"),
            (&[0.0; 5], &[0.0; 5], Verdict::NoDifference, "no run-to-run variation"),
            (&[7.0; 5], &[6.0; 5], Verdict::Lower, "no run-to-run variation"),
            (&[0.0; 3], &[5.0, 5.1, 5.2], Verdict::Higher, "from zero"),
        ] {
            let ratio = Ratio::of(a, b, 0.05);
            assert_eq!((ratio.verdict, ratio.low, ratio.high), (verdict, None, None));
            assert!(ratio.reason.as_ref().unwrap().contains(reason) && !format!("{ratio:?}").contains("NaN"));
        }
    }
}
