//! Where each model keeps its counters.
