//! Man pages and shell completions, made from the definitions that parse the two programs' arguments.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Writes the man pages, and completions for bash, fish and zsh
    Manual {
        /// A `share` directory, such as ~/.local/share or /usr/local/share
        dir: PathBuf,
    },
}

impl Command {
    pub fn run(self, hwtally: clap::Command) -> Result<ExitCode> {
        let Command::Manual { dir } = self;
        for (program, section) in [(hwtally, "1"), (hwtally_daemon::command(), "8")] {
            let name = program.get_name().to_owned();
            let mut program = program.bin_name(&name).disable_help_subcommand(true);
            program.build();
            write_pages(&program, section, &dir)?;
            for (shell, path) in [
                (Shell::Bash, format!("bash-completion/completions/{name}")),
                (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
                (Shell::Zsh, format!("zsh/site-functions/_{name}")),
            ] {
                let mut script = Vec::new();
                shell.try_generate(&program, &mut script)?;
                save(&dir.join(path), &script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A page for the command, and one for each command below it.
fn write_pages(command: &clap::Command, section: &str, share: &Path) -> Result<()> {
    let page =
        Man::new(command.clone()).section(section).source(concat!("hwtally ", env!("CARGO_PKG_VERSION")));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    save(&share.join(format!("man/man{section}")).join(page.get_filename()), &roff)?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, section, share))
}

fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, bytes)).with_context(|| format!("cannot write {}", path.display()))
}
