//! How windows are listed.

use std::io::{self, Write};

use hwtally_model::Window;
use hwtally_query::WindowRow;

use super::table::write_table;

/// To the second.
pub fn start_time(window: &WindowRow) -> String {
    format!("{:.19}Z", window.start_time)
}

/// The labels, then the values.
pub fn attachments(window: &WindowRow) -> String {
    let labels = window
        .labels
        .iter()
        .filter(|(key, _)| *key != Window::CGROUP_AT)
        .map(|(key, label)| format!("{key}={label}"));
    let values = window.values.iter().map(|(key, value)| format!("{key}={value}"));
    labels.chain(values).collect::<Vec<_>>().join(" ")
}

pub fn write_windows(out: &mut dyn Write, windows: &[WindowRow]) -> io::Result<()> {
    let heading = ["id", "name", "state", "start", "seconds", "edges", "labels and values"];
    let row = |window: &WindowRow| {
        vec![
            window.id.unwrap_or_default().to_string(),
            window.name.clone().unwrap_or_default(),
            window.state.to_string(),
            start_time(window),
            window.seconds.map_or("unknown".into(), |seconds| format!("{seconds:.6}")),
            window.edges.name().into(),
            attachments(window),
        ]
    };
    let rows = [heading.map(String::from).into()].into_iter().chain(windows.iter().map(row));
    write_table(out, rows.collect(), |column| !matches!(column, 0 | 4))
}
