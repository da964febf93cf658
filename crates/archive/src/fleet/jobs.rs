//! Picks, sorts and totals the rows of jobs.

use std::cmp::Ordering;

use anyhow::{Result, ensure};
use hwtally_events::{Formula, Term, metrics::BUILTIN};
use hwtally_model::Quality;
use hwtally_render::export::Type;

use crate::{Cell, Kind, Row, Table, schema::type_of};

/// The columns that add up over jobs.
const SUMS: [&str; 6] =
    ["core_hours", "idle_core_hours", "gpu_hours", "idle_gpu_hours", "wasted_core_hours", "energy"];
/// The columns of a total, after the one that it is by.
#[rustfmt::skip]
pub const TOTALS: [&str; 10] = [
    "jobs", "core_hours", "idle_core_hours", "gpu_hours", "idle_gpu_hours", "wasted_core_hours", "energy", "energy_quality",
    "jobs_without_energy", "simulated",
];

#[derive(Default)]
pub struct JobsQuery {
    /// Columns of text, each with the text that it must hold.
    pub equal: Vec<(&'static str, String)>,
    pub finding: Option<String>,
    /// Each names columns, and must not be 0. A job that lacks one of them is left out.
    pub conditions: Vec<Formula>,
    /// More columns to show.
    pub shown: Vec<String>,
    pub total_by: Option<&'static str>,
    /// The highest first, unless it is `rising`. Nulls come last.
    pub sort: String,
    pub rising: bool,
    pub limit: Option<usize>,
}

impl JobsQuery {
    fn named(&self) -> impl Iterator<Item = String> {
        let of_conditions = self.conditions.iter().flat_map(Formula::events);
        of_conditions.chain(&self.shown).chain([&self.sort]).map(|name| name.to_ascii_lowercase())
    }

    /// The metrics that it names, each once.
    pub fn metrics(&self) -> Vec<String> {
        let mut metrics = Vec::new();
        for name in
            self.named().filter(|name| !Kind::Jobs.columns().contains(&&**name) && !TOTALS.contains(&&**name))
        {
            metrics.extend((!metrics.contains(&name)).then_some(name));
        }
        metrics
    }

    /// The columns that it reads. Unless it makes totals, they are those of its answer too.
    pub fn columns(&self) -> Vec<String> {
        let of_metrics = self
            .metrics()
            .into_iter()
            .flat_map(|it| ["", "_quality", "_coverage"].map(|end| format!("{it}{end}")));
        let is_needed = |name: &&str| {
            let is_picked_by = self.equal.iter().any(|(column, _)| column == name)
                || *name == "findings" && self.finding.is_some();
            self.total_by.is_none_or(|by| {
                by == *name || TOTALS.contains(name) || is_picked_by || self.named().any(|it| it == *name)
            })
        };
        Kind::Jobs.columns().iter().copied().filter(is_needed).map(str::to_owned).chain(of_metrics).collect()
    }

    /// The answer, and how many rows it has before the limit.
    pub fn run(&self, jobs: Table) -> Result<(Table, usize)> {
        for name in self.metrics() {
            let is_known = jobs.has(&name) || BUILTIN.iter().any(|metric| metric.name == name);
            ensure!(is_known, "no job has a column or metric {name:.60}; docs/archive.md lists the columns");
        }
        for name in self.conditions.iter().flat_map(Formula::events) {
            ensure!(
                type_of(&name.to_ascii_lowercase()) != Type::Text,
                "{name} is text, and a condition takes numbers"
            );
        }
        let rows = self.chosen(&jobs);
        let (table, mut rows) = match self.total_by {
            Some(by) => {
                let totals = totals(&jobs, by, &rows);
                let rows = Vec::from_iter(totals.rows());
                (totals, rows)
            }
            None => (jobs, rows),
        };
        let sort = self.sort.to_ascii_lowercase();
        let (column, ties, is_text) =
            (table.column(&sort), table.column(self.total_by.unwrap_or("job")), type_of(&sort) == Type::Text);
        let order = |&a: &usize, &b: &usize| {
            let order = match (column.number(a), column.number(b)) {
                (Some(_), Some(_)) if is_text => column.text(b).cmp(&column.text(a)),
                (Some(a), Some(b)) => b.total_cmp(&a),
                (None, None) => Ordering::Equal,
                (a, b) => return b.is_some().cmp(&a.is_some()),
            };
            if self.rising { order.reverse() } else { order }.then_with(|| ties.text(a).cmp(&ties.text(b)))
        };
        let all = rows.len();
        if let Some(limit) = self.limit.filter(|&limit| limit < all) {
            rows.select_nth_unstable_by(limit, order);
            rows.truncate(limit);
        }
        rows.sort_by(order);
        Ok((table.select(&rows), all))
    }

    fn chosen(&self, jobs: &Table) -> Vec<usize> {
        let mut rows = Vec::from_iter(jobs.rows());
        for (column, text) in self.equal.iter().map(|(name, text)| (jobs.column(name), text)) {
            rows.retain(|&row| column.text(row) == Some(text));
        }
        if let Some((kind, column)) = self.finding.as_ref().zip(Some(jobs.column("findings"))) {
            rows.retain(|&row| {
                column.text(row).is_some_and(|kinds| kinds.split(',').any(|it| it.eq_ignore_ascii_case(kind)))
            });
        }
        for condition in &self.conditions {
            let columns =
                Vec::from_iter(condition.events().iter().map(|name| jobs.column(&name.to_ascii_lowercase())));
            rows.retain(|&row| {
                condition
                    .evaluate(|term| if let Term::Sum(at) = term { columns[at].number(row) } else { None })
                    .is_ok_and(|it| it != 0.0)
            });
        }
        rows
    }
}

#[derive(Clone, Default)]
struct Total {
    jobs: usize,
    sums: [Option<f64>; SUMS.len()],
    energy_quality: Quality,
    without_energy: usize,
    is_simulated: bool,
}

fn totals(jobs: &Table, by: &str, rows: &[usize]) -> Table {
    let (key, columns) = (jobs.column(by), SUMS.map(|name| jobs.column(name)));
    let (quality, simulated) = (jobs.column("energy_quality"), jobs.column("simulated"));
    // The last is for the jobs that have no key.
    let mut totals = vec![Total::default(); key.words().len() + 1];
    for &row in rows {
        let total = &mut totals[key.code(row).unwrap_or(key.words().len())];
        for (sum, number) in total.sums.iter_mut().zip(columns.map(|column| column.number(row))) {
            *sum = number.map(|number| number + sum.unwrap_or(0.0)).or(*sum);
        }
        let own =
            [Quality::Ok, Quality::Estimated].into_iter().find(|it| quality.text(row) == Some(it.name()));
        total.energy_quality = total.energy_quality.max(own.unwrap_or(Quality::Partial));
        total.without_energy += usize::from(quality.code(row).is_none());
        total.is_simulated |= simulated.number(row) == Some(1.0);
        total.jobs += 1;
    }
    let mut table = Table::default();
    for (at, total) in totals.into_iter().enumerate().filter(|(_, total)| total.jobs > 0) {
        let counts = [
            ("jobs", total.jobs),
            ("jobs_without_energy", total.without_energy),
            ("simulated", total.is_simulated.into()),
        ];
        let numbers =
            SUMS.into_iter().zip(total.sums).chain(counts.map(|(name, count)| (name, Some(count as f64))));
        let mut row: Row =
            numbers.filter_map(|(name, number)| Some((name.into(), Cell::Number(number?)))).collect();
        row.extend(key.words().get(at).map(|word| (by.into(), Cell::Text(word.clone()))));
        row.extend(
            (total.without_energy < total.jobs)
                .then(|| ("energy_quality".into(), Cell::Text(total.energy_quality.name().into()))),
        );
        table.push(&row);
    }
    table
}
