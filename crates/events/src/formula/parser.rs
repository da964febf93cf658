//! A Pratt parser that writes postfix steps, so that evaluation needs no recursion.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    Formula, FormulaError, Operator, Step, Term,
    lexer::{Token, tokens},
};

const MAX_DEPTH: usize = 200;
const CONDITIONAL_POWER: u8 = 1;
const SIGN_POWER: u8 = 7;

fn infix(symbol: &str) -> Option<(Operator, u8)> {
    Some(match symbol {
        "|" => (Operator::Or, 2),
        "&" => (Operator::And, 3),
        "<" => (Operator::Less, 4),
        "<=" => (Operator::AtMost, 4),
        ">" => (Operator::Greater, 4),
        ">=" => (Operator::AtLeast, 4),
        "==" => (Operator::Equal, 4),
        "!=" => (Operator::Unequal, 4),
        "+" => (Operator::Add, 5),
        "-" => (Operator::Subtract, 5),
        "*" => (Operator::Multiply, 6),
        "/" => (Operator::Divide, 6),
        _ => return None,
    })
}

pub(super) fn constant(word: &str) -> Option<Term> {
    const CONSTANTS: [(&str, Term); 7] = [
        ("seconds", Term::Seconds),
        ("tsc_hz", Term::TscHz),
        ("threads_per_core", Term::ThreadsPerCore),
        ("cores_per_socket", Term::CoresPerSocket),
        ("slots_per_cycle", Term::SlotsPerCycle),
        ("peak_flops", Term::PeakFlops),
        ("peak_bandwidth", Term::PeakBandwidth),
    ];
    CONSTANTS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|&(_, term)| term)
}

pub(super) fn is_keyword(word: &str) -> bool {
    word.eq_ignore_ascii_case("if") || word.eq_ignore_ascii_case("else")
}

pub(super) fn parse(text: &str) -> Result<Formula, FormulaError> {
    let formula = Formula { steps: Vec::new(), events: Vec::new() };
    let mut parser = Parser { text, tokens: tokens(text)?, at: 0, positions: HashMap::default(), formula };
    parser.expression(0, 0)?;
    if parser.peek() != Token::End {
        return Err(parser.expected("an operator"));
    }
    Ok(parser.formula)
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    at: usize,
    /// Where each event, in lower case, stands in the formula's list.
    positions: HashMap<String, usize>,
    formula: Formula,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.at].0
    }

    fn error(&self, cause: String) -> FormulaError {
        FormulaError::at(self.text, self.tokens[self.at].1.start, cause)
    }

    fn expected(&self, what: &str) -> FormulaError {
        let found = &self.text[self.tokens[self.at].1.clone()];
        self.error(format!("expected {what} but found {}", if found.is_empty() { "the end" } else { found }))
    }

    /// Moves past the next token if it is this symbol or keyword.
    fn takes(&mut self, wanted: &str) -> bool {
        let found = matches!(self.peek(), Token::Symbol(text) | Token::Word(text) if text.eq_ignore_ascii_case(wanted));
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, wanted: &str) -> Result<(), FormulaError> {
        if self.takes(wanted) { Ok(()) } else { Err(self.expected(wanted)) }
    }

    /// Reads an operand, then every operator that binds tighter than `floor`.
    fn expression(&mut self, floor: u8, depth: usize) -> Result<(), FormulaError> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.operand(depth + 1)?;
        while let Token::Symbol(symbol) = self.peek()
            && let Some((operator, power)) = infix(symbol).filter(|&(_, power)| power > floor)
        {
            self.at += 1;
            self.expression(power, depth + 1)?;
            self.formula.steps.push(Step::Apply(operator));
        }
        if floor < CONDITIONAL_POWER && self.takes("if") {
            self.expression(CONDITIONAL_POWER, depth + 1)?;
            self.expect("else")?;
            self.expression(0, depth + 1)?;
            self.formula.steps.push(Step::Choose);
        }
        Ok(())
    }

    fn operand(&mut self, depth: usize) -> Result<(), FormulaError> {
        if self.takes("(") {
            self.expression(0, depth)?;
            return self.expect(")");
        }
        if self.takes("-") {
            self.formula.steps.push(Step::Number(0.0));
            self.expression(SIGN_POWER, depth)?;
            self.formula.steps.push(Step::Apply(Operator::Subtract));
            return Ok(());
        }
        let step = match self.peek() {
            Token::Number(value) => {
                self.at += 1;
                Step::Number(value)
            }
            Token::Word(name) if !is_keyword(name) && self.tokens[self.at + 1].0 == Token::Symbol("(") => {
                return self.call(name, depth);
            }
            Token::Word(word) if let Some(term) = constant(word) => {
                self.at += 1;
                Step::Load(term)
            }
            _ => Step::Load(self.event_or_instance()?),
        };
        self.formula.steps.push(step);
        Ok(())
    }

    /// Intel's files write `a[0]` for one instance of an event. The mean of all stands in for it.
    fn event_or_instance(&mut self) -> Result<Term, FormulaError> {
        let event = self.event("a number, an event or (")?;
        if !self.takes("[") {
            return Ok(Term::Sum(event));
        }
        if self.peek() != Token::Number(0.0) {
            return Err(self.expected("0"));
        }
        self.at += 1;
        self.expect("]").map(|()| Term::Mean(event))
    }

    fn event(&mut self, expectation: &str) -> Result<usize, FormulaError> {
        let name = match self.peek() {
            Token::Word(name) if !is_keyword(name) && constant(name).is_none() => name,
            Token::Quoted(name) if !name.is_empty() => name,
            _ => return Err(self.expected(expectation)),
        };
        self.at += 1;
        Ok(*self.positions.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            self.formula.events.push(name.to_owned());
            self.formula.events.len() - 1
        }))
    }

    fn call(&mut self, name: &str, depth: usize) -> Result<(), FormulaError> {
        match name.to_ascii_lowercase().as_str() {
            "min" => self.fold(Operator::Min, depth),
            "max" => self.fold(Operator::Max, depth),
            "mean" => self.event_function(Term::Mean),
            "peak" => self.event_function(Term::Peak),
            "instances" => self.event_function(Term::Instances),
            "sockets" => self.event_function(Term::Sockets),
            _ => Err(self.error(format!(
                "there is no function {name}; the functions are min, max, mean, peak, instances and sockets"
            ))),
        }
    }

    fn fold(&mut self, operator: Operator, depth: usize) -> Result<(), FormulaError> {
        self.at += 2;
        self.expression(0, depth)?;
        self.expect(",")?;
        loop {
            self.expression(0, depth)?;
            self.formula.steps.push(Step::Apply(operator));
            if !self.takes(",") {
                return self.expect(")");
            }
        }
    }

    fn event_function(&mut self, term: fn(usize) -> Term) -> Result<(), FormulaError> {
        self.at += 2;
        let event = self.event("an event")?;
        self.formula.steps.push(Step::Load(term(event)));
        self.expect(")")
    }
}
