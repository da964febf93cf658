//! Moves the inbox into the packs and the tables, and removes what is too old.
//!
//! A file leaves the inbox last. Until then its work may be done again, and gives the same packs and rows.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use hwtally_model::WallTime;
use hwtally_studies::findings::Rules;
use strum::IntoEnumIterator;

use crate::{
    Archive, Cell, Kind, Packs, Row, Summaries, Table, files,
    layout::{TABLE_FILE, date_of},
    packs::{self, Entry},
    ship::{HOURS, PART},
    table::wall_time,
};

/// A round takes this many files of the inbox, which bounds its memory.
const FILES_IN_ROUND: usize = 4096;
const LARGEST_HOURS: usize = 64 << 20;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// What a round changes in the rows of one table and date.
#[derive(Default)]
struct Change {
    /// A job's id and owner, or a host and an hour.
    stale: HashSet<(String, i64)>,
    fresh: Vec<Row>,
}

type Changes = BTreeMap<(Kind, String), Change>;

fn key_columns(kind: Kind) -> [&'static str; 2] {
    if kind == Kind::NodeHours { ["host", "start"] } else { ["job", "uid"] }
}

fn number_in(row: &Row, column: &str) -> Option<f64> {
    if let Cell::Number(number) = row.get(column)? { Some(*number) } else { None }
}

fn add_row(changes: &mut Changes, kind: Kind, row: Row) {
    let [text, number] = key_columns(kind);
    let (Some(Cell::Text(text)), Some(start)) = (row.get(text), number_in(&row, "start")) else { return };
    let change = changes.entry((kind, date_of(wall_time(start)))).or_default();
    let is_new = change.stale.insert((text.clone(), number_in(&row, number).unwrap_or(-1.0) as i64));
    // A shipper that was killed sends an hour again.
    if is_new || kind != Kind::NodeHours {
        change.fresh.push(row);
    }
}

/// Gives what the operators should be told, or `None` at once if another process is compacting.
pub fn compact(archive: &Archive, keep_age: Option<Duration>, rules: &Rules) -> Result<Option<Vec<String>>> {
    let path = archive.root.join("nodes/.lock");
    let lock = files::open_to_write(&path)
        .with_context(|| format!("cannot open {}; run this as the archive's owner", path.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked.with_context(|| {
            format!("cannot lock {}; on Lustre, mount with the option flock", path.display())
        })?,
    }
    let oldest = keep_age.and_then(|age| SystemTime::now().checked_sub(age));
    // Old things go first, which may be what makes room.
    oldest.map(|oldest| expire(archive, oldest)).transpose()?;
    let mut warnings = Vec::new();
    for round in files::list(&archive.inbox())?.chunks(FILES_IN_ROUND) {
        let mut changes = take_in(archive, round, rules, &mut warnings)?;
        changes.retain(|(_, date), _| oldest.is_none_or(|oldest| *date >= date_at(oldest)));
        changes.into_iter().try_for_each(|((kind, date), change)| apply(archive, kind, &date, change))?;
        round.iter().try_for_each(|path| files::unless_absent(fs::remove_file(path), path).map(drop))?;
    }
    warnings.dedup();
    Ok(Some(warnings))
}

/// Puts the parts among `paths` in their packs, and gives the rows that they and the hours make.
fn take_in(
    archive: &Archive,
    paths: &[PathBuf],
    rules: &Rules,
    warnings: &mut Vec<String>,
) -> Result<Changes> {
    let (mut changes, mut by_pack) = (Changes::new(), BTreeMap::<_, Vec<_>>::new());
    for path in paths {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let taken = match files::name_of(path).rsplit('.').next() {
            Some(PART) => packs::decode(&bytes[..]).map(|part| {
                let (job, uid) = (packs::id_of(&part).to_owned(), packs::owner_of(&part));
                by_pack
                    .entry((packs::shard_of(&job), uid))
                    .or_default()
                    .push((Entry(job, part.host, part.start.0, 0, 0), bytes));
            }),
            Some(HOURS) => zstd::bulk::decompress(&bytes, LARGEST_HOURS)
                .and_then(|json| Ok(serde_json::from_slice::<Vec<Row>>(&json)?))
                .map(|rows| rows.into_iter().for_each(|row| add_row(&mut changes, Kind::NodeHours, row))),
            _ => Err(std::io::Error::other("no node ships such a file")),
        };
        if let Err(error) = taken {
            let aside = archive.root.join("rejected").join(path.file_name().unwrap_or_default());
            fs::rename(path, &aside).with_context(|| format!("cannot move {}", path.display()))?;
            warnings.push(format!("{} cannot be read: {error}", aside.display()));
        }
    }
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for ((shard, uid), parts) in by_pack {
        let packs = Packs::of(archive, uid);
        let entries = packs.add(shard, &parts)?;
        if let Err(error) = packs.admit_owner() {
            warnings.push(format!(
                "only operators can read jobs, since the archive's file system takes no POSIX ACL: {error}"
            ));
        }
        let mut by_job: BTreeMap<&str, Vec<&Entry>> =
            parts.iter().map(|(entry, _)| (entry.0.as_str(), Vec::new())).collect();
        entries
            .iter()
            .for_each(|entry| by_job.get_mut(entry.0.as_str()).into_iter().for_each(|it| it.push(entry)));
        for (job, entries) in by_job {
            owners.entry(shard).or_default().push((job.to_owned(), uid));
            match packs.parts(&entries) {
                Ok(parts) => summarise(&mut changes, (job, uid), parts, rules),
                Err(error) => warnings.push(format!("{error:#}")),
            }
        }
    }
    owners.into_iter().try_for_each(|(shard, jobs)| archive.note_owners(shard, jobs))?;
    Ok(changes)
}

fn summarise(
    changes: &mut Changes,
    (job, uid): (&str, Option<u32>),
    parts: Vec<hwtally_studies::job::JobPart>,
    rules: &Rules,
) {
    let kinds = [Kind::Jobs, Kind::JobNodes];
    // Rows that were made from fewer of its parts lie under the date of one of those.
    for (kind, part) in kinds.into_iter().flat_map(|kind| parts.iter().map(move |part| (kind, part))) {
        changes
            .entry((kind, date_of(part.start)))
            .or_default()
            .stale
            .insert((job.into(), uid.map_or(-1, i64::from)));
    }
    let mut summaries = Summaries::default();
    summaries.add_job(parts, rules);
    kinds
        .into_iter()
        .zip(summaries.rows)
        .for_each(|(kind, rows)| rows.into_iter().for_each(|row| add_row(changes, kind, row)));
}

fn apply(archive: &Archive, kind: Kind, date: &str, Change { stale, fresh }: Change) -> Result<()> {
    let (mut table, [text, number]) = (Table::default(), key_columns(kind));
    table.append_file(&archive.partition(kind, date).join(TABLE_FILE), |_| true)?;
    let before = table.rows().len();
    let mut table = table.filter(|table, row| {
        !stale.contains(&(
            table.column(text).text(row).unwrap_or_default().into(),
            table.column(number).number(row).unwrap_or(-1.0) as i64,
        ))
    });
    if fresh.is_empty() && table.rows().len() == before {
        return Ok(());
    }
    fresh.iter().for_each(|row| table.push(row));
    archive.write(kind, date, &table)
}

fn date_at(time: SystemTime) -> String {
    date_of(WallTime(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |it| it.as_nanos() as i64)))
}

/// Once a day, removes the dates before `oldest`, and the packs that have had no job since.
fn expire(archive: &Archive, oldest: SystemTime) -> Result<()> {
    let changed = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let stamp = archive.root.join("nodes/.expired");
    if changed(&stamp).is_some_and(|last| last.elapsed().is_ok_and(|since| since < DAY)) {
        return Ok(());
    }
    let removed = |result, path: &Path| files::unless_absent(result, path).map(drop);
    for kind in Kind::iter() {
        for date in archive.dates(kind)?.into_iter().filter(|date| *date < date_at(oldest)) {
            let folder = archive.partition(kind, &date);
            removed(fs::remove_dir_all(&folder), &folder)?;
        }
    }
    let is_old = |path: &Path| changed(path).is_some_and(|last| last < oldest);
    for packs in Packs::all(archive)? {
        for paths in
            packs.shards()?.into_iter().map(|shard| packs.paths(shard)).filter(|[index, _]| is_old(index))
        {
            paths.iter().try_for_each(|path| removed(fs::remove_file(path), path))?;
        }
    }
    for path in ["index", "rejected"]
        .map(|it| files::list(&archive.root.join(it)))
        .into_iter()
        .flatten()
        .flatten()
        .filter(|it| is_old(it))
    {
        removed(fs::remove_file(&path), &path)?;
    }
    File::create(&stamp).map(drop).with_context(|| format!("cannot write {}", stamp.display()))
}
