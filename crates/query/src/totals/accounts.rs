//! Totals from the counts that a program took of itself.

use std::sync::Arc;

use hwtally_model::{Account, Accounts, Flag, Header, Kind, Window};
use hwtally_store::{Extras, Flags, Levels, Recording, Sum, Tally};

use super::Totals;
use crate::{scope::Scope, selection::Ends};

/// The header that describes `accounts`, which were taken on the node of `header`.
pub(crate) fn header_of(accounts: &Accounts, header: &Header) -> Arc<Header> {
    let header = header.with_series(accounts.series.clone());
    // Accounts are of the host, whatever the daemon samples.
    Arc::new(Header { simulated: None, notes: Vec::new(), ..header })
}

impl Totals {
    /// The totals of a window whose numbers are its accounts.
    pub(super) fn of_accounts(recording: &Recording, window: &Window) -> Option<Totals> {
        let (scope, accounts) = (Scope::of_accounts(window)?, window.accounts.as_deref()?);
        let header = header_of(accounts, recording.header());
        let mut outermost = accounts
            .rows
            .iter()
            .filter(|row| row.path.len() <= 1)
            .map(|row| Totals::of_account(&header, row));
        let mut totals = outermost.next().unwrap_or_else(|| Totals::of_account(&header, &Account::default()));
        outermost.for_each(|later| totals.append(&later));
        Some(Totals { scope: Some(Arc::new(scope)), ..totals })
    }

    /// One row, as two intervals: a count that is too low is taken to lack one of them.
    pub(crate) fn of_account(header: &Arc<Header>, row: &Account) -> Totals {
        let ticks = (row.times.most * header.tsc_hz) as u64;
        let tally = |(at, series): (usize, &hwtally_model::Series)| {
            let flag = row.flags.get(at).copied().unwrap_or(Flag::READ_FAILED);
            let flags = if flag == Flag::OK { Flags::default() } else { Flags::only(flag) };
            let Some(count) = row.counts.get(at).copied().flatten() else {
                return Tally { flags, ..Tally::default() };
            };
            let extras = Extras {
                multiplexed_out: flag.coverage().map_or(0, |percent| ticks / 100 * u64::from(100 - percent)),
                levels: (series.kind == Kind::Gauge).then(|| Levels::steady(count.cast_signed())),
                ..Extras::NONE
            };
            let intervals = if flag.has_value() { 2 } else { 1 };
            Tally { count: count.into(), ticks, intervals, flags, extras: extras.boxed(), ..Tally::default() }
        };
        let tallies = header.series.iter().enumerate().map(tally).collect();
        Totals {
            recorded: header.clone(),
            header: header.clone(),
            offline_stand_ins: Arc::default(),
            sum: Sum { tallies, intervals: 2, ticks, ..Sum::default() },
            ends: Ends::default(),
            scope: None,
        }
    }
}
