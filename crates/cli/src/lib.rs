//! The `hwtally` program: one module for each group of commands.

mod bench;
mod demo;
mod doctor;
mod events;
mod legacy;
mod live;
mod manual;
mod reading;
mod recording;
mod studies;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

/// Records every hardware counter of a node, and says what happened between two marks.
#[derive(Parser)]
#[command(name = "hwtally", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    group: Group,
}

#[derive(Subcommand)]
enum Group {
    #[command(flatten)]
    Recording(recording::Command),
    #[command(flatten)]
    Reading(reading::Command),
    #[command(flatten)]
    Live(live::Command),
    #[command(flatten)]
    Studies(studies::Command),
    #[command(flatten)]
    Bench(bench::Command),
    #[command(flatten)]
    Events(events::Command),
    #[command(flatten)]
    Legacy(legacy::Command),
    #[command(flatten)]
    Doctor(doctor::Command),
    #[command(flatten)]
    Demo(demo::Command),
    #[command(flatten)]
    Manual(manual::Command),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse_from(legacy::arguments()).group {
        Group::Recording(command) => command.run(),
        Group::Reading(command) => command.run(),
        Group::Live(command) => command.run(),
        Group::Studies(command) => command.run(),
        Group::Bench(command) => command.run(),
        Group::Events(command) => command.run(),
        Group::Legacy(command) => command.run(),
        Group::Doctor(command) => command.run(),
        Group::Demo(command) => command.run(),
        Group::Manual(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        let closed_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
        if error.chain().filter_map(|cause| cause.downcast_ref()).any(closed_pipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("hwtally: {}", hwtally_model::printable_lines(&format!("{error:#}")));
        ExitCode::from(if error.is::<WrongCall>() { 2 } else { 1 })
    })
}

/// An error in how the program was called, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongCall(String);
