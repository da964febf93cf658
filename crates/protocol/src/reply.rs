//! What the daemon answers.

use std::path::PathBuf;

use hwtally_model::{Tsc, WindowId, tsc_text};
use serde::{Deserialize, Serialize};

use crate::operators::Operators;

/// On the wire, each also has `"ok"`: false for a refusal, and true otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reply {
    Marked(Marked),
    Refused(Refusal),
    /// Answers `status`, `pause`, `resume` and `reload`.
    Status(Box<Status>),
}

impl Reply {
    /// Appends the reply and a line ending.
    pub fn write_line(&self, lines: &mut Vec<u8>) {
        #[derive(Serialize)]
        struct Line<'a> {
            ok: bool,
            #[serde(flatten)]
            reply: &'a Reply,
        }
        let line = Line { ok: !matches!(self, Reply::Refused(_)), reply: self };
        let start = lines.len();
        if let Err(error) = serde_json::to_writer(&mut *lines, &line) {
            lines.truncate(start);
            return Reply::Refused(Code::Failed.because(error)).write_line(lines);
        }
        lines.push(b'\n');
    }
}

/// A mark that is now in the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marked {
    /// The id of the window.
    pub id: WindowId,
    #[serde(with = "tsc_text")]
    pub tsc: Tsc,
    /// A sample was taken for this edge, and in time. If not, the edge is interpolated or late.
    #[serde(default)]
    pub exact: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{error}")]
pub struct Refusal {
    pub code: Code,
    pub error: String,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadRequest,
    TooLarge,
    NoSuchWindow,
    NotPermitted,
    TooManyConnections,
    TooManyWindows,
    /// The user's marks have filled their share of the recording.
    OverQuota,
    /// The disk is full, failing or too slow.
    NotRecorded,
    /// The daemon could not do it, or is stopping.
    Failed,
    /// A code of a newer daemon.
    #[serde(other)]
    Other,
}

impl Code {
    pub fn because(self, error: impl ToString) -> Refusal {
        Refusal { code: self, error: error.to_string() }
    }
}

/// The state of a daemon. Counts are since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// Samples that were taken, whether on a tick or for a mark. A job's user is told of the ticks only.
    pub samples: u64,
    /// Ticks that passed with no sample.
    pub missed: u64,
    /// Samples that the disk could not take.
    pub unwritten: u64,
    pub lateness: Lateness,
    pub interval_ns: u64,
    pub paused: bool,
    /// How long the present pause has lasted.
    pub paused_ns: Option<u64>,
    /// How far the sampler is behind its deadline. It grows while a read hangs.
    #[serde(default)]
    pub overdue_ns: u64,
    /// The free space of the recording's file system, if that has a limit.
    pub free_bytes: Option<u64>,
    /// The free space that the daemon leaves to others.
    pub floor_bytes: Option<u64>,
    #[serde(default)]
    pub operators: Operators,
    /// The id of the caller's job, if the caller may see that job alone.
    pub job: Option<String>,
    pub open_windows: u64,
    /// The absolute path of the directory that it records to.
    pub recording: PathBuf,
    /// Why it cannot write at present.
    pub disk_error: Option<String>,
    /// Why the latest reload was refused.
    pub reload_error: Option<String>,
    pub host: String,
    /// The name of the simulated node, if it samples one.
    pub simulated: Option<String>,
    /// Its TSC is the one that clients read. That of a sysroot or a simulated node is not.
    pub live: bool,
    /// Whether a process can count its cycles and instructions without disturbing the daemon's counts.
    #[serde(default)]
    pub spares_core_counters: bool,
    pub profile: String,
    pub series: u64,
    /// The CPU to which the sampler is pinned.
    pub cpu: Option<u32>,
    pub pid: u32,
    pub version: String,
    pub uptime_ns: u64,
    /// The CPU time of all its threads.
    pub cpu_ns: u64,
    pub resident_bytes: u64,
    /// The processes that used a GPU at its latest reading. A job's user is told of none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpu_processes: Vec<GpuProcess>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuProcess {
    /// The UUID or the PCI address of the GPU.
    pub gpu: String,
    pub pid: u32,
    /// Its share of that GPU's memory, where the driver tells that.
    pub memory_bytes: Option<u64>,
}

/// How long after their deadlines ticks began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lateness {
    pub median_ns: u64,
    pub p99_ns: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line_of(reply: &Reply) -> String {
        let mut line = Vec::new();
        reply.write_line(&mut line);
        assert_eq!(&serde_json::from_slice::<Reply>(&line).unwrap(), reply);
        String::from_utf8(line).unwrap()
    }

    #[test]
    fn replies_are_spelt_as_promised() {
        let marked = Reply::Marked(Marked { id: WindowId(7), tsc: Tsc(25_370_285_758_164_311), exact: true });
        assert_eq!(line_of(&marked), "{\"ok\":true,\"id\":7,\"tsc\":\"25370285758164311\",\"exact\":true}\n");
        let refused = Reply::Refused(Code::NoSuchWindow.because("no"));
        assert_eq!(line_of(&refused), "{\"ok\":false,\"code\":\"no_such_window\",\"error\":\"no\"}\n");
        let status = Reply::Status(Box::new(Status { samples: 42, ..Status::default() }));
        assert!(line_of(&status).starts_with(r#"{"ok":true,"samples":42,"missed":0,"#));
    }

    #[test]
    fn a_newer_daemon_is_understood() {
        let reply = serde_json::from_str::<Reply>(r#"{"ok":false,"code":"new","error":"x","more":1}"#);
        assert_eq!(reply.unwrap(), Reply::Refused(Code::Other.because("x")));
    }
}
