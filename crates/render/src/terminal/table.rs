//! Rows in aligned columns.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use hwtally_model::printable;

use crate::grid::Grid;

/// The width that tables and notes keep within.
pub const WIDTH: usize = 100;

/// How many columns of metrics a table has room for.
pub const FIGURES: usize = 4;
/// A longer table of nodes, ranks or regions is cut short.
const MOST_ROWS: usize = 64;

pub fn write_grid(
    out: &mut dyn Write,
    Grid { title, mut headings, text_columns, mut rows }: Grid,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let left_out = rows.split_off(rows.len().min(MOST_ROWS)).len();
    // Each figure ends in the place of a mark.
    headings.iter_mut().skip(text_columns).for_each(|heading| heading.push(' '));
    headings[0] = title.into();
    rows.iter_mut().for_each(|row| row[0].insert_str(0, "  "));
    writeln!(out)?;
    write_table(out, [vec![headings], rows].concat(), |column| column < text_columns)?;
    if left_out > 0 {
        writeln!(out, "  and {left_out} more, which --json and --html give")?;
    }
    Ok(())
}

/// Writes `rows` in columns, of which `is_text` are aligned left and the others right.
pub fn write_table(
    out: &mut dyn Write,
    rows: Vec<Vec<String>>,
    is_text: impl Fn(usize) -> bool,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if is_text(position) { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}
