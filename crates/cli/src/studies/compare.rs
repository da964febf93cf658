use std::{path::PathBuf, process::ExitCode, slice};

use anyhow::Context;
use hwtally_render::studies::{Document, group_name};
use hwtally_studies::{
    compare::{Compared, Comparison, Crashes, Gate, Limit},
    ensemble::Choice,
};

use super::{ChoiceArgs, OutputArgs, percentage, read_runs};
use crate::{messages::warn, reading::holes};

#[derive(clap::Args)]
pub struct Args {
    /// The runs before the change. Ratios are B over A
    #[arg(value_name = "REC_A")]
    a: PathBuf,
    /// The runs after it
    #[arg(value_name = "REC_B")]
    b: PathBuf,
    #[command(flatten)]
    choice: ChoiceArgs,
    /// Do not split the runs into groups by this label (repeatable)
    #[arg(long, value_name = "LABEL")]
    ignore_label: Vec<String>,
    /// Split them by this label even if it differs in every run (repeatable)
    #[arg(long, value_name = "LABEL")]
    by: Vec<String>,
    /// Exit with 1 if more of B's runs crash, or if in any group its time, or the metric, event or value NAME, is
    /// more than this much above A's (repeatable)
    #[arg(long, value_name = "[NAME=]PERCENT", value_parser = |text: &str| limit(text, true))]
    fail_above: Vec<Limit>,
    /// The same for a fall, as in flops=5%
    #[arg(long, value_name = "NAME=PERCENT", value_parser = |text: &str| limit(text, false))]
    fail_below: Vec<Limit>,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut choice = Choice::from(self.choice);
        let limits = [self.fail_above, self.fail_below].concat();
        if choice.metrics.is_empty() || limits.iter().any(|limit| limit.name.is_some()) {
            choice.metrics.push("*".into());
        }
        let read = |path: &PathBuf| {
            read_runs(slice::from_ref(path), &choice)
                .with_context(|| format!("cannot compare {}", path.display()))
        };
        let (a, b) = (read(&self.a)?, read(&self.b)?);
        let comparison = Comparison::of(&a, &b, &self.ignore_label, &self.by);
        anyhow::ensure!(
            !comparison.windows.is_empty(),
            "no run can be timed: in A, {}; in B, {}",
            a.why_empty(),
            b.why_empty()
        );
        let document =
            Document::of_comparison(&comparison, &self.a.to_string_lossy(), &self.b.to_string_lossy());
        let written = self.output.write(&comparison, &document);
        // The verdict must outlive a closed pipe, as in `hwtally compare ... | head`.
        if !limits.is_empty() && !passes_all(&comparison, &limits) {
            return Ok(ExitCode::FAILURE);
        }
        holes::conclude(written, a.has_holes || b.has_holes)
    }
}

fn limit(text: &str, is_upper: bool) -> Result<Limit, &'static str> {
    let (name, percent) =
        text.rsplit_once('=').map_or((None, text), |(name, percent)| (Some(name.trim().into()), percent));
    Ok(Limit { name, share: percentage(percent)?, is_upper })
}

fn passes_all(comparison: &Comparison, limits: &[Limit]) -> bool {
    for Crashes { name, crashed: [_, crashed], runs: [_, runs] } in &comparison.crashes {
        warn(format_args!("{name}: FAILED: {crashed} of B's {runs} runs crashed"));
    }
    limits.iter().filter(|limit| !passes(comparison, limit)).count() == 0 && comparison.crashes.is_empty()
}

fn passes(comparison: &Comparison, limit: &Limit) -> bool {
    let gate = Gate::of(comparison, limit);
    let share = format!("{}%", (limit.share * 1e8).round() / 1e6);
    let say = |windows: &[&Compared], what: &str| {
        for window in windows {
            warn(format_args!("{}: {what}", group_name(&window.name, &window.labels)));
        }
    };
    let (name, side) =
        (limit.name.as_deref().unwrap_or("time"), if limit.is_upper { "above" } else { "below" });
    let (over, change, of) = match limit.name.is_none() && limit.is_upper {
        true => (format!("B takes more than {share} longer than A"), "a slowdown".into(), String::new()),
        false => (
            format!("B's {name} is more than {share} {side} A's"),
            format!("a change in {name}"),
            format!(" with {name}"),
        ),
    };
    say(&gate.over, &format!("FAILED: {over}"));
    say(&gate.lost, &format!("FAILED: B has no good run{of}"));
    say(&gate.unsure, &format!("too few runs to rule out {change} of over {share}"));
    if !gate.tested {
        warn(format_args!("FAILED: no group has enough runs{of} on both sides to be tested"));
    }
    gate.passed()
}
