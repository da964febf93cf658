//! Windows by name.

use hwtally_model::{MarkKind, Window};

use super::{namesakes::Namesakes, open_segment::OpenSegment, recording::Recording, segment::Segment};
use crate::{
    Error, Result,
    content::FrameContent,
    window_index::{Named, Role, bucket_of},
};

/// An error lists this many windows at most.
const MOST_QUOTED: usize = 8;

impl Recording {
    /// The latest window of this name, of the users whose name it is: see [`Namesakes`].
    pub fn latest_window(&self, name: &str) -> Result<Option<Window>> {
        let namesakes = self.namesakes(name)?;
        let latest = namesakes.owners().map(|(_, id)| id);
        if namesakes.is_undecided() {
            let ids: Vec<String> = latest.take(MOST_QUOTED).map(|id| id.to_string()).collect();
            return Err(Error::SharedName { name: name.to_owned(), ids: ids.join(", ") });
        }
        latest.max().map_or(Ok(None), |id| self.window(id))
    }

    /// Every window of this name, of the users whose name it is.
    pub fn windows_named(&self, name: &str) -> Result<Vec<Window>> {
        let (referee, mut namesakes, mut windows) = (self.referee(), Namesakes::default(), self.windows()?);
        windows.retain(|window| window.name == name);
        windows.iter().for_each(|it| namesakes.note(it.uid, referee.standing(it.uid, &it.labels), it.id));
        windows.retain(|window| namesakes.is_owner(window.uid));
        Ok(windows)
    }

    /// How many those are.
    pub fn count_named(&self, name: &str) -> Result<u64> {
        let (mut namesakes, mut all) = (Namesakes::default(), Vec::new());
        for segment in self.segments() {
            all.extend(self.named_in(segment, name, &mut namesakes)?);
        }
        let mut runs: Vec<_> =
            all.into_iter().filter(|it| namesakes.is_owner(it.1)).flat_map(|it| it.3).collect();
        runs.sort();
        // Starts are restated, so runs overlap.
        let (mut count, mut next) = (0u64, 0);
        for [first, last] in runs {
            count = count.saturating_add(last.next().0.saturating_sub(first.0.max(next)));
            next = last.next().0.max(next);
        }
        Ok(count)
    }

    /// The users of this name, as far back as they matter for its latest window.
    pub fn namesakes(&self, name: &str) -> Result<Namesakes> {
        let (referee, mut namesakes) = (self.referee(), Namesakes::default());
        for segment in self.segments().iter().rev() {
            // Any other user's window would give way to an earlier job.
            let latest = namesakes.owners().max_by_key(|&(_, id)| id);
            if latest
                .is_some_and(|(uid, id)| referee.is_admin(uid) && id >= segment.index.closing().next_window)
            {
                break;
            }
            self.named_in(segment, name, &mut namesakes)?;
        }
        Ok(namesakes)
    }

    /// The starts of this name in one segment. They are noted in `namesakes` too.
    fn named_in(&self, segment: &Segment, name: &str, namesakes: &mut Namesakes) -> Result<Vec<Named>> {
        let file = if segment.has(FrameContent::is_marks) { self.open_segment(segment)? } else { None };
        let Some(file) = file else { return Ok(Vec::new()) };
        let (named, referee) =
            (file.named_in_index(name).unwrap_or_else(|| file.named_in_marks(name)), self.referee());
        for Named(_, uid, role, runs) in &named {
            let latest = runs.iter().map(|&[_, last]| last).max();
            latest.into_iter().for_each(|id| namesakes.note(*uid, referee.standing_in(*uid, *role), id));
        }
        Ok(named)
    }
}

impl OpenSegment<'_> {
    fn named_in_index(&self, name: &str) -> Option<Vec<Named>> {
        if let Some((_, named)) = self.index.first_named.get().filter(|(asked, _)| asked == name) {
            return Some(named.clone());
        }
        self.extents()?;
        let has_name =
            |it| matches!(it, FrameContent::Names { bucket, buckets } if bucket == bucket_of(name, buckets));
        let found = self.entries(has_name).map(|entry| self.decode(entry, |lines| Named::find(name, lines)));
        let named = found.collect::<Option<Vec<_>>>()?.concat();
        self.index.first_named.get_or_init(|| (name.into(), named.clone()));
        Some(named)
    }

    fn named_in_marks(&self, name: &str) -> Vec<Named> {
        let marks = self.entries(FrameContent::is_marks).flat_map(|entry| self.marks_in(entry));
        let named = marks.filter_map(|mark| match mark.kind {
            MarkKind::Start { name: started, uid } if started == name => {
                Some(Named(started, uid, Role::of(&mark.labels), vec![[mark.window; 2]]))
            }
            _ => None,
        });
        named.collect()
    }
}
