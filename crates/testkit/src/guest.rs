//! A real Debian kernel in an emulated PC: real drivers, permissions and hotplug, but no counters.

use std::process::Command;

use crate::{Finished, Run, tier};

pub struct Guest(Command);

impl Guest {
    /// A guest that has these programs on its `PATH`, or `None` if the test must be skipped.
    pub fn with(programs: &[&str]) -> Option<Guest> {
        let mut command = Command::new(tier::shared("tools/guest")?);
        tier::program("qemu-system-x86_64")?;
        command.args(["--timeout", "400"]).current_dir("/");
        for program in programs {
            command.args(["--with", program]);
        }
        Some(Guest(command))
    }

    /// An option of the guest tool, such as `--append` with kernel arguments.
    pub fn option(mut self, name: &str, value: &str) -> Guest {
        self.0.args([name, value]);
        self
    }

    /// Boots, and runs `script` as root. It must succeed.
    #[track_caller]
    pub fn run(mut self, script: &str) -> Finished {
        self.0.args(["--", script]).succeeds()
    }
}
