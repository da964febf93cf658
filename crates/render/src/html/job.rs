//! The page of `hwtally job --html`.

use std::io::{self, Write};

use hwtally_model::Quality;
use hwtally_studies::job::{COMPARED, JobReport, TrendCell};

use super::{
    Page, Tile, escaped,
    report::{FIGURES, headline_tiles},
};
use crate::{grid, terminal::quantity};

/// The heat maps of a page have about this many cells in all, but there is always one map.
const MOST_CELLS: usize = 60_000;

pub fn write_job(out: impl Write, job: &JobReport) -> io::Result<()> {
    let mut page =
        Page::new(&grid::job_title(job), &format!("from {:.19} UTC", job.start_time.replace('T', " ")));
    if job.simulated {
        page.banner("Simulated nodes: no hardware was measured.");
    }
    page.findings(&job.assessment);
    let seconds = job.seconds.map_or("-".into(), |seconds| quantity(seconds, "s"));
    let time = Tile { label: "Time".into(), value: seconds, ..Tile::default() };
    page.tiles(&Vec::from_iter([time].into_iter().chain(headline_tiles(&job.total.metrics))));
    let spread = grid::spread(job);
    if !spread.is_empty() {
        page.heading("Outliers and imbalance");
        page.list(&spread);
    }
    page.heading("Nodes through time");
    page.paragraph(&job.alignment);
    let mut metrics: Vec<(&str, &str)> = Vec::new();
    for trend in job.nodes.iter().flat_map(|node| &node.trends).filter(|it| COMPARED.contains(&&*it.metric)) {
        metrics.extend(
            metrics
                .iter()
                .all(|(known, _)| *known != trend.metric)
                .then_some((&*trend.metric, &*trend.units)),
        );
    }
    let mut cells = 0;
    for (metric, units) in metrics {
        if cells < MOST_CELLS {
            cells += heat_map(&mut page, job, metric, units);
        }
    }
    super::roofline::add(&mut page, "the job", &job.total, &job.regions);
    let command = job.command.as_ref().map(|command| grid::command(command, &job.total, "job"));
    let tables = [grid::nodes(job, FIGURES), grid::ranks(&job.ranks, FIGURES), command];
    tables
        .into_iter()
        .flatten()
        .chain(grid::regions(&job.regions, FIGURES))
        .chain([grid::metrics(job)])
        .for_each(|it| page.grid(it));
    if !job.notes.is_empty() {
        page.heading("Notes");
        page.list(&Vec::from_iter(job.notes.iter().map(ToString::to_string)));
    }
    page.write(out)
}

/// A row for each node, with time running to the right. Returns how many cells it drew.
fn heat_map(page: &mut Page, job: &JobReport, metric: &str, units: &str) -> usize {
    let cells_of = |node: usize| {
        job.nodes[node]
            .trends
            .iter()
            .filter(move |trend| trend.metric == metric)
            .flat_map(|trend| &trend.cells)
    };
    let all = || (0..job.nodes.len()).flat_map(cells_of);
    let [highest, end] = [|it: &TrendCell| it.value, |it: &TrendCell| it.to]
        .map(|of| all().map(of).fold(f32::MIN_POSITIVE, f32::max));
    let shown = |value: f32, units| escaped(&quantity(value.into(), units));
    let cell = |&TrendCell { from, to, value, quality }: &TrendCell| {
        let (class, doubt) = if quality == Quality::Ok {
            ("", String::new())
        } else {
            (" class=doubtful", format!(", {quality}"))
        };
        format!(
            "<i{class} style='left:{:.2}%;width:{:.2}%;--heat:{:.0}%' title='{from:.1} to {to:.1} s: {}{doubt}'></i>",
            100.0 * from / end,
            100.0 * (to - from).max(0.0) / end,
            100.0 * value / highest,
            shown(value, units)
        )
    };
    let row = |node: usize| {
        format!(
            "<span>{}</span><div>{}</div>\n",
            escaped(&job.nodes[node].host),
            cells_of(node).map(cell).collect::<String>()
        )
    };
    let (name, rows): (_, String) = (escaped(metric), (0..job.nodes.len()).map(row).collect());
    page.markup(&format!(
        "<figure><figcaption>{name}</figcaption><div class=legend><span><i style=--heat:0%></i>0</span>\
         <span><i style=--heat:100%></i>{}</span><span><i class=doubtful></i>doubtful</span></div>\
         <div class=heat role=img aria-label='{name} of each node through time'>{rows}\
         <span></span><p><span>0 s</span><span>{}</span></p></div></figure>",
        shown(highest, units),
        shown(end, "s")
    ));
    all().count()
}
