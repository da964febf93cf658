//! Stretches of a run that are judged together.

use std::{borrow::Cow, sync::Arc};

use hwtally_model::Header;
use hwtally_query::{Across, By, Digest, Metrics, Totals};

use super::{
    phase::{Cores, Figures},
    rules::Rules,
};

/// Stretches in the order of time. Neighbours are added up as they come, so that few are in memory.
#[derive(Default)]
pub(super) struct Span {
    pieces: Vec<Totals>,
    pub seconds: f64,
}

impl Span {
    pub fn push(&mut self, later: Totals) {
        self.seconds += later.seconds().unwrap_or(0.0);
        self.join(Cow::Owned(later));
    }

    pub fn extend(&mut self, later: &Span) {
        self.seconds += later.seconds;
        later.pieces.iter().for_each(|piece| self.join(Cow::Borrowed(piece)));
    }

    fn join(&mut self, later: Cow<Totals>) {
        match self.pieces.last_mut().filter(|last| is_continued_by(last, &later)) {
            Some(last) => last.append(&later),
            None => self.pieces.push(later.into_owned()),
        }
    }
}

/// Whether both can be added up series by series. Only between neighbours do the doubts of edges cancel out.
fn is_continued_by(earlier: &Totals, later: &Totals) -> bool {
    Arc::ptr_eq(earlier.header(), later.header())
        && earlier.extent().map(|it| it.1) == later.extent().map(|it| it.0)
}

/// Works out the figures that rules name. It plans them once for each header.
#[derive(Default)]
pub(super) struct FigurePlan(Option<(Arc<Header>, Metrics, Cores)>);

impl FigurePlan {
    pub fn figures(&mut self, span: &Span, rules: &Rules) -> Figures {
        let Some(header) = span.pieces.last().map(Totals::header) else { return Figures::default() };
        self.0.take_if(|(planned, ..)| !Arc::ptr_eq(planned, header));
        let (_, metrics, cores) = self.0.get_or_insert_with(|| {
            let metrics = Metrics::new(header, By::Node).named(|name| rules.needs(name));
            (header.clone(), metrics, Cores::of(header))
        });
        let rows = match &span.pieces[..] {
            [whole] => metrics.evaluate(whole),
            pieces => {
                Digest::sum(pieces.iter().map(Digest::of), Across::Time).map_or(Vec::new(), |it| it.metrics())
            }
        };
        Figures::new(rows, *cores)
    }
}
