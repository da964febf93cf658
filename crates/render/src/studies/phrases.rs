//! Figures and names as a study's readers see them.

use hwtally_analysis::ensemble::{Run, SetApart};
use hwtally_model::Labels;

/// Four significant digits and a prefix, as in `29.21 G` or `4.000 ms`.
pub fn amount(value: f64, units: &str) -> String {
    const PREFIXES: [&str; 10] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P"];
    let lowest = if units.is_empty() { 0 } else { -4 };
    let highest = if units == "s" { 0 } else { 5 };
    let step =
        if value == 0.0 { 0 } else { ((value.abs().log10() / 3.0).floor() as i32).clamp(lowest, highest) };
    let scaled = value / 1000f64.powi(step);
    let whole = step == 0 && scaled.fract() == 0.0;
    let decimals = if whole { 0 } else { (3.0 - scaled.abs().log10().floor()).clamp(0.0, 9.0) as usize };
    format!("{scaled:.decimals$} {}{units}", PREFIXES[(step + 4) as usize]).trim_end().into()
}

pub fn or_dash<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

/// A share as a percentage, with no needless decimals.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}

/// `after` as a multiple of `before`.
pub fn times(before: f64, after: f64) -> String {
    match after / before {
        factor if factor.is_nan() => "-".into(),
        factor if factor.is_infinite() => "from 0".into(),
        factor if factor >= 10.0 => format!("{factor:.0}x"),
        factor => format!("{factor:.2}x"),
    }
}

pub fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") }
}

/// As in `1 run` and `2 runs`.
pub fn count_of(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As in `a, b and c`; past `most` names, the rest are counted.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    let names: Vec<_> = names.into_iter().collect();
    match names.split_last() {
        _ if names.len() > most => format!("{} and {} more", names[..most].join(", "), names.len() - most),
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

pub fn label_list(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

/// A window name and its labels, as in `dgemm n=200`.
pub fn group_name(name: &str, labels: &Labels) -> String {
    format!("{name} {}", label_list(labels)).trim_end().into()
}

pub fn run_name(run: &Run) -> String {
    format!("window {} of {}", run.id, run.source)
}

pub fn set_apart(windows: &[SetApart]) -> Option<String> {
    (!windows.is_empty()).then(|| format!("Left out of all figures: {}.", SetApart::in_words(windows)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_four_digits() {
        let shown = [
            (29.2137e9, ""),
            (0.004, "s"),
            (1234.56, "s"),
            (0.0, "J"),
            (12.0, ""),
            (0.25, ""),
            (-1500.0, ""),
        ];
        assert_eq!(
            shown.map(|(value, units)| amount(value, units)),
            ["29.21 G", "4.000 ms", "1235 s", "0 J", "12", "0.2500", "-1.500 k"]
        );
    }
}
