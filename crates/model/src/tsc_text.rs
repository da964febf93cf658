//! TSC values in JSON, for `#[serde(with = ...)]`: written as decimal strings, since they pass 2^53
//! after 50 days, and read from strings or whole numbers.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

#[derive(Deserialize)]
#[serde(untagged, expecting = "a TSC value as a decimal string or a whole number")]
enum Spelling {
    Number(u64),
    Text(String),
}

impl Spelling {
    fn value<E: Error>(self) -> Result<u64, E> {
        match self {
            Spelling::Number(tsc) => Ok(tsc),
            Spelling::Text(text) => text.parse().map_err(|_| E::custom("a TSC value must be decimal digits")),
        }
    }
}

pub fn serialize<S: Serializer>(tsc: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(tsc)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Spelling::deserialize(deserializer)?.value()
}

/// The same for `Option<u64>`.
pub mod optional {
    use super::*;

    pub fn serialize<S: Serializer>(tsc: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
        tsc.map(|tsc| tsc.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
        Option::<Spelling>::deserialize(deserializer)?.map(Spelling::value).transpose()
    }
}
