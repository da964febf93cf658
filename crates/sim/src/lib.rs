//! Register-level simulated nodes.
