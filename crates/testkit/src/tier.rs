//! What a test may need beyond the checkout. Where it is missing the test is skipped with a visible
//! message, unless `CI=true`, which makes that a failure. Use these through [`crate::need!`].

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

/// The value of a `tier` function, or else a return from the test.
#[macro_export]
macro_rules! need {
    ($found:expr) => {
        match $found {
            Some(found) => found,
            None => return,
        }
    };
}

/// Passes `found` on, and reports its absence.
pub fn or_skip<T>(found: Option<T>, what: &str) -> Option<T> {
    if found.is_none() {
        assert!(
            env::var("CI").as_deref() != Ok("true"),
            "CI=true, so this test must run, but it needs {what}"
        );
        // Written past the harness, which hides what a passing test prints.
        let _ = writeln!(
            io::stderr(),
            "SKIPPED {}: needs {what}",
            std::thread::current().name().unwrap_or("test")
        );
    }
    found
}

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    // Cargo starts each test in its package's folder.
    static START: LazyLock<PathBuf> = LazyLock::new(|| env::current_dir().unwrap());
    START.ancestors().find(|folder| folder.join("Cargo.lock").is_file()).unwrap()
}

/// A path in the folder of reference tools and data beside the checkout.
pub fn shared(path: &str) -> Option<PathBuf> {
    or_skip(checkout().join("../shared").join(path).canonicalize().ok(), &format!("../shared/{path}"))
}

pub fn root() -> Option<()> {
    or_skip(nix::unistd::geteuid().is_root().then_some(()), "root")
}

/// A program on `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    or_skip(env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file()), name)
}

/// A `python3` that can import these comma-separated modules. It is the interpreter itself, since a version
/// manager's script on `PATH` takes thousands of page faults of its own.
pub fn python(modules: &str) -> Option<Command> {
    let program = format!("import sys, {modules}; print(sys.executable)");
    let found = Command::new("python3").args(["-c", &program]).output().ok().filter(|it| it.status.success());
    let command = found.map(|it| Command::new(String::from_utf8_lossy(&it.stdout).trim()));
    or_skip(command, &format!("python3 with {modules}"))
}
