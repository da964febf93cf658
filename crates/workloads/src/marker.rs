//! How workloads announce their windows and results.

use std::{fmt::Display, io};

use hwtally_model::{Labels, Values, Window};

pub trait Marker {
    /// Opens a window and gives its id. An error stops the workload.
    fn start(&mut self, name: &str, labels: Labels) -> io::Result<u64>;

    fn end(&mut self, window: u64, values: Values) -> io::Result<()>;
}

pub fn labels(pairs: &[(&str, &dyn Display)]) -> Labels {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// The labels of trial 0, which is set apart, and of `repeat` more.
pub fn calls(case: Labels, repeat: u32) -> impl Iterator<Item = Labels> {
    (0..=repeat).map(move |trial| {
        let warmup = (trial == 0).then(|| (Window::WARMUP.to_owned(), "true".to_owned()));
        case.clone()
            .into_iter()
            .chain([(Window::TRIAL.to_owned(), trial.to_string())])
            .chain(warmup)
            .collect()
    })
}

/// A call's time, and the rate or cost that follows from it.
pub fn results(seconds: f64, name: &str, figure: f64) -> Values {
    let finite = [("seconds", seconds), (name, figure)].into_iter().filter(|(_, value)| value.is_finite());
    finite.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Keeps what it is told.
#[cfg(test)]
impl Marker for Vec<(Labels, Values)> {
    fn start(&mut self, _name: &str, labels: Labels) -> io::Result<u64> {
        self.push((labels, Values::new()));
        Ok(self.len() as u64 - 1)
    }

    fn end(&mut self, window: u64, values: Values) -> io::Result<()> {
        self[window as usize].1 = values;
        Ok(())
    }
}
