//! `hwtally verify`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use hwtally_model::printable;
use hwtally_render::terminal::grouped;
use hwtally_store::Verification;

use super::{print, progress};

#[derive(clap::Args)]
pub struct Args {
    /// An --output directory, one file in it, or an archive; it may still be growing
    #[arg(value_name = "REC")]
    recording: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Outcome {
    ok: bool,
    #[serde(flatten)]
    found: Verification,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if hwtally_archive::Archive::is_at(&self.recording) {
            return crate::fleet::verify(&self.recording, self.json);
        }
        let found = Verification::of(&self.recording, progress::bar("checking"))?;
        let outcome = Outcome { ok: found.damage.is_empty(), found };
        let printed = print(&outcome, self.json, write_text);
        if outcome.ok {
            printed.map(|()| ExitCode::SUCCESS).map_err(Into::into)
        } else {
            Ok(ExitCode::FAILURE)
        }
    }
}

fn write_text(out: &mut dyn Write, Outcome { ok, found }: &Outcome) -> io::Result<()> {
    let counted = |count: u64, what: &str| {
        format!("{} {what}{}", grouped(count.into()), if count == 1 { "" } else { "s" })
    };
    for damage in &found.damage {
        writeln!(out, "{}", printable(&damage.to_string()))?;
    }
    let samples = counted(found.samples, if found.simulated { "simulated sample" } else { "sample" });
    let state =
        if *ok { "ok".into() } else { format!("damaged in {}", counted(found.damage.len() as u64, "place")) };
    writeln!(
        out,
        "{state}: {samples} intact in {} of {}",
        counted(found.files, "file"),
        counted(found.bytes, "byte")
    )?;
    if found.recordings > 1 {
        writeln!(out, "separate recordings, of other hosts or other lives of a host: {}", found.recordings)?;
    }
    if found.thinned_samples > 0 {
        writeln!(out, "thinned to summaries: {}", counted(found.thinned_samples, "sample"))?;
    }
    if found.missing_samples > 0 {
        writeln!(
            out,
            "missing: {} between the first and the last",
            counted(found.missing_samples, "sample")
        )?;
    }
    if found.uncompacted_files > 0 {
        writeln!(out, "still growing, or never closed: {}", counted(found.uncompacted_files, "file"))?;
    }
    Ok(())
}
