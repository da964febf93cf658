//! Fits events to counters.
