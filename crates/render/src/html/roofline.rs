//! The roofline: flops against arithmetic intensity, under the two peaks.

use hwtally_model::Quality;
use hwtally_query::{RegionRow, Rows};

use super::{AxisScale, Chart, Ink, Page};
use crate::terminal::quantity;

const MOST_DOTS: usize = 500;

fn value(rows: &Rows, name: &str) -> Option<f64> {
    rows.metric(name).filter(|row| row.quality <= Quality::Estimated)?.value.filter(|&value| value > 0.0)
}

/// Draws `whole`, and those of its `regions` that have the counts. Adds nothing without flops, traffic and peaks.
pub(super) fn add(page: &mut Page, name: &str, whole: &Rows, regions: &[RegionRow]) {
    let peak = |rate, ratio| Some(value(whole, rate)? / value(whole, ratio)?);
    let place = |rows: &Rows| value(rows, "arithmetic_intensity").zip(value(rows, "flops"));
    let (Some(top), Some(bandwidth), Some(own)) =
        (peak("flops", "flops_peak_ratio"), peak("dram_bandwidth", "dram_peak_ratio"), place(whole))
    else {
        return;
    };
    let parts =
        regions.iter().filter_map(|region| Some((region.name.as_str(), place(&region.rows)?, Ink::Orange)));
    let dots: Vec<_> = parts.take(MOST_DOTS).chain([(name, own, Ink::Blue)]).collect();
    let ridge = top / bandwidth;
    let intensities = || dots.iter().map(|(_, (intensity, _), _)| *intensity).chain([ridge]);
    let (left, right) =
        (intensities().fold(f64::MAX, f64::min) / 4.0, intensities().fold(0.0, f64::max) * 4.0);
    let rates = dots.iter().map(|(_, (_, flops), _)| *flops).chain([left * bandwidth, 1.5 * top]);
    let mut chart = Chart::new(
        AxisScale::logarithmic("flops for each byte of DRAM traffic", [left, right]),
        AxisScale::logarithmic("flops a second", rates),
    );
    chart.line([(left, left * bandwidth), (ridge, top), (right, top)], Ink::Grey);
    let is_nominal = whole
        .metric("dram_peak_ratio")
        .and_then(|row| row.reason.as_ref())
        .is_some_and(|it| it.contains("nominal"));
    let peaks = format!(
        "{}peaks: {}, {}",
        if is_nominal { "nominal " } else { "" },
        quantity(top, "flop/s"),
        quantity(bandwidth, "B/s")
    );
    chart.key(Ink::Grey, &peaks);
    chart.key(Ink::Blue, name);
    if dots.len() > 1 {
        chart.key(Ink::Orange, "regions");
    }
    let shares = |(intensity, flops): (f64, f64)| {
        format!(
            "{:.1}% of the peak flops and {:.1}% of the peak bandwidth",
            100.0 * flops / top,
            100.0 * flops / intensity / bandwidth
        )
    };
    dots.iter().for_each(|&(name, at, ink)| chart.dot(at, ink, &format!("{name}: {}", shares(at))));
    page.heading("Roofline");
    page.figure(&shares(own), &chart);
}
