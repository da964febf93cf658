//! Boots each emulated processor once, runs guest.sh there, and keeps what each of its steps printed.

use std::{collections::BTreeMap, fs, path::Path, process::Command, sync::LazyLock, thread};

use hwtally_testkit::{Run, tier};
use serde_json::Value;
use tempfile::TempDir;

use crate::{cross::Cross, units::NEED_A_KERNEL};

/// The instructions of the loops, two for each turn.
pub const LOOP: f64 = 4e8;
pub const LONG_LOOP: f64 = 8e9;
/// The emulator's names for the processors, each with its number of programmable counters.
const PROCESSORS: [(&str, u32); 2] = [("neoverse-n1", 6), ("a64fx", 8)];

pub struct Boot {
    pub processor: &'static str,
    steps: BTreeMap<String, Step>,
}

pub struct Step {
    /// The processor and the step's name.
    title: String,
    pub status: i32,
    pub printed: String,
}

/// Both boots, or `None` if the test must be skipped.
pub fn boots() -> Option<&'static [Boot; 2]> {
    static BOOTS: LazyLock<[Boot; 2]> = LazyLock::new(|| {
        let cross = Cross::get().unwrap();
        let programs = programs(cross);
        let programs = programs.path();
        thread::scope(|scope| {
            let start =
                |(processor, counters)| scope.spawn(move || boot(cross, programs, processor, counters));
            PROCESSORS.map(start).map(|guest| guest.join().unwrap())
        })
    });
    Cross::get().map(|_| &*BOOTS)
}

/// A folder of all that the guest runs.
fn programs(cross: &Cross) -> TempDir {
    let folder = TempDir::new().unwrap();
    let copy = |program: &Path, name: &str| {
        Command::new("aarch64-linux-gnu-strip")
            .arg(program)
            .arg("-o")
            .arg(folder.path().join(name))
            .succeeds();
    };
    copy(&cross.built.join("hwtally"), "hwtally");
    copy(&cross.built.join("hwtallyd"), "hwtallyd");
    copy(&cross.built.join("examples/sort"), "rust-sort");
    copy(&cross.built.join("libhwtally_marker.so"), "libhwtally.so.0");
    for (library, _) in NEED_A_KERNEL {
        copy(cross.unit_tests_of(library), library);
    }
    // C takes the shared library and Fortran the static one.
    let compile = "set -e; include=$1/crates/marker/include
        for name in marked regions; do
            aarch64-linux-gnu-gcc -O2 -Wall -Wextra -Werror -I \"$include\" \"$1/tests/arm/$name.c\" libhwtally.so.0 \
                -Wl,-rpath,/bin -o $name
        done
        aarch64-linux-gnu-gfortran -O2 -static-libgfortran \"$include/hwtally.f90\" \
            \"$1/crates/marker/examples/triad.f90\" \"$2/libhwtally_marker.a\" -s -o triad";
    let mut shell = Command::new("sh");
    shell.args(["-c", compile, "sh"]).arg(tier::checkout()).arg(&cross.built).current_dir(&folder).succeeds();
    folder
}

fn boot(cross: &Cross, programs: &Path, processor: &'static str, counters: u32) -> Boot {
    let mut guest = cross.tool();
    guest.args(["--cpu", processor, "--smp", "2", "--timeout", "1200"]);
    for program in fs::read_dir(programs).unwrap() {
        guest.arg("--with").arg(program.unwrap().path());
    }
    let steps = fs::read_to_string(tier::checkout().join("tests/arm/guest.sh")).unwrap();
    let unit_tests =
        NEED_A_KERNEL.map(|(library, tests)| format!("step {library} {library} {}\n", tests.join(" ")));
    let settings = format!("COUNTERS={counters} TURNS={} LONG_TURNS={}", LOOP / 2.0, LONG_LOOP / 2.0);
    let script = format!("{settings}\n{steps}{}", unit_tests.concat());
    let console = guest.args(["--", &script]).succeeds().stdout;
    fs::write(cross.built.join(format!("{processor}.console")), &console).unwrap();

    let step = |section: &str| {
        let (heading, printed) = section.split_once('\n').unwrap();
        let (name, status) = heading.split_once(' ').unwrap();
        let title = format!("{name} on {processor}");
        (name.to_owned(), Step { title, status: status.parse().unwrap(), printed: printed.to_owned() })
    };
    Boot { processor, steps: console.split("@@ ").skip(1).map(step).collect() }
}

impl Boot {
    /// A step, however it ended.
    #[track_caller]
    pub fn attempt(&self, name: &str) -> &Step {
        self.steps.get(name).unwrap_or_else(|| panic!("no step {name} ran on {}", self.processor))
    }

    /// A step that must have succeeded.
    #[track_caller]
    pub fn step(&self, name: &str) -> &Step {
        let step = self.attempt(name);
        assert_eq!(step.status, 0, "{step}");
        step
    }
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:\n{}", self.title, self.printed)
    }
}

impl Step {
    /// The JSON document, which may stand among warnings.
    #[track_caller]
    pub fn json(&self) -> Value {
        let start = if self.printed.starts_with('{') { Some(0) } else { self.printed.find("\n{") };
        let mut documents =
            serde_json::Deserializer::from_str(&self.printed[start.unwrap_or(0)..]).into_iter();
        documents.next().and_then(Result::ok).unwrap_or_else(|| panic!("no JSON in {self}"))
    }

    /// The report's rows for an event, in the order of the CPUs. A CPU that was offline throughout has none.
    #[track_caller]
    pub fn rows(&self, event: &str) -> Vec<Value> {
        let mut rows = self.json()["counters"].as_array().unwrap().clone();
        rows.retain(|row| row["event"] == event && row["reason"] != "the CPU was offline");
        assert!(!rows.is_empty(), "no {event} in {self}");
        rows
    }

    /// An event's count on each CPU. All must be `ok`.
    #[track_caller]
    pub fn counts(&self, event: &str) -> Vec<f64> {
        let rows = self.rows(event);
        assert!(rows.iter().all(|row| row["quality"] == "ok"), "{event} is not ok in {self}");
        rows.iter().map(|row| row["value"].as_f64().unwrap()).collect()
    }

    #[track_caller]
    pub fn total(&self, event: &str) -> f64 {
        self.counts(event).iter().sum()
    }

    /// The count on each line that `perf stat -x,` printed for an event.
    #[track_caller]
    pub fn witnessed(&self, event: &str) -> Vec<f64> {
        let count = |line: &str| {
            let (before, _) = line.split_once(&format!(",,{event},"))?;
            before.rsplit(',').next()?.parse().ok()
        };
        let counts: Vec<f64> = self.printed.lines().filter_map(count).collect();
        assert!(!counts.is_empty(), "perf did not count {event} in {self}");
        counts
    }

    /// Asserts that a figure of this step lies within `percent` of the truth, and prints how far it is.
    #[track_caller]
    pub fn assert_near(&self, figure: f64, truth: f64, percent: f64) {
        let error = 100.0 * (figure / truth - 1.0);
        println!("{}: {figure} against {truth}, {error:+.4}%", self.title);
        assert!(error.abs() <= percent, "{figure} is {error:+.4}% from {truth} in {self}");
    }
}
