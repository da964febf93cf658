//! The manual's commands run, and its links lead somewhere.
#![allow(clippy::unwrap_used)]

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use hwtally_testkit::{Run, tier};

const NOBODY: u32 = 65534;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(tier::checkout().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .filter(|path| path.extension() == Some("md".as_ref()))
        .chain([tier::checkout().join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The page's `sh` blocks, as one script.
fn script(page: &str) -> String {
    page.split("\n```sh\n").skip(1).map(|rest| format!("{}\n", rest.split("\n```").next().unwrap())).collect()
}

fn open_to_all(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn every_sh_block_runs_for_an_ordinary_user_outside_the_checkout() {
    let programs = tempfile::tempdir().unwrap();
    open_to_all(programs.path(), 0o755);
    for (name, built) in
        [("hwtally", env!("CARGO_BIN_EXE_hwtally")), ("hwtallyd", env!("CARGO_BIN_EXE_hwtallyd"))]
    {
        fs::copy(built, programs.path().join(name)).unwrap();
    }
    let scripts: Vec<_> = pages()
        .into_iter()
        .map(|(path, page)| (path, script(&page)))
        .filter(|(_, script)| !script.is_empty())
        .collect();
    assert!(scripts.len() >= 10);
    for (path, script) in scripts {
        let home = tempfile::tempdir().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-exc", &script]).current_dir(home.path()).env_clear().env("HOME", home.path());
        shell.env("PATH", format!("{}:/usr/bin:/bin", programs.path().display()));
        if nix::unistd::geteuid().is_root() {
            std::os::unix::fs::chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            shell.uid(NOBODY).gid(NOBODY);
        }
        let finished = shell.finish();
        assert_eq!(finished.code, Some(0), "{}:\n{}", path.display(), finished.stderr);
    }
}

/// The anchor that a Markdown viewer gives a heading.
fn anchor(heading: &str) -> String {
    let kept =
        heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().replace(' ', "-").to_lowercase()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let prose: String = page.split('`').step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) =
                link.split_once('#').map_or((link, None), |(file, heading)| (file, Some(heading)));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has = |heading| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !target.exists() || !heading.is_none_or(has) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(tier::checkout().join("README.md")).unwrap();
    let names = pages().into_iter().map(|(path, _)| path.file_name().unwrap().to_string_lossy().into_owned());
    let unlisted: Vec<String> =
        names.filter(|name| name != "README.md" && !readme.contains(&format!("(docs/{name})"))).collect();
    assert_eq!(unlisted, [""; 0]);
}
