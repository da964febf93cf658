//! The Lua text of periodic-performance-counters, for the scripts that were written for it.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    io::{self, BufWriter, Write},
    sync::Arc,
};

use hwtally_model::{Backend, Flag, Header, Quality, Sample, Sequence, Series, printable, wrap};
use hwtally_query::{By, Group, ScopeChoice, Selection, Totals, groups};
use hwtally_store::{Hole, Intervals, Recording};

use super::{
    preamble::{Setting, absent_chas, preamble},
    slot::LuaSlot,
    statement::SIMULATED,
};

/// Lua 5.1 refuses a function with more than 262,143 constants, and a line can add two.
const LINES_PER_FUNCTION: usize = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("cannot write the Lua text")]
    Write(#[from] io::Error),
    #[error(transparent)]
    Read(#[from] hwtally_query::Error),
    #[error(
        "recording began again at sample {0}, which Lua text cannot show; choose one side with --samples"
    )]
    Restart(Sequence),
    #[error(
        "the samples before {0} have been thinned to summaries, which Lua text cannot show; export CSV, or later samples"
    )]
    Thinned(Sequence),
}

impl From<hwtally_store::Error> for ExportError {
    fn from(error: hwtally_store::Error) -> Self {
        ExportError::Read(error.into())
    }
}

/// Writes each series into the slots that the caller gives it, with samples numbered from 0.
///
/// The text cannot mark a value, so one that is not `ok` is `nil`. Returns how many values that withholds.
pub fn export(
    out: impl Write,
    recording: &Recording,
    selection: &Selection,
    slots: impl Fn(&Series) -> Vec<LuaSlot>,
    more_settings: Vec<Setting>,
    progress: &dyn Fn(u64, u64),
) -> Result<u64, ExportError> {
    let mut samples = recording.samples(selection.samples());
    let Some((header, first)) = samples.advance()? else { return Ok(0) };
    // Places that were not counted get columns too, so that a sum of the text's columns is seen to lack them.
    let of_node = selection.clone().in_scope(recording, ScopeChoice::Node)?;
    let columns = columns(Totals::of(recording, &of_node)?.header(), slots);
    let is_whole = recording.span().is_some_and(|span| selection.samples() == (span.first..=span.last))
        && columns.iter().filter(|column| column.series.is_some()).count() == header.series.len();
    let mut text = LuaWriter { out: BufWriter::new(out), lines: 0, samples: 0, withheld: 0 };
    text.begin(header, &columns, &[preamble(header, first), more_settings].concat())?;
    let mut layout = ColumnMap::new(header, &columns, is_whole);
    text.sample(first, &columns, |column| layout.baseline(column, first))?;

    let (start, end) = selection.samples().into_inner();
    let mut intervals = Intervals::new(recording, selection.samples());
    while let Some(interval) = intervals.advance()? {
        if matches!(interval.hole, Some(Hole::Restart | Hole::Reboot)) {
            return Err(ExportError::Restart(interval.after.sequence));
        }
        if interval.thinned > 0 {
            return Err(ExportError::Thinned(interval.after.sequence));
        }
        if !layout.totals.is_under(interval.header) {
            layout = ColumnMap::new(interval.header, &columns, is_whole);
        }
        layout.totals.clear();
        layout.totals.add(&interval);
        text.sample(interval.after, &columns, |column| layout.reading(column, interval.after))?;
        progress(interval.after.sequence.since(start), end.since(start));
    }
    text.end_function()?;
    text.out.flush()?;
    Ok(text.withheld)
}

struct SlotColumn {
    slot: LuaSlot,
    /// The slot, spelt once.
    target: String,
    /// `None` for a CHA that does not exist.
    series: Option<Series>,
}

/// Two series in one slot would overwrite each other, so the second goes with those that have no table.
fn columns(header: &Header, slots: impl Fn(&Series) -> Vec<LuaSlot>) -> Vec<SlotColumn> {
    let (mut columns, mut taken) = (Vec::new(), HashSet::new());
    for series in &header.series {
        for slot in slots(series) {
            let slot = if taken.insert(slot.clone()) { slot } else { LuaSlot::other(series) };
            let absent = absent_chas(header, series).into_iter().map(|slot| (slot, None));
            let all = [(slot, Some(series.clone()))].into_iter().chain(absent);
            columns.extend(all.map(|(slot, series)| SlotColumn { target: slot.to_string(), slot, series }));
        }
    }
    columns
}

/// What the text gets for one series at one sample.
enum LuaValue {
    Value(u64),
    /// There is no value, for this reason.
    Missing(String),
    /// There is a value, but this is why it may not be right.
    Withheld(String),
}

/// Where the columns are under one header.
struct ColumnMap {
    /// Of the interval that ends at the sample in hand.
    totals: Totals,
    /// For each column, the group of its series alone and that series' position in a sample.
    places: Vec<Option<(Group, usize)>>,
    /// With every sample and series of an import, a reader can find its reloaded counters again.
    is_whole: bool,
}

impl ColumnMap {
    fn new(header: &Arc<Header>, columns: &[SlotColumn], is_whole: bool) -> ColumnMap {
        let totals = Totals::new(header.clone());
        let singles = groups(totals.header(), By::Instance).into_iter().flat_map(Group::into_singles);
        let key = |series: &Series| (series.key(), series.label.clone());
        let known: HashMap<_, _> =
            singles.map(|single| (key(&totals.header().series[single.1]), single)).collect();
        let places = columns.iter().map(|column| known.get(&key(column.series.as_ref()?)).cloned()).collect();
        ColumnMap { totals, places, is_whole }
    }

    /// The series of a column and its raw reading and flag, if `sample` has those.
    fn raw(&self, column: usize, sample: &Sample) -> Option<(&Series, u64, Flag)> {
        let &(_, position) = self.places[column].as_ref()?;
        Some((&self.totals.header().series[position], *sample.values.get(position)?, sample.flags[position]))
    }

    /// The cell of the first sample, at which no interval ends.
    fn baseline(&self, column: usize, sample: &Sample) -> LuaValue {
        match self.raw(column, sample) {
            Some((series, value, flag)) if flag == Flag::OK || self.is_verbatim(series, flag) => {
                LuaValue::Value(value)
            }
            Some((_, _, flag)) if flag.has_value() => LuaValue::Withheld(flag.reason().into()),
            Some((_, _, flag)) => LuaValue::Missing(flag.reason().into()),
            None => LuaValue::Missing(Flag::NOT_MEASURED.reason().into()),
        }
    }

    fn reading(&self, column: usize, sample: &Sample) -> LuaValue {
        let (Some((group, _)), Some((series, value, flag))) =
            (&self.places[column], self.raw(column, sample))
        else {
            return LuaValue::Missing(Flag::NOT_MEASURED.reason().into());
        };
        let measured = self.totals.measure(group);
        // The text holds the register, so a step that went right round it would come back too small.
        if measured.count().is_some_and(|step| step > wrap::mask(series.width).into()) {
            return LuaValue::Withheld(
                "the counter went right round its range since the sample before".into(),
            );
        }
        match measured.reason() {
            _ if self.is_verbatim(series, flag) || measured.is_exact_but_for_steps() => {
                LuaValue::Value(value)
            }
            Some(reason) if measured.quality() == Quality::Invalid => LuaValue::Missing(reason),
            reason => LuaValue::Withheld(reason.unwrap_or_default()),
        }
    }

    /// A whole import goes back as it came.
    fn is_verbatim(&self, series: &Series, flag: Flag) -> bool {
        self.is_whole
            && series.backend == Backend::Import
            && series.caveat.is_none()
            && flag != Flag::NOT_MEASURED
    }
}

struct LuaWriter<W> {
    out: W,
    lines: usize,
    samples: u64,
    withheld: u64,
}

impl<W: Write> LuaWriter<W> {
    fn line(&mut self, line: impl fmt::Display) -> io::Result<()> {
        if self.lines.is_multiple_of(LINES_PER_FUNCTION) {
            if self.lines > 0 {
                self.end_function()?;
            }
            writeln!(self.out, "function CHUNK_{}()", self.lines / LINES_PER_FUNCTION)?;
        }
        self.lines += 1;
        writeln!(self.out, "{line}")
    }

    fn end_function(&mut self) -> io::Result<()> {
        writeln!(self.out, "end\nCHUNK_{}()", (self.lines - 1) / LINES_PER_FUNCTION)
    }

    /// Makes each table unless the loading script has, so that the text also loads alone.
    fn begin(&mut self, header: &Header, columns: &[SlotColumn], settings: &[Setting]) -> io::Result<()> {
        if let Some(node) = &header.simulated {
            self.line(format_args!("{SIMULATED}{}", printable(node)))?;
        }
        let mut tables = Vec::from(["tsc", "walltime", "walltime[0]", "walltime[1]"].map(String::from));
        tables.extend(
            settings.iter().filter(|setting| setting.cpu.is_some()).map(|setting| setting.name.clone()),
        );
        for LuaSlot { table, keys } in columns.iter().map(|column| &column.slot) {
            tables.extend(
                (0..=keys.len()).map(|depth| LuaSlot { table, keys: keys[..depth].into() }.to_string()),
            );
        }
        let mut made = HashSet::new();
        for table in tables.iter().filter(|&table| made.insert(table)) {
            self.line(format_args!("{table} = {table} or {{}}"))?;
        }
        settings.iter().try_for_each(|setting| self.line(setting))
    }

    /// `cell` takes a position in `columns`.
    fn sample(
        &mut self,
        sample: &Sample,
        columns: &[SlotColumn],
        cell: impl Fn(usize) -> LuaValue,
    ) -> io::Result<()> {
        let (at, microseconds) = (self.samples, sample.wall.0.div_euclid(1000));
        self.line(format_args!("tsc[{at}] = {}", sample.tsc))?;
        self.line(format_args!("walltime[0][{at}] = {}", microseconds.div_euclid(1_000_000)))?;
        self.line(format_args!("walltime[1][{at}] = {}", microseconds.rem_euclid(1_000_000)))?;
        for (position, SlotColumn { slot, target, series }) in columns.iter().enumerate() {
            let Some(series) = series else {
                self.line(format_args!("{target}[{at}] = 0"))?;
                continue;
            };
            let cell = cell(position);
            self.withheld += u64::from(matches!(cell, LuaValue::Withheld(_)));
            match cell {
                LuaValue::Value(value) => {
                    self.line(format_args!("{target}[{at}] = {}", slot.spell(series, value)))
                }
                LuaValue::Missing(why) | LuaValue::Withheld(why) => {
                    self.line(format_args!("{target}[{at}] = nil -- {:.300}", printable(&why)))
                }
            }?;
        }
        self.samples += 1;
        Ok(())
    }
}
