//! Puts doubts on the samples that they reach back to.

use std::sync::Arc;

use hwtally_model::{Doubt, Flag, Sequence};

use crate::{
    summary::Summary,
    tally::{Flags, Tally},
};

/// Follows the doubts about one header's series from sample to sample.
#[derive(Default)]
pub struct DoubtCursor {
    /// The doubts that have not begun, with the earliest last.
    coming: Vec<Doubt>,
    current: Vec<Doubt>,
    /// For each series, the flag and detail of the latest doubt that has begun.
    pub latest: Vec<Option<(Flag, Arc<str>)>>,
}

impl DoubtCursor {
    pub fn new(mut coming: Vec<Doubt>, series: usize) -> DoubtCursor {
        coming.sort_by_key(|doubt| doubt.after);
        coming.reverse();
        DoubtCursor { coming, current: Vec::new(), latest: vec![None; series] }
    }

    /// Puts doubts on the flags of the sample `sequence`, which never falls from call to call.
    pub fn apply(&mut self, sequence: Sequence, flags: &mut [Flag]) {
        while let Some(doubt) = self.coming.pop_if(|doubt| doubt.after < sequence) {
            let detail: Arc<str> = doubt.detail.as_str().into();
            for &series in &doubt.series {
                if let Some(latest) = self.latest.get_mut(series as usize) {
                    *latest = Some((doubt.flag, detail.clone()));
                }
            }
            self.current.push(doubt);
        }
        self.current.retain(|doubt| sequence <= doubt.through);
        for doubt in &self.current {
            for &series in &doubt.series {
                if let Some(flag) = flags.get_mut(series as usize).filter(|flag| flag.has_value()) {
                    *flag = doubt.flag;
                }
            }
        }
    }

    fn late<'a>(&'a self, summary: &'a Summary) -> impl Iterator<Item = &'a Doubt> {
        self.current.iter().filter(|doubt| doubt.through > summary.doubts_through)
    }

    /// Whether a doubt has reached `summary` since it was made.
    pub fn has_late(&self, summary: &Summary) -> bool {
        self.late(summary).next().is_some()
    }

    /// Explains the flags in the `tallies` of a summary, and takes out the values that a late doubt has reached.
    /// If there is one, they must be those of all series. It follows [`DoubtCursor::apply`] for the sample after
    /// the summary.
    pub fn apply_to_summary(&self, summary: &Summary, tallies: &mut [(usize, Tally)]) {
        for (series, tally) in tallies.iter_mut().filter(|(_, tally)| tally.extras().detail.is_none()) {
            let explains = |(flag, _): &&(Flag, _)| tally.flags.0 & Flags::only(*flag).0 != 0;
            if let Some(detail) = self.latest[*series].as_ref().filter(explains) {
                tally.extras_mut().detail = Some(detail.clone());
            }
        }
        for doubt in self.late(summary) {
            let detail: Arc<str> = doubt.detail.as_str().into();
            for &series in &doubt.series {
                let Some((_, tally)) = tallies.get_mut(series as usize).filter(|it| it.1.has_value()) else {
                    continue;
                };
                let flags = Flags(tally.flags.0 | Flags::only(doubt.flag).0);
                let kept = if doubt.flag.has_value() { tally.clone() } else { Tally::default() };
                *tally = Tally { flags, ..kept };
                tally.extras_mut().detail = Some((doubt.flag, detail.clone()));
            }
        }
    }
}
