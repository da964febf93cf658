//! Numbers for people to read.

/// With commas between the thousands.
pub fn grouped(count: u128) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// With an SI prefix where the units take one, such as `116.17 GB/s`.
pub fn quantity(value: f64, units: &str) -> String {
    let (value, prefix) = match (units, value.abs()) {
        ("" | "%" | "Cel", _) | (_, 0.0) | ("s", 1.0..) => (value, ""),
        ("s" | "J" | "W", ..1e-3) => (value * 1e6, "µ"),
        ("s" | "J" | "W", ..1.0) => (value * 1e3, "m"),
        (_, size) => {
            let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
            let fitting = prefixes.into_iter().find(|(factor, _)| size >= *factor);
            let takes_prefix = matches!(units, "B" | "B/s" | "Hz" | "J" | "W" | "1/s" | "flop/s");
            fitting.filter(|_| takes_prefix).map_or((value, ""), |(factor, prefix)| (value / factor, prefix))
        }
    };
    let decimals = match units {
        "Cel" | "W" | "%" if prefix.is_empty() => 1,
        "" | "s" | "Hz" => 3,
        _ => 2,
    };
    match (units, value.abs()) {
        (_, 1e15..) => format!("{value:.3e} {units}").trim_end().into(),
        ("", 0.000_000_1..0.001) => format!("{value:.2e}"),
        ("", 1000.0..) if value > 0.0 => grouped(value.round() as u128),
        ("", _) => format!("{value:.decimals$}"),
        ("Cel", _) => format!("{value:.decimals$} °C"),
        ("1/s", _) => format!("{value:.decimals$} {prefix}/s"),
        _ => format!("{value:.decimals$} {prefix}{units}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!([0, 999, 1000, 29_213_714_995].map(grouped), ["0", "999", "1,000", "29,213,714,995"]);
        for (value, units, text) in [
            (116.17e9, "B/s", "116.17 GB/s"),
            (2.56e9, "Hz", "2.560 GHz"),
            (141.83, "W", "141.8 W"),
            (0.0123, "s", "12.300 ms"),
            (86_400.0, "s", "86400.000 s"),
            (0.317, "", "0.317"),
            (0.000_02, "", "2.00e-5"),
            (1.5e6, "1/s", "1.50 M/s"),
            (-5.0, "Cel", "-5.0 °C"),
            (1234.5, "cycles", "1234.50 cycles"),
        ] {
            assert_eq!(quantity(value, units), text);
        }
    }
}
