//! Decides when a close-up is worth writing.

use std::collections::{BTreeSet, HashMap, VecDeque};

use anyhow::Result;
use hwtally_model::{Sequence, Window, WindowId, WindowState};
use hwtally_query::{Selection, Selector, Totals, WindowRows};
use hwtally_store::Recording;
use hwtally_studies::{ensemble::Settings, findings::Rules, stats::median};

/// A window is set against this many earlier ones of its name and user, at the least and at the most.
const LEAST_EARLIER: usize = 5;
const MOST_EARLIER: usize = 64;
const MOST_NAMES: usize = 4096;
/// These begin to hold whenever work ends.
const UNEVENTFUL: [&str; 2] = ["idle_cpus", "idle_gpus"];

pub struct Cause {
    /// For the folder. It holds no text of a user's.
    pub name: String,
    pub why: String,
}

pub struct Trigger {
    rules: Rules,
    /// The last samples at the last two looks. A mark may be written a moment after its sample.
    seen: [Sequence; 2],
    judged_through: Sequence,
    timed: BTreeSet<WindowId>,
    times: HashMap<(String, u32), VecDeque<f64>>,
    holding: BTreeSet<String>,
}

impl Trigger {
    pub fn new(rules: Rules, recording: &Recording) -> Trigger {
        let first = recording.runs().last().map_or(Sequence::default(), |run| run.span.first);
        let (timed, times, holding) = Default::default();
        Trigger { rules, seen: [first; 2], judged_through: first, timed, times, holding }
    }

    pub fn look(&mut self, recording: &Recording) -> Result<Option<Cause>> {
        let Some(last) = recording.span().map(|span| span.last) else { return Ok(None) };
        let (slow, found) = (self.slow_window(recording, last)?, self.new_finding(recording, last)?);
        Ok(slow.or(found))
    }

    fn slow_window(&mut self, recording: &Recording, last: Sequence) -> Result<Option<Cause>> {
        let mut windows = recording.windows_during(self.seen[0].min(last)..)?;
        let is_run = |it: &Window| {
            [Window::WARMUP, Window::FAILED].iter().all(|label| !it.labels.contains_key(*label))
        };
        windows.retain(|it| it.state == WindowState::Closed && !it.is_part() && is_run(it));
        self.seen = [self.seen[1], last];
        let earlier = std::mem::replace(&mut self.timed, windows.iter().map(|it| it.id).collect());
        if self.times.len() > MOST_NAMES {
            self.times.clear();
        }
        let (mut rows, mut slowest) = (WindowRows::new(recording), None);
        for window in windows.into_iter().filter(|it| !earlier.contains(&it.id)) {
            let Some(seconds) = rows.row(&window)?.seconds else { continue };
            let times = self.times.entry((window.name, window.uid)).or_default();
            let usual = median(times.make_contiguous()).filter(|_| times.len() >= LEAST_EARLIER);
            let over =
                usual.map(|usual| seconds / usual - 1.0).filter(|&over| over > Settings::default().slow);
            slowest = slowest.max(over.map(|over| ((100.0 * over) as u64, window.id)));
            times.push_front(seconds);
            times.truncate(MOST_EARLIER);
        }
        Ok(slowest.map(|(percent, id)| Cause {
            name: format!("window-{id}"),
            why: format!("window {id} took {percent}% longer than the median of its name"),
        }))
    }

    fn new_finding(&mut self, recording: &Recording, last: Sequence) -> Result<Option<Cause>> {
        let first = recording.span().map_or(last, |span| span.first).max(self.judged_through);
        if first >= last {
            return Ok(None);
        }
        let totals = Totals::of(recording, &Selection::of(recording, &Selector::Samples(first, last))?)?;
        let assessment = self.rules.assess(&totals, []);
        if assessment.judged == 0 && totals.seconds().is_some_and(|seconds| seconds < 1.0) {
            return Ok(None);
        }
        self.judged_through = last;
        let kinds =
            assessment.findings.into_iter().filter(|it| it.warning && !UNEVENTFUL.contains(&&*it.kind));
        let before = std::mem::replace(&mut self.holding, kinds.map(|it| it.kind).collect());
        let cause =
            |kind| Cause { name: format!("sample-{last}"), why: format!("the finding {kind} began to hold") };
        Ok(self.holding.difference(&before).next().map(cause))
    }
}
