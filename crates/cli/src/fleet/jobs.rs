//! `hwtally jobs`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use hwtally_archive::{
    Kind, Table,
    fleet::{JobsQuery, TOTALS},
    units_of,
};
use hwtally_events::Formula;
use hwtally_model::{Quality, WallTime};
use hwtally_query::timestamp;
use hwtally_render::{
    export::TableFormat,
    grid::Grid,
    terminal::{grouped, marked, quantity},
};
use hwtally_studies::findings::Rules;

use super::{
    Answer, OutputArgs,
    source::{SourceArgs, is_simulated},
};
use crate::reading::{holes, scope::PeriodArgs};

const WEEK: f64 = 7.0 * 24.0 * 3600.0;
/// For people. JSON and CSV have no limit unless one is given.
const USUAL_LIMIT: usize = 20;

#[derive(Clone, Copy, clap::ValueEnum)]
enum TotalBy {
    User,
    Account,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// The jobs that wasted the most core hours, each with its reason; without --since, those of the last 7 days
    #[arg(long)]
    wasteful: bool,
    /// Only this user's jobs
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only the jobs that were charged to this account
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Only the jobs with this finding, such as idle_cpus
    #[arg(long, value_name = "KIND")]
    finding: Option<String>,
    /// Only the jobs for which this holds, such as 'nodes >= 8 & flops / nodes < 1e10' (repeatable)
    #[arg(long = "where", value_name = "CONDITION", value_parser = condition)]
    conditions: Vec<Formula>,
    #[command(flatten)]
    period: PeriodArgs,
    /// Also show this metric (repeatable)
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// Give totals in the place of jobs
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "metrics")]
    total_by: Option<TotalBy>,
    /// Sort by this column or metric, highest first [default: start, or for totals core_hours]
    #[arg(long, value_name = "NAME")]
    sort: Option<String>,
    /// Lowest first
    #[arg(long)]
    reverse: bool,
    /// Give only so many rows [default: 20 in text and with --wasteful, and else all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: OutputArgs,
}

fn condition(text: &str) -> Result<Formula, String> {
    let formula = Formula::parse(text).map_err(|error| error.to_string())?;
    formula
        .with_seconds_named()
        .ok_or_else(|| "a condition takes columns, metrics, numbers, min and max".into())
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut period, is_for_people) = (self.period.period(), !self.output.json && !self.output.csv);
        period.since = period.since.or(self.wasteful.then(|| hwtally_hw::clock::wall().plus_seconds(-WEEK)));
        ensure!(
            period.since.zip(period.until).is_none_or(|(since, until)| since <= until),
            "--until lies before --since; swap them"
        );
        if let Some(kind) = &self.finding {
            ensure!(
                Rules::load()?.has_kind(kind),
                "no rule finds {kind:.60}; the kinds, such as idle_cpus, are those of the rules for findings"
            );
        }
        let total_by = self.total_by.map(|by| ["user", "account"][by as usize]);
        let usual_sort =
            if self.wasteful { "wasted_core_hours" } else { total_by.map_or("start", |_| "core_hours") };
        let is_wasteful = self.wasteful.then(|| Formula::parse("wasted_core_hours > 0")).transpose()?;
        let query = JobsQuery {
            equal: [("user", self.user), ("account", self.account)]
                .into_iter()
                .filter_map(|(name, text)| Some((name, text?)))
                .collect(),
            finding: self.finding,
            conditions: self.conditions.into_iter().chain(is_wasteful).collect(),
            shown: self.metrics,
            sort: self.sort.unwrap_or(usual_sort.into()),
            rising: self.reverse,
            limit: self.limit.or((is_for_people || self.wasteful).then_some(USUAL_LIMIT)),
            total_by,
        };
        let (source, columns) = (self.source.open(period, false)?, query.columns());
        let columns = Vec::from_iter(columns.iter().map(String::as_str));
        let (table, all) = query.run(source.read(Kind::Jobs, &columns, period)?)?;
        let columns = total_by.map_or(columns, |by| [by].into_iter().chain(TOTALS).collect());
        let written = self.output.show(|| answer(&query, &table, all)).and_then(|()| {
            if self.output.csv {
                table.write(&columns, TableFormat::Csv, Box::new(io::stdout()))?;
            } else if self.output.json {
                let mut lines = Vec::new();
                table.write(&columns, TableFormat::JsonLines, Box::new(&mut lines))?;
                let rows = String::from_utf8(lines)?.trim_end().replace('\n', ",");
                writeln!(
                    io::stdout(),
                    "{{\"matching\":{all},\"{}\":[{rows}]}}",
                    total_by.map_or("jobs", |_| "totals")
                )?;
            }
            Ok(())
        });
        holes::conclude(written, source.has_holes())
    }
}

fn cell(table: &Table, name: &str, row: usize) -> String {
    let (column, qualities) = (table.column(name), [Quality::Estimated, Quality::Partial]);
    let own = table.column(&format!("{name}_quality")).text(row);
    let mut quality = qualities.into_iter().find(|it| own == Some(it.name())).unwrap_or_default();
    if name.ends_with("_hours") && table.column("missing_nodes").number(row) > Some(0.0) {
        quality = Quality::Partial;
    }
    let text =
        column.text(row).map(|text| format!("{text:.160}")).or(column.number(row).map(|number| match name {
            "start" => format!("{:.16}", timestamp(WallTime(number as i64 * 1000))).replace('T', " "),
            "nodes" | "jobs" => grouped(number as u128),
            "energy" => format!("{:.2} kWh", number / 3.6e6),
            _ if name.ends_with("_hours") => format!("{number:.1}"),
            _ => quantity(number, units_of(name)),
        }));
    marked(text, quality)
}

fn answer(query: &JobsQuery, table: &Table, all: usize) -> Answer {
    let has_gpus = table.rows().any(|row| table.column("gpu_hours").number(row) > Some(0.0));
    let of_gpus = ["gpu_hours", "idle_gpu_hours"].into_iter().filter(|_| has_gpus);
    let (metrics, is_about_waste) = (query.metrics(), query.sort == "wasted_core_hours");
    let (title, texts, figures) = match query.total_by {
        Some(by) => {
            ("Totals", vec![by], vec!["jobs", "core_hours", "idle_core_hours", "wasted_core_hours", "energy"])
        }
        None if is_about_waste => {
            ("Jobs", vec!["job", "user", "reason"], vec!["nodes", "core_hours", "wasted_core_hours"])
        }
        None => (
            "Jobs",
            vec!["job", "user", "start", "findings"],
            vec!["nodes", "seconds", "core_hours", "energy"],
        ),
    };
    let of_metrics = metrics.iter().map(String::as_str).filter(|_| query.total_by.is_none());
    let names = [&texts[..], &figures, &Vec::from_iter(of_gpus), &Vec::from_iter(of_metrics)].concat();
    let rows =
        Vec::from_iter(table.rows().map(|row| names.iter().map(|name| cell(table, name, row)).collect()));
    let what = query.total_by.unwrap_or("job");
    let summary = match (all, rows.len()) {
        (0, _) => "No job matches.".into(),
        (all, shown) => {
            let first = if shown < all { format!("the first {shown} of ") } else { String::new() };
            format!(
                "By {}: {first}{} {what}{}. ~ is estimated, and * partial.",
                query.sort,
                grouped(all as u128),
                if all == 1 { "" } else { "s" }
            )
        }
    };
    let headings = names.iter().map(|name| format!("{name} ")).collect();
    Answer {
        summary,
        is_simulated: is_simulated(table),
        grid: Grid { title, headings, text_columns: texts.len(), rows },
    }
}
