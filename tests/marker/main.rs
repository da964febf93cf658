//! Marks from C, Fortran, Rust and Python, built as users build them and sent to a real daemon.
#![allow(clippy::unwrap_used)]

mod examples;
mod python;
mod regions;
mod robustness;
mod setting;
