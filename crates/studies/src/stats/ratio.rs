//! Whether two means differ, and by what factor.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{describe::variance, finite, mean, t_beyond};

/// A wandering level moves a side's mean by this many times the variance that it shows among the side's runs.
const WANDER: f64 = 3.0;
/// So many standard errors of the likeness of neighbouring runs are put down to chance.
const CHANCE: f64 = 0.75;
/// The share by which a node's speed is taken to differ between two sittings, though no run shows it.
const UNSEEN_DRIFT: f64 = 0.007;

/// Two samples whose spreads may differ.
#[derive(Clone, Copy, Debug)]
pub struct Welch {
    a: Mean,
    b: Mean,
    freedom: f64,
}

#[derive(Clone, Copy, Debug)]
struct Mean {
    value: f64,
    /// The square of its standard error.
    variance: f64,
}

impl Welch {
    /// For independent values. Needs two on each side, and some spread on one.
    pub fn new(a: &[f64], b: &[f64]) -> Option<Welch> {
        Welch::widened(a, b, |_, _| 0.0)
    }

    /// For values in the order of time, all of `a` before or after all of `b`. What drifts does not average out.
    pub fn with_drift(a: &[f64], b: &[f64]) -> Option<Welch> {
        let scatter = |values: &[f64]| {
            let steps = values.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0);
            mean(&Vec::from_iter(steps))
        };
        // Von Neumann's ratio: the share of the variance that neighbours have in common.
        let likeness = 1.0 - (scatter(a)? + scatter(b)?) / (variance(a)? + variance(b)?);
        let drifting = (likeness - CHANCE / ((a.len() + b.len()) as f64).sqrt()).max(0.0);
        // What is as steady as a count of instructions does not drift unseen, either.
        Welch::widened(a, b, |mean, variance| {
            WANDER * drifting * variance + (UNSEEN_DRIFT * mean).powi(2).min(variance)
        })
    }

    /// `extra` takes a side's mean and variance, and gives what to add to its squared standard error.
    fn widened(a: &[f64], b: &[f64], extra: impl Fn(f64, f64) -> f64) -> Option<Welch> {
        let describe = |values: &[f64]| {
            let (value, variance) = (mean(values)?, variance(values)?);
            Some(Mean { value, variance: variance / values.len() as f64 + extra(value, variance) })
        };
        let (first, second) = (describe(a)?, describe(b)?);
        let share = first.variance / (first.variance + second.variance);
        let inverse = share.powi(2) / (a.len() - 1) as f64 + (1.0 - share).powi(2) / (b.len() - 1) as f64;
        Some(Welch { a: first, b: second, freedom: finite(inverse.recip())? })
    }

    /// The two-sided p-value of Welch's t-test.
    pub fn p(self) -> Option<f64> {
        let t = (self.b.value - self.a.value) / (self.a.variance + self.b.variance).sqrt();
        Some(2.0 * t_beyond(t.abs(), self.freedom)?)
    }

    /// Fieller's interval for b / a: the factors k for which the test cannot tell b from k times a. So it
    /// leaves out 1 just when `p` is under `risk`. It has no bounds where a itself may be zero.
    pub fn ratio_interval(self, risk: f64) -> Option<(f64, f64)> {
        let t = StudentsT::new(0.0, 1.0, self.freedom).ok()?.inverse_cdf(1.0 - risk / 2.0);
        let ratio = self.b.value / self.a.value;
        let [a_doubt, b_doubt] = [self.a, self.b].map(|side| t * t * side.variance / self.a.value.powi(2));
        let firmness = Some(1.0 - a_doubt).filter(|&firmness| firmness > 0.0)?;
        let reach = (a_doubt * ratio * ratio + b_doubt * firmness).sqrt();
        finite((ratio - reach) / firmness).zip(finite((ratio + reach) / firmness))
    }
}

#[cfg(test)]
mod tests {
    use super::Welch;

    #[test]
    fn too_little_to_go_on_gives_nothing() {
        assert!(Welch::new(&[1.0], &[1.0, 2.0]).is_none());
        assert!(Welch::with_drift(&[0.1; 3], &[0.3; 3]).is_none());
        assert!(Welch::new(&[0.0, 0.0, 1.0], &[5.0, 6.0, 7.0]).unwrap().ratio_interval(0.05).is_none());
        assert!(Welch::new(&[0.0; 3], &[5.0, 6.0, 7.0]).unwrap().ratio_interval(0.05).is_none());
    }
}
