//! What `hwtally run` tells the marker library, and how a long table of accounts is sent back.

use hwtally_model::{Accounts, Series};
use serde::{Deserialize, Serialize};

use crate::limits;

/// It holds the id of the window within which a program runs.
pub const WINDOW_VARIABLE: &str = "HWTALLY_WINDOW";
/// It holds a JSON list of [`RegionEvent`]s.
pub const REGION_EVENTS_VARIABLE: &str = "HWTALLY_REGION_EVENTS";

/// The part of a line that is left for the rest of an end.
const ROOM_FOR_THE_REST: usize = 1024;

/// An event that threads count of themselves, as `perf_event_open` takes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegionEvent {
    pub kind: u32,
    pub config: [u64; 3],
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub series: Series,
}

/// Splits `accounts` by rows into tables that each fit one request.
pub fn in_lines(Accounts { series, rows }: Accounts) -> Vec<Accounts> {
    fn size(part: &impl Serialize) -> usize {
        serde_json::to_vec(part).map_or(0, |text| text.len() + 1)
    }
    let room = limits::LINE.saturating_sub(ROOM_FOR_THE_REST + size(&series));
    let (mut tables, mut used) = (Vec::<Accounts>::new(), 0);
    for row in rows {
        used += size(&row);
        match tables.last_mut() {
            Some(table) if used <= room => table.rows.push(row),
            _ => {
                used = size(&row);
                tables.push(Accounts { series: series.clone(), rows: vec![row] });
            }
        }
    }
    tables
}
