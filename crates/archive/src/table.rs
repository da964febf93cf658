//! A table in memory, column by column, and its Parquet file.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io,
    path::Path,
};

use anyhow::{Context, Result, bail};
use hwtally_model::WallTime;
use hwtally_query::{Period, timestamp};
use hwtally_render::export::{Out, TableCell, TableFormat, Type};
use parquet::{
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::DataType,
    file::reader::{FileReader, SerializedFileReader},
};
use serde::{Deserialize, Serialize};

use crate::{Kind, files, schema::type_of};

const ROWS_IN_BATCH: usize = 4096;

/// A time is a number of microseconds since 1970, and a truth 0 or 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell {
    Number(f64),
    Text(String),
}

/// A column that it lacks is null.
pub type Row = BTreeMap<String, Cell>;

/// Numbers, with NaN for null. For text, each is a position among the distinct words.
#[derive(Clone, Debug, Default)]
pub struct Column {
    numbers: Vec<f64>,
    words: Vec<String>,
    positions: HashMap<Box<[u8]>, usize>,
}

impl Column {
    pub fn number(&self, row: usize) -> Option<f64> {
        self.numbers.get(row).copied().filter(|number| !number.is_nan())
    }

    /// Equal for equal texts, and below the number of [`Column::words`].
    pub fn code(&self, row: usize) -> Option<usize> {
        self.number(row).map(|code| code as usize)
    }

    pub fn text(&self, row: usize) -> Option<&str> {
        self.words.get(self.code(row)?).map(String::as_str)
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    fn code_of(&mut self, word: &[u8]) -> f64 {
        let last = self
            .numbers
            .len()
            .checked_sub(1)
            .filter(|&last| self.text(last).is_some_and(|it| it.as_bytes() == word));
        let known = last.and_then(|last| self.code(last)).or_else(|| self.positions.get(word).copied());
        known.unwrap_or_else(|| {
            self.words.push(String::from_utf8_lossy(word).into());
            *self.positions.entry(word.into()).or_insert(self.words.len() - 1)
        }) as f64
    }

    fn read<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        number: fn(&mut Column, &T::T) -> f64,
    ) -> Result<()> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        while reader.read_records(ROWS_IN_BATCH, Some(&mut levels), None, &mut values)?.0 > 0 {
            let mut present = values.iter();
            for level in levels.drain(..) {
                let number =
                    (level > 0).then(|| present.next()).flatten().map_or(f64::NAN, |it| number(self, it));
                self.numbers.push(number);
            }
            values.clear();
        }
        Ok(())
    }
}

/// A column may be shorter than the table, or absent. The rest of it is null.
#[derive(Clone, Debug, Default)]
pub struct Table {
    rows: usize,
    columns: BTreeMap<String, Column>,
    empty: Column,
}

impl Table {
    pub fn rows(&self) -> std::ops::Range<usize> {
        0..self.rows
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    pub fn column(&self, name: &str) -> &Column {
        self.columns.get(name).unwrap_or(&self.empty)
    }

    /// Makes the column ready to take the next row.
    fn column_at_end(&mut self, name: &str) -> &mut Column {
        let column = self.columns.entry(name.into()).or_default();
        column.numbers.resize(self.rows, f64::NAN);
        column
    }

    pub fn push(&mut self, row: &Row) {
        for (name, cell) in row {
            let column = self.column_at_end(name);
            let number = match cell {
                Cell::Number(number) => *number,
                Cell::Text(text) => column.code_of(text.as_bytes()),
            };
            column.numbers.push(number);
        }
        self.rows += 1;
    }

    /// These rows, in this order.
    pub fn select(mut self, rows: &[usize]) -> Table {
        for column in self.columns.values_mut() {
            column.numbers = rows.iter().map(|&row| column.number(row).unwrap_or(f64::NAN)).collect();
        }
        Table { rows: rows.len(), ..self }
    }

    pub fn filter(self, keep: impl Fn(&Table, usize) -> bool) -> Table {
        let rows = Vec::from_iter(self.rows().filter(|&row| keep(&self, row)));
        if rows.len() == self.rows { self } else { self.select(&rows) }
    }

    /// The rows that began in `period`.
    pub fn within(self, period: Period) -> Table {
        if period == Period::default() {
            return self;
        }
        let start = self.column("start");
        let rows = Vec::from_iter(
            self.rows().filter(|&row| start.number(row).is_some_and(|it| period.contains(wall_time(it)))),
        );
        self.select(&rows)
    }

    /// Adds the rows of a file, if it is there, with the columns that are wanted.
    pub(crate) fn append_file(&mut self, path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let Some(file) = files::unless_absent(File::open(path), path)? else { return Ok(()) };
        // The reader of Parquet panics at some damage.
        let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.append(file, is_wanted)));
        read.unwrap_or_else(|_| bail!("it is damaged"))
            .with_context(|| format!("cannot read {}", path.display()))
    }

    fn append(&mut self, file: File, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let reader = SerializedFileReader::new(file)?;
        let fields = reader.metadata().file_metadata().schema_descr().columns();
        for group in (0..reader.num_row_groups()).map(|at| reader.get_row_group(at)) {
            let group = group?;
            let end = self.rows.saturating_add(group.metadata().num_rows() as usize);
            for (at, field) in fields.iter().enumerate().filter(|(_, field)| is_wanted(field.name())) {
                let column = self.column_at_end(field.name());
                match group.get_column_reader(at)? {
                    ColumnReader::ByteArrayColumnReader(it) => {
                        column.read(it, |column, word| column.code_of(word.data()))
                    }
                    ColumnReader::DoubleColumnReader(it) => column.read(it, |_, &number| number),
                    ColumnReader::Int64ColumnReader(it) => column.read(it, |_, &number| number as f64),
                    ColumnReader::BoolColumnReader(it) => column.read(it, |_, &truth| truth.into()),
                    _ => bail!("its column {} has a type that no archive has", field.name()),
                }?;
                anyhow::ensure!(column.numbers.len() == end, "its column {} lacks rows", field.name());
            }
            self.rows = end;
        }
        Ok(())
    }

    pub(crate) fn to_parquet(&self, kind: Kind) -> io::Result<Vec<u8>> {
        let of_metrics =
            self.columns.keys().map(String::as_str).filter(|name| !kind.columns().contains(name));
        let (names, mut bytes) =
            (Vec::from_iter(kind.columns().iter().copied().chain(of_metrics)), Vec::new());
        self.write(&names, TableFormat::Parquet, Box::new(&mut bytes)).map(|()| bytes)
    }

    pub fn write(&self, names: &[&str], format: TableFormat, out: Out) -> io::Result<()> {
        let specs = Vec::from_iter(names.iter().map(|&name| (name, type_of(name))));
        let (columns, mut sink) =
            (Vec::from_iter(names.iter().map(|name| self.column(name))), format.sink(out, &specs)?);
        for row in self.rows() {
            let start = self.column("start").number(row).filter(|_| format != TableFormat::Parquet);
            let start = start.map(|it| timestamp(wall_time(it))).unwrap_or_default();
            let cell = |at: usize| match (columns[at].number(row), specs[at].1) {
                (None, _) => TableCell::Null,
                (Some(number), Type::Time) => TableCell::Time(wall_time(number).0, &start),
                (Some(number), Type::Integer) => TableCell::Integer(number as u128),
                (Some(number), Type::Boolean) => TableCell::Boolean(number != 0.0),
                (Some(number), Type::Real) => TableCell::Real(number),
                (Some(_), _) => columns[at].text(row).map_or(TableCell::Null, TableCell::Text),
            };
            sink.row(&Vec::from_iter((0..names.len()).map(cell)))?;
        }
        sink.finish()
    }
}

pub fn wall_time(microseconds: f64) -> WallTime {
    WallTime((microseconds as i64).saturating_mul(1000))
}

pub fn microseconds(time: WallTime) -> f64 {
    (time.0 / 1000) as f64
}
