//! Built-in workloads that mark their own windows.
