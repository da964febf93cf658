//! Running programs and looking at what they did.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use proptest::test_runner::{Config, RngSeed};

/// A `Command` for `hwtally` that knows of no daemon. Only tests and benchmarks of the root package can use it.
#[macro_export]
macro_rules! hwtally {
    ($($argument:expr),* $(,)?) => {{
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_hwtally"));
        command.env_remove("HWTALLY_SOCKET")$(.arg($argument))*;
        command
    }};
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

pub trait Run {
    fn finish(&mut self) -> Finished;

    /// Runs to the end, and asserts the exit status.
    #[track_caller]
    fn exits(&mut self, code: i32) -> Finished {
        let finished = self.finish();
        assert_eq!(finished.code, Some(code), "stdout:\n{}\nstderr:\n{}", finished.stdout, finished.stderr);
        finished
    }

    #[track_caller]
    fn succeeds(&mut self) -> Finished {
        self.exits(0)
    }
}

impl Run for Command {
    #[track_caller]
    fn finish(&mut self) -> Finished {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// Polls until `done`. The limit only ends a test that hangs.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Settings for a property test that tries the same cases every time.
pub fn seeded_cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(8160), failure_persistence: None, ..Config::default() }
}
