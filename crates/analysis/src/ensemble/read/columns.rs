//! Which series feed which column of the table.

use std::sync::Arc;

use hwtally_model::{Header, Kind, Quality};

use crate::{
    By, Group, Totals,
    ensemble::{Counter, Reading, Runs},
    groups,
};

/// An event that keeps a label of its own goes by its standard name, so that batches can be matched.
pub fn counter_of(header: &Header, group: &Group) -> Counter {
    let standard_name = group.members.first().and_then(|&series| header.series[series].standard_name.clone());
    Counter {
        unit: group.unit,
        event: standard_name.unwrap_or_else(|| group.event.clone()),
        units: group.units.clone(),
        level: group.kind == Kind::Gauge,
    }
}

/// The groups of `header` that hold quantities, cut down to `socket`. What belongs to the node stays.
pub fn in_socket(header: &Header, by: By, socket: Option<u32>) -> impl Iterator<Item = Group> {
    groups(header, by).into_iter().filter_map(move |mut group| {
        group.members.retain(|&series| {
            header.series[series].socket.zip(socket).is_none_or(|(its, wanted)| its == wanted)
        });
        (group.kind != Kind::Bits && !group.members.is_empty()).then_some(group)
    })
}

pub struct Columns {
    header: Arc<Header>,
    /// The place of each column, and its series.
    members: Vec<(usize, Vec<usize>)>,
}

impl Columns {
    pub fn new(header: &Arc<Header>, socket: Option<u32>, table: &mut Runs) -> Columns {
        let column = |group: Group| (table.column(&counter_of(header, &group)), group.members);
        Columns { header: header.clone(), members: in_socket(header, By::Node, socket).map(column).collect() }
    }

    pub fn fit(&self, totals: &Totals) -> bool {
        Arc::ptr_eq(&self.header, totals.header())
    }

    pub fn readings(&self, totals: &Totals) -> impl Iterator<Item = (usize, Reading)> {
        self.members.iter().map(|(place, members)| {
            let figure = totals.figure(members);
            let reading = match (figure.quality, figure.value) {
                (Quality::Ok, Some(value)) => Reading::Exact(value),
                (Quality::Estimated, Some(value)) => Reading::Estimated(value),
                _ => Reading::Unusable(totals.reason(members).unwrap_or_else(|| "no value".into())),
            };
            (*place, reading)
        })
    }
}
