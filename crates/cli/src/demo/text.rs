//! The demo as text.

use std::io::{self, Write};

use hwtally_model::{Quality, printable};
use hwtally_query::Report;
use hwtally_render::{
    findings,
    terminal::{quantity, write_sentences, write_table},
};
use hwtally_studies::findings::Assessment;

use super::{ChaEvictions, Demo, ORDER};

const METRICS: [&str; 8] = [
    "frequency",
    "ipc",
    "l2_miss_stall_ratio",
    "sf_eviction_rate",
    "l2_fill_bandwidth",
    "dram_read_bandwidth",
    "package_power",
    "package_energy",
];

pub fn write(out: &mut dyn Write, demo: &Demo) -> io::Result<()> {
    let topology = &demo.normal.report.header.topology;
    let (sockets, cpus) = (topology.sockets().len(), topology.cpus.len());
    writeln!(
        out,
        "SIMULATED Skylake-SP, {sockets} sockets and {cpus} CPUs. No figure here comes from hardware."
    )?;
    writeln!(out, "The same DGEMM (order {ORDER} on each socket) ran twice, on different physical pages.\n")?;

    let runs = [&demo.normal.report, &demo.conflicted.report];
    let mut rows = vec![heading("the whole node"), row("time", runs.map(|run| run.window.seconds), "s")];
    rows.extend(METRICS.map(|name| {
        let [(normal, units), (conflicted, _)] = runs.map(|run| metric(run, name));
        row(name, [normal, conflicted], units)
    }));
    rows.extend([Vec::new(), heading("evictions for each CHA, socket 0")]);
    rows.extend(demo.evictions_by_cha.chunk_by(rose_alike).map(cha_row));
    write_table(out, rows, |column| column == 0)?;

    for (name, run) in [("normal", &demo.normal), ("conflicted", &demo.conflicted)] {
        let found = Assessment { unjudged: Vec::new(), ..run.assessment.clone() };
        write_sentences(out, &format!("Findings on the {name} run"), &findings::sentences(&found))?;
    }
    writeln!(out)?;
    match &demo.recording {
        Some(directory) => {
            let directory = directory.display().to_string();
            writeln!(out, "Look closer: hwtally report {} --window conflicted", printable(&directory))
        }
        None => writeln!(out, "To keep the recording for `hwtally report`, pass --output DIR."),
    }
}

/// The value, if it is sound, and its units.
fn metric<'a>(report: &'a Report, name: &str) -> (Option<f64>, &'a str) {
    let found = report.metrics.iter().find(|row| row.name == name && row.quality == Quality::Ok);
    found.map_or((None, ""), |row| (row.value, &row.units))
}

fn heading(title: &str) -> Vec<String> {
    [title, "normal", "conflicted", "ratio"].map(str::to_owned).into()
}

fn row(name: &str, values: [Option<f64>; 2], units: &str) -> Vec<String> {
    let [normal, conflicted] =
        values.map(|value| value.map_or("-".to_owned(), |value| quantity(value, units)));
    let ratio = match values[0].zip(values[1]).map(|(normal, conflicted)| conflicted / normal) {
        Some(ratio @ 10.0..) => format!("{ratio:.0}x"),
        Some(ratio) => format!("{ratio:.2}x"),
        None => "-".to_owned(),
    };
    vec![name.to_owned(), normal, conflicted, ratio]
}

fn rose_alike(a: &ChaEvictions, b: &ChaEvictions) -> bool {
    let rise = |cha: &ChaEvictions| cha.conflicted_rate / cha.normal_rate;
    (rise(a) / rise(b) - 1.0).abs() < 0.1
}

/// The mean rates of neighbouring CHAs.
fn cha_row(chas: &[ChaEvictions]) -> Vec<String> {
    let mean = |rate: fn(&ChaEvictions) -> f64| Some(chas.iter().map(rate).sum::<f64>() / chas.len() as f64);
    let name = format!("CHAs {}-{}", chas[0].cha, chas[chas.len() - 1].cha);
    row(&name, [mean(|cha| cha.normal_rate), mean(|cha| cha.conflicted_rate)], "1/s")
}
