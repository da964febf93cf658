//! The acceptance test: whether B is worse than A by more than a limit.

use super::{Compared, Comparison, Ratio, Verdict};

/// How far one quantity of B may be from A's.
#[derive(Clone, Debug)]
pub struct Limit {
    /// A metric, an event or a value of the program. `None` is the time.
    pub name: Option<String>,
    /// 0.05 lets B be 5% off.
    pub share: f64,
    /// Whether it limits a rise, and not a fall.
    pub is_upper: bool,
}

/// How the groups of a comparison stand against a limit.
#[derive(Debug, Default)]
pub struct Gate<'a> {
    /// Past the limit, and not shown to be within the spread of the runs.
    pub over: Vec<&'a Compared>,
    /// Measured in A, but in no good run of B.
    pub lost: Vec<&'a Compared>,
    /// Not past the limit for certain, but the data cannot rule that out.
    pub unsure: Vec<&'a Compared>,
    /// Whether any group had the runs to be tested.
    pub tested: bool,
}

impl Compared {
    fn ratio_of(&self, name: Option<&str>) -> Option<&Ratio> {
        let Some(name) = name else { return Some(&self.seconds) };
        let counters =
            self.metrics.iter().chain(&self.counters).map(|it| (it.counter.event.as_str(), &it.ratio));
        let energy = self.energy.iter().map(|(name, ratio)| (*name, ratio));
        let mut all =
            self.values.iter().map(|(name, ratio)| (name.as_str(), ratio)).chain(energy).chain(counters);
        all.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, ratio)| ratio)
    }
}

impl<'a> Gate<'a> {
    pub fn of(comparison: &'a Comparison, limit: &Limit) -> Gate<'a> {
        let mut gate = Gate::default();
        let is_past =
            |ratio: f64| if limit.is_upper { ratio > 1.0 + limit.share } else { ratio < 1.0 - limit.share };
        for window in &comparison.windows {
            let Some(it) = window.ratio_of(limit.name.as_deref()).filter(|it| it.runs_a > 0) else {
                continue;
            };
            // A rise from zero has no ratio, and is past any limit.
            let over = it.ratio.map_or(limit.is_upper && it.b > it.a, is_past);
            let worst = if limit.is_upper { it.high } else { it.low };
            gate.tested |= it.p.is_some();
            if it.verdict == Verdict::Missing {
                gate.lost.push(window);
            } else if over && (it.significant || worst.is_none()) {
                gate.over.push(window);
            } else if worst.map_or(it.p.is_none(), is_past) {
                gate.unsure.push(window);
            }
        }
        gate
    }

    pub fn passed(&self) -> bool {
        self.tested && self.over.is_empty() && self.lost.is_empty()
    }
}
