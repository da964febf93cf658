//! What differs between x86-64 and aarch64 hosts.
#![allow(unsafe_code)]

use nix::unistd::{SysconfVar, sysconf};

pub use self::native::{LEGACY_SYSCALLS, TSC_SKEW};
pub(crate) use self::native::{cpuid, read_counter, timestamp, user_read_bits};

/// The size of an ordinary page. It is 4 KiB on x86-64, and often 64 KiB on Arm servers.
pub fn page_bytes() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |bytes| bytes as usize)
}

#[cfg(target_arch = "x86_64")]
mod native {
    use std::{arch::x86_64, io};

    use nix::libc::*;

    /// Calls on files and descriptors that the C library uses here, and that newer architectures lack.
    #[rustfmt::skip]
    pub const LEGACY_SYSCALLS: &[c_long] = &[
        SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_rename, SYS_renameat,
        SYS_unlink, SYS_chmod, SYS_chown, SYS_poll, SYS_epoll_wait,
    ];

    /// How many ticks one CPU's TSC may be ahead of another's: under a second.
    pub const TSC_SKEW: u64 = 1_000_000_000;

    pub fn timestamp() -> u64 {
        // SAFETY: every x86-64 processor has RDTSC, and it touches no memory.
        unsafe { x86_64::_rdtsc() }
    }

    /// The bits of `config1` that ask for reads from user mode. Mapping the event's page is enough here.
    pub fn user_read_bits() -> u64 {
        0
    }

    /// # Safety
    /// The page of an event of this thread must allow the read, and have given `counter`.
    pub unsafe fn read_counter(counter: u32) -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: the caller has the kernel's leave, and the read touches no memory.
        unsafe {
            std::arch::asm!("rdpmc", in("ecx") counter, out("eax") low, out("edx") high, options(nostack, preserves_flags));
        }
        u64::from(high) << 32 | u64::from(low)
    }

    pub fn cpuid(leaf: u32, subleaf: u32) -> io::Result<[u32; 4]> {
        let answer = x86_64::__cpuid_count(leaf, subleaf);
        Ok([answer.eax, answer.ebx, answer.ecx, answer.edx])
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    use std::{arch::asm, ffi::c_long, io};

    /// The C library renames files with this call. The `libc` crate has no name for it on aarch64.
    const RENAMEAT: c_long = 38;

    /// Calls on files and descriptors that the C library uses here, and that newer architectures lack.
    pub const LEGACY_SYSCALLS: &[c_long] = &[RENAMEAT];

    /// How many ticks one CPU's timer may be ahead of another's: under a second, even at Altra's 25 MHz.
    pub const TSC_SKEW: u64 = 10_000_000;

    /// The generic timer's count. All CPUs share it, and its rate is unrelated to their clocks.
    pub fn timestamp() -> u64 {
        let ticks;
        // SAFETY: Linux lets user mode read this register, and the read touches no memory.
        unsafe {
            // Without the barrier the processor may read the timer before earlier instructions are done.
            asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        }
        ticks
    }

    /// The bits of `config1` that ask for reads from user mode, where the admin allows those.
    pub fn user_read_bits() -> u64 {
        let is_allowed =
            std::fs::read("/proc/sys/kernel/perf_user_access").is_ok_and(|it| it.starts_with(b"1"));
        if is_allowed { 1 << 1 } else { 0 }
    }

    /// # Safety
    /// The page of an event of this thread must allow the read, and have given `counter`.
    pub unsafe fn read_counter(counter: u32) -> u64 {
        let count: u64;
        // An instruction names its register, so there is one for each counter. Number 31 is that of cycles.
        macro_rules! read {
            ($($number:literal)*) => {
                match counter {
                    $($number => asm!(concat!("mrs {}, pmevcntr", $number, "_el0"), out(reg) count, options(nostack)),)*
                    31 => asm!("mrs {}, pmccntr_el0", out(reg) count, options(nostack)),
                    _ => count = 0,
                }
            };
        }
        // SAFETY: the caller has the kernel's leave, and the read touches no memory.
        unsafe { read!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30) };
        count
    }

    pub fn cpuid(_leaf: u32, _subleaf: u32) -> io::Result<[u32; 4]> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "an Arm processor has no CPUID"))
    }
}
