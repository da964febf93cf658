//! An exact window around some work, and a buffered one and a region around each thread's share of it.

use hwtally_marker::{Region, Window};

fn main() {
    let mut whole = Window::start("sort");
    whole.label("language", "Rust");
    let mut numbers: Vec<u32> = (0..100_000).rev().collect();
    std::thread::scope(|scope| {
        for share in numbers.chunks_mut(20_000) {
            scope.spawn(|| {
                let _window = Window::start_buffered("share");
                let _region = Region::start("sorting");
                share.sort();
            });
        }
    });
    whole.value("first", numbers[0].into());
}
