//! Every simulated model, through the real sampler, recording and report, against what it delivered.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

mod demo;
mod findings;
mod firmware;
mod meddling;
mod metrics;
mod session;
mod shapes;
mod units;

/// A test for each model that has a direct back end, in a module named after the function.
#[macro_export]
macro_rules! on_every_model {
    ($check:ident) => {
        mod $check {
            $crate::on_every_model!($check: skylake_sp SkylakeSp, cascade_lake CascadeLake, ice_lake_sp IceLakeSp,
                sapphire_rapids SapphireRapids, emerald_rapids EmeraldRapids, granite_rapids GraniteRapids,
                zen2 Zen2, zen3 Zen3, zen4 Zen4, zen5 Zen5);
        }
    };
    ($check:ident: $($test:ident $chip:ident),+) => {$(
        #[test]
        fn $test() {
            super::$check(hwtally_sim::Chip::$chip);
        }
    )+};
}
