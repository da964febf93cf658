//! The HTML report in Chromium, `top` in tmux, and `serve` under Prometheus.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

mod access;
mod browser;
mod html;
mod node;
mod prometheus;
mod serve;
mod serve_access;
mod top;
