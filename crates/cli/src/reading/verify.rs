//! `hwtally verify`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use hwtally_model::printable;
use hwtally_render::terminal::grouped;
use hwtally_store::Verdict;

use super::{print, progress};

#[derive(clap::Args)]
pub struct Args {
    /// An --output directory, or one file in it; it may still be growing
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
    verdict: Verdict,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let verdict = Verdict::of(&self.recording, progress::bar("checking"))?;
        let outcome = Outcome { ok: verdict.damage.is_empty(), verdict };
        let printed = print(&outcome, self.json, write_text);
        if outcome.ok {
            printed.map(|()| ExitCode::SUCCESS).map_err(Into::into)
        } else {
            Ok(ExitCode::FAILURE)
        }
    }
}

fn write_text(out: &mut dyn Write, Outcome { ok, verdict }: &Outcome) -> io::Result<()> {
    let counted = |count: u64, what: &str| {
        format!("{} {what}{}", grouped(count.into()), if count == 1 { "" } else { "s" })
    };
    for damage in &verdict.damage {
        writeln!(out, "{}", printable(&damage.to_string()))?;
    }
    let samples = counted(verdict.samples, if verdict.simulated { "simulated sample" } else { "sample" });
    let state = if *ok {
        "ok".into()
    } else {
        format!("damaged in {}", counted(verdict.damage.len() as u64, "place"))
    };
    writeln!(
        out,
        "{state}: {samples} intact in {} of {}",
        counted(verdict.files, "file"),
        counted(verdict.bytes, "byte")
    )?;
    if verdict.missing_samples > 0 {
        writeln!(
            out,
            "missing: {} between the first and the last",
            counted(verdict.missing_samples, "sample")
        )?;
    }
    if verdict.uncompacted_files > 0 {
        writeln!(out, "still growing, or never closed: {}", counted(verdict.uncompacted_files, "file"))?;
    }
    Ok(())
}
