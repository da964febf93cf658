//! The `hwtally` program: one module for each group of commands.

mod bench;
mod demo;
mod doctor;
mod events;
mod failure;
mod fleet;
mod legacy;
mod live;
mod manual;
mod messages;
mod reading;
mod recording;
mod studies;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    Fleet(fleet::Command),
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
    let cli = match Cli::try_parse_from(legacy::arguments()) {
        Ok(cli) => cli,
        Err(error) => return failure::conclude_parsing(&error),
    };
    let outcome = match cli.group {
        Group::Recording(command) => command.run(),
        Group::Reading(command) => command.run(),
        Group::Live(command) => command.run(),
        Group::Studies(command) => command.run(),
        Group::Fleet(command) => command.run(),
        Group::Bench(command) => command.run(),
        Group::Events(command) => command.run(),
        Group::Legacy(command) => command.run(),
        Group::Doctor(command) => command.run(),
        Group::Demo(command) => command.run(),
        Group::Manual(command) => command.run(Cli::command()),
    };
    outcome.unwrap_or_else(|error| failure::conclude(&error))
}
