//! This process's resident memory.
#![allow(unsafe_code)]

use std::{fs, ptr::NonNull};

use nix::sys::mman::{MmapAdvise, madvise};

/// Lets go of the code that has run so far. What is needed again comes back from the page cache, so a
/// long-lived program does not hold on to what it ran only to start.
pub fn release_code() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let code = |line: &str| {
        let (span, _) = line.split_once(" r-xp ").filter(|(_, rest)| rest.contains(" /"))?;
        let (start, end) = span.split_once('-')?;
        let (start, end) = (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
        Some((NonNull::new(std::ptr::without_provenance_mut(start))?, end.checked_sub(start)?))
    };
    for (start, length) in maps.lines().filter_map(code) {
        // SAFETY: the range maps a file's code, which is position-independent and never written, so its
        // pages read the same when they are next touched.
        let _ = unsafe { madvise(start, length, MmapAdvise::MADV_DONTNEED) };
    }
}
