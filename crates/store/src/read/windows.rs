//! Marks, joined into windows. Each segment restates the starts of the windows that were open.

use std::{collections::BTreeMap, ops::RangeBounds};

use hwtally_model::{Mark, MarkKind, Record, Sequence, Tsc, Window, WindowId};

use super::{
    index::{Index, IndexEntry},
    open_segment::OpenSegment,
    recording::{Recording, bounds},
};
use crate::{
    Result,
    content::FrameContent,
    window_index::{Extents, parse_extents},
};

impl Recording {
    /// Every window, by rising id.
    pub fn windows(&self) -> Result<Vec<Window>> {
        self.windows_during(..)
    }

    /// Every window of the segments that hold these samples. One that ends in a later segment is given as open.
    pub fn windows_during(&self, samples: impl RangeBounds<Sequence>) -> Result<Vec<Window>> {
        self.read_windows(samples, false)
    }

    /// Some of those: all that were open during the samples, and any others that were read with them.
    pub fn windows_open_during(&self, samples: impl RangeBounds<Sequence>) -> Result<Vec<Window>> {
        self.read_windows(samples, true)
    }

    fn read_windows(&self, samples: impl RangeBounds<Sequence>, may_skip: bool) -> Result<Vec<Window>> {
        let mut windows = BTreeMap::new();
        let Some((first, last)) = bounds(samples) else { return Ok(Vec::new()) };
        for segment in self.segments_during(first..=last).iter().filter(|it| it.has(FrameContent::is_marks)) {
            let Some(file) = self.open_segment(segment)? else { continue };
            let ([from, to], extents) = (
                time_of(&file.index, first, last),
                may_skip.then(|| file.extents()).flatten().unwrap_or_default(),
            );
            for (position, entry) in file.entries(FrameContent::is_marks).enumerate() {
                if extents.get(position).is_none_or(|extent| extent[0] <= to && from <= extent[1]) {
                    file.marks_in(entry).for_each(|mark| join(&mut windows, mark));
                } else if let FrameContent::Marks(ids) = entry.head.content
                    && ids.lowest <= ids.highest
                    && windows.range(ids.lowest..=ids.highest).any(|(_, it)| it.end.is_none())
                {
                    // A window that came along with others must not seem open.
                    for mark in file.marks_in(entry) {
                        if windows.contains_key(&mark.window) {
                            join(&mut windows, mark);
                        }
                    }
                }
            }
        }
        Ok(windows.into_values().collect())
    }

    pub fn window(&self, id: WindowId) -> Result<Option<Window>> {
        let (mut window, mut end) = (None, None);
        let has_id = |it| matches!(it, FrameContent::Marks(ids) if (ids.lowest..=ids.highest).contains(&id));
        for segment in self.segments().iter().rev().filter(|it| it.has(has_id)) {
            let Some(file) = self.open_segment(segment)? else { continue };
            for mark in
                file.entries(has_id).flat_map(|entry| file.marks_in(entry)).filter(|it| it.window == id)
            {
                match mark.kind {
                    MarkKind::Start { .. } => window = Window::opened_by(mark),
                    _ => _ = end.get_or_insert(mark),
                }
            }
            if let Some(mut window) = window {
                end.into_iter().for_each(|end| window.close(end));
                return Ok(Some(window));
            }
        }
        Ok(None)
    }
}

impl OpenSegment<'_> {
    pub(super) fn marks_in(&self, entry: &IndexEntry) -> impl Iterator<Item = Mark> + use<> {
        let mark = |record| if let Record::Mark(mark) = record { Some(mark) } else { None };
        self.records_in(entry).into_iter().filter_map(mark)
    }

    /// `None` unless the file has a whole index of its windows.
    pub(super) fn extents(&self) -> Option<Extents> {
        let entry =
            self.entries(|it| it == FrameContent::Extents).next().filter(|_| self.index.damage.is_empty())?;
        let frames = self.entries(FrameContent::is_marks).count();
        self.decode(entry, |bytes| Some(parse_extents(bytes)).filter(|extents| extents.len() == frames))
    }
}

/// TSCs that enclose these samples, and the intervals at both their ends, as far as the file can tell.
fn time_of(index: &Index, first: Sequence, last: Sequence) -> [Tsc; 2] {
    let spans = || index.blocks.iter().map(|(span, _)| span);
    if !spans().flat_map(|span| [span.first_tsc, span.last_tsc]).is_sorted() {
        return [Tsc(0), Tsc::MAX];
    }
    let from = spans().rfind(|span| span.last < first).map_or(Tsc(0), |span| span.last_tsc);
    [from, spans().find(|span| span.first > last).map_or(Tsc::MAX, |span| span.first_tsc)]
}

/// While a window is open, a later start replaces the earlier one: it may know how long that was delayed.
fn join(windows: &mut BTreeMap<WindowId, Window>, mark: Mark) {
    match (windows.get_mut(&mark.window), &mark.kind) {
        (Some(window), _) if window.end.is_some() => {}
        (_, MarkKind::Start { .. }) => windows.extend(Window::opened_by(mark).map(|it| (it.id, it))),
        (Some(window), _) => window.close(mark),
        (None, _) => {}
    }
}
