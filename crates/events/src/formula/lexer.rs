//! Cuts a formula into tokens.

use std::ops::Range;

use super::error::FormulaError;
use crate::tables;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    /// A bare word: an event, a constant, a function or a keyword.
    Word(&'a str),
    /// An event name in quotes.
    Quoted(&'a str),
    Symbol(&'static str),
    End,
}

/// Each spelling and its meaning, longest first. Intel's files put a space inside `>=`.
#[rustfmt::skip]
const SYMBOLS: [(&str, &str); 21] = [
    ("> =", ">="), ("< =", "<="), (">=", ">="), ("<=", "<="), ("==", "=="), ("!=", "!="), ("&&", "&"),
    ("||", "|"), ("&", "&"), ("|", "|"), (">", ">"), ("<", "<"), ("+", "+"), ("-", "-"), ("*", "*"),
    ("/", "/"), ("(", "("), (")", ")"), ("[", "["), ("]", "]"), (",", ","),
];

/// Every token with its place in `text`; the last is [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, FormulaError> {
    let mut tokens = Vec::with_capacity(16);
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let (token, length) = first_token(rest).map_err(|cause| FormulaError::at(text, start, cause))?;
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

fn first_token(text: &str) -> Result<(Token<'_>, usize), String> {
    match text.chars().next().unwrap_or_default() {
        '#' if text.starts_with("#NA") => Ok((Token::Number(f64::NAN), 3)),
        quote @ ('"' | '\'') => {
            let (name, _) = text[1..].split_once(quote).ok_or("this quote is never closed")?;
            Ok((Token::Quoted(name), name.len() + 2))
        }
        '0'..='9' | '.' => number(text),
        'a'..='z' | 'A'..='Z' | '_' => {
            let word = word(text);
            Ok((Token::Word(word), word.len()))
        }
        other => match SYMBOLS.iter().find(|(it, _)| it.as_bytes()[0] == other as u8 && text.starts_with(it))
        {
            Some((spelling, symbol)) => Ok((Token::Symbol(symbol), spelling.len())),
            None => Err(format!("{other:?} has no meaning here; put an unusual event name in quotes")),
        },
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | ':')
}

fn leading_word(text: &str) -> &str {
    &text[..text.bytes().take_while(|&byte| is_in_word(byte.into())).count()]
}

/// A hyphen is a minus sign, except inside one of perf's own names such as `page-faults`.
fn word(text: &str) -> &str {
    let plain = leading_word(text);
    if !text[plain.len()..].starts_with('-') {
        return plain;
    }
    let names = tables::hyphenated_names().filter_map(|name| {
        let (start, after) = text.split_at_checked(name.len())?;
        (start.eq_ignore_ascii_case(name) && (after.starts_with(':') || !after.starts_with(is_in_word)))
            .then(|| &text[..name.len() + leading_word(after).len()])
    });
    names.max_by_key(|name| name.len()).unwrap_or(plain)
}

fn number(text: &str) -> Result<(Token<'_>, usize), String> {
    let mut length = leading_word(text).len();
    if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        length += 1 + leading_word(&text[length + 1..]).len();
    }
    let digits = &text[..length];
    let value = digits.parse().ok().filter(|value: &f64| value.is_finite());
    Ok((Token::Number(value.ok_or_else(|| format!("{digits} is not a number"))?), length))
}
