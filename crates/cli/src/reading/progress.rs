//! A progress bar on stderr, for work that turns out to be long.

use std::{
    cell::OnceCell,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Returns a function to call with the steps done and the steps in all. The bar goes when it is dropped.
pub fn bar(what: &'static str) -> impl Fn(u64, u64) {
    let (start, bar) = (Instant::now(), OnceCell::new());
    move |done, all| {
        if start.elapsed() > Duration::from_millis(500) {
            let style = || ProgressStyle::with_template("{prefix} {wide_bar} {percent}%, {eta} left");
            let new =
                || ProgressBar::new(all).with_style(style().unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.get_or_init(|| new().with_prefix(what).with_finish(ProgressFinish::AndClear))
                .set_position(done);
        }
    }
}
