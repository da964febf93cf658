//! What one process remembers. A forked child begins afresh, since its windows are its parent's and
//! any lock may be held by a thread that the child does not have.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    ptr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering},
    },
};

use nix::libc;

use crate::{
    buffered::{self, Finished},
    link::Link,
    marks::{Handle, Open},
};

/// Threads are spread over this many locks, so that they seldom meet.
const SHARDS: usize = 256;

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub struct Process {
    pub link: Link,
    /// Held while buffered windows are on their way, so that a flush or an exit waits for them.
    pub sending: Mutex<()>,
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
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Process {
    fn new() -> Process {
        // The TSC outruns any count of windows, so a child's handles are none that it inherited.
        let first = hwtally_hw::clock::tsc().wrapping_mul(SHARDS as u64);
        let shard = |at| Windows { open: BTreeMap::new(), finished: Vec::new(), last_handle: first + at };
        let shards = (0..SHARDS as u64).map(|at| Shard(Mutex::new(shard(at)))).collect();
        Process { link: Link::default(), sending: Mutex::new(()), shards }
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

fn existing() -> Option<&'static Process> {
    // SAFETY: the pointer is null or comes from a box that is never freed.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
}

/// Takes no lock, because a fork could leave it held.
pub fn current() -> &'static Process {
    loop {
        if let Some(process) = existing() {
            return process;
        }
        install_handlers();
        // A thread that loses this race leaks its few kilobytes, once.
        let fresh = Box::into_raw(Box::new(Process::new()));
        let _ = CURRENT.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
    }
}

/// Racing threads may each install them, which does no harm: a second call finds nothing to do.
fn install_handlers() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if !INSTALLED.load(Ordering::Acquire) {
        // SAFETY: both handlers are plain functions that stay mapped for the life of the process.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_forked_child));
            libc::atexit(at_exit);
        }
        INSTALLED.store(true, Ordering::Release);
    }
}

extern "C" fn in_forked_child() {
    let Some(parent) = existing() else { return };
    CURRENT.store(ptr::null_mut(), Ordering::Release);
    // Copies of the parent's connections would keep its windows open after its death.
    for mut windows in parent.shards.iter().filter_map(|shard| shard.0.try_lock().ok()) {
        windows.open.clear();
    }
}

extern "C" fn at_exit() {
    if let Some(process) = existing() {
        buffered::send(process, process.shards());
        buffered::abandon_open(process);
    }
}
