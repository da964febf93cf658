//! Window totals, metrics, ensembles and comparisons. Nothing here prints.

pub mod compare;
pub mod ensemble;
pub mod legacy;
pub mod stats;
pub mod timeline;
