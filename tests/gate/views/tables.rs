//! `hwtally export` as tables: of intervals, of totals, and partitioned for the Spark job.

use std::{collections::BTreeMap, fs::File, io::Seek, path::Path};

use hwtally_model::{Quality, Tsc, Window};
use hwtally_query::{By, ScopeChoice, Selection, Selector};
use hwtally_render::export::{Export, TableFormat};
use hwtally_store::Recording;
use parquet::{file::reader::SerializedFileReader, record::Field};
use serde_json::{Value, json};

use super::report::Reported;
use crate::{
    events::{Domain, Event},
    history::Timing,
    judge::{Judge, Subject},
    row::{Row, assert_agree, close},
    truth::{Span, Truth},
};

#[derive(Clone, Copy)]
pub struct Format {
    format: TableFormat,
    totals: &'static str,
    intervals: &'static str,
}

pub const FORMATS: [Format; 3] = [
    Format { format: TableFormat::Csv, totals: "csv totals", intervals: "csv intervals" },
    Format { format: TableFormat::JsonLines, totals: "jsonl totals", intervals: "jsonl intervals" },
    Format { format: TableFormat::Parquet, totals: "parquet totals", intervals: "parquet intervals" },
];

pub fn export(recording: &Recording, by: By) -> Export<'_> {
    let mut export = Export::new(recording, by, &[], &|_, _| {}).unwrap();
    export.scope = ScopeChoice::Node;
    export
}

pub fn totals_of_own_scopes(
    recording: &Recording,
    windows: &[Reported],
    by: By,
    Format { format, .. }: Format,
) -> Vec<Row> {
    let parts = [(Export::new(recording, by, &[], &|_, _| {}).unwrap(), plain(windows))];
    table(format, |file| Export::totals(&parts, format, file).unwrap())
}

/// The rows of the table that `write` puts in a file.
fn table(format: TableFormat, write: impl FnOnce(Box<File>)) -> Vec<Row> {
    let mut file = tempfile::tempfile_in("/dev/shm").unwrap();
    write(Box::new(file.try_clone().unwrap()));
    file.rewind().unwrap();
    match format {
        TableFormat::Csv => csv::Reader::from_reader(file).deserialize().map(Result::unwrap).collect(),
        TableFormat::JsonLines => {
            let text = std::io::read_to_string(file).unwrap();
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
        }
        TableFormat::Parquet => parquet_rows(file),
    }
}

fn parquet_rows(file: File) -> Vec<Row> {
    let cell = |(name, field): (String, Field)| {
        let value = match field {
            Field::Int(number) => json!(number),
            Field::Long(number) => json!(number),
            Field::ULong(number) => json!(number),
            Field::Double(number) => json!(number),
            Field::Str(text) => Value::String(text),
            _ => Value::Null,
        };
        (name, value)
    };
    let records = SerializedFileReader::new(file).unwrap().into_iter().map(Result::unwrap);
    records
        .map(|it| serde_json::from_value(it.into_columns().into_iter().map(cell).collect()).unwrap())
        .collect()
}

fn assert_totals_agree<'a>(
    view: &'static str,
    rows: &[Row],
    windows: impl IntoIterator<Item = &'a Reported>,
    by: By,
    judge: &mut Judge,
) {
    for reported in windows {
        let id = reported.window.id;
        let own: Vec<Row> = rows.iter().filter(|row| row.window_id == Some(id)).cloned().collect();
        let report = reported.by(by);
        assert_agree(&format!("{view} and the report of window {id} by {by:?}"), &own, &report.counters);
        for row in own {
            assert_eq!(
                row.seconds, report.window.seconds,
                "{view} and the report of window {id} differ in time"
            );
            assert_eq!(row.reason.is_none(), row.quality == Quality::Ok, "{view}: {row:?}");
            judge.coverage.note(view, row.quality);
        }
    }
}

fn plain(windows: &[Reported]) -> Vec<Window> {
    windows.iter().map(|reported| reported.window.clone()).collect()
}

pub fn check_totals(
    recording: &Recording,
    windows: &[Reported],
    by: By,
    format: Format,
    judge: &mut Judge,
) -> Vec<Row> {
    let rows = table(format.format, |out| {
        Export::totals(&[(export(recording, by), plain(windows))], format.format, out).unwrap()
    });
    assert_totals_agree(format.totals, &rows, windows, by, judge);
    rows
}

pub fn check_partitions(recording: &Recording, windows: &[Reported], by: By, root: &Path, judge: &mut Judge) {
    export(recording, by).partitioned_totals(plain(windows), root).unwrap();
    let within =
        |folder: &Path| Vec::from_iter(folder.read_dir().into_iter().flatten().map(|it| it.unwrap().path()));
    let files = within(root).into_iter().flat_map(|date| within(&date)).flat_map(|host| within(&host));
    let rows: Vec<Row> = files.flat_map(|path| parquet_rows(File::open(path).unwrap())).collect();
    assert_totals_agree("partitions", &rows, windows.iter().filter(|it| it.window.end.is_some()), by, judge);
}

fn end_of(row: &Row) -> Tsc {
    row.tsc.as_ref().unwrap().tsc()
}

/// The time that the row of an interval claims. One whose length is not known claims none.
fn span_of(row: &Row, truth: &Truth) -> Span {
    let to = truth.moment_at(end_of(row)).unwrap_or_else(|| panic!("no sample was taken then: {row:?}"));
    let span = truth.span_before(to, row.seconds.unwrap_or(0.0));
    span.unwrap_or_else(|| panic!("no sample was taken so many seconds before: {row:?}"))
}

pub fn check_intervals(recording: &Recording, by: By, format: Format, judge: &mut Judge) -> Vec<Row> {
    let all = Selection::of(recording, &Selector::All).unwrap();
    let rows = table(format.format, |out| export(recording, by).intervals(&all, format.format, out).unwrap());
    let mut spans = Vec::new();
    for interval in rows.chunk_by(|a, b| (&a.tsc, a.seconds) == (&b.tsc, b.seconds)) {
        let span = span_of(&interval[0], &judge.truth);
        let subject = Subject { view: format.intervals, span, timing: Timing::Exact, by };
        if span.from < span.to {
            judge.rows(subject, interval);
            spans.push(span);
        }
    }
    let moments = Vec::from_iter(judge.truth.samples.values().copied());
    for span in
        moments.windows(2).map(|pair| Span { from: pair[0], to: pair[1] }).filter(|it| it.from < it.to)
    {
        let times = spans.iter().filter(|&&it| it == span).count();
        assert!(
            times == 1 || times == 0 && judge.excuses.cover_everything(span),
            "{span:?} is there {times} times"
        );
    }
    rows
}

/// One event has one id, under any label or back end, and no two events share one.
pub fn check_identities<'a>(rows: impl Iterator<Item = &'a Row>, windows: &[Reported], judge: &Judge) {
    let (mut ids, mut events) = (BTreeMap::<Event, &str>::new(), BTreeMap::new());
    for row in rows.filter(|row| row.value.is_some()) {
        let span = match windows.iter().find(|it| Some(it.window.id) == row.window_id) {
            Some(reported) => reported.span,
            None => span_of(row, &judge.truth),
        };
        let id = row.event_id.as_deref().unwrap_or_else(|| panic!("an export has no event_id: {row:?}"));
        if let [event] = Vec::from_iter(judge.truth.meanings(&row.event, span))[..] {
            assert_eq!(*ids.entry(event).or_insert(id), id, "{event:?} has two ids");
            assert_eq!(*events.entry(id).or_insert(event), event, "two events have the id {id}");
        }
    }
}

/// Whatever its quality, the total of a window is the sum of its intervals.
pub fn check_sums_in_time(
    totals: &[Row],
    intervals: &[Row],
    windows: &[Reported],
    by: By,
    judge: &mut Judge,
) {
    let spans: Vec<Span> = intervals.iter().map(|row| span_of(row, &judge.truth)).collect();
    for &Reported { ref window, span, .. } in windows.iter().filter(|it| it.timing == Timing::Exact) {
        for total in totals.iter().filter(|row| row.window_id == Some(window.id)) {
            if !judge.truth.is_plain_sum(&total.event, span) {
                continue;
            }
            // While CPUs are offline, a box may be known only by its socket and not by its NUMA node.
            let is_of_cpus =
                judge.truth.meanings(&total.event, span).iter().all(|it| it.domain() == Domain::Cpu);
            let is_alike = |row: &Row| {
                (row.socket, &row.event_id) == (total.socket, &total.event_id)
                    && (row.index == total.index || by == By::Numa && !is_of_cpus)
            };
            let parts =
                intervals.iter().zip(&spans).filter(|(_, it)| span.from <= it.from && it.to <= span.to);
            let sum: f64 = parts.filter(|(row, _)| is_alike(row)).filter_map(|(row, _)| row.value).sum();
            let wholes = totals.iter().filter(|row| row.window_id == total.window_id && is_alike(row));
            let whole: f64 = wholes.filter_map(|row| row.value).sum();
            assert!(close(sum, whole), "by {by:?}, the intervals add up to {sum}, not to {whole}: {total:?}");
            judge.coverage.note("sums in time", total.quality);
        }
    }
}
