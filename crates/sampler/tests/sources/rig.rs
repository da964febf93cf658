//! Opens a source and reads it as the sampler would.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hwtally_events::{Event, Model, Profile, Request, select};
use hwtally_hw::{Machine, identity, topology};
use hwtally_model::{CpuList, Flag, Series};
use hwtally_sampler::{
    perf,
    source::{NodeContext, Opened, Readings, Source},
};
use hwtally_sim::{Chip, Spec};

/// A node with few cores and slices.
pub fn small(chip: Chip) -> Spec {
    Spec { cores: 2, slices: 2, ..Spec::of(chip) }
}

pub fn node(machine: Arc<dyn Machine>) -> NodeContext {
    NodeContext {
        pmus: perf::Pmus::list(&*machine),
        model: Model::identify(&identity::identify(&*machine).unwrap()),
        topology: topology::discover(&*machine).unwrap(),
        excluded: CpuList::default(),
        home: None,
        machine,
    }
}

/// The events of a built-in profile, or of a list as `-e` takes it.
pub fn events(node: &NodeContext, wanted: &str) -> Vec<Event> {
    let request = match Profile::load(wanted) {
        Ok(profile) => Request { profile: Some(profile), ..Request::default() },
        Err(_) => Request { events: vec![wanted.to_owned()], ..Request::default() },
    };
    let machine = &*node.machine;
    let selection =
        select(&request, &identity::identify(machine).unwrap(), &perf::Pmus::list(machine).events(machine));
    selection.unwrap().events.into_iter().map(|wanted| wanted.event).collect()
}

pub struct Rig {
    pub source: Box<dyn Source>,
    pub series: Vec<Series>,
    /// By event name.
    pub refused: BTreeMap<String, String>,
    pub raw: Vec<u64>,
    pub steps: Vec<u64>,
    pub flags: Vec<Flag>,
}

impl Rig {
    /// Takes the first reading too.
    #[track_caller]
    pub fn open(
        node: &NodeContext,
        wanted: &str,
        open: impl FnOnce(&NodeContext, &[Event]) -> Opened,
    ) -> Rig {
        let events = events(node, wanted);
        let Opened { source, refused } = open(node, &events);
        let source = source.unwrap_or_else(|| panic!("every event was refused: {refused:?}"));
        let series: Vec<Series> = source.raw_series().into_iter().map(|column| column.series).collect();
        let refused = refused.into_iter().map(|(at, reason)| (events[at].name.clone(), reason)).collect();
        let mut rig =
            Rig { source, raw: vec![0; series.len()], series, refused, steps: vec![], flags: vec![] };
        rig.read();
        rig
    }

    #[track_caller]
    pub fn perf(node: &NodeContext, wanted: &str) -> Rig {
        Rig::open(node, wanted, |node, events| perf::open(node, None, events))
    }

    pub fn read(&mut self) {
        let before = self.raw.clone();
        self.flags = vec![Flag::OK; before.len()];
        self.source.read(Readings { raw: &mut self.raw, flags: &mut self.flags, exact: true });
        self.steps = self.raw.iter().zip(before).map(|(now, before)| now.wrapping_sub(before)).collect();
    }

    pub fn read_after(&mut self, seconds: u64, sim: &hwtally_sim::Node) {
        sim.advance(Duration::from_secs(seconds));
        self.read();
    }

    #[track_caller]
    pub fn columns(&self, event: &str) -> Vec<usize> {
        let found: Vec<_> = (0..self.series.len()).filter(|&at| self.series[at].label == event).collect();
        assert!(!found.is_empty(), "no series of {event}; refused: {:?}", self.refused);
        found
    }

    /// The last step of all of an event's series, in its units.
    #[track_caller]
    pub fn sum(&self, event: &str) -> f64 {
        self.columns(event).into_iter().map(|at| self.steps[at] as f64 * self.series[at].scale).sum()
    }

    /// The socket, index and last step of each of an event's series, in order.
    #[track_caller]
    pub fn each(&self, event: &str) -> Vec<(u32, u32, u64)> {
        let show = |at: usize| {
            (self.series[at].place.socket.unwrap(), self.series[at].place.index.unwrap_or(0), self.steps[at])
        };
        self.columns(event).into_iter().map(show).collect()
    }

    #[track_caller]
    pub fn flags_of(&self, event: &str) -> Vec<Flag> {
        self.columns(event).into_iter().map(|at| self.flags[at]).collect()
    }

    #[track_caller]
    pub fn assert_exact(&self) {
        let flagged = self.series.iter().zip(&self.flags).find(|(_, flag)| **flag != Flag::OK);
        assert_eq!(flagged, None);
    }
}

#[track_caller]
pub fn assert_near(measured: f64, expected: f64) {
    assert!(expected > 0.0 && (measured / expected - 1.0).abs() < 1e-6, "{measured} is not {expected}");
}
