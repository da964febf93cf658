//! Metrics, bound to headers.

use hwtally_events::{
    Model, Request, Selection,
    metrics::{self, Bound, NoValue, Reading},
    select,
};
use hwtally_model::{Backend, Bounds, Header, MetricDefinition, Place, Series, Unit};

use crate::{assert_mentions, cpu, events, programmable, topology};

/// What a node with two sockets, and four instances of everything, would record.
pub fn header(selection: &Selection, threads: u32) -> Header {
    let series = selection.events.iter().flat_map(|wanted| {
        (0..4).map(|index| wanted.event.series(Place::cpu(index, Some(index / 2)), Backend::Direct))
    });
    let metrics = selection.metrics.clone();
    Header {
        tsc_hz: 2e9,
        topology: topology(threads),
        series: series.collect(),
        metrics,
        ..Header::default()
    }
}

pub fn binding(header: &Header, name: &str) -> Result<Bound, String> {
    let found = metrics::available(header).into_iter().find(|(metric, _)| metric.name == name);
    found.map_or(Err("it is not offered".into()), |(_, binding)| binding)
}

/// The metric over 2 seconds of all four instances, given each event's sum.
pub fn value(header: &Header, name: &str, sum: impl Fn(&str) -> f64) -> Result<f64, NoValue> {
    let bound = binding(header, name).unwrap();
    bound.evaluate(|at| {
        Some(Reading {
            sum: sum(&bound.inputs[at].label),
            peak: None,
            seconds: 2.0,
            instances: 4,
            sockets: 2,
        })
    })
}

fn skylake(request: &Request) -> Header {
    header(&select(request, &cpu(Model::SkylakeSp), &[]).unwrap(), 1)
}

#[test]
fn clock_metrics_use_the_tsc_rate_and_the_cpu_count() {
    let header = skylake(&Request::default());
    let sums = |event: &str| match event {
        "INST_RETIRED.ANY" => 18e9,
        "CPU_CLK_UNHALTED.THREAD" => 6e9,
        "CPU_CLK_UNHALTED.REF_TSC" => 4e9,
        _ => 0.0,
    };
    assert_eq!(value(&header, "ipc", sums), Ok(3.0));
    assert_eq!(value(&header, "frequency", sums), Ok(3e9));
    assert_eq!(value(&header, "utilization", sums), Ok(0.25));
    assert_eq!(value(&header, "ipc", |_| 0.0), Err(NoValue::DivisionByZero));
}

#[test]
fn flops_weighs_every_kind_of_instruction_rightly() {
    for model in [Model::SkylakeSp, Model::IceLakeSp] {
        let request = Request { metrics: vec!["flops".into()], ..Request::default() };
        let selection = select(&request, &cpu(model), &[]).unwrap();
        let selector = |name: &str| {
            programmable(&selection.events.iter().find(|it| it.event.name == name).unwrap().event).selector
        };
        for (umask_bit, weight) in [1.0, 1.0, 2.0, 4.0, 4.0, 8.0, 8.0, 16.0].into_iter().enumerate() {
            let two_instructions = |name: &str| 2.0 * (selector(name) >> (8 + umask_bit) & 1) as f64;
            assert_eq!(value(&header(&selection, 1), "flops", two_instructions), Ok(weight));
        }
    }
}

#[test]
fn a_metric_turns_to_the_events_that_count() {
    let mut header = skylake(&Request::default());
    for series in header.series.iter_mut().filter(|series| series.label.starts_with("CPU_CLK")) {
        series.unavailable = Some("held by the NMI watchdog".into());
    }
    let inputs = binding(&header, "ipc").unwrap().inputs;
    assert_eq!(inputs.iter().map(|input| &input.label).collect::<Vec<_>>(), ["INST_RETIRED.ANY", "APERF"]);
}

#[test]
fn labels_feed_metrics_by_their_standard_name() {
    let header = skylake(&events(&["imc/event=4,umask=3,name=reads/"]));
    assert_eq!(value(&header, "dram_read_bandwidth", |_| 100.0), Ok(3200.0));
    assert!(binding(&header, "dram_write_bandwidth").is_err());
}

#[test]
fn inputs_that_cover_unequal_times_give_a_ratio_of_rates() {
    let bound = binding(&skylake(&Request::default()), "ipc").unwrap();
    let ipc = bound.evaluate(|at| {
        let (sum, seconds) =
            if bound.inputs[at].label.starts_with("INST") { (30.0, 1.0) } else { (100.0, 10.0) };
        Some(Reading { sum, peak: None, seconds, instances: 1, sockets: 1 })
    });
    assert_eq!(ipc, Ok(3.0));
}

#[test]
fn half_of_the_channels_give_only_an_estimate() {
    let on_zen3 = |request| header(&select(&request, &cpu(Model::Zen3), &[]).unwrap(), 1);
    let half = on_zen3(Request::default());
    assert_mentions(binding(&half, "dram_bandwidth").unwrap().caveat.unwrap(), &["four of the eight"]);
    let channels: Vec<_> = (0..8).map(|channel| format!("DRAM_CHANNEL_DATA_CONTROLLER_{channel}")).collect();
    let all = on_zen3(events(&[&channels.join(",")]));
    assert_eq!(binding(&all, "dram_bandwidth").unwrap().caveat, None);
    assert_eq!(value(&half, "dram_bandwidth", |_| 1.0), value(&all, "dram_bandwidth", |_| 1.0));
}

#[test]
fn a_damaged_formula_in_a_header_spoils_only_itself() {
    let broken = MetricDefinition {
        name: "mine".into(),
        formula: "1 +".into(),
        units: String::new(),
        bounds: Bounds::ANY,
    };
    let series = vec![Series::counter(Unit::Rapl, "PKG_ENERGY", Backend::Direct)];
    let header = Header { series, metrics: vec![broken], ..Header::default() };
    assert_mentions(binding(&header, "mine").unwrap_err(), &["expected a number"]);
    assert_eq!(value(&header, "package_power", |_| 300.0), Ok(150.0));
}
