//! The things that happen on a node, whether or not anything counts them.

use crate::Spec;

/// The kind of place where a quantity arises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Site {
    Cpu,
    /// A CHA, or an L3 cache on AMD.
    Slice,
    Channel,
    HbmChannel,
    Link,
    /// One of the eight ports of an IIO stack.
    Port,
    Socket,
}

pub(crate) const PORTS_PER_STACK: u32 = 8;

impl Site {
    /// How many a socket has.
    pub fn places(self, spec: &Spec) -> u32 {
        let part = spec.chip.part();
        match self {
            Site::Cpu => spec.cores * spec.threads(),
            Site::Slice => spec.slices,
            Site::Channel => part.channels,
            Site::HbmChannel => {
                if spec.hbm {
                    32
                } else {
                    0
                }
            }
            Site::Link => part.links,
            Site::Port => part.stacks * PORTS_PER_STACK,
            Site::Socket => 1,
        }
    }
}

macro_rules! quantities {
    ($($site:ident: $($(#[$doc:meta])* $name:ident),+;)+) => {
        /// Something that grows with time, in the units in which hardware counts it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Quantity {
            $($($(#[$doc])* $name,)+)+
        }

        impl Quantity {
            pub(crate) fn site(self) -> Site {
                match self {
                    $($(Quantity::$name)|+ => Site::$site,)+
                }
            }
        }

        impl Site {
            pub const ALL: [Site; 7] = [$(Site::$site),+];

            pub fn quantities(self) -> &'static [Quantity] {
                match self {
                    $(Site::$site => &[$(Quantity::$name),+],)+
                }
            }
        }
    };
}

quantities! {
    Cpu: Instructions, Cycles,
        /// Unhalted time at the TSC's rate.
        ReferenceCycles,
        /// Unhalted time at 25 MHz.
        CrystalCycles,
        Slots, RetiringSlots, BadSpeculationSlots, FrontendSlots, BackendSlots,
        /// Cycles in which the front end filled no slot.
        StarvedCycles,
        Branches, BranchMisses, L1Fills, L2Fills, L3Hits, L3Misses, EvictionSnoops, WriteBacks,
        Stalls, MemoryStalls, L1MissStalls, L2MissStalls, L3MissStalls,
        ScalarDouble, ScalarSingle, Double128, Single128, Double256, Single256, Double512, Single512,
        /// Operations, as AMD and Arm count them. See [`crate::Node::flops`].
        Flops;
    Slice: SliceCycles, SliceHits, SliceMisses, MissOccupancy, SliceWrites,
        ModifiedEvictions, ExclusiveEvictions, SharedEvictions, SnoopsOfEvictions;
    Channel: DramCycles,
        /// Lines of 64 bytes.
        DramReads,
        /// Lines of 64 bytes.
        DramWrites,
        Activates, PageConflicts, PageCloses;
    HbmChannel:
        /// Transfers of 32 bytes.
        HbmReads,
        HbmWrites;
    Link: LinkCycles,
        /// Nine carry a line of 64 bytes.
        FlitsSent,
        FlitsReceived;
    Port: StackCycles,
        /// In the free-running counter's units: 4 bytes on Skylake-SP and 32 later.
        Inbound,
        Outbound;
    Socket: UncoreCycles, PcuCycles, PowerLimitCycles, TransitionCycles,
        /// See [`crate::Node::joules`].
        PackageEnergy,
        DramEnergy,
        /// In 1/1024 s.
        ThrottledTime,
        Smis, ContextSwitches, Interrupts, PageFaults,
        /// Bytes.
        FabricSent,
        FabricReceived;
}

impl Quantity {
    /// The position among the quantities of its site.
    pub(crate) fn slot(self) -> usize {
        self as usize - self.site().quantities()[0] as usize
    }
}
