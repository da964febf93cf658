//! Regions, which each thread counts by itself. The daemon hears of them only at a flush or at exit.

mod events;
mod table;
mod tree;

use std::{
    cell::RefCell,
    ptr,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Instant,
};

use hwtally_hw::{
    clock::tsc,
    perf::{READING_HEAD, ThreadGroup},
};
use nix::unistd::{getpid, gettid};
pub use table::{Occasion, Regions, send};
use tree::Tree;

use crate::{lock::lock, process, windows::Process};

/// What a thread keeps to itself.
struct Thread {
    process: &'static Process,
    group: Option<ThreadGroup>,
    tree: Arc<Mutex<Tree>>,
    words: Vec<u64>,
}

thread_local!(static THREAD: RefCell<Option<Thread>> = const { RefCell::new(None) });

impl Thread {
    #[cold]
    fn new(process: &'static Process) -> Thread {
        let Regions { events, trees, since } = &process.regions;
        let _ = since.compare_exchange(0, tsc(), Relaxed, Relaxed);
        let events = events.get_or_init(events::choose);
        let (group, counted) = events::open_as_many_as_fit(events);
        let (mut trees, is_main) = (lock(trees), gettid() == getpid());
        let is_free = |tree: &&Arc<Mutex<Tree>>| {
            !is_main && Arc::strong_count(tree) == 1 && lock(tree).suits_worker(counted)
        };
        let tree = trees.iter().find(is_free).cloned().unwrap_or_else(|| {
            let tree = Arc::new(Mutex::new(Tree::new(counted, is_main)));
            trees.push(tree.clone());
            tree
        });
        Thread { process, group, tree, words: vec![0; READING_HEAD + counted] }
    }

    #[inline]
    fn read(&mut self) -> bool {
        self.group.as_ref().is_some_and(|group| group.read(&mut self.words))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if ptr::eq(self.process, process::current()) {
            let is_read = self.read();
            lock(&self.tree).leave_all(is_read.then_some(&self.words), Instant::now());
        } else {
            self.group.iter_mut().for_each(ThreadGroup::forget_pages);
        }
    }
}

/// Does nothing in a thread that is ending, or in a signal handler that has interrupted it.
#[inline]
fn with_thread(work: impl FnOnce(&mut Thread)) {
    let process = process::current();
    let _ = THREAD.try_with(|thread| {
        if let Ok(mut thread) = thread.try_borrow_mut() {
            // A forked child has a copy of its parent's.
            thread.take_if(|it| !ptr::eq(it.process, process));
            work(thread.get_or_insert_with(|| Thread::new(process)));
        }
    });
}

pub fn start(name: &[u8]) {
    with_thread(|thread| {
        let Thread { group, tree, words, process } = thread;
        // The counters are read last, to keep the search for the name out of the region.
        let entered =
            lock(tree).enter(name, || group.as_ref().is_some_and(|it| it.read(words)).then_some(&words[..]));
        entered.unwrap_or_else(|why| process.link.lose(why));
    });
}

pub fn end(name: &[u8]) {
    with_thread(|thread| {
        let (is_read, now) = (thread.read(), Instant::now());
        let left = lock(&thread.tree).leave(name, is_read.then_some(&thread.words), now);
        left.unwrap_or_else(|why| thread.process.link.lose(why));
    });
}
