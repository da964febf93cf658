//! The perf back end.
