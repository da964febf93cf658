//! `hwtally manual`.

use std::process::Command;

use hwtally_testkit::{Run, hwtally, need, tier};
use tempfile::TempDir;

fn share() -> TempDir {
    let share = TempDir::new().unwrap();
    hwtally!("manual", share.path()).succeeds();
    share
}

#[test]
fn man_shows_each_program_and_nested_command_with_its_options() {
    need!(tier::program("man"));
    let share = share();
    for (page, expected) in [
        ("hwtally.1", "hwtally-report(1)"),
        ("hwtally-bench-dgemm.1", "--blas"),
        ("hwtally-mark-start.1", "--best-effort"),
        ("hwtallyd.8", "--socket"),
    ] {
        let mut man = Command::new("man");
        man.env("LC_ALL", "C").env("MANWIDTH", "200").arg("--manpath").arg(share.path().join("man"));
        let shown = man.args(["--warnings", page]).succeeds();
        assert!(shown.stdout.contains(expected) && shown.stderr.is_empty(), "{shown:?}");
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let share = share();
    for (words, expected) in [("hwtally bench dg", "dgemm"), ("hwtallyd --sim", "--simulate")] {
        let script = format!(
            "set -- {words}; . ./bash-completion/completions/$1; COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1))
             _$1 $1 \"${{@: -1}}\" \"${{@: -2:1}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        let offered = Command::new("bash").args(["-c", &script]).current_dir(share.path()).succeeds();
        assert_eq!(offered.stdout.trim(), expected);
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    assert!(
        hwtally!("manual", "/dev/null/share").exits(1).stderr.contains("cannot write /dev/null/share/man")
    );
}
