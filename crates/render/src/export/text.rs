//! CSV and JSON Lines.

use std::io::{self, BufWriter, Write};

use hwtally_model::printable;

use super::{
    Out,
    rows::{ColumnSpec, Sink, TableCell, Type},
};
use crate::json;

const BUFFER: usize = 1 << 16;

/// Writes a cell as JSON does, which for numbers is the shortest exact form.
fn write_json(out: &mut impl Write, cell: TableCell) -> io::Result<()> {
    match cell {
        TableCell::Null => json::write(out, &()),
        TableCell::Text(text) | TableCell::Time(_, text) => json::write(out, text),
        // Narrow numbers are quicker to write.
        TableCell::Integer(number) if let Ok(number) = u64::try_from(number) => json::write(out, &number),
        TableCell::Integer(number) => json::write(out, &number),
        TableCell::Real(number) => json::write(out, &number),
        TableCell::Boolean(truth) => json::write(out, &truth),
    }
}

fn write_csv(field: &mut Vec<u8>, cell: TableCell) -> io::Result<()> {
    match cell {
        TableCell::Null => {}
        TableCell::Time(_, text) => field.extend(text.as_bytes()),
        TableCell::Text(text) => {
            // A spreadsheet would run these as a formula.
            if text.trim_start().starts_with(['=', '+', '-', '@']) {
                field.push(b'\'');
            }
            field.extend(printable(text).as_bytes());
        }
        _ => write_json(field, cell)?,
    }
    Ok(())
}

/// A cell that owns its text.
#[derive(Clone, Default, PartialEq)]
enum Remembered {
    #[default]
    Null,
    Text(String),
    Integer(u128),
    Real(u64),
    Boolean(bool),
}

impl Remembered {
    /// Becomes `cell`, and tells whether it was that already.
    fn update(&mut self, cell: TableCell) -> bool {
        let new = match (cell, &mut *self) {
            // With AVX-512, the C library is very slow to compare empty strings.
            (TableCell::Null | TableCell::Text(""), _) => Remembered::Null,
            (TableCell::Text(text) | TableCell::Time(_, text), Remembered::Text(known)) => {
                let is_same = known == text;
                if !is_same {
                    text.clone_into(known);
                }
                return is_same;
            }
            (TableCell::Text(text) | TableCell::Time(_, text), _) => Remembered::Text(text.into()),
            (TableCell::Integer(number), _) => Remembered::Integer(number),
            (TableCell::Real(number), _) => Remembered::Real(number.to_bits()),
            (TableCell::Boolean(truth), _) => Remembered::Boolean(truth),
        };
        std::mem::replace(self, new) == *self
    }
}

pub struct Csv<'a> {
    writer: csv::Writer<Out<'a>>,
    record: csv::ByteRecord,
    /// For each column, its latest cell and that cell's field. Most cells repeat the one above.
    latest: Vec<(Remembered, Vec<u8>)>,
}

/// Keeps the kind of an I/O error, so that a closed pipe is known for one.
fn as_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

impl<'a> Csv<'a> {
    pub fn new(out: Out<'a>, columns: &[ColumnSpec]) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(BUFFER).from_writer(out);
        writer.write_record(columns.iter().map(|column| column.0)).map_err(as_io)?;
        Ok(Csv { writer, latest: vec![Default::default(); columns.len()], record: csv::ByteRecord::new() })
    }
}

impl Sink for Csv<'_> {
    fn row(&mut self, cells: &[TableCell]) -> io::Result<()> {
        self.record.clear();
        for (&cell, (latest, field)) in cells.iter().zip(&mut self.latest) {
            if !latest.update(cell) {
                field.clear();
                write_csv(field, cell)?;
            }
            self.record.push_field(field);
        }
        self.writer.write_byte_record(&self.record).map_err(as_io)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.writer.flush()
    }
}

pub struct JsonLines<'a> {
    out: BufWriter<Out<'a>>,
    /// What stands before each value, and its type.
    keys: Vec<(String, Type)>,
}

impl<'a> JsonLines<'a> {
    pub fn new(out: Out<'a>, columns: &[ColumnSpec]) -> Self {
        let key = |(at, &(name, kind)): (usize, &ColumnSpec)| {
            (format!("{}\"{name}\":", if at == 0 { '{' } else { ',' }), kind)
        };
        JsonLines {
            out: BufWriter::with_capacity(BUFFER, out),
            keys: columns.iter().enumerate().map(key).collect(),
        }
    }
}

impl Sink for JsonLines<'_> {
    fn row(&mut self, cells: &[TableCell]) -> io::Result<()> {
        for ((key, kind), &cell) in self.keys.iter().zip(cells) {
            self.out.write_all(key.as_bytes())?;
            match (kind, cell) {
                (Type::Json, TableCell::Text(text)) => self.out.write_all(text.as_bytes())?,
                (Type::Tsc, TableCell::Integer(tsc)) => write!(self.out, "\"{tsc}\"")?,
                _ => write_json(&mut self.out, cell)?,
            }
        }
        self.out.write_all(b"}\n")
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.out.flush()
    }
}
