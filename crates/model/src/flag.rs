//! How far one value of one sample can be trusted.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

/// The state of a counter over the interval that ends at a sample, or of a level at that sample.
///
/// The byte values are part of the recording format. An unknown one reads as "no value".
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(transparent)]
pub struct Flag(pub u8);

impl Flag {
    pub const OK: Flag = Flag(0);
    /// See the series' `unavailable`.
    pub const NOT_MEASURED: Flag = Flag(1);
    pub const READ_FAILED: Flag = Flag(2);
    /// For the whole interval, so there was nothing to count.
    pub const OFFLINE: Flag = Flag(3);
    pub const PAUSED: Flag = Flag(4);
    pub const TAKEN_OVER: Flag = Flag(5);
    pub const IMPLAUSIBLE: Flag = Flag(6);
    pub const MAY_HAVE_WRAPPED: Flag = Flag(7);
    pub const NOT_SCHEDULED: Flag = Flag(8);
    /// Another event set had the counters. Totals are scaled up from the other intervals.
    pub const ROTATED_OUT: Flag = Flag(9);
    pub const STUCK: Flag = Flag(10);
    pub const STALE: Flag = Flag(11);
    pub const SUSPENDED: Flag = Flag(12);
    /// The CPU was online for a part of the interval, which is lost.
    pub const HOTPLUG: Flag = Flag(13);
    /// Another program reloaded the counter earlier on; the value is what it has counted since.
    pub const REPROGRAMMED: Flag = Flag(14);
    /// The kernel stopped the event for some milliseconds to move it, so the value is a little low.
    pub const MOVED: Flag = Flag(15);
    /// The reading is outside the bounds of the series' quantity, as a sensor's error code is.
    pub const OUT_OF_RANGE: Flag = Flag(16);
    /// The kernel took the events off a process, which ran on uncounted.
    pub const DETACHED: Flag = Flag(17);
    /// The series began in this interval, a little after its device appeared.
    pub const ADDED: Flag = Flag(18);
    /// The CPU runs, but a container leaves it out of the list of those that are online.
    pub const HIDDEN: Flag = Flag(19);
    /// The device went away in this interval, so its last counts are lost.
    pub const REMOVED: Flag = Flag(20);
    /// The core may not implement the event, in which case its PMU takes it all the same and counts 0.
    pub const UNPROVEN: Flag = Flag(21);
    /// A GPU has fallen off the bus, or needs a reset.
    pub const DEVICE_LOST: Flag = Flag(22);
    /// A vendor's library crashed or hung, and is being loaded again.
    pub const DRIVER_FAILED: Flag = Flag(23);
    /// The encoding is not published, and an event that is published tells another story.
    pub const CONTRADICTED: Flag = Flag(24);
    /// A job's cgroup went away after the last reading, which is repeated.
    pub const CGROUP_GONE: Flag = Flag(25);
    /// A thread or a region was still at work when its counts were taken, or had begun before them.
    pub const UNFINISHED: Flag = Flag(26);
    /// An imported file has no value here.
    pub const NULL: Flag = Flag(27);
    /// Readers set this flag and the next six when they give a scope its share. No sample has them.
    pub const SHARE_BY_MISSES: Flag = Flag(48);
    pub const SHARE_BY_CYCLES: Flag = Flag(49);
    pub const SHARE_BY_BUSY_TIME: Flag = Flag(50);
    pub const SHARE_BY_CPUS: Flag = Flag(51);
    pub const SHARE_BY_CPU_TIME: Flag = Flag(52);
    pub const EQUAL_SHARE: Flag = Flag(53);
    pub const CORE_SHARED: Flag = Flag(54);
    /// The value is the latest from a source that another thread polls, so its edges are inexact.
    pub const POLLED: Flag = Flag(127);

    const MULTIPLEXED: u8 = 128;

    /// The kernel counted for `percent` of the interval, and the value is scaled up to all of it.
    pub fn multiplexed(percent: u8) -> Flag {
        Flag(Self::MULTIPLEXED + percent.min(100))
    }

    /// The percentage given to [`Flag::multiplexed`].
    pub fn coverage(self) -> Option<u8> {
        self.0.checked_sub(Self::MULTIPLEXED).filter(|&percent| percent <= 100)
    }

    /// Whether there is a value, exact or estimated.
    pub fn has_value(self) -> bool {
        matches!(self, Flag::OK | Flag::REPROGRAMMED | Flag::MOVED | Flag::UNPROVEN | Flag::POLLED)
            || self == Flag::CGROUP_GONE
            || (Flag::SHARE_BY_MISSES..=Flag::CORE_SHARED).contains(&self)
            || self.coverage().is_some()
    }

    /// The flag of two intervals taken as one. A loss comes before the flags that totals make up for.
    pub fn worse(self, other: Flag) -> Flag {
        let is_made_up_for = |flag: Flag| matches!(flag, Flag::OFFLINE | Flag::ROTATED_OUT);
        std::cmp::max_by_key(self, other, |&flag| {
            (!flag.has_value(), !is_made_up_for(flag), flag != Flag::OK)
        })
    }

    pub fn reason(self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Flag::OK => "ok",
            Flag::NOT_MEASURED => "not measured",
            Flag::READ_FAILED => "a read failed",
            Flag::OFFLINE => "the CPU was offline",
            Flag::PAUSED => "counting was paused",
            Flag::TAKEN_OVER => "another program took over the counter",
            Flag::IMPLAUSIBLE => "the counter was reset or reloaded",
            Flag::MAY_HAVE_WRAPPED => "reads were so far apart that the counter may have wrapped unseen",
            Flag::NOT_SCHEDULED => {
                "other perf users had the counters, or the kernel gave the event no counter"
            }
            Flag::ROTATED_OUT => "another event set had the counters",
            Flag::STUCK => "the counter does not advance",
            Flag::STALE => "the source did not answer in time",
            Flag::SUSPENDED => "the node was suspended",
            Flag::HOTPLUG => "the CPU went offline or came online",
            Flag::REPROGRAMMED => {
                "another program reloaded the counter earlier, so it may count another event"
            }
            Flag::MOVED => "the event was moved to another CPU or group, and missed a moment",
            Flag::OUT_OF_RANGE => "the reading is physically impossible",
            Flag::DETACHED => {
                "the kernel stopped counting a process, as it does for a setuid or execute-only program"
            }
            Flag::ADDED => "the device had only just appeared",
            Flag::REMOVED => "the device went away",
            Flag::HIDDEN => "a container hides the CPU; run hwtally on the host",
            Flag::UNPROVEN => {
                "it has never counted, and the kernel does not say that this core has the event"
            }
            Flag::DEVICE_LOST => "the device was lost, or needs a reset",
            Flag::DRIVER_FAILED => "the device's driver crashed or hung",
            Flag::CONTRADICTED => {
                "its encoding is not published, and the published count of snoops contradicts it"
            }
            Flag::CGROUP_GONE => {
                "the cgroup was removed after its last reading, so its last moments are missing"
            }
            Flag::NULL => "the imported file has no value for some of the time",
            Flag::UNFINISHED => "some of the work began before the counting, or had not ended with it",
            Flag::SHARE_BY_MISSES => "a share of what others used too, in proportion to L3 misses",
            Flag::SHARE_BY_CYCLES => "a share of what others used too, in proportion to core cycles",
            Flag::SHARE_BY_BUSY_TIME => "a share of what others used too, in proportion to busy time",
            Flag::SHARE_BY_CPUS => "a share of what others used too, in proportion to CPUs",
            Flag::SHARE_BY_CPU_TIME => "a share of CPUs that others ran on too, in proportion to CPU time",
            Flag::EQUAL_SHARE => "an equal share of what other jobs were given too",
            Flag::CORE_SHARED => "it counts a whole core, whose other thread is not in this scope",
            Flag::POLLED => "polled apart from the sample, so the edges are inexact",
            other => {
                return Cow::Owned(match other.coverage() {
                    Some(percent) => format!("multiplexed: counted {percent}% of the time"),
                    None => format!("flag {} of a newer hwtally", other.0),
                });
            }
        })
    }
}

impl fmt::Debug for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Flag({})", self.reason())
    }
}
