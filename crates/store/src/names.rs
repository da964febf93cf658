//! Segment files are called `HOST.NUMBER.hwt`.

use std::{fmt, io, path::Path};

const EXTENSION: &str = ".hwt";
/// Added to a segment's name while a file that will take the name is unfinished.
pub const UNFINISHED: &str = ".new";
/// Leaves room for the rest within the 255 bytes of a file name.
const LONGEST_HOST: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub number: u64,
    /// As spelt in the file name.
    pub host: String,
}

/// A host's name as part of a file name. Unsafe bytes are spelt `%XX`, so different hosts stay different.
pub fn spell_host(host: &str) -> String {
    let spell = |(at, byte): (usize, u8)| match byte {
        b'.' | b'-' if at > 0 => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() || byte == b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let spelt: String = host.bytes().enumerate().map(spell).collect();
    match spelt.len() {
        1..=LONGEST_HOST => spelt,
        _ => format!("{spelt:.LONGEST_HOST$}~{:08x}", crc32c::crc32c(host.as_bytes())),
    }
}

impl Name {
    pub fn new(host: &str, number: u64) -> Name {
        Name { number, host: spell_host(host) }
    }

    pub fn parse(file_name: &str) -> Option<Name> {
        let (host, number) = file_name.strip_suffix(EXTENSION)?.rsplit_once('.')?;
        let name = Name { number: number.parse().ok()?, host: host.to_owned() };
        (name.to_string() == file_name).then_some(name)
    }

    pub fn unfinished(&self) -> String {
        format!("{self}{UNFINISHED}")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:08}{EXTENSION}", self.host, self.number)
    }
}

/// The segments in `directory`, oldest first.
pub fn list(directory: &Path) -> io::Result<Vec<Name>> {
    let mut names = Vec::new();
    for entry in directory.read_dir()? {
        names.extend(entry?.file_name().to_str().and_then(Name::parse));
    }
    names.sort();
    names.dedup();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn hosts_stay_apart_and_inside_the_directory() {
        let (long_a, long_b) = ("x".repeat(300) + "a", "x".repeat(300) + "b");
        let hosts = ["compute-01", "compute-02", "a/b", "a%2Fb", "..", "-rf", "", "n.1", &long_a, &long_b];
        let files: BTreeSet<String> = hosts.iter().map(|host| Name::new(host, 7).to_string()).collect();
        assert_eq!(files.len(), hosts.len());
        assert!(files.contains("compute-01.00000007.hwt"));
        for file in files {
            assert!(file.len() < 250 && !file.contains('/') && !file.starts_with(['.', '-']), "{file}");
            assert_eq!(Name::parse(&file).unwrap().number, 7);
        }
    }
}
