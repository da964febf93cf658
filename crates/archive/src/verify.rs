//! Reads all of an archive, and checks that its packs and tables agree.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use hwtally_model::WallTime;
use serde::Serialize;
use strum::IntoEnumIterator;

use crate::{
    Archive, Kind, Packs, Table, files,
    layout::{TABLE_FILE, date_of},
};

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub ok: bool,
    pub jobs: usize,
    /// One for each node of each attempt of a job.
    pub parts: usize,
    pub node_hours: usize,
    /// Files in the inbox, which the next compaction takes.
    pub waiting: usize,
    pub damage: Vec<String>,
}

impl Verification {
    pub fn of(archive: &Archive) -> Result<Verification> {
        ensure!(archive.is_operator(), "only operators may read all of {}", archive.root.display());
        let waiting = files::list(&archive.inbox())?.len();
        let mut found = Verification { waiting, ..Verification::default() };
        let listed = found.check_tables(archive)?;
        let first_date = archive.dates(Kind::Jobs)?.into_iter().next().unwrap_or_default();
        let mut unlisted = BTreeSet::new();
        for packs in Packs::all(archive)? {
            for shard in packs.shards()? {
                let entries = found.noting(packs.entries(shard, None)).unwrap_or_default();
                found.parts += entries.len();
                for entry in entries {
                    found.noting(packs.part(&entry));
                    // Rows expire by their date, and a pack only when its last job has.
                    if date_of(WallTime(entry.2)) >= first_date
                        && !listed.contains(&(entry.0.clone(), packs.uid()))
                    {
                        unlisted.insert(entry.0);
                    }
                }
            }
        }
        // A compaction that is under way, or was cut short, has not written its rows yet.
        if waiting + files::list(&archive.inbox())?.len() == 0 {
            found
                .damage
                .extend(unlisted.iter().map(|job| format!("job {job} is in a pack, but in no table")));
        }
        let rejected = files::list(&archive.root.join("rejected"))?;
        found.damage.extend(rejected.iter().map(|path| format!("{} could not be taken in", path.display())));
        Ok(Verification { ok: found.damage.is_empty(), ..found })
    }

    fn noting<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.damage.push(format!("{error:#}"))).ok()
    }

    /// Gives the id and owner of each job that has a row.
    fn check_tables(&mut self, archive: &Archive) -> Result<HashSet<(String, Option<u32>)>> {
        let mut listed = HashSet::new();
        for kind in Kind::iter() {
            for date in archive.dates(kind)? {
                let (mut table, mut of_date) = (Table::default(), HashSet::new());
                self.noting(table.append_file(&archive.partition(kind, &date).join(TABLE_FILE), |_| true));
                self.node_hours += if kind == Kind::NodeHours { table.rows().len() } else { 0 };
                for row in table.rows().filter(|_| kind == Kind::Jobs) {
                    let job = table.column("job").text(row).unwrap_or_default().to_owned();
                    let key = (job, table.column("uid").number(row).map(|uid| uid as u32));
                    self.damage.extend(
                        (!of_date.insert(key.clone()))
                            .then(|| format!("job {} has two rows on {date}", key.0)),
                    );
                }
                self.jobs += of_date.len();
                listed.extend(of_date);
            }
        }
        Ok(listed)
    }
}
