//! The processors that can be simulated.

/// A processor. `Unknown` is a small Sapphire Rapids under a model number that no table knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chip {
    SkylakeSp,
    CascadeLake,
    IceLakeSp,
    SapphireRapids,
    EmeraldRapids,
    GraniteRapids,
    Unknown,
    NeoverseN1,
    NeoverseV1,
    NeoverseN2,
    NeoverseV2,
    /// Neoverse V2 cores on NVIDIA's fabric.
    Grace,
    NeoverseV3,
    A64fx,
    Zen2,
    Zen3,
    Zen4,
    Zen5,
}

/// The facts of the one part that stands for a [`Chip`].
pub(crate) struct Part {
    pub chip: Chip,
    pub name: &'static str,
    /// Family, model and stepping. On Arm: implementer, part, and variant and revision as two hex digits.
    pub signature: [u32; 3],
    /// The rate of the TSC, or of Arm's generic timer.
    pub base_mhz: u32,
    pub cores: u32,
    /// CHAs, or L3 caches on AMD.
    pub slices: u32,
    pub channels: u32,
    pub links: u32,
    pub stacks: u32,
    pub dram_mhz: u32,
}

const fn part(chip: Chip, name: &'static str, signature: [u32; 3], figures: [u32; 7]) -> Part {
    let [base_mhz, cores, slices, channels, links, stacks, dram_mhz] = figures;
    Part { chip, name, signature, base_mhz, cores, slices, channels, links, stacks, dram_mhz }
}

#[rustfmt::skip]
pub(crate) const PARTS: [Part; 18] = [
    //                                                              MHz  cores slices channels links stacks DRAM
    part(Chip::SkylakeSp,      "skylake-sp",      [6, 0x55, 4],    [2100, 24, 24,  6, 3,  6, 1333]),
    part(Chip::CascadeLake,    "cascade-lake",    [6, 0x55, 7],    [2500, 20, 26,  6, 3,  6, 1467]),
    part(Chip::IceLakeSp,      "ice-lake-sp",     [6, 0x6A, 6],    [2300, 36, 40,  8, 3,  6, 1600]),
    part(Chip::SapphireRapids, "sapphire-rapids", [6, 0x8F, 8],    [2000, 32, 36,  8, 4, 12, 2400]),
    part(Chip::EmeraldRapids,  "emerald-rapids",  [6, 0xCF, 2],    [2100, 32, 40,  8, 4, 12, 2800]),
    part(Chip::GraniteRapids,  "granite-rapids",  [6, 0xAD, 1],    [2400, 64, 72, 12, 6, 10, 3200]),
    part(Chip::Unknown,        "unknown",         [6, 0xFE, 0],    [2600,  8,  8,  4, 2,  2, 3200]),
    part(Chip::NeoverseN1,     "neoverse-n1",     [0x41, 0xD0C, 0x31], [  25, 64, 32,  8, 0, 0, 1600]),
    part(Chip::NeoverseV1,     "neoverse-v1",     [0x41, 0xD40, 0x11], [1050, 64, 32,  8, 0, 0, 2400]),
    part(Chip::NeoverseN2,     "neoverse-n2",     [0x41, 0xD49, 0x00], [  50, 64, 32,  8, 0, 0, 2400]),
    part(Chip::NeoverseV2,     "neoverse-v2",     [0x41, 0xD4F, 0x01], [1000, 96, 48, 12, 0, 0, 2800]),
    part(Chip::Grace,          "grace",           [0x41, 0xD4F, 0x00], [1000, 72, 72, 16, 0, 0, 3200]),
    part(Chip::NeoverseV3,     "neoverse-v3",     [0x41, 0xD84, 0x00], [1000, 96, 48, 12, 0, 0, 3200]),
    part(Chip::A64fx,          "a64fx",           [0x46, 0x001, 0x10], [ 100, 48,  4,  4, 0, 0, 1000]),
    part(Chip::Zen2,           "zen2",            [0x17, 0x31, 0], [2500, 32,  8,  8, 0,  0, 1600]),
    part(Chip::Zen3,           "zen3",            [0x19, 0x01, 1], [2800, 32,  4,  8, 0,  0, 1600]),
    part(Chip::Zen4,           "zen4",            [0x19, 0x11, 1], [3200, 32,  4, 12, 0,  0, 2400]),
    part(Chip::Zen5,           "zen5",            [0x1A, 0x02, 1], [3500, 32,  8, 12, 0,  0, 3000]),
];

impl Chip {
    /// The x86 processors.
    pub fn all() -> impl Iterator<Item = Chip> {
        PARTS.iter().map(|part| part.chip).filter(|chip| !chip.is_arm())
    }

    pub fn arm() -> impl Iterator<Item = Chip> {
        PARTS.iter().map(|part| part.chip).filter(|chip| chip.is_arm())
    }

    pub fn is_arm(self) -> bool {
        (Chip::NeoverseN1..=Chip::A64fx).contains(&self)
    }

    /// The length of an SVE vector, or 0 where there is no SVE.
    pub fn sve_bits(self) -> u32 {
        match self {
            Chip::NeoverseV1 => 256,
            Chip::A64fx => 512,
            Chip::NeoverseN2 | Chip::NeoverseV2 | Chip::Grace | Chip::NeoverseV3 => 128,
            _ => 0,
        }
    }

    /// How many operations a core can take in in a cycle.
    pub(crate) fn slots(self) -> u32 {
        match self {
            Chip::SkylakeSp | Chip::CascadeLake | Chip::NeoverseN1 | Chip::A64fx => 4,
            Chip::NeoverseN2 | Chip::IceLakeSp => 5,
            Chip::NeoverseV1 | Chip::NeoverseV2 | Chip::Grace | Chip::Zen5 => 8,
            Chip::NeoverseV3 => 10,
            _ => 6,
        }
    }

    pub fn name(self) -> &'static str {
        self.part().name
    }

    pub fn is_amd(self) -> bool {
        self >= Chip::Zen2
    }

    pub(crate) fn part(self) -> &'static Part {
        &PARTS[self as usize]
    }

    pub(crate) fn is_skylake(self) -> bool {
        self <= Chip::CascadeLake
    }

    /// Energy counts a joule, for the package and for DRAM.
    pub fn energy_counts(self) -> [f64; 2] {
        match self {
            _ if self.is_amd() => [65536.0, 0.0],
            _ if self <= Chip::IceLakeSp => [16384.0, 65536.0],
            _ => [16384.0, 16384.0],
        }
    }
}
