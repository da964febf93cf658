//! Where things are in an archive.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use hwtally_model::WallTime;
use hwtally_query::{Period, timestamp};
use nix::unistd::{AccessFlags, eaccess};

use crate::{
    Kind, Table,
    files::{self, OPERATORS_FOLDER, PASSAGE},
};

const VERSION_FILE: &str = "hwtally-archive";
const VERSION: &str = "1";
pub const TABLE_FILE: &str = "part.parquet";

pub struct Archive {
    pub root: PathBuf,
}

impl Archive {
    pub fn is_at(path: &Path) -> bool {
        path.join(VERSION_FILE).exists()
    }

    /// Never creates one, so a file system that is not mounted is an error and not a new archive.
    pub fn open(path: &Path) -> Result<Archive> {
        let (file, shown) = (path.join(VERSION_FILE), path.display());
        match files::unless_absent(fs::read_to_string(&file), &file)?.as_deref().map(str::trim) {
            Some(VERSION) => Ok(Archive { root: path.into() }),
            Some(other) => bail!(
                "{shown} is an archive of version {other:.20}, and this hwtally knows {VERSION}; upgrade it"
            ),
            None => {
                bail!("there is no archive at {shown}; mount it, or make one with `hwtally archive init`")
            }
        }
    }

    /// Makes an archive in a new or empty folder, or opens the one that is there. The folder's group are the operators.
    pub fn init(path: &Path) -> Result<Archive> {
        if Archive::is_at(path) {
            return Archive::open(path);
        }
        files::make_folder(path, PASSAGE)?;
        let folders = ["inbox", "index", "nodes", "rejected", "tables", "users"];
        let stranger = files::list(path)?
            .into_iter()
            .find(|it| !folders.contains(&files::name_of(it)) && !it.ends_with("lost+found"));
        ensure!(stranger.is_none(), "{} holds other files; give an empty folder", path.display());
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(PASSAGE))
            .with_context(|| format!("cannot take over {}; run this as its owner", path.display()))?;
        for folder in folders {
            files::make_folder(
                &path.join(folder),
                if folder == "users" { PASSAGE } else { OPERATORS_FOLDER },
            )?;
        }
        files::replace(&path.join(VERSION_FILE), format!("{VERSION}\n").as_bytes())?;
        Archive::open(path)
    }

    /// Whether this process may read every job.
    pub fn is_operator(&self) -> bool {
        eaccess(&self.root.join("tables"), AccessFlags::R_OK).is_ok()
    }

    pub(crate) fn inbox(&self) -> PathBuf {
        self.root.join("inbox")
    }

    pub(crate) fn table_folder(&self, kind: Kind) -> PathBuf {
        self.root.join("tables").join(kind.name())
    }

    pub(crate) fn partition(&self, kind: Kind, date: &str) -> PathBuf {
        self.table_folder(kind).join(format!("date={date}"))
    }

    /// The dates that a table has rows for, in order.
    pub(crate) fn dates(&self, kind: Kind) -> Result<Vec<String>> {
        let date = |folder: &PathBuf| Some(files::name_of(folder).strip_prefix("date=")?.to_owned());
        Ok(files::list(&self.table_folder(kind))?.iter().filter_map(date).collect())
    }

    /// These columns of the rows that began in `period`.
    pub fn read(&self, kind: Kind, columns: &[&str], period: Period) -> Result<Table> {
        let (first, last) = (period.since.map(date_of), period.until.map(date_of));
        let is_wanted = |date: &&String| {
            first.as_ref().is_none_or(|it| it <= *date) && last.as_ref().is_none_or(|it| it >= *date)
        };
        let mut table = Table::default();
        for date in self.dates(kind)?.iter().filter(is_wanted) {
            let path = self.partition(kind, date).join(TABLE_FILE);
            table.append_file(&path, |name| name == "start" || columns.contains(&name))?;
        }
        Ok(table.within(period))
    }

    /// Replaces the rows of one date.
    pub fn write(&self, kind: Kind, date: &str, table: &Table) -> Result<()> {
        let folder = self.partition(kind, date);
        [self.table_folder(kind), folder.clone()]
            .iter()
            .try_for_each(|it| files::make_folder(it, OPERATORS_FOLDER))?;
        files::replace(&folder.join(TABLE_FILE), &table.to_parquet(kind)?)
    }
}

/// In UTC.
pub fn date_of(time: WallTime) -> String {
    format!("{:.10}", timestamp(time))
}
