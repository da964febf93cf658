//! Gives marks their edges.

use std::time::Instant;

use hwtally_model::{Edge, Mark, MarkKind};

use super::recorder::Recorder;
use crate::{
    clock::Clock,
    marks::{Batch, PendingMark, PlacedMark, Responder, Timing, expiry},
};

/// Places marks that arrived together, so that they share a sample.
#[derive(Default)]
pub struct Placer {
    /// The edge on the sample that was taken for them, and the moment of that sample.
    exact: Option<(Edge, Instant)>,
}

impl Placer {
    pub fn has_sampled(&self) -> bool {
        self.exact.is_some()
    }

    pub fn place_all(
        &mut self,
        batch: Batch<PendingMark>,
        recorder: &mut Recorder,
        clock: &Clock,
    ) -> Batch<PlacedMark> {
        let Batch { marks, responder } = batch;
        let mut place = |mark| self.place(mark, recorder, clock, responder.as_deref());
        Batch { marks: marks.into_iter().map(|mark| mark.map(&mut place)).collect(), responder }
    }

    fn place(
        &mut self,
        pending: PendingMark,
        recorder: &mut Recorder,
        clock: &Clock,
        client: Option<&dyn Responder>,
    ) -> PlacedMark {
        let PendingMark { window, kind, labels, values, accounts, timing, arrival, expires } = pending;
        let (mut edge, placed) = match timing {
            Timing::Exact => {
                let (edge, at) =
                    self.exact.get_or_insert_with(|| (recorder.exact_edge(), recorder.last_read()));
                (edge.clone(), Some(*at))
            }
            Timing::Now => (recorder.present_edge(), Some(clock.now())),
            Timing::Stamped(tsc) => (recorder.edge_at(tsc), None),
        };
        // A stamp may lie before the start of a window that expires now.
        let expiry_edge = || if placed.is_some() { edge.clone() } else { recorder.present_edge() };
        let expiries = expires.into_iter().map(|window| expiry(window, expiry_edge())).collect();
        // Waiting adds nothing to a window of a node whose time stands still.
        let placed = placed.filter(|_| recorder.time_passes);
        let is_gone = || client.is_some_and(Responder::is_gone);
        edge.delay = arrival.zip(placed).and_then(|(arrival, placed)| match kind {
            MarkKind::Start { .. } => arrival.lateness_of_start(placed, is_gone),
            // The counters are read one after another, so the last of them counted until now.
            _ => Some(arrival.delay_of_end(clock.now(), is_gone)),
        });
        PlacedMark {
            mark: Mark { labels, values, accounts, ..Mark::bare(window, kind, edge) },
            placed,
            expiries,
        }
    }
}
