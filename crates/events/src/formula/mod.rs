//! Arithmetic over events, in the language of Intel's metric files.

mod error;
mod inline;
mod lexer;
mod parser;
mod prune;

pub use error::FormulaError;
use lexer::Token;

/// Several times the longest formula that Intel publishes.
const MAX_BYTES: usize = 256 << 10;

/// What a formula asks of its caller. The numbers are positions in [`Formula::events`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// The event, summed over its instances.
    Sum(usize),
    Mean(usize),
    /// The highest level of each instance, summed.
    Peak(usize),
    /// How many CPUs or boxes are in the event's sum.
    Instances(usize),
    /// How many sockets are in the event's sum.
    Sockets(usize),
    Seconds,
    TscHz,
    ThreadsPerCore,
    CoresPerSocket,
    SlotsPerCycle,
    /// The peaks of the CPUs, and of the sockets, that the formula's events were counted on.
    PeakFlops,
    PeakBandwidth,
}

/// Why a formula has no value.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error, serde::Serialize, serde::Deserialize,
)]
pub enum NoValue {
    #[error("one of its inputs was not measured")]
    MissingInput,
    #[error("its formula divides by zero")]
    DivisionByZero,
    #[error("its formula is not defined for these counts")]
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    And,
    Or,
}

impl Operator {
    fn apply(self, left: f64, right: f64) -> Result<f64, NoValue> {
        finite(match self {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide if right == 0.0 => return Err(NoValue::DivisionByZero),
            Operator::Divide => left / right,
            Operator::Min => left.min(right),
            Operator::Max => left.max(right),
            Operator::Less => f64::from(left < right),
            Operator::AtMost => f64::from(left <= right),
            Operator::Greater => f64::from(left > right),
            Operator::AtLeast => f64::from(left >= right),
            Operator::Equal => f64::from(left == right),
            Operator::Unequal => f64::from(left != right),
            Operator::And => f64::from(left != 0.0 && right != 0.0),
            Operator::Or => f64::from(left != 0.0 || right != 0.0),
        })
    }
}

fn finite(value: f64) -> Result<f64, NoValue> {
    if value.is_finite() { Ok(value) } else { Err(NoValue::Undefined) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Number(f64),
    Load(Term),
    Apply(Operator),
    /// `a if condition else b`, with the three on the stack in that order.
    Choose,
}

/// A formula, compiled once and evaluated many times.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    steps: Vec<Step>,
    events: Vec<String>,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Formula, FormulaError> {
        if text.len() > MAX_BYTES {
            return Err(FormulaError::at(text, 0, format!("it is longer than {MAX_BYTES} bytes")));
        }
        parser::parse(text)
    }

    /// The events that it names, each once, as first spelt.
    pub fn events(&self) -> &[String] {
        &self.events
    }

    /// The positions of the events whose instances it counts, or divides by.
    pub(crate) fn counted_places(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| match step {
            Step::Load(Term::Mean(at) | Term::Instances(at)) => Some(*at),
            _ => None,
        })
    }

    /// The value, which is finite. A fault in the branch that a condition does not take is no fault.
    pub fn evaluate(&self, mut value_of: impl FnMut(Term) -> Option<f64>) -> Result<f64, NoValue> {
        let mut stack = Vec::new();
        let pop = |stack: &mut Vec<_>| stack.pop().unwrap_or(Err(NoValue::Undefined));
        for step in &self.steps {
            let result = match *step {
                Step::Number(value) => finite(value),
                Step::Load(term) => value_of(term).ok_or(NoValue::MissingInput).and_then(finite),
                Step::Apply(operator) => {
                    let (right, left) = (pop(&mut stack), pop(&mut stack));
                    left.and_then(|left| operator.apply(left, right?))
                }
                Step::Choose => {
                    let (otherwise, condition, then) = (pop(&mut stack), pop(&mut stack), pop(&mut stack));
                    condition.and_then(|condition| if condition != 0.0 { then } else { otherwise })
                }
            };
            stack.push(result);
        }
        pop(&mut stack)
    }
}

/// An event's name as a formula must spell it.
pub(crate) fn quote(event: &str) -> String {
    match lexer::tokens(event).as_deref() {
        Ok([(Token::Word(word), _), _]) if !parser::is_keyword(word) && parser::constant(word).is_none() => {
            event.to_owned()
        }
        _ => format!("\"{event}\""),
    }
}

/// `text` with each name for which `replacement` has a text replaced by it.
pub(crate) fn substitute(
    text: &str,
    mut replacement: impl FnMut(&str) -> Option<String>,
) -> Result<String, FormulaError> {
    let (mut result, mut copied) = (String::new(), 0);
    for (token, place) in lexer::tokens(text)? {
        if let Token::Word(name) | Token::Quoted(name) = token
            && let Some(new) = replacement(name)
        {
            result += &text[copied..place.start];
            result += &new;
            copied = place.end;
        }
        if result.len() > MAX_BYTES {
            return Err(FormulaError::at(text, place.start, format!("it grows past {MAX_BYTES} bytes")));
        }
    }
    Ok(result + &text[copied..])
}
