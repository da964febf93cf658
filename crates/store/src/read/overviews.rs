//! Which overviews give exactly what their samples would.

use std::ops::RangeInclusive;

use hwtally_model::{Doubt, Sequence};

use super::recording::Recording;
use crate::{Result, content::Span};

impl Recording {
    /// The overviews within `samples` that can stand in for their own, in order: those that are vouched for
    /// throughout, and that no doubt touches. A short range has none.
    pub fn overviews(&self, samples: RangeInclusive<Sequence>) -> Result<Vec<Span>> {
        let mut found: Vec<Span> = Vec::new();
        if samples.end().since(*samples.start()) < self.overviews_from {
            return Ok(found);
        }
        for of_run in self.segments_during(samples.clone()).chunk_by(|a, b| a.run() == b.run()) {
            let Some(run) = of_run[0].run() else { continue };
            let doubts = self.doubts(run)?;
            for (span, _) in
                of_run.iter().filter(|it| it.index.damage.is_empty()).flat_map(|it| &it.index.overviews)
            {
                let touches = |it: &Doubt| it.after < span.last && it.through.max(it.after + 1) > span.first;
                if samples.contains(&span.first)
                    && samples.contains(&span.last)
                    && found.last().is_none_or(|before| before.last < span.first)
                    && !doubts.0.iter().any(|it| touches(&it.doubt))
                    && self.checked_through(run, span.first + 1)? >= span.last
                {
                    found.push(*span);
                }
            }
        }
        Ok(found)
    }
}
