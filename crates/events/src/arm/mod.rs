//! The events and formulas of Arm cores. The kernel programs their counters, so a core needs no layout.

mod cores;

pub use cores::ArmCore;
pub(crate) use cores::CORES;
use cores::{ArmEvent, COMMON, FABRICS};
use hwtally_model::CpuIdentity;

/// perf's generic events, and the number of the event that the kernel counts for each on Arm.
pub(crate) const GENERIC: [(&str, u16); 4] = [
    ("cycles", 0x11),
    ("instructions", 0x08),
    ("stalled-cycles-frontend", 0x23),
    ("stalled-cycles-backend", 0x24),
];

/// On other CPUs these generic events are about the last cache, and on Arm about the first.
pub(crate) const OF_FIRST_CACHE: [(&str, &str); 2] =
    [("cache-references", "L1D_CACHE"), ("cache-misses", "L1D_CACHE_REFILL")];

/// An Arm CPU has its implementer's code for a family. Those are letters, far above any x86 family.
pub(crate) fn is_arm(cpu: &CpuIdentity) -> bool {
    cpu.family >= u32::from(b'A')
}

pub(crate) const CORE_COUNT: usize = CORES.len();

impl ArmCore {
    /// Its position among the cores that have tables.
    pub(crate) fn position(&self) -> usize {
        CORES.iter().take_while(|&core| !std::ptr::eq(core, self)).count()
    }

    /// The width of the core, if it counts slots.
    pub(crate) fn slots(&self) -> Option<&'static str> {
        self.constants.iter().find(|(name, _)| *name == "slots").map(|&(_, slots)| slots)
    }

    pub fn identify(cpu: &CpuIdentity) -> Option<&'static ArmCore> {
        CORES
            .iter()
            .find(|core| core.part == (cpu.family, cpu.model) && core.revisions.contains(&cpu.stepping))
    }
}

/// The events of an Arm CPU with this core, or with one that has no table.
pub(crate) fn events(core: Option<&'static ArmCore>) -> impl Iterator<Item = ArmEvent> {
    COMMON.iter().chain(core.into_iter().flat_map(|core| core.events).copied().flatten()).copied()
}

/// The names of the cores that have this event.
pub(crate) fn cores_with(name: &str) -> Vec<&'static str> {
    let has_it = |core: &&'static ArmCore| events(Some(core)).any(|(own, ..)| own.eq_ignore_ascii_case(name));
    let mut names: Vec<_> = CORES.iter().filter(has_it).map(|core| core.name).collect();
    names.dedup();
    names
}

/// The formulas for a built-in metric that a core and the fabrics have, each with its caveat.
pub(crate) fn formulas(
    core: Option<&'static ArmCore>,
    metric: &str,
) -> impl Iterator<Item = (String, Option<&'static str>)> {
    let all = core.into_iter().flat_map(|core| core.formulas).copied().flatten().chain(FABRICS);
    all.filter(move |formula| formula.metric == metric).map(move |formula| {
        let constants = core.into_iter().flat_map(|core| core.constants);
        let fill = |text: String, (name, value): &(&str, &str)| text.replace(&format!("{{{name}}}"), value);
        (constants.fold(formula.text.to_owned(), fill), formula.caveat)
    })
}
