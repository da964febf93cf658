//! What a sample costs in instructions and in interrupts, counted under real kernels in emulated machines.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

use std::process::Command;

use hwtally_testkit::{Guest, Row, Run, tier};

const ARM: &str = "aarch64-unknown-linux-gnu";
const STEPS: &str = include_str!("steps.sh");

/// The numbers on the line that begins with `name`.
fn numbers(printed: &str, name: &str) -> Vec<f64> {
    let line = printed.lines().find_map(|line| line.strip_prefix(name));
    line.unwrap_or_else(|| panic!("no {name} in {printed}"))
        .split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect()
}

fn interrupts(printed: &str, machine: &str) {
    let [before, after, idle, samples, others] =
        ["before", "after", "idle", "samples", "others"].map(|it| numbers(printed, it)[0]);
    let each = (after - before - idle) / samples / others;
    let measure =
        &format!("Interrupts that a sample of the default profile sends to each other CPU, {machine}");
    println!(
        "{}",
        Row {
            measure,
            result: format!("{each:.2}"),
            target: "at most 1.1",
            met: each <= 1.1,
            ran_on: "guest"
        }
    );
}

fn on_arm() -> Option<()> {
    let (tool, _) = (tier::shared("tools/arm-guest")?, tier::root()?);
    let guest = || {
        let mut command = Command::new(&tool);
        command.current_dir(tier::checkout());
        command
    };
    guest()
        .args([
            "cargo",
            "build",
            "--release",
            "--package",
            "hwtally",
            "--bin",
            "hwtallyd",
            "--target",
            ARM,
            "--target-dir",
            "target/arm",
        ])
        .succeeds();
    let daemon = tier::checkout().join("target/arm").join(ARM).join("release/hwtallyd");
    let run = |cpus: &str, step: &str| {
        guest()
            .args(["--smp", cpus, "--with"])
            .arg(&daemon)
            .args(["--", &format!("{STEPS}\n{step}")])
            .succeeds()
            .stdout
    };
    // Only with one CPU does the emulator count the kernel's instructions rightly.
    let printed = run("1", "instructions");
    let [ours, perfs] = ["ours", "perf"].map(|name| numbers(&printed, name)).map(|it| it[0] / it[1]);
    let row = Row {
        measure: "Instructions a sample, user and kernel, eight software events at 10 ms",
        result: format!("{ours:.0}; `perf stat -a -A -I` {perfs:.0}: {:.2}", ours / perfs),
        target: "at most 0.2",
        met: ours / perfs <= 0.2,
        ran_on: "guest",
    };
    println!("{row}");
    interrupts(&run("4", "interrupts"), "on Arm with a PMU");
    Some(())
}

fn main() {
    if let Some(guest) = Guest::with(&[env!("CARGO_BIN_EXE_hwtallyd")]) {
        let printed = guest.option("--smp", "4").run(&format!("{STEPS}\ninterrupts")).stdout;
        interrupts(&printed, "on x86-64 with MSRs and no PMU");
    }
    on_arm();
}
