//! A header as format 2 stores it: each event, place and encoding once, and the series as positions in
//! those three tables.

use std::{collections::HashMap, hash::Hash};

use hwtally_model::{EventId, Header, Place, Series, SeriesKey};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    block::{MOST_SERIES, MOST_TIMED_UNITS},
    content::{FrameContent, Opening, Revision},
    frame::{Effort, Frame, LARGEST_PAYLOAD, decompress},
    shape::Shape,
};

/// Bounds the text that a small header can make a reader allocate.
const MOST_TEXT: usize = 64 << 20;

/// Some values, and which of them each series has.
#[derive(PartialEq, Serialize, Deserialize)]
struct SeriesTable<T> {
    values: Vec<T>,
    /// For each series, how far its value lies after that of the series before. These steps repeat, so they
    /// compress to almost nothing.
    steps: Vec<i32>,
}

impl<T> SeriesTable<T> {
    /// Adds `value` of each series whose `key` is new.
    fn of<'a, K: Eq + Hash>(
        series: &'a [Series],
        mut key: impl FnMut(&'a Series) -> K,
        value: impl Fn(&Series) -> T,
    ) -> SeriesTable<T> {
        let (mut positions, mut values, mut last) = (HashMap::new(), Vec::new(), 0);
        let step = |series: &'a Series| {
            let position = *positions.entry(key(series)).or_insert_with(|| {
                values.push(value(series));
                values.len() as i32 - 1
            });
            position - std::mem::replace(&mut last, position)
        };
        let steps = series.iter().map(step).collect();
        SeriesTable { values, steps }
    }

    /// The value of each series. `None` if a step leaves the table.
    fn of_each_series(&self) -> Option<Vec<&T>> {
        let mut position = 0usize;
        let follow = |&step: &i32| {
            position = position.checked_add_signed(step as isize)?;
            self.values.get(position)
        };
        self.steps.iter().map(follow).collect()
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct PackedHeader {
    /// The header without its series.
    pub node: Header,
    /// Series without their place and encoding.
    events: SeriesTable<Series>,
    places: SeriesTable<Place>,
    encodings: SeriesTable<String>,
    #[serde(skip)]
    pub shapes: Vec<Shape>,
}

fn event_of(series: &Series) -> Series {
    Series { place: Place::NODE, encoding: String::new(), ..series.clone() }
}

fn text_bytes(series: &Series) -> usize {
    let optional = [&series.standard_name, &series.unavailable, &series.caveat];
    series.label.len()
        + series.encoding.len()
        + optional.into_iter().flatten().map(String::len).sum::<usize>()
}

impl PackedHeader {
    /// Refuses a header that could not be read back.
    pub fn of(header: &Header) -> Result<PackedHeader> {
        let series = &header.series;
        if series.len() > MOST_SERIES || header.timed_units.len() > MOST_TIMED_UNITS {
            return Err(Error::Refused("more than 262,124 series or 256 units"));
        }
        if !header.tsc_hz.is_finite() || !series.iter().all(|series| series.scale.is_finite()) {
            return Err(Error::Refused("a TSC rate or a scale that is no finite number"));
        }
        if series.iter().map(text_bytes).sum::<usize>() > MOST_TEXT {
            return Err(Error::Refused("series with more than 64 MiB of text; record fewer series"));
        }
        // A series shares its row with the one before of the same event, if that differs only in place.
        let mut latest: HashMap<(&EventId, &str), (usize, Series)> = HashMap::new();
        let mut rows = 0..;
        let events = SeriesTable::of(
            series,
            |series| {
                let (key, event) = ((&series.event, series.label.as_str()), event_of(series));
                if latest.get(&key).is_none_or(|(_, known)| *known != event) {
                    latest.insert(key, (rows.next().unwrap_or_default(), event));
                }
                latest[&key].0
            },
            event_of,
        );
        Ok(PackedHeader {
            node: header.with_series(Vec::new()),
            events,
            places: SeriesTable::of(series, |series| &series.place, |series| series.place.clone()),
            encodings: SeriesTable::of(series, |series| &series.encoding, |series| series.encoding.clone()),
            shapes: Shape::of_each(header),
        })
    }

    pub fn series_count(&self) -> usize {
        self.events.steps.len()
    }

    /// The keys of the series at these positions. `None` if one of them does not exist.
    pub fn keys(&self, positions: &[u32]) -> Option<Vec<SeriesKey>> {
        let (events, places) = (self.events.of_each_series()?, self.places.of_each_series()?);
        let key =
            |at: usize| Some(SeriesKey { event: events.get(at)?.event.clone(), place: places[at].key() });
        positions.iter().map(|&at| key(at as usize)).collect()
    }

    fn to_json(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).ok().filter(|json| json.len() <= LARGEST_PAYLOAD);
        json.ok_or(Error::Refused("a header of more than 32 MiB; record fewer series"))
    }
}

/// `None` if `json` is malformed.
pub fn unpack(json: &[u8]) -> Option<Header> {
    let PackedHeader { node, events, places, encodings, .. } = serde_json::from_slice(json).ok()?;
    let count = events.steps.len();
    if count > MOST_SERIES || places.steps.len() != count || encodings.steps.len() != count {
        return None;
    }
    let (mut series, mut text) = (Vec::with_capacity(count), 0);
    let rows = events.of_each_series()?.into_iter().zip(places.of_each_series()?);
    for ((event, place), encoding) in rows.zip(encodings.of_each_series()?) {
        text = Some(text + text_bytes(event) + encoding.len()).filter(|&text| text <= MOST_TEXT)?;
        series.push(Series { place: place.clone(), encoding: encoding.clone(), ..event.clone() });
    }
    (node.timed_units.len() <= MOST_TIMED_UNITS).then_some(Header { series, ..node })
}

/// Makes the frames for the headers of one file. Each later one is stored as a change to the first.
pub struct HeaderFrames {
    pub first: Frame,
    pub latest: Revision,
}

impl HeaderFrames {
    pub fn begin(header: &PackedHeader, opening: Opening, effort: Effort) -> Result<HeaderFrames> {
        let first = Frame::compressed(FrameContent::Header(opening), &header.to_json()?, effort)?;
        Ok(HeaderFrames { first, latest: Revision(0) })
    }

    pub fn revise(&mut self, header: &PackedHeader) -> Result<Frame> {
        self.latest.0 += 1;
        let base = decompress(self.first.stored(), &[]).unwrap_or_default();
        Frame::against(FrameContent::Revision(self.latest), &header.to_json()?, &base)
    }
}
