//! How a failure is told, and with which exit status.

use std::{io, process::ExitCode};

use clap::error::ErrorKind;

use crate::messages::{say, warn};

const WRONG_CALL: u8 = 2;

/// An error in how the program was called, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongCall(pub String);

/// Tells of the error that ended a command. A reader who closed the pipe has all that they wanted.
pub fn conclude(error: &anyhow::Error) -> ExitCode {
    let closed_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    if error.chain().filter_map(|cause| cause.downcast_ref()).any(closed_pipe) {
        return ExitCode::SUCCESS;
    }
    warn(error);
    if is_wrong_call(error) { WRONG_CALL.into() } else { ExitCode::FAILURE }
}

/// Tells why the arguments name no command to run. That includes a request for help.
pub fn conclude_parsing(error: &clap::Error) -> ExitCode {
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
            return error.print().map_or_else(|error| conclude(&error.into()), |()| ExitCode::SUCCESS);
        }
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => drop(error.print()),
        _ => say(error),
    }
    WRONG_CALL.into()
}

fn is_wrong_call(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<WrongCall>()
            || cause.is::<hwtally_daemon::UnusableCpu>()
            || cause.downcast_ref().is_some_and(hwtally_events::Error::is_wrong_call)
            || cause.downcast_ref().is_some_and(hwtally_sampler::Error::is_wrong_call)
    })
}
