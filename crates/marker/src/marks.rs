//! Windows by handle. A handle that names no open window is ignored, so none can do harm.

use std::slice;

use hwtally_hw::clock::tsc;
use hwtally_model::{Labels, Tsc, Values};
use hwtally_protocol::{End, Start, limits};

use crate::{
    buffered,
    link::within_limits,
    process,
    regions::{self, Occasion},
    windows::{Finished, Handle, Open, Opened},
};

/// Stands for a window that is not being recorded.
pub const NO_WINDOW: Handle = 0;

/// Bounds the memory of a thread that starts windows and never ends them.
const MOST_OPEN: usize = 4096;

pub fn start(name: &str) -> Handle {
    let link = &process::current().link;
    let Some(mut client) = link.connect().map(Box::new) else { return NO_WINDOW };
    match link.attempt(|| client.start(Start { hold: true, ..Start::named(name) })) {
        Some(marked) => keep(|| Opened::Exact(client, marked.id)),
        None => NO_WINDOW,
    }
}

pub fn start_buffered(name: &str) -> Handle {
    if !(1..=limits::NAME).contains(&name.len()) {
        process::current().link.lose(format_args!("a name must be 1 to {} bytes long", limits::NAME));
        return NO_WINDOW;
    }
    let name = name.to_owned();
    keep(|| Opened::Buffered { name, start: Tsc(tsc()) })
}

/// Calls `opened` as late as it can, to keep its own work out of the window.
fn keep(opened: impl FnOnce() -> Opened) -> Handle {
    let process = process::current();
    let mut windows = process.own_shard().lock();
    if windows.open.len() >= MOST_OPEN {
        process.link.lose(format_args!("a thread may have at most {MOST_OPEN} windows open"));
        return NO_WINDOW;
    }
    let handle = windows.next_handle();
    windows.open.insert(handle, Open { opened: opened(), labels: Labels::new(), values: Values::new() });
    handle
}

pub fn label(handle: Handle, key: &str, text: &str) {
    if let Some(open) = process::current().shard_of(handle).lock().open.get_mut(&handle) {
        open.labels.insert(key.into(), text.into());
    }
}

pub fn value(handle: Handle, key: &str, number: f64) {
    let process = process::current();
    if !number.is_finite() {
        process.link.lose(format_args!("the value {key:?} is {number}; it must be finite"));
    } else if let Some(open) = process.shard_of(handle).lock().open.get_mut(&handle) {
        open.values.insert(key.into(), number);
    }
}

pub fn end(handle: Handle) {
    let now = tsc();
    let process = process::current();
    let shard = process.shard_of(handle);
    let mut windows = shard.lock();
    let Some(Open { opened, labels, values }) = windows.open.remove(&handle) else { return };
    match opened {
        Opened::Exact(mut client, id) => {
            drop(windows);
            let end = End { labels, values, ..End::of(id) };
            process.link.attempt(|| client.end(within_limits(end, &process.link)));
        }
        Opened::Buffered { name, start } => {
            windows.finished.push(Finished { name, start, end: Tsc(now), labels, values });
            if windows.finished.len() >= buffered::CAPACITY {
                drop(windows);
                buffered::send(process, slice::from_ref(shard));
            }
        }
    }
}

pub fn flush() -> bool {
    let process = process::current();
    buffered::send(process, process.shards());
    regions::send(&process.regions, &process.link, Occasion::Flush);
    !process.link.take_loss()
}
