//! The zoomable part of a report: a canvas for each panel, the data, and the scripts that paint it.

use std::io;

use crate::timeline::{Panel, Section, TimeSlice, Timeline, Topic, TraceCell};
use hwtally_model::printable;
use serde_json::{Value, json};

use super::{Page, escaped};

const STYLE: &str = include_str!("timelines.css");
const SCRIPT: &str = concat!(
    include_str!("data.js"),
    include_str!("draw.js"),
    include_str!("tiles.js"),
    include_str!("interact.js")
);
/// As in draw.js.
const INKS: [&str; 5] = ["blue", "orange", "green", "purple", "grey"];

/// One panel's part of a section.
struct Plot<'a> {
    section: usize,
    panel: &'a Panel,
    /// The label and the cells of each trace.
    traces: Vec<(String, Vec<TraceCell>)>,
}

impl Plot<'_> {
    fn is_heat(&self) -> bool {
        self.panel.topic.instance().is_some()
    }

    fn figure(&self, position: usize) -> String {
        let key = |((label, _), ink): (&(String, _), _)| {
            format!("<span><i style='background:var(--{ink})'></i>{label}</span>")
        };
        let legend: String = match self.is_heat() {
            true => "<span></span><i class=ramp></i><span></span>".into(),
            false => self.traces.iter().zip(INKS.iter().cycle()).map(key).collect(),
        };
        let title = escaped(&self.panel.title);
        let title = match self.panel.topic {
            Topic::Cpus => format!("{title}, by CPU"),
            Topic::Chas => format!("{title}, by CHA"),
            Topic::Channels => format!("{title}, by memory channel"),
            Topic::Devices => format!("{title}, by device"),
            _ => title,
        };
        format!(
            "<figure><figcaption>{title}</figcaption><div class=legend>{legend}</div>\
             <canvas data-plot={position} tabindex=0 role=application aria-label='{title}; the arrow keys read its values'></canvas></figure>"
        )
    }

    fn data(&self) -> Value {
        let trace = |(label, cells): &(String, Vec<TraceCell>)| json!({"label": label, "cells": cells.iter().map(packed).collect::<String>()});
        let traces: Vec<_> = self.traces.iter().map(trace).collect();
        let Panel { name, topic, .. } = self.panel;
        let tile = (*topic == Topic::Node).then(|| {
            format!("{}{}", if self.panel.is_of_event() { "count of " } else { "" }, printable(name))
        });
        json!({"tile": tile, "units": printable(&self.panel.units), "heat": self.is_heat(), "section": self.section, "traces": traces})
    }
}

/// Keeps the top 20 bits of each float, rounded: a little more than the three digits that are shown.
fn packed(cell: &TraceCell) -> String {
    let [low, mean, high] = cell.low_mean_high().map(|value| value.to_bits().saturating_add(1 << 11) >> 12);
    format!("{low:05x}{mean:05x}{high:05x}{:02x}", cell.reason)
}

/// Leaves out panels that never had a value, and status bits that were never set.
fn plots((position, section): (usize, &Section)) -> Vec<Plot<'_>> {
    let (mut plots, mut rows) = (Vec::new(), 0..);
    for panel in &section.panels {
        let cells = |row: usize| section.columns.iter().map(|column| column.cells[row]).collect::<Vec<_>>();
        let mut traces: Vec<_> = panel
            .traces
            .iter()
            .zip(&mut rows)
            .map(|(trace, row)| match trace.socket.filter(|_| panel.topic == Topic::Cpus) {
                Some(socket) => (format!("S{socket} {}", trace.label(panel.topic)), cells(row)),
                None => (trace.label(panel.topic), cells(row)),
            })
            .collect();
        let highest =
            |cells: &[TraceCell]| cells.iter().map(|cell| cell.low_mean_high()[2]).fold(f32::NAN, f32::max);
        traces.retain(|(_, cells)| panel.topic != Topic::StatusBits || highest(cells) > 0.0);
        if traces.iter().any(|(_, cells)| !highest(cells).is_nan()) {
            plots.push(Plot { section: position, panel, traces });
        }
    }
    plots
}

pub fn add(page: &mut Page, timeline: &Timeline) -> io::Result<()> {
    let plots: Vec<_> = timeline.sections.iter().enumerate().flat_map(plots).collect();
    if plots.is_empty() {
        page.paragraph("There is no timeline, because nothing was measured over a stretch of time.");
        return Ok(());
    }
    let grid = |topics: &[Topic]| {
        let chosen = plots.iter().enumerate().filter(|(_, plot)| topics.contains(&plot.panel.topic));
        let figures: Vec<_> = chosen.map(|(position, plot)| plot.figure(position)).collect();
        (figures.len(), format!("<div class=plots>{}</div>", figures.join("\n")))
    };

    page.markup(&format!("<style>\n{STYLE}</style>\n<section>{}", toolbar(timeline.is_thinned)));
    if timeline.is_coarse {
        page.paragraph(
            "So long a time is drawn from means of many intervals, in which a short peak does not show. \
             A report on a window or with --since has more detail.",
        );
    } else if timeline.is_thinned {
        page.paragraph(
            "Neighbouring intervals are joined: a line is their mean, in a band from the lowest to the highest. \
             A report on a window or on fewer samples has more detail.",
        );
    }
    if !timeline.windows.is_empty() {
        let left_out = timeline.windows_left_out;
        let note =
            if left_out > 0 { format!("the {left_out} shortest are left out; ") } else { String::new() };
        page.markup(&format!(
            "<figure><figcaption>Windows</figcaption><div class=legend>{note}click one to zoom to it</div><canvas tabindex=0 role=application aria-label='Windows; the arrow keys name them, and Enter zooms to one'></canvas></figure>"
        ));
    }
    let (overview, figures) = grid(&[Topic::Sockets]);
    page.markup(&figures);
    let later: [(_, &[_]); 3] = [
        ("By CPU, CHA and channel", &[Topic::Cpus, Topic::Chas, Topic::Channels]),
        ("By device", &[Topic::Devices]),
        ("Clocks and throttling", &[Topic::Throttling, Topic::StatusBits]),
    ];
    for (heading, topics) in later {
        if let (1.., figures) = grid(topics) {
            page.heading(heading);
            page.markup(&figures);
        }
    }
    if let (count @ 1.., figures) = grid(&[Topic::Events]) {
        page.heading("Events");
        match overview {
            ..3 => page.markup(&figures),
            _ => page.folded(&format!("Timelines of {count} events"), |page| page.markup(&figures)),
        }
    }
    // With no `<` in it, the data can neither end its element nor open a comment.
    let data = serde_json::to_string(&data(timeline, &plots))?.replace('<', "\\u003c");
    page.markup(&format!(
        "</section><div id=selection></div><div id=tooltip role=status hidden></div>\n\
         <script id=data type=application/json>{data}</script>\n<script>\n'use strict';\n{SCRIPT}</script>"
    ));
    Ok(())
}

fn toolbar(is_thinned: bool) -> String {
    let hidden = if is_thinned { "" } else { " hidden" };
    let buttons = [
        ("whole", "Show all", "All"),
        ("closer", "Zoom in", "+"),
        ("further", "Zoom out", "−"),
        ("earlier", "Earlier", "←"),
        ("later", "Later", "→"),
    ];
    let buttons = buttons
        .map(|(id, name, sign)| format!("<button id={id} title='{name}' aria-label='{name}'>{sign}</button>"))
        .concat();
    format!(
        "<div class=toolbar>{buttons}<span id=span></span>\
         <select id=statistic aria-label='What heat maps show'{hidden}><option value=high>Heat maps: highest<option value=mean>Heat maps: mean\
         <option value=low>Heat maps: lowest</select><noscript>The timelines need JavaScript.</noscript>\
         <div class=legend><span>drag to zoom</span><span><i style='background:var(--window)'></i>window</span>\
         <span><i class=hatched></i>doubtful: point at it to see why</span></div></div>"
    )
}

fn data(timeline: &Timeline, plots: &[Plot]) -> Value {
    let to_the_nanosecond = |seconds: f64| (seconds * 1e9).round() / 1e9;
    let edges = |section: &Section| -> Vec<f64> {
        let end = |column: &TimeSlice| to_the_nanosecond(column.to);
        [0.0].into_iter().chain(section.columns.iter().map(end)).collect()
    };
    let windows = timeline.windows.iter().map(|span| {
        let name = format!("{:.60}", printable(&span.name));
        json!({"id": span.id, "name": name, "state": span.state, "from": to_the_nanosecond(span.from), "to": to_the_nanosecond(span.to)})
    });
    json!({
        "epochMs": timeline.wall.0 / 1_000_000,
        "seconds": to_the_nanosecond(timeline.seconds),
        "edges": timeline.sections.iter().map(edges).collect::<Vec<_>>(),
        "reasons": timeline.reasons.iter().map(|reason| format!("{:.300}", printable(reason))).collect::<Vec<_>>(),
        "windows": windows.collect::<Vec<_>>(),
        "plots": plots.iter().map(Plot::data).collect::<Vec<_>>(),
    })
}
