//! Opens and closes windows, and notes what their clients bracketed.

use std::time::Duration;

use hwtally_model::WindowId;
use hwtally_protocol::{End, Start};

use super::{NUMBER, Player, WORK};
use crate::{excuses::Occasion, history::Timing, truth::Bracket};

/// How long a late mark waits for the daemon.
const STALL: Duration = Duration::from_secs(3);

impl Player<'_> {
    pub(super) fn open(&mut self, window: WindowId, timing: Timing) {
        let mut labels = hwtally_model::Labels::from([(NUMBER.to_owned(), window.to_string())]);
        if let Some(cpus) = self.history.jobs.get(&window) {
            labels.extend([("job".to_owned(), window.to_string()), ("cpus".to_owned(), cpus.to_string())]);
        }
        let tsc = (timing == Timing::Stamped).then(|| self.hardware.tsc());
        let id = self
            .daemon()
            .start_window(Start { labels, tsc, ..Start::named(WORK) }, Duration::ZERO)
            .unwrap()
            .id;
        if timing != Timing::Stamped {
            self.sampled(Occasion::Mark);
        }
        self.ids.insert(window, id);
        let from = self.now();
        self.judge.truth.windows.insert(id, Bracket { from, to: None, timing });
    }

    pub(super) fn close(&mut self, window: WindowId, timing: Timing) {
        let (id, now) = (self.ids[&window], self.now());
        let bracket = self.judge.truth.windows.get_mut(&id).unwrap();
        (bracket.to, bracket.timing) = (Some(now), bracket.timing.max(timing));
        let tsc = (timing == Timing::Stamped).then(|| self.hardware.tsc());
        let waited = if timing == Timing::Late { STALL } else { Duration::ZERO };
        if timing == Timing::Late {
            self.pass(waited, false);
        }
        self.daemon().end_window(End { tsc, ..End::of(id) }, waited).unwrap();
        if timing != Timing::Stamped {
            self.sampled(Occasion::Mark);
        }
    }

    /// `serve` goes only as far as the last sample whose controls were checked, so a mark comes first.
    pub(super) fn scrape(&mut self) {
        let tsc = Some(self.hardware.tsc());
        let id =
            self.daemon().start_window(Start { tsc, ..Start::named("scrape") }, Duration::ZERO).unwrap().id;
        self.daemon().end_window(End::of(id), Duration::ZERO).unwrap();
        self.sampled(Occasion::Mark);
        if let Some(scraper) = self.scraper.as_mut().filter(|_| !self.is_paused) {
            scraper.scrape(&self.recording, self.judge);
        }
    }
}
