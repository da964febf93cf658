//! A formula is refused, or has a finite value or none.
#![no_main]

use hwtally_events::{Formula, Term};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(formula) = Formula::parse(text) else { return };
    for input in [None, Some(0.0), Some(3.0), Some(f64::MAX)] {
        let value = formula.evaluate(|term| {
            if let Term::Sum(event) | Term::Mean(event) | Term::Instances(event) | Term::Sockets(event) = term
            {
                assert!(event < formula.events().len());
            }
            input
        });
        assert!(value.ok().is_none_or(f64::is_finite));
    }
});
