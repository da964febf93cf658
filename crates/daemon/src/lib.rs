//! The threads, socket, windows and lifecycle of hwtallyd.
