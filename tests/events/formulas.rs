//! The formula language.

use hwtally_events::{Formula, Term, metrics::NoValue};
use hwtally_testkit::seeded_cases;
use proptest::prelude::*;

use crate::assert_mentions;

/// The events count 10, 20, 30... in the order of their first mention, over 4 seconds.
fn value(text: &str) -> Result<f64, NoValue> {
    Formula::parse(text).unwrap().evaluate(|term| match term {
        Term::Sum(at) => Some(10.0 * (at + 1) as f64),
        Term::Mean(_) => Some(5.0),
        Term::Seconds => Some(4.0),
        _ => None,
    })
}

#[test]
fn operators_bind_as_in_intels_files() {
    for (text, expected) in [
        ("1 + 2 * 3 - 8 / 4 / 2", 6.0),
        ("-2 * -3 - -1", 7.0),
        ("1e9 / 2.5E+8 + 1e-1", 4.1),
        ("a-b + A", 0.0),
        ("page-faults-page-faults + cycles / seconds", 5.0),
        ("'odd name' + \"cha/event=1/\"", 30.0),
        ("1 + 1 if 2 > = 3 else 5 if 1 else 6", 5.0),
        ("1 < 2 & 3 > 4 | 1 == 1", 1.0),
        ("max(1, 7, 3) + min(a, 2)", 9.0),
        ("#NA if 0 > 2 else a[0] + mean(a)", 10.0),
        ("1 / 0 if 0 else 2", 2.0),
    ] {
        assert_eq!(value(text), Ok(expected), "{text}");
    }
}

#[test]
fn a_missing_value_is_never_a_number() {
    assert_eq!(value("max(1, a / 0)"), Err(NoValue::DivisionByZero));
    assert_eq!(value("min(1, tsc_hz)"), Err(NoValue::MissingInput));
    assert_eq!(value("max(#NA, 1)"), Err(NoValue::Undefined));
    assert_eq!(value("1e300 * 1e300"), Err(NoValue::Undefined));
}

#[test]
fn faults_are_placed() {
    for (text, part) in [
        ("a + ", "found the end, at character 5"),
        ("(a + b", "expected )"),
        ("a b", "expected an operator but found b"),
        ("sqrt(a)", "no function sqrt"),
        ("a if b", "expected else"),
        ("é + 1", "at character 1"),
        ("64x", "64x is not a number"),
        ("'a", "never closed"),
        (&"(".repeat(100_000), "nested more than"),
        (&"-".repeat(100_000), "nested more than"),
        (&"1+".repeat(200_000), "longer than"),
    ] {
        assert_mentions(Formula::parse(text).unwrap_err(), &[part]);
    }
    assert_eq!(value(&vec!["1"; 100_000].join("+")), Ok(100_000.0));
}

/// A fully bracketed formula with its value.
fn expression() -> impl Strategy<Value = (String, f64)> {
    (0..100u8).prop_map(|number| (number.to_string(), f64::from(number))).prop_recursive(4, 20, 3, |inner| {
        (0..5, inner.clone(), inner.clone(), inner).prop_map(|(kind, (a, x), (b, y), (c, z))| match kind {
            0 => (format!("({a} + {b} * {c})"), x + y * z),
            1 => (format!("({a} - {b} - {c})"), x - y - z),
            2 => (format!("min({a}, -{b})"), x.min(-y)),
            3 => (format!("({a} if {b} > {c} else {c})"), if y > z { x } else { z }),
            _ => (format!("({a} * {b} + {c})"), x * y + z),
        })
    })
}

proptest! {
    #![proptest_config(seeded_cases(500))]

    #[test]
    fn formulas_agree_with_rust((text, expected) in expression()) {
        prop_assert_eq!(value(&text), Ok(expected));
    }

    #[test]
    fn any_text_is_refused_or_finite(text in r"(if|else|min|a|1e|page-faults|#NA|[-+*/()\[\],<>= 0.9é'])*") {
        if let Ok(formula) = Formula::parse(&text) {
            prop_assert!(formula.evaluate(|_| Some(3.0)).map_or(true, f64::is_finite));
        }
    }
}
