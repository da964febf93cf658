//! The last seconds of readings, in memory.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use hwtally_model::{Doubt, Flag, Header, Kind, Sample};

use crate::clock::nanoseconds;

const MOST_BYTES: usize = 256 << 20;
const BYTES_A_VALUE: usize = size_of::<u64>() + size_of::<Flag>();

/// A trigger is seen only once its samples have been written, so the ring holds this much more.
const LATENCY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlightPlan {
    pub interval: Duration,
    /// How far a close-up reaches back.
    pub length: Duration,
}

/// One reading. Its sequence number is that of the recorded sample that it is, or comes before.
#[derive(Clone)]
pub struct Frame {
    pub header: Arc<Header>,
    pub sample: Sample,
    pub is_recorded: bool,
}

pub struct Ring {
    plan: FlightPlan,
    header: Arc<Header>,
    /// Shared, so that a close-up takes them without holding up the sampler.
    frames: VecDeque<Arc<Frame>>,
}

impl Ring {
    pub fn new(plan: FlightPlan) -> Ring {
        Ring { plan, header: Arc::default(), frames: VecDeque::new() }
    }

    pub fn begin(&mut self, header: &Header) {
        self.header = Arc::new(Header { interval_ns: nanoseconds(self.plan.interval), ..header.clone() });
    }

    pub fn push(&mut self, sample: &Sample, is_recorded: bool) {
        let oldest = sample.wall.plus_seconds(-(self.plan.length + LATENCY).as_secs_f64());
        let room = MOST_BYTES / (size_of::<Frame>() + BYTES_A_VALUE * sample.values.len());
        let mut spare = None;
        while self.frames.len() > room || self.frames.front().is_some_and(|it| it.sample.wall < oldest) {
            spare = self.frames.pop_front();
        }
        if is_recorded {
            self.share_flags_of(sample);
        }
        let blank =
            || Arc::new(Frame { header: self.header.clone(), sample: Sample::default(), is_recorded });
        let mut shared = spare.unwrap_or_else(blank);
        let frame = Arc::make_mut(&mut shared);
        frame.sample.copy_from(sample);
        (frame.header, frame.is_recorded) = (self.header.clone(), is_recorded);
        self.frames.push_back(shared);
    }

    /// Some faults show only at a recorded sample, and may have begun anywhere in its interval.
    fn share_flags_of(&mut self, sample: &Sample) {
        let flagged = sample.flags.iter().zip(0..).filter(|(flag, at)| {
            !matches!(**flag, Flag::OK | Flag::POLLED)
                && self.header.series[*at as usize].kind == Kind::Counter
        });
        for (&flag, at) in Vec::from_iter(flagged) {
            let (after, through) = (sample.sequence - 1, sample.sequence);
            self.doubt(&Doubt { series: vec![at], after, through, flag, detail: String::new() });
        }
    }

    pub fn doubt(&mut self, doubt: &Doubt) {
        let since = self.frames.iter_mut().rev().take_while(|it| it.sample.sequence > doubt.after);
        for Frame { header, sample, .. } in
            since.filter(|it| it.sample.sequence <= doubt.through).map(Arc::make_mut)
        {
            let withdraw = |flag: &mut Flag| *flag = if flag.has_value() { doubt.flag } else { *flag };
            // Under an earlier header the positions mean other series.
            match Arc::ptr_eq(header, &self.header) {
                true => doubt.series.iter().for_each(|&at| withdraw(&mut sample.flags[at as usize])),
                false => sample.flags.iter_mut().for_each(withdraw),
            }
        }
    }

    /// Up to the last recorded sample, since nothing has checked those after it.
    pub fn frames(&self) -> Vec<Arc<Frame>> {
        let end = self.frames.iter().rposition(|frame| frame.is_recorded).map_or(0, |last| last + 1);
        self.frames.range(..end).cloned().collect()
    }
}
