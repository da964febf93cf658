//! Marks from inside a program: the Rust guard and the C library.
