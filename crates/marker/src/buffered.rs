//! Sending the windows that the program stamped itself.

use std::mem;

use hwtally_protocol::{End, Error, Request, Start};

use crate::{
    link::{Link, within_limits},
    lock::lock,
    windows::{Finished, Opened, Process, Shard},
};

/// Ended windows that one thread keeps before it must send them.
pub const CAPACITY: usize = 16_384;

/// Empties the buffers of `shards`, whether or not a daemon takes what they held.
pub fn send(process: &Process, shards: &[Shard]) {
    let _sending = lock(&process.sending);
    let mut windows: Vec<_> = shards.iter().flat_map(|shard| mem::take(&mut shard.lock().finished)).collect();
    windows.sort_by_key(|window| window.start);
    let marks = |Finished { name, start, end, labels, values }| {
        let end = within_limits(End { tsc: Some(end), labels, values, ..End::named(&name) }, &process.link);
        [Request::Start(Start { tsc: Some(start), ..Start::named(name) }), Request::End(end)]
    };
    post(&process.link, windows.into_iter().flat_map(marks));
}

/// Starts each window that never ended on a connection that then drops, which records it as abandoned.
pub fn abandon_open(process: &Process) {
    let mut starts = Vec::new();
    for shard in process.shards() {
        for open in shard.lock().open.values() {
            if let Opened::Buffered { name, start } = &open.opened {
                starts.push(Request::Start(Start {
                    hold: true,
                    labels: open.labels.clone(),
                    tsc: Some(*start),
                    ..Start::named(name)
                }));
            }
        }
    }
    post(&process.link, starts.into_iter());
}

fn post(link: &Link, requests: impl Iterator<Item = Request>) {
    let mut requests = requests.peekable();
    let Some(mut client) = requests.peek().and_then(|_| link.connect()) else { return };
    link.attempt(|| {
        if !client.status()?.live {
            link.lose(
                "buffered marks carry this host's TSC, but the daemon's node is simulated or a sysroot",
            );
            return Ok(());
        }
        for request in requests {
            match client.post(&request) {
                Err(Error::Refused(refusal)) => link.lose(refusal),
                other => other?,
            }
        }
        client.settle()
    });
}
