//! The sections of an ensemble's report.

use hwtally_model::Dimension;
use hwtally_studies::ensemble::{Ensemble, Finding, Instance, Pair, PairedEvent, SlowRun, Spread, Verdict};

use super::{
    Document, charts,
    phrases::{count_of, label_list, listed, or_dash, p_value, percent, run_name, times},
    summary,
};
use crate::terminal::quantity;

/// Neighbouring instances share a row while their rises are within this factor of each other.
const ALIKE: f64 = 1.5;

impl Document {
    pub fn of_ensemble(ensemble: &Ensemble) -> Document {
        let (runs, hosts) = (count_of(ensemble.runs, "run"), count_of(ensemble.nodes.len(), "host"));
        let mut document = Document {
            title: ensemble.window.clone(),
            subtitle: format!("{runs} on {hosts}, median {}", quantity(ensemble.median_seconds, "s")),
            simulated: ensemble.simulated,
            blocks: Vec::new(),
        };
        document.sentences(summary::sentences(ensemble));
        document.figure(
            "Every run, fastest first, with node differences taken out",
            charts::sorted_tail(ensemble),
        );
        if !ensemble.slow.is_empty() {
            document.heading("Slow runs");
            let titles =
                &["host", ">window", ">trial", ">time", ">scaled", ">over", "OS busy with", "source"];
            document.table(titles, ensemble.slow.iter().map(slow_run_row));
        }
        document.suspects(ensemble);
        document.section("Ruled out", by_verdict(&ensemble.ruled_out));
        document.section("Not ruled out", by_verdict(&ensemble.undecided));
        if let Some(pair) = ensemble.pair.as_ref().filter(|pair| !pair.events.is_empty()) {
            document.pair(pair);
        }
        document.spreads(ensemble);
        document.section("Notes", ensemble.notes.clone());
        document
    }

    fn suspects(&mut self, ensemble: &Ensemble) {
        if ensemble.suspects.is_empty() {
            return;
        }
        self.heading("Suspects");
        let titles =
            &["event", "verdict", ">r", ">tail", ">p", ">normal", ">slow", ">rise", ">slope", ">runs"];
        self.table(titles, ensemble.suspects.iter().map(suspect_row));
        self.sentences(vec![
            "r is the correlation with run time; tail is 1 if every slow run stands out from the normal ones."
                .into(),
            "p is the chance of luck, corrected for all counters tried; slope is run time per event.".into(),
        ]);
        for excess in &ensemble.plots.excess {
            let caption = format!("{}: excess over its least count, against run time", excess.counter.event);
            self.figure(caption, charts::excess(excess, &ensemble.slow));
        }
    }

    fn pair(&mut self, Pair { good, slow, events }: &Pair) {
        self.heading(format!("A good and a slow run on {}", slow.host));
        let line = |kind, run| format!("{kind} {}, {}", run_name(run), quantity(run.seconds, "s"));
        self.sentences(vec![line("Good:", good), line("Slow:", slow)]);
        self.table(
            &["event", "where", ">good, each", ">slow, each", ">rise"],
            events.iter().flat_map(pair_rows),
        );
        for event in events.iter().filter(|event| event.instances.len() > 1) {
            self.figure(format!("{} by {}", event.counter.event, event.instance), charts::pair(event));
        }
    }

    fn spreads(&mut self, Ensemble { nodes, trials, groups, .. }: &Ensemble) {
        const TITLES: &[&str] = &["", ">runs", ">slow", ">min", ">median", ">mean", ">max", ">deviation"];
        if groups.len() > 1 {
            self.heading("By label");
            self.table(
                TITLES,
                groups.iter().map(|group| spread_row(label_list(&group.labels), &group.spread)),
            );
        }
        self.heading("By node, slowest first");
        let mut nodes: Vec<_> = nodes.iter().collect();
        nodes.sort_by(|a, b| b.factor.unwrap_or(1.0).total_cmp(&a.factor.unwrap_or(1.0)));
        self.table(TITLES, nodes.iter().map(|node| spread_row(node.host.clone(), &node.spread)));
        if trials.iter().any(|trial| trial.spread.runs > 1) {
            self.heading("By trial, scaled");
            self.table(TITLES, trials.iter().map(|trial| spread_row(trial.trial.to_string(), &trial.spread)));
        }
    }
}

fn slow_run_row(SlowRun { run, scaled_seconds, over, disturbed_by }: &SlowRun) -> Vec<String> {
    vec![
        run.host.clone(),
        run.id.to_string(),
        run.trial.to_string(),
        quantity(run.seconds, "s"),
        quantity(*scaled_seconds, "s"),
        percent(*over),
        listed(disturbed_by.iter().map(String::as_str), 2),
        run.source.clone(),
    ]
}

fn verdict_words(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Likely => "likely",
        Verdict::Unconfirmed => "unconfirmed",
        Verdict::Minor => "minor",
        Verdict::Symptom => "symptom",
        Verdict::TooSmall => "Too few events to cost that much time",
        Verdict::FollowsTime => "Only following elapsed time",
        Verdict::Unrelated => "Unrelated to run time",
        Verdict::Constant => "Did not vary",
        Verdict::Inconclusive => "Leaning one way, but within chance",
        Verdict::Estimated => "Only estimated, which can hide a burst",
        Verdict::NotInSlowRuns => "Counted in no usable slow run",
        Verdict::TooFewRuns => "Counted in too few runs",
    }
}

fn slope(finding: &Finding) -> String {
    or_dash(finding.slope_ns, |ns| match finding.counter.dimension {
        Dimension::Count => format!("{} ns/event", quantity(ns, "")),
        units => format!("{} s/{units}", quantity(ns * 1e-9, "")),
    })
}

fn suspect_row(finding: &Finding) -> Vec<String> {
    let count = |count| quantity(count, finding.counter.dimension.name());
    vec![
        finding.counter.event.clone(),
        verdict_words(finding.verdict).into(),
        or_dash(finding.r, |r| format!("{r:.2}")),
        or_dash(finding.separation, |separation| format!("{separation:.2}")),
        or_dash(finding.p, p_value),
        or_dash(finding.normal, count),
        or_dash(finding.slow, count),
        or_dash(finding.normal.zip(finding.slow), |(normal, slow)| times(normal, slow)),
        slope(finding),
        finding.runs.to_string(),
    ]
}

/// A line for each verdict, naming its counters.
fn by_verdict(findings: &[Finding]) -> Vec<String> {
    let name = |finding: &Finding| match (finding.verdict, finding.r) {
        (Verdict::TooSmall, Some(r)) => format!("{} (r = {r:.2}, {})", finding.counter.event, slope(finding)),
        _ => finding.counter.event.clone(),
    };
    let line = |alike: &[Finding]| {
        format!(
            "{}: {}.",
            verdict_words(alike[0].verdict),
            alike.iter().map(name).collect::<Vec<_>>().join(", ")
        )
    };
    findings.chunk_by(|a, b| a.verdict == b.verdict).map(line).collect()
}

fn pair_rows(event: &PairedEvent) -> impl Iterator<Item = Vec<String>> {
    // One is added so that counts of zero have a rise too.
    let rise = |instance: &Instance| (instance.slow + 1.0) / (instance.good + 1.0);
    let alike =
        move |a: &Instance, b: &Instance| a.socket == b.socket && (rise(a) / rise(b)).ln().abs() < ALIKE.ln();
    event.instances.chunk_by(alike).map(|instances| {
        let (first, last) = (&instances[0], &instances[instances.len() - 1]);
        let socket = first.socket.map(|socket| format!("socket {socket}"));
        let span = first.index.zip(last.index).map(|(from, to)| {
            if from == to {
                format!("{} {from}", event.instance)
            } else {
                format!("{}s {from}-{to}", event.instance)
            }
        });
        let place = [socket, span].into_iter().flatten().reduce(|socket, span| format!("{socket}, {span}"));
        let each =
            |count: fn(&Instance) -> f64| instances.iter().map(count).sum::<f64>() / instances.len() as f64;
        let (good, slow, units) = (each(|it| it.good), each(|it| it.slow), event.counter.dimension.name());
        let place = place.unwrap_or_else(|| "node".into());
        vec![
            event.counter.event.clone(),
            place,
            quantity(good, units),
            quantity(slow, units),
            times(good, slow),
        ]
    })
}

fn spread_row(name: String, Spread { runs, slow_runs, seconds }: &Spread) -> Vec<String> {
    let times =
        [Some(seconds.min), Some(seconds.median), Some(seconds.mean), Some(seconds.max), seconds.deviation];
    let times = times.map(|time| or_dash(time, |time| quantity(time, "s")));
    [name, runs.to_string(), slow_runs.to_string()].into_iter().chain(times).collect()
}
