//! Recording a node that is stepped by hand.

use std::{sync::Arc, time::Duration};

use hwtally_events::{Profile, Request};
use hwtally_model::{Quality, Record, Sample};
use hwtally_query::{By, MetricRow, Report, Selector};
use hwtally_sampler::{BackendChoice, Occasion, Sampler, Settings};
use hwtally_sim::{Chip, Load, Node, Quantity, Spec};
use hwtally_store::{Options, Recording, Writer};
use tempfile::TempDir;

pub const BACK_ENDS: [BackendChoice; 2] = [BackendChoice::Direct, BackendChoice::Perf];
pub const MINUTE: Duration = Duration::from_secs(60);

/// Few cores, so that tests are quick, and every counter about to wrap.
pub fn small(chip: Chip) -> Spec {
    let spec = Spec { cores: 4, near_wrap: true, ..Spec::of(chip) };
    Spec { slices: if chip.is_amd() { 2 } else { spec.slices }, ..spec }
}

pub fn profile(name: &str, backend: BackendChoice) -> Settings {
    let request = Request { profile: Some(Profile::load(name).unwrap()), ..Request::default() };
    Settings { request, backend, ..Settings::default() }
}

pub fn events(names: &[&str], backend: BackendChoice) -> Settings {
    let request =
        Request { events: names.iter().map(|&name| name.to_owned()).collect(), ..Request::default() };
    Settings { request, backend, ..Settings::default() }
}

/// Samples once before each load and once after the last, with the extra reads that the sampler asks for.
/// The node must be left as it was found.
pub fn record(node: &Arc<Node>, settings: &Settings, loads: &[(Load, Duration)]) -> Recorded {
    record_while(node, settings, loads, |_| {})
}

/// The same, with a call before each load that gives its position.
pub fn record_while(
    node: &Arc<Node>,
    settings: &Settings,
    loads: &[(Load, Duration)],
    meddle: impl Fn(u64),
) -> Recorded {
    let directory = TempDir::new().unwrap();
    let mut sampler = Sampler::open(node.clone(), settings).unwrap_or_else(|error| panic!("{error}"));
    let mut writer =
        Writer::open(directory.path(), Options { compact: false, ..Options::default() }).unwrap();
    let header = sampler.header();
    writer.begin(&header).unwrap();
    let mut sample = Sample::zeroed(header.series.len());
    for next in loads.iter().map(Some).chain([None]) {
        sampler.sample(&mut sample, Occasion::Mark);
        writer.sample(&sample).unwrap();
        sampler.take_doubts().into_iter().for_each(|doubt| writer.record(&Record::Doubt(doubt)).unwrap());
        sample.sequence += 1;
        if let Some((load, time)) = next {
            meddle((sample.sequence - 1).0);
            node.set_load(load.clone());
            let mut left = *time;
            while let Some(wait) = sampler.longest_wait().filter(|&wait| wait < left) {
                node.advance(wait);
                sampler.refresh();
                left -= wait;
            }
            node.advance(left);
        }
    }
    sampler.close().unwrap();
    writer.close().unwrap();
    node.assert_untouched();
    Recorded { recording: Recording::open(directory.path()).unwrap(), _directory: directory }
}

pub struct Recorded {
    pub recording: Recording,
    _directory: TempDir,
}

impl Recorded {
    pub fn report(&self, by: By) -> Report {
        self.report_of(Selector::All, by)
    }

    pub fn report_of(&self, selector: Selector, by: By) -> Report {
        Report::new(&self.recording, &selector, by).unwrap()
    }
}

#[track_caller]
pub fn metric<'a>(report: &'a Report, name: &str) -> &'a MetricRow {
    let found = report.metrics.iter().find(|metric| metric.name == name && metric.socket.is_none());
    found.unwrap_or_else(|| panic!("no {name}: {:#?} {:#?}", report.notes, report.header.choices))
}

/// Exact but for the rounding of floating point.
#[track_caller]
pub fn assert_metric(report: &Report, name: &str, delivered: f64) {
    let row = metric(report, name);
    let is_right = row.value.is_some_and(|value| (value / delivered - 1.0).abs() < 1e-9);
    assert!(
        is_right && row.quality == Quality::Ok,
        "delivered {delivered}: {row:?} {:?}",
        report.header.choices
    );
}

/// The socket and count of each row of an event, all of which must be sound.
#[track_caller]
pub fn counts(report: &Report, event: &str) -> Vec<(u32, u64)> {
    let rows = report.counters.iter().filter(|row| row.group.label == event);
    rows.inspect(|row| assert_eq!(row.figure.quality, Quality::Ok, "{row:?}"))
        .map(|row| (row.group.socket.unwrap(), row.figure.count.unwrap() as u64))
        .collect()
}

/// The same from the node, socket after socket.
pub fn delivered(node: &Node, quantity: Quantity) -> Vec<(u32, u64)> {
    let mut places = node.delivered(quantity);
    places.sort_unstable();
    places.into_iter().map(|(socket, _, total)| (socket, total)).collect()
}
