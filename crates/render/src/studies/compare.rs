//! The sections of a comparison's report.

use hwtally_studies::compare::{Compared, Comparison, Crashes, Ratio, SettingChange, Verdict};

use super::{
    Document, charts,
    phrases::{count_of, group_name, or_dash, percent, set_apart},
};
use crate::terminal::quantity;

const MOST_GROUPS: usize = 200;

impl Document {
    /// `a` and `b` name the two sides.
    pub fn of_comparison(comparison: &Comparison, a: &str, b: &str) -> Document {
        let Comparison { windows, environment_changes, .. } = comparison;
        let mut document = Document {
            title: "B against A".into(),
            subtitle: format!("A is {a}, B is {b}"),
            simulated: comparison.simulated,
            blocks: Vec::new(),
        };
        document.sentences(windows.iter().map(verdict_on_time).collect());
        let crashed = |Crashes { name, crashed: [in_a, in_b], runs: [of_a, of_b] }: &Crashes| {
            format!("{name}: {in_b} of {of_b} runs crashed in B, and {in_a} of {of_a} in A.")
        };
        document.sentences(comparison.crashes.iter().map(crashed).collect());
        for (caption, chart) in charts::normalised_bars(windows) {
            document.figure(caption, chart);
        }
        document.heading("What differs");
        if !comparison.environments_compared {
            document.sentences(vec![
                "Logs name no host, CPU, kernel or settings, so those are not compared.".into(),
            ]);
        } else if environment_changes.is_empty() {
            document.sentences(vec![
                "Nothing that was recorded: host, CPU, kernel and settings are the same.".into(),
            ]);
        }
        if !environment_changes.is_empty() {
            let row = |SettingChange { key, a, b }: &SettingChange| {
                vec![key.clone(), or_dash(a.clone(), |a| a), or_dash(b.clone(), |b| b)]
            };
            document.table(&["setting", "A", "B"], environment_changes.iter().map(row));
        }
        windows.iter().take(MOST_GROUPS).for_each(|window| document.window(window));
        if windows.len() > MOST_GROUPS {
            document.sentences(vec![format!(
                "Only the first {MOST_GROUPS} groups have tables; --json gives all."
            )]);
        }
        let apart = comparison
            .set_apart
            .iter()
            .filter_map(|(side, windows)| Some(format!("{}: {}", side.to_uppercase(), set_apart(windows)?)));
        document.section("Notes", apart.chain(comparison.notes.iter().cloned()).collect());
        document
    }

    fn window(&mut self, window: &Compared) {
        let Compared {
            name,
            labels,
            seconds,
            slow_runs: [slow_a, slow_b],
            energy,
            values,
            metrics,
            counters,
            ..
        } = window;
        let runs = count_of(seconds.runs_a, "run");
        self.heading(format!("{}: {runs} in A, {} in B", group_name(name, labels), seconds.runs_b));
        if seconds.verdict == Verdict::Missing {
            return;
        }
        let rows = [row("time", "s", seconds)]
            .into_iter()
            .chain(energy.iter().map(|(name, ratio)| row(name, "J", ratio)))
            .chain(
                values.iter().map(|(name, ratio)| row(name, if name == "seconds" { "s" } else { "" }, ratio)),
            )
            .chain(
                metrics
                    .iter()
                    .chain(counters)
                    .map(|it| row(&it.counter.event, it.counter.dimension.name(), &it.ratio)),
            );
        self.table(&["", ">mean of A", ">mean of B", ">B / A", ">95% interval", "verdict"], rows);
        if slow_a + slow_b > 0 {
            self.sentences(vec![format!(
                "Runs more than 10% over their side's median: {slow_a} in A, {slow_b} in B."
            )]);
        }
        self.figure("Every run, fastest first", charts::sorted_sides(window));
    }
}

fn row(name: &str, units: &str, ratio: &Ratio) -> Vec<String> {
    let finding = match ratio.verdict {
        Verdict::Higher => Some("higher"),
        Verdict::Lower => Some("lower"),
        Verdict::NoDifference => Some("no clear change"),
        Verdict::TooFewRuns | Verdict::Missing => None,
    };
    vec![
        name.into(),
        or_dash(ratio.a, |a| quantity(a, units)),
        or_dash(ratio.b, |b| quantity(b, units)),
        or_dash(ratio.ratio, |ratio| format!("{ratio:.3}")),
        or_dash(ratio.low.zip(ratio.high), |(low, high)| format!("{low:.3} to {high:.3}")),
        finding.into_iter().chain(ratio.reason.as_deref()).collect::<Vec<_>>().join("; "),
    ]
}

fn verdict_on_time(Compared { name, labels, seconds, .. }: &Compared) -> String {
    let change = |ratio: f64| format!("{}{}", if ratio < 1.0 { "" } else { "+" }, percent(ratio - 1.0));
    let interval =
        seconds.low.zip(seconds.high).map(|(low, high)| format!("{} to {}", change(low), change(high)));
    let doubt =
        interval.map(|span| format!("95% interval {span}")).or(seconds.reason.clone()).unwrap_or_default();
    let ratio = seconds.ratio.unwrap_or(1.0);
    let finding = match seconds.verdict {
        Verdict::Higher => format!("B is slower: it takes {} longer ({doubt})", percent(ratio - 1.0)),
        Verdict::Lower => format!("B is faster: it takes {} less time ({doubt})", percent(1.0 - ratio)),
        Verdict::NoDifference => format!("no clear change in time ({}; {doubt})", change(ratio)),
        Verdict::TooFewRuns => format!("cannot tell ({}; {doubt})", change(ratio)),
        Verdict::Missing => format!("no good run in {}", if seconds.runs_a == 0 { "A" } else { "B" }),
    };
    format!("{}: {finding}.", group_name(name, labels))
}
