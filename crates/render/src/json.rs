//! JSON that is safe to print: what could act on a terminal is written as a JSON escape.

use std::{borrow::Cow, io};

use hwtally_model::printable;
use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

/// JSON itself asks for escapes only below the space.
struct Printable;

fn is_printable(text: &str) -> bool {
    matches!(printable(text), Cow::Borrowed(_))
}

impl Formatter for Printable {
    fn write_string_fragment<W: io::Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if is_printable(text) {
            return out.write_all(text.as_bytes());
        }
        text.split_inclusive(|_| true).try_for_each(|character| match is_printable(character) {
            true => out.write_all(character.as_bytes()),
            false => character.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}")),
        })
    }
}

pub fn write(out: impl io::Write, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, Printable))?)
}

pub fn write_line(mut out: impl io::Write, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    write(&mut out, value)?;
    writeln!(out)
}

pub(crate) fn to_string(value: &impl Serialize) -> io::Result<String> {
    let mut bytes = Vec::new();
    write(&mut bytes, value)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}
