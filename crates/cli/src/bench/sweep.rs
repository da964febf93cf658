//! Lists of numbers to run through, such as `1-4,8` or `0-1g:64m`.

use std::str::FromStr;

const LONGEST: usize = 16_384;

#[derive(Clone, Debug)]
pub struct Sweep(pub Vec<usize>);

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Sweep, String> {
        let mut values = Vec::new();
        for part in text.split(',') {
            let (span, step) = part.split_once(':').unwrap_or((part, "1"));
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            match [first, last, step].map(number) {
                [Some(first), Some(last), Some(step @ 1..)] if first <= last => {
                    values.extend((first..=last).step_by(step).take(LONGEST + 1));
                }
                _ => return Err(format!("{part:?} is neither N nor FIRST-LAST[:STEP], such as 0-1g:64m")),
            }
            if values.len() > LONGEST {
                return Err(format!("a sweep may have at most {LONGEST} values; give a larger :STEP"));
            }
        }
        Ok(Sweep(values))
    }
}

/// As in `--pages`, `k`, `m` and `g` are powers of 1,024.
fn number(text: &str) -> Option<usize> {
    let text = text.trim().to_ascii_lowercase();
    let mut units = [('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30)].into_iter();
    let (digits, unit) =
        units.find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit))).unwrap_or((&text, 1));
    digits.parse::<usize>().ok()?.checked_mul(unit)
}

#[cfg(test)]
mod tests {
    use super::Sweep;

    #[test]
    fn ranges_steps_and_units_expand() {
        let values = |text: &str| text.parse::<Sweep>().unwrap().0;
        assert_eq!(values("1-3, 8"), [1, 2, 3, 8]);
        assert_eq!(values("0-5M:2m,1g"), [0, 2 << 20, 4 << 20, 1 << 30]);
    }

    #[test]
    fn endless_backward_and_overflowing_ones_are_refused() {
        for text in ["", "1,", "3-1", "0-9:0", "0-1g", "1.5k", "99999999999999g"] {
            assert!(text.parse::<Sweep>().is_err(), "{text}");
        }
    }
}
