//! Events that a thread counts of itself, and reads with no system call where the kernel allows that.
#![allow(unsafe_code)]

use std::{
    io,
    marker::PhantomData,
    os::fd::{AsRawFd, OwnedFd},
    sync::atomic::{Ordering, compiler_fence},
};

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use perf_event_open_sys::{bindings::perf_event_mmap_page, ioctls};

use super::{Attributes, READING_HEAD, SOFTWARE, Target, kernel};
use crate::arch;

const CALLING_THREAD: Target = Target::Process(0);
/// The bit of a page's capabilities that allows reads from user mode.
const MAY_READ: u64 = 1 << 2;

/// It stays on the thread that opened it, since a counter is that thread's only while it runs.
pub struct ThreadGroup {
    /// The kernel's page for each event, for as long as all can be read from user mode.
    pages: Vec<MmapRaw>,
    /// Members close first, or the kernel would start each of them as a group of its own.
    _members: Vec<OwnedFd>,
    leader: OwnedFd,
    _on_one_thread: PhantomData<*const ()>,
}

impl ThreadGroup {
    /// Starts counting. The first event leads the group.
    pub fn open(events: &[Attributes]) -> io::Result<ThreadGroup> {
        let is_all_hardware = events.iter().all(|event| event.kind != SOFTWARE);
        let user_read_bits = if is_all_hardware { arch::user_read_bits() } else { 0 };
        let describe = |&Attributes { mut config, kind, exclude_user, exclude_kernel }: &Attributes| {
            config[1] |= user_read_bits;
            kernel::describe(&Attributes { kind, config, exclude_user, exclude_kernel })
        };
        let (first, others) = events.split_first().ok_or(Errno::EINVAL)?;
        let mut first = describe(first);
        first.set_disabled(1);
        let leader = kernel::open(first, CALLING_THREAD, None)?;
        let member = |event| kernel::open(describe(event), CALLING_THREAD, Some(&leader));
        let members: Vec<OwnedFd> = others.iter().map(member).collect::<io::Result<_>>()?;
        let map = |event: &OwnedFd| MmapOptions::new().len(arch::page_bytes()).map_raw_read_only(event).ok();
        let pages =
            is_all_hardware.then(|| [&leader].into_iter().chain(&members).map(map).collect()).flatten();
        // SAFETY: the request takes a perf descriptor and a plain number, and touches none of our memory.
        Errno::result(unsafe { ioctls::ENABLE(leader.as_raw_fd(), 0) })?;
        let pages = pages.unwrap_or_default();
        let mut group = ThreadGroup { pages, _members: members, leader, _on_one_thread: PhantomData };
        if !group.reads_agree(events.len()) {
            group.pages.clear();
        }
        Ok(group)
    }

    /// Whether a read from user mode lies between two of the kernel's.
    fn reads_agree(&self, events: usize) -> bool {
        let [mut before, mut between, mut after] = [(); 3].map(|()| vec![0; READING_HEAD + events]);
        kernel::read(&self.leader, &mut before).is_ok()
            && self.read_in_user_mode(&mut between).is_some()
            && kernel::read(&self.leader, &mut after).is_ok()
            && (READING_HEAD..after.len()).all(|at| (before[at]..=after[at]).contains(&between[at]))
    }

    pub fn reads_in_user_mode(&self) -> bool {
        !self.pages.is_empty()
    }

    /// Fills in [`READING_HEAD`] words and each event's count, and returns whether it could. The two times
    /// are up to date only once they differ.
    #[inline]
    pub fn read(&self, words: &mut [u64]) -> bool {
        self.read_in_user_mode(words).is_some()
            || kernel::read(&self.leader, words).is_ok_and(|length| length == words.len())
    }

    #[inline]
    fn read_in_user_mode(&self, words: &mut [u64]) -> Option<()> {
        let (head, counts) =
            words.split_first_chunk_mut::<READING_HEAD>().filter(|_| self.reads_in_user_mode())?;
        for (page, count) in self.pages.iter().zip(counts) {
            (*count, head[1]) = read_page(page)?;
        }
        head[2] = head[1];
        Some(())
    }

    /// For a forked child. It has none of the pages, and may have mapped something else where they were.
    pub fn forget_pages(&mut self) {
        std::mem::forget(std::mem::take(&mut self.pages));
    }
}

/// An event's count and time enabled, unless it is off its counter or has ever had to wait for it.
#[inline]
fn read_page(page: &MmapRaw) -> Option<(u64, u64)> {
    let page = page.as_ptr().cast::<perf_event_mmap_page>();
    // SAFETY: the mapping begins with this structure, whose fields the kernel may change at any time, so each
    // is read as volatile. It changes `lock` when it does, and then the readings are thrown away. The counter is
    // read only when the page allows that and names it.
    unsafe {
        loop {
            let lock = (&raw const (*page).lock).read_volatile();
            compiler_fence(Ordering::SeqCst);
            let capabilities = (&raw const (*page).__bindgen_anon_1.capabilities).read_volatile();
            let counter = (&raw const (*page).index).read_volatile().checked_sub(1)?;
            let enabled = (&raw const (*page).time_enabled).read_volatile();
            let running = (&raw const (*page).time_running).read_volatile();
            if capabilities & MAY_READ == 0 || enabled != running {
                return None;
            }
            let unused_bits = 64u32.saturating_sub((&raw const (*page).pmc_width).read_volatile().into());
            let offset = (&raw const (*page).offset).read_volatile();
            let step =
                arch::read_counter(counter).cast_signed().wrapping_shl(unused_bits).wrapping_shr(unused_bits);
            compiler_fence(Ordering::SeqCst);
            if (&raw const (*page).lock).read_volatile() == lock {
                return Some((offset.wrapping_add(step).cast_unsigned(), enabled));
            }
        }
    }
}
