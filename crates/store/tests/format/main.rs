//! The recording format, from the writer's door to the reader's.
#![allow(clippy::unwrap_used)]

mod damage;
mod fixture;
mod holes;
mod indexes;
mod lifetimes;
mod reading;
mod thinning;
mod versions;
mod writing;
