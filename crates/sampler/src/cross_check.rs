//! Sets an event whose encoding the vendor has not published against one that it has.

use hwtally_events::EVICTION_WITNESS;
use hwtally_model::{Flag, Sample, Series};

const EVICTIONS: &str = "UNC_CHA_SF_EVICTION.";
const STATES: usize = 3;
/// Each eviction sends a snoop, so the counts contradict each other if one is this many times the other.
const FACTOR: u64 = 10;
/// Fewer counts than this in an interval prove nothing.
const FEWEST: u64 = 1000;

/// The positions of some series, and the sum of their totals at the last sample.
#[derive(Default)]
struct Counted {
    series: Vec<usize>,
    last: Option<u64>,
}

impl Counted {
    fn of(series: &[Series], is_named: impl Fn(&str) -> bool) -> Counted {
        let is_one = |&at: &usize| series[at].standard_name.as_deref().is_some_and(&is_named);
        Counted { series: (0..series.len()).filter(is_one).collect(), last: None }
    }

    /// What they counted in the interval that ends at `sample`, if all of them counted.
    fn step(&mut self, sample: &Sample) -> Option<u64> {
        let total = self.series.iter().fold(0, |sum: u64, &at| sum.wrapping_add(sample.values[at]));
        let step = total.wrapping_sub(self.last.replace(total)?);
        self.series.iter().all(|&at| sample.flags[at] == Flag::OK).then_some(step)
    }
}

#[derive(Default)]
pub struct CrossCheck {
    evictions: Counted,
    snoops: Counted,
}

impl CrossCheck {
    pub fn new(series: &[Series]) -> CrossCheck {
        let snoops = Counted::of(series, |name| name == EVICTION_WITNESS);
        let evictions = Counted::of(series, |name| !snoops.series.is_empty() && name.starts_with(EVICTIONS));
        CrossCheck { evictions, snoops }
    }

    /// Withdraws the evictions of an interval in which the snoops contradict them.
    pub fn check(&mut self, sample: &mut Sample) {
        let (Some(evictions), Some(snoops)) = (self.evictions.step(sample), self.snoops.step(sample)) else {
            return;
        };
        let dwarfs = |more: u64, fewer: u64| more >= FEWEST && more / FACTOR > fewer;
        let has_all_states = self.evictions.series.len() == STATES * self.snoops.series.len();
        if dwarfs(evictions, snoops) || has_all_states && dwarfs(snoops, evictions) {
            self.evictions.series.iter().for_each(|&at| sample.flags[at] = Flag::CONTRADICTED);
        }
    }
}
