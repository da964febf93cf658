//! The processors that have tables.

use hwtally_model::CpuIdentity;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Model {
    SkylakeSp,
    CascadeLake,
    IceLakeSp,
    SapphireRapids,
    EmeraldRapids,
    GraniteRapids,
    Zen2,
    Zen3,
    Zen4,
    Zen5,
}

impl Model {
    pub const ALL: [Model; 10] =
        *<Model as strum::VariantArray>::VARIANTS.as_array().expect("all are counted");

    pub fn identify(cpu: &CpuIdentity) -> Option<Model> {
        Some(match (cpu.vendor.as_str(), cpu.family, cpu.model) {
            ("GenuineIntel", 6, 0x55) if cpu.stepping < 5 => Model::SkylakeSp,
            ("GenuineIntel", 6, 0x55) => Model::CascadeLake,
            ("GenuineIntel", 6, 0x6A) => Model::IceLakeSp,
            ("GenuineIntel", 6, 0x8F) => Model::SapphireRapids,
            ("GenuineIntel", 6, 0xCF) => Model::EmeraldRapids,
            ("GenuineIntel", 6, 0xAD) => Model::GraniteRapids,
            ("AuthenticAMD", 0x17, 0x30..=0x4F | 0x60..=0x7F | 0x90..=0x91 | 0xA0..=0xAF) => Model::Zen2,
            ("AuthenticAMD", 0x19, 0x00..=0x0F | 0x20..=0x5F) => Model::Zen3,
            ("AuthenticAMD", 0x19, 0x10..=0x1F | 0x60..=0xAF) => Model::Zen4,
            ("AuthenticAMD", 0x1A, 0x00..=0x2F | 0x40..=0x4F | 0x60..=0x7F | 0xD0..=0xD7) => Model::Zen5,
            _ => return None,
        })
    }

    /// The name used on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_amd(self) -> bool {
        self >= Model::Zen2
    }
}
