//! The life of a process's windows. A forked child begins afresh, since its windows are its parent's and
//! any lock may be held by a thread that the child does not have.
#![allow(unsafe_code)]

use std::{
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, Ordering},
};

use nix::libc;

use crate::{
    buffered,
    regions::{Occasion, send as send_regions},
    windows::{Process, Shard},
};

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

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
    for mut windows in parent.shards().iter().filter_map(Shard::try_lock) {
        windows.open.clear();
    }
}

extern "C" fn at_exit() {
    if let Some(process) = existing() {
        buffered::send(process, process.shards());
        buffered::abandon_open(process);
        send_regions(&process.regions, &process.link, Occasion::Exit);
    }
}
