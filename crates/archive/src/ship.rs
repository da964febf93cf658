//! Puts a node's ended jobs and past hours in the inbox. It only reads the recording, so an archive that hangs
//! holds up nothing but this.

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Result, ensure};
use hwtally_model::{Sequence, Window, WindowId};
use hwtally_store::{Recording, Space, spell_host};
use hwtally_studies::{
    findings::Rules,
    job::{JobPart, jobs_among},
};
use serde::{Deserialize, Serialize};

use crate::{Archive, Kind, Summaries, files, packs};

pub const PART: &str = "part";
pub const HOURS: &str = "hours";
const HOURS_IN_FILE: usize = 168;

/// How far a recording has been shipped. It lies in the archive, so a new archive gets all again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    recording: String,
    /// Every job that ended before this sample is shipped, and so are those of `jobs`.
    jobs_from: Sequence,
    jobs: BTreeSet<WindowId>,
    hours_from: Sequence,
}

#[derive(Debug, Default, Serialize)]
pub struct Shipped {
    pub jobs: usize,
    pub hours: usize,
    /// The last file that went to the inbox. While it is there, a compaction is due.
    #[serde(skip)]
    pub last: Option<PathBuf>,
}

pub fn ship(recording: &Recording, archive: &Archive, rules: &Rules) -> Result<Shipped> {
    let (host, mut shipped) = (spell_host(&recording.header().host), Shipped::default());
    let Some(span) = recording.span() else { return Ok(shipped) };
    let (path, id) =
        (archive.root.join("nodes").join(format!("{host}.json")), format!("{:?}", recording.id()));
    let kept = files::unless_absent(fs::read(&path), &path)?
        .and_then(|it| serde_json::from_slice::<Cursor>(&it).ok());
    let mut cursor = kept
        .filter(|it| it.recording == id && it.jobs_from <= span.last)
        .unwrap_or(Cursor { recording: id, ..Cursor::default() });
    let mut put = |name: String, bytes: &[u8]| {
        let Space { free, floor } = Space::of(&archive.root)?;
        // Compaction needs room too.
        ensure!(
            free > floor / 2,
            "the file system of {} is nearly full; free some, or lower keep_age",
            archive.root.display()
        );
        files::replace(shipped.last.insert(archive.inbox().join(format!("{host}.{name}"))), bytes)
    };
    let save = |cursor: &Cursor| files::replace(&path, &serde_json::to_vec(cursor)?);

    let mut jobs = jobs_among(recording.windows_during(cursor.jobs_from..)?, recording.referee());
    // An end between two samples is known once the second is there.
    let is_ready = |job: &Window| {
        let has_sample = |run: &hwtally_store::RunSpan| {
            job.end.as_ref().is_some_and(|end| end.run != run.id || end.tsc <= run.span.last_tsc)
        };
        recording.runs().last().is_some_and(has_sample)
    };
    jobs.retain(is_ready);
    jobs.retain(|job| !cursor.jobs.contains(&job.id));
    for (done, job) in jobs.iter().enumerate() {
        let part = JobPart::of(recording, job, rules)?.for_its_owner();
        put(format!("{}.{}.{PART}", job.start.wall.0, job.id), &packs::encode(&part)?)?;
        cursor.jobs.insert(job.id);
        shipped.jobs += 1;
        if done % 64 == 63 {
            save(&cursor)?;
        }
    }
    let mut hours = Summaries::default();
    loop {
        let reached = hours.add_hour(recording, cursor.hours_from, true)?;
        cursor.hours_from = reached.unwrap_or(cursor.hours_from);
        let rows = &mut hours.rows[Kind::NodeHours as usize];
        if rows.len() >= HOURS_IN_FILE || reached.is_none() && !rows.is_empty() {
            put(
                format!("{:x}.{}.{HOURS}", recording.header().run.0, cursor.hours_from),
                &zstd::encode_all(&serde_json::to_vec(rows)?[..], 0)?,
            )?;
            shipped.hours += std::mem::take(rows).len();
            save(&cursor)?;
        }
        if reached.is_none() {
            break;
        }
    }
    if shipped.jobs + shipped.hours > 0 {
        // A mark may be written a moment after its sample, so the cursor stays at the start of the hour.
        cursor.jobs_from = cursor.jobs_from.max(cursor.hours_from - 1);
        let near: BTreeSet<_> =
            recording.windows_during(cursor.jobs_from..)?.iter().map(|it| it.id).collect();
        cursor.jobs.retain(|id| near.contains(id));
        save(&cursor)?;
    }
    Ok(shipped)
}
