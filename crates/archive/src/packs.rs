//! Each owner's jobs. A pack holds the parts of the jobs with neighbouring ids, one after another, and only grows.
//! Its index says which bytes count, so what a killed compaction left at its end is never read.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use hwtally_model::Window;
use hwtally_studies::job::JobPart;
use nix::unistd::{User, geteuid};
use serde::{Deserialize, Serialize};

use crate::{
    Archive,
    files::{self, OPERATORS_FOLDER},
};

const IDS_IN_SHARD: u64 = 10_000;
/// A part unpacks to no more than this.
const LARGEST_PART: u64 = 256 << 20;
/// A job that began this long before another of its id is another job, and not an earlier attempt.
const LONGEST_REQUEUE_NS: i64 = 90 * 24 * 3600 * 1_000_000_000;
/// The folder of jobs whose owner is not known.
const NOBODY: &str = "unknown";

pub fn encode(part: &JobPart) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 9)?;
    encoder.include_checksum(true)?;
    part.write(&mut encoder)?;
    encoder.finish()
}

pub fn decode(packed: impl Read) -> io::Result<JobPart> {
    let mut bytes = Vec::new();
    zstd::Decoder::new(packed)?.take(LARGEST_PART).read_to_end(&mut bytes)?;
    JobPart::read(&bytes[..])
}

pub fn owner_of(part: &JobPart) -> Option<u32> {
    let by_name = || Some(User::from_name(part.labels.get(Window::USER)?).ok()??.uid.as_raw());
    part.labels.get(Window::UID).and_then(|uid| uid.parse().ok()).or_else(by_name)
}

pub fn id_of(part: &JobPart) -> &str {
    part.labels.get(Window::JOB).map_or("", String::as_str)
}

/// By the first number in the id, as in `4711`, `4711_3` or `4711.server`.
pub fn shard_of(job: &str) -> u64 {
    let digits = job.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty());
    digits.and_then(|digits| digits.parse::<u64>().ok()).unwrap_or(0) / IDS_IN_SHARD
}

/// One line of an index: a job, a host and its start, and the place of that part in the pack.
#[derive(Serialize, Deserialize)]
pub struct Entry(pub String, pub String, pub i64, pub u64, pub u64);

/// The lines of JSON arrays that begin with `job`, or all.
fn lines<T: for<'de> Deserialize<'de>>(path: &Path, job: Option<&str>) -> Result<Vec<T>> {
    let text = files::unless_absent(fs::read_to_string(path), path)?.unwrap_or_default();
    let start = job.map(serde_json::to_string).transpose()?.map(|job| format!("[{job},"));
    let found: Vec<&str> = match &start {
        Some(start) => text.match_indices(start).filter_map(|(at, _)| text[at..].lines().next()).collect(),
        None => text.lines().collect(),
    };
    found
        .into_iter()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is damaged", path.display()))
}

fn replace_lines<T: Serialize>(path: &Path, lines: impl IntoIterator<Item = T>) -> Result<()> {
    let line = |line| Ok(serde_json::to_string(&line)? + "\n");
    files::replace(path, lines.into_iter().map(line).collect::<Result<String>>()?.as_bytes())
}

/// The packs of one owner.
pub struct Packs {
    folder: PathBuf,
    uid: Option<u32>,
}

impl Packs {
    pub fn of(archive: &Archive, uid: Option<u32>) -> Packs {
        Packs {
            folder: archive.root.join("users").join(uid.map_or(NOBODY.into(), |uid| uid.to_string())),
            uid,
        }
    }

    pub(crate) fn all(archive: &Archive) -> Result<Vec<Packs>> {
        let of_folder = |folder: PathBuf| Packs { uid: files::name_of(&folder).parse().ok(), folder };
        Ok(files::list(&archive.root.join("users"))?.into_iter().map(of_folder).collect())
    }

    pub(crate) fn uid(&self) -> Option<u32> {
        self.uid
    }

    pub(crate) fn paths(&self, shard: u64) -> [PathBuf; 2] {
        ["index", "pack"].map(|end| self.folder.join(format!("{shard}.{end}")))
    }

    pub(crate) fn shards(&self) -> Result<Vec<u64>> {
        let shard = |path: &PathBuf| files::name_of(path).strip_suffix(".index")?.parse().ok();
        Ok(files::list(&self.folder)?.iter().filter_map(shard).collect())
    }

    pub(crate) fn entries(&self, shard: u64, job: Option<&str>) -> Result<Vec<Entry>> {
        lines(&self.paths(shard)[0], job)
    }

    pub(crate) fn part(&self, Entry(job, host, _, offset, length): &Entry) -> Result<JobPart> {
        let [_, path] = self.paths(shard_of(job));
        let read = || {
            let mut pack = File::open(&path)?;
            pack.seek(SeekFrom::Start(*offset)).and_then(|_| decode(pack.take(*length)))
        };
        read().with_context(|| format!("cannot read job {job} on {host} from {}", path.display()))
    }

    /// The parts of every attempt of the latest job among `entries`, which are of one id.
    pub(crate) fn parts(&self, entries: &[&Entry]) -> Result<Vec<JobPart>> {
        let latest = entries.iter().map(|entry| entry.2).max().unwrap_or(0);
        entries
            .iter()
            .filter(|entry| latest.saturating_sub(entry.2) < LONGEST_REQUEUE_NS)
            .map(|entry| self.part(entry))
            .collect()
    }

    /// Gives `visit` the parts of each job that has a part since `since`, in nanoseconds.
    pub(crate) fn each_job(&self, since: i64, mut visit: impl FnMut(Vec<JobPart>)) -> Result<()> {
        for shard in self.shards()? {
            let mut entries = self.entries(shard, None)?;
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            for of_job in
                entries.chunk_by(|a, b| a.0 == b.0).filter(|it| it.iter().any(|entry| entry.2 >= since))
            {
                visit(self.parts(&Vec::from_iter(of_job))?);
            }
        }
        Ok(())
    }

    /// Adds those of `parts`, all of one shard, that it does not have, and gives the shard's index. Needs the lock.
    pub fn add(&self, shard: u64, parts: &[(Entry, Vec<u8>)]) -> Result<Vec<Entry>> {
        self.make_folder()?;
        let (mut entries, [index, path]) = (self.entries(shard, None)?, self.paths(shard));
        let mut known: BTreeSet<_> = entries.iter().map(|it| (it.0.clone(), it.1.clone(), it.2)).collect();
        let mut end = entries.iter().map(|entry| entry.3.saturating_add(entry.4)).max().unwrap_or(0);
        let mut append = || {
            let pack = files::open_to_write(&path)?;
            pack.set_len(end)?;
            for (Entry(job, host, start, ..), bytes) in parts {
                if known.insert((job.clone(), host.clone(), *start)) {
                    pack.write_all_at(bytes, end)?;
                    entries.push(Entry(job.clone(), host.clone(), *start, end, bytes.len() as u64));
                    end += bytes.len() as u64;
                }
            }
            pack.sync_all()
        };
        append().with_context(|| format!("cannot write {}", path.display()))?;
        replace_lines(&index, &entries)?;
        Ok(entries)
    }

    /// The folder appears with its ACL, so an owner who waits for a first job is never refused.
    fn make_folder(&self) -> Result<()> {
        if self.folder.exists() {
            return Ok(());
        }
        let folder = self.folder.with_file_name(format!(".{}.new", files::name_of(&self.folder)));
        let unfinished = Packs { folder, uid: self.uid };
        files::make_folder(&unfinished.folder, OPERATORS_FOLDER)?;
        // Compaction tries again, and warns.
        let _ = unfinished.admit_owner();
        fs::rename(&unfinished.folder, &self.folder)
            .with_context(|| format!("cannot create {}", self.folder.display()))
    }

    /// Lets the owner into the folder by a POSIX ACL. Under root-squash nobody can give a file away.
    pub(crate) fn admit_owner(&self) -> io::Result<()> {
        let Some(uid) = self.uid.filter(|&uid| uid != geteuid().as_raw()) else { return Ok(()) };
        // The kernel's form: a version, and then a tag, the permissions and an id for the folder's own user, a
        // named user, its group, the mask and others.
        let entries: [(u16, u16, u32); 5] = [(1, 7, !0), (2, 5, uid), (4, 5, !0), (16, 5, !0), (32, 0, !0)];
        let entry = |(tag, permissions, id): (u16, u16, u32)| {
            [&tag.to_le_bytes()[..], &permissions.to_le_bytes(), &id.to_le_bytes()].concat()
        };
        let list = [2u32.to_le_bytes().to_vec(), entries.map(entry).concat()].concat();
        Ok(rustix::fs::setxattr(
            &self.folder,
            "system.posix_acl_access",
            &list,
            rustix::fs::XattrFlags::empty(),
        )?)
    }
}

impl Archive {
    pub(crate) fn owners_file(&self, shard: u64) -> PathBuf {
        self.root.join("index").join(shard.to_string())
    }

    /// Notes whose each job is, for the operators. Needs the lock.
    pub fn note_owners(
        &self,
        shard: u64,
        jobs: impl IntoIterator<Item = (String, Option<u32>)>,
    ) -> Result<()> {
        let mut all: BTreeSet<(String, Option<u32>)> =
            lines(&self.owners_file(shard), None)?.into_iter().collect();
        all.extend(jobs);
        replace_lines(&self.owners_file(shard), all)
    }

    /// The parts of the latest job with this id that this process may read: none, if it is another user's.
    pub fn parts_of(&self, job: &str) -> Result<Vec<JobPart>> {
        let owners: Vec<(String, Option<u32>)> = match self.is_operator() {
            true => lines(&self.owners_file(shard_of(job)), Some(job))?,
            false => vec![(job.into(), Some(geteuid().as_raw()))],
        };
        let of_owner = |(_, uid)| {
            let packs = Packs::of(self, uid);
            packs.parts(&Vec::from_iter(&packs.entries(shard_of(job), Some(job))?))
        };
        let found = owners.into_iter().map(of_owner).collect::<Result<Vec<_>>>()?;
        Ok(found
            .into_iter()
            .max_by_key(|parts| parts.iter().map(|part| part.start).max())
            .unwrap_or_default())
    }
}
