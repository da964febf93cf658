//! The windows that a process remembers, spread over locks so that threads seldom meet.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
};

use hwtally_model::{Labels, Tsc, Values, WindowId};
use hwtally_protocol::Client;

use crate::{link::Link, lock::lock, regions::Regions};

const SHARDS: usize = 256;

pub type Handle = u64;

pub struct Open {
    pub opened: Opened,
    pub labels: Labels,
    pub values: Values,
}

pub enum Opened {
    /// Each has a connection of its own: threads then share samples instead of queueing for them,
    /// and the daemon abandons the window if the process dies.
    Exact(Box<Client>, WindowId),
    Buffered {
        name: String,
        start: Tsc,
    },
}

/// A buffered window. It is kept small, since filling the buffer is most of what a mark costs.
pub struct Finished {
    pub name: String,
    pub start: Tsc,
    pub end: Tsc,
    pub labels: Labels,
    pub values: Values,
}

pub struct Process {
    pub link: Link,
    /// Held while buffered windows are on their way, so that a flush or an exit waits for them.
    pub sending: Mutex<()>,
    pub regions: Regions,
    shards: Vec<Shard>,
}

/// Has cache lines to itself.
#[repr(align(128))]
pub struct Shard(Mutex<Windows>);

pub struct Windows {
    pub open: BTreeMap<Handle, Open>,
    pub finished: Vec<Finished>,
    last_handle: Handle,
}

impl Windows {
    /// Handles are not used again, and each names its shard.
    pub fn next_handle(&mut self) -> Handle {
        self.last_handle = self.last_handle.wrapping_add(SHARDS as u64);
        self.last_handle
    }
}

impl Shard {
    pub fn lock(&self) -> MutexGuard<'_, Windows> {
        lock(&self.0)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, Windows>> {
        self.0.try_lock().ok()
    }
}

impl Process {
    pub fn new() -> Process {
        // The TSC outruns any count of windows, so a child's handles are none that it inherited.
        let first = hwtally_hw::clock::tsc().wrapping_mul(SHARDS as u64);
        let shard = |at| Windows { open: BTreeMap::new(), finished: Vec::new(), last_handle: first + at };
        let shards = (0..SHARDS as u64).map(|at| Shard(Mutex::new(shard(at)))).collect();
        Process { link: Link::default(), sending: Mutex::new(()), regions: Regions::default(), shards }
    }

    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    pub fn shard_of(&self, handle: Handle) -> &Shard {
        &self.shards[handle as usize % SHARDS]
    }

    pub fn own_shard(&self) -> &Shard {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS);
        &self.shards[OWN.with(|own| *own)]
    }
}
