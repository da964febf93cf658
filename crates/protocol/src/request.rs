//! What a client asks.

use std::path::PathBuf;

use hwtally_model::{Accounts, Labels, Tsc, Values, WindowId, tsc_text};
use serde::{Deserialize, Serialize};

use crate::{
    limits,
    reply::{Code, Refusal},
    sent::SentAt,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields, expecting = "an object with an \"op\"")]
pub enum Request {
    Start(Start),
    End(End),
    Status,
    /// Frees the counters for other programs.
    Pause {
        /// The pause ends when the connection drops.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        hold: bool,
    },
    Resume,
    /// Makes the daemon read its config again.
    Reload,
    /// Asks for what the caller's job may see of the recording.
    Slice {
        /// The slice begins with this window of the caller's, or else with the job.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<WindowId>,
    },
}

/// Opens a window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub name: String,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// The client's own reading. It forces no sample, so the edge is interpolated.
    #[serde(default, with = "tsc_text::optional", skip_serializing_if = "Option::is_none")]
    pub tsc: Option<Tsc>,
    /// The window is abandoned when the connection drops.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold: bool,
    /// The window is that of a job, whose processes are in the cgroup with this folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<PathBuf>,
    /// A client that sets this waits for the answer before it begins its work.
    #[serde(default, rename = "sent_ns", skip_serializing_if = "Option::is_none")]
    pub sent: Option<SentAt>,
}

/// Closes the window with this `id`, or else the latest open one with this `name`: first among those
/// that this connection opened, then among the caller's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct End {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<WindowId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    #[serde(with = "tsc_text::optional", skip_serializing_if = "Option::is_none")]
    pub tsc: Option<Tsc>,
    #[serde(rename = "sent_ns", skip_serializing_if = "Option::is_none")]
    pub sent: Option<SentAt>,
    /// What the client counted of itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accounts: Option<Box<Accounts>>,
}

impl Start {
    pub fn named(name: impl Into<String>) -> Self {
        Start { name: name.into(), ..Start::default() }
    }
}

impl End {
    pub fn of(id: WindowId) -> Self {
        End { id: Some(id), ..End::default() }
    }

    pub fn named(name: impl Into<String>) -> Self {
        End { name: Some(name.into()), ..End::default() }
    }
}

impl Request {
    /// Reads one line, and holds it to the [`limits`].
    pub fn parse(line: &[u8]) -> Result<Request, Refusal> {
        limits::check_line(line.len())?;
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let request: Request = serde_json::from_slice(line).map_err(|error| {
            Code::BadRequest.because(limits::excerpt(&format!("cannot read the request: {error}")))
        })?;
        request.check()?;
        Ok(request)
    }

    /// The line to send, unless the daemon would refuse it.
    pub fn to_line(&self) -> Result<Vec<u8>, Refusal> {
        self.check()?;
        let mut line = serde_json::to_vec(self).map_err(|error| Code::BadRequest.because(error))?;
        line.push(b'\n');
        limits::check_line(line.len())?;
        Ok(line)
    }

    fn check(&self) -> Result<(), Refusal> {
        let (name, labels, values) = match self {
            Request::Start(start) => (Some(&start.name), &start.labels, &start.values),
            Request::End(end) if end.id.is_some() == end.name.is_some() => {
                return Err(Code::BadRequest.because("an end takes either an \"id\" or a \"name\""));
            }
            Request::End(End { accounts: Some(accounts), .. }) if let Some(fault) = accounts.fault() => {
                return Err(Code::BadRequest.because(fault));
            }
            Request::End(end) => (end.name.as_ref(), &end.labels, &end.values),
            _ => return Ok(()),
        };
        at_most("the number of labels", labels.len(), limits::ENTRIES)?;
        at_most("the number of values", values.len(), limits::ENTRIES)?;
        for name in name.into_iter().chain(labels.keys()).chain(values.keys()) {
            if name.is_empty() {
                return Err(Code::BadRequest.because("a name or key cannot be empty"));
            }
            at_most("the length of a name or key", name.len(), limits::NAME)?;
        }
        for text in labels.values() {
            at_most("the length of a label", text.len(), limits::LABEL)?;
        }
        match values.iter().find(|(_, value)| !value.is_finite()) {
            Some((key, value)) => {
                Err(Code::BadRequest.because(format!("the value {key:?} is {value}; it must be finite")))
            }
            None => Ok(()),
        }
    }
}

fn at_most(what: &str, found: usize, limit: usize) -> Result<(), Refusal> {
    if found > limit {
        return Err(Code::TooLarge.because(format!("{what} is {found}, but the limit is {limit}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use hwtally_testkit::seeded_cases;
    use proptest::{collection::btree_map, option, prelude::*};

    use super::*;

    fn code_of(line: &str) -> Code {
        Request::parse(line.as_bytes()).unwrap_err().code
    }

    #[test]
    fn a_tsc_is_a_string_or_a_number() {
        let expected = Request::End(End { tsc: Some(Tsc(25_370_285_758_164_311)), ..End::of(WindowId(7)) });
        for tsc in ["25370285758164311", "\"25370285758164311\""] {
            let line = format!("\u{feff}\t{{\"op\":\"end\",\"id\":7,\"tsc\":{tsc}}}\r\n");
            assert_eq!(Request::parse(line.as_bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn malformed_requests_are_refused() {
        for line in [
            r#"{"op":"start"}"#,
            r#"{"op":"start","name":""}"#,
            r#"{"op":"start","name":"a","lables":{}}"#,
            r#"{"op":"start","name":"a","uid":0}"#,
            r#"{"op":"end"}"#,
            r#"{"op":"end","id":1,"name":"a"}"#,
            r#"{"op":"end","id":1,"values":{"a":1e999}}"#,
            r#"{"op":"wrmsr"}"#,
            &"[".repeat(10_000),
        ] {
            assert_eq!(code_of(line), Code::BadRequest, "{line}");
        }
    }

    #[test]
    fn limits_hold_to_the_byte() {
        let named = |length| format!(r#"{{"op":"start","name":"{}"}}"#, "n".repeat(length));
        assert!(Request::parse(named(limits::NAME).as_bytes()).is_ok());
        assert_eq!(code_of(&named(limits::NAME + 1)), Code::TooLarge);
        let padded = |length| format!("{:length$}", r#"{"op":"status"}"#);
        assert!(Request::parse(padded(limits::LINE).as_bytes()).is_ok());
        assert_eq!(code_of(&padded(limits::LINE + 1)), Code::TooLarge);
    }

    #[test]
    fn a_value_that_json_cannot_carry_is_never_sent() {
        let end = End { values: [("rate".into(), f64::NAN)].into(), ..End::of(WindowId(1)) };
        assert!(Request::End(end).to_line().unwrap_err().error.contains("finite"));
    }

    fn requests() -> impl Strategy<Value = Request> {
        let name = || "(?s).{1,12}";
        let finite = any::<f64>().prop_filter("finite", |value| value.is_finite());
        let maps = (btree_map(name(), "(?s).{0,20}", 0..4), btree_map(name(), finite, 0..4));
        (name(), maps, option::of(any::<u64>().prop_map(Tsc)), any::<u64>().prop_map(WindowId), 0..6)
            .prop_map(|(name, (labels, values), tsc, id, kind)| match kind {
                0 => Request::Start(Start {
                    name,
                    labels,
                    values,
                    tsc,
                    hold: id.0 % 2 == 0,
                    ..Start::default()
                }),
                1 => Request::End(End { labels, values, tsc, ..End::of(id) }),
                2 => Request::End(End { labels, values, tsc, ..End::named(name) }),
                3 => Request::Pause { hold: id.0 % 2 == 0 },
                4 => Request::Resume,
                _ => Request::Status,
            })
    }

    proptest! {
        #![proptest_config(seeded_cases(500))]

        #[test]
        fn every_request_survives_as_one_line(request in requests()) {
            let line = request.to_line().unwrap();
            prop_assert_eq!(line.iter().filter(|&&byte| byte == b'\n').count(), 1);
            prop_assert_eq!(Request::parse(&line).unwrap(), request);
        }

        #[test]
        fn half_a_request_is_refused(request in requests(), cut: prop::sample::Index) {
            let line = request.to_line().unwrap();
            prop_assert!(Request::parse(&line[..cut.index(line.len() - 1)]).is_err());
        }

        #[test]
        fn a_damaged_line_is_refused_or_stable(request in requests(), at: prop::sample::Index, byte: u8) {
            let mut line = request.to_line().unwrap();
            *at.get_mut(&mut line) = byte;
            if let Ok(parsed) = Request::parse(&line) {
                prop_assert_eq!(Request::parse(&parsed.to_line().unwrap()).unwrap(), parsed);
            }
        }
    }
}
