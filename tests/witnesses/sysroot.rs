//! A simulated node, mounted over FUSE.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use fuser::*;
use hwtally_hw::{Access, Machine};
use hwtally_sim::Node;
use hwtally_testkit::tier;
use tempfile::TempDir;

use crate::msr_safe;

/// The tree does not change while it is mounted.
const FOREVER: Duration = Duration::from_secs(3600);

/// Is told of each read: the file's path and the offset.
type Observer = Box<dyn Fn(&str, u64) + Send + Sync>;

/// Unmounted on drop.
pub struct Sysroot {
    _session: BackgroundSession,
    pub root: PathBuf,
    /// Has room for the test's own files.
    pub scratch: TempDir,
}

impl Sysroot {
    /// `None` if the test must be skipped.
    pub fn mount(node: &Arc<Node>, on_read: impl Fn(&str, u64) + Send + Sync + 'static) -> Option<Sysroot> {
        tier::root()?;
        tier::or_skip(Path::new("/dev/fuse").exists().then_some(()), "/dev/fuse")?;
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().join("node");
        std::fs::create_dir(&root).unwrap();
        let mut tree =
            Tree { node: Arc::clone(node), entries: vec![Entry::default()], on_read: Box::new(on_read) };
        tree.add_all_under("");
        // PCM reads config space through procfs.
        for name in node.list("sys/bus/pci/devices").unwrap_or_default() {
            let (bus, function) = name.trim_start_matches("0000:").rsplit_once(':').unwrap();
            tree.add(&format!("proc/bus/pci/{bus}/{function}"), format!("sys/bus/pci/devices/{name}/config"));
        }
        Some(Sysroot { _session: spawn_mount(tree, &root, &Config::default()).unwrap(), root, scratch })
    }
}

#[derive(Default)]
struct Entry {
    /// A file's path on the node. Empty for a folder.
    source: String,
    children: BTreeMap<String, usize>,
}

/// An inode's number is one more than its position in `entries`.
struct Tree {
    node: Arc<Node>,
    entries: Vec<Entry>,
    on_read: Observer,
}

impl Tree {
    fn add_all_under(&mut self, path: &str) {
        match self.node.list(path) {
            Ok(names) => {
                names.iter().for_each(|name| self.add_all_under(format!("{path}/{name}").trim_matches('/')))
            }
            Err(_) => self.add(path, path.to_owned()),
        }
    }

    fn add(&mut self, path: &str, source: String) {
        let file = path.split('/').fold(0, |parent, name| {
            let next = self.entries.len();
            let child = *self.entries[parent].children.entry(name.to_owned()).or_insert(next);
            self.entries.resize_with(next.max(child + 1), Entry::default);
            child
        });
        self.entries[file].source = source;
    }

    fn entry(&self, inode: INodeNo) -> &Entry {
        &self.entries[inode.0 as usize - 1]
    }

    fn attributes(&self, ino: INodeNo) -> FileAttr {
        let is_folder = ino.0 == 0 || self.entry(ino).source.is_empty();
        FileAttr {
            ino,
            size: 0,
            blocks: 0,
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind: if is_folder { FileType::Directory } else { FileType::RegularFile },
            perm: 0o755,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            flags: 0,
            blksize: 4096,
        }
    }

    /// Here a read of `dev/mem` is one load, and a write is stores of 32 bits.
    fn read_from(&self, path: &str, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        (self.on_read)(path, offset);
        if path == "dev/mem" {
            let memory = self.node.map(offset, size, Access::Read)?;
            let value = if size == 8 { memory.load64(0) } else { memory.load32(0).map(u64::from) };
            return Ok(value.unwrap().to_le_bytes()[..size].to_vec());
        }
        let mut bytes = vec![0; size];
        let length = self.node.open(path, Access::Read)?.read_at(&mut bytes, offset)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    fn write_to(&self, path: &str, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        if path != "dev/mem" {
            return self.node.open(path, Access::ReadWrite)?.write_at(bytes, offset);
        }
        let memory = self.node.map(offset, bytes.len(), Access::ReadWrite)?;
        for (at, dword) in bytes.as_chunks().0.iter().enumerate() {
            memory.store32(4 * at, u32::from_le_bytes(*dword)).unwrap();
        }
        Ok(bytes.len())
    }
}

impl Filesystem for Tree {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        // Inode 0 lets the kernel remember that there is no such name.
        let child = self.entry(parent).children.get(name.to_str().unwrap());
        reply.entry(&FOREVER, &self.attributes(INodeNo(child.map_or(0, |at| *at as u64 + 1))), Generation(0));
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&FOREVER, &self.attributes(inode));
    }

    fn readdir(&self, _: &Request, inode: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        for (next, (name, at)) in (1..).zip(&self.entry(inode).children).skip(offset as usize) {
            let child = self.attributes(INodeNo(*at as u64 + 1));
            if reply.add(child.ino, next, child.kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn open(&self, _: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let access = if flags.acc_mode() == OpenAccMode::O_RDONLY { Access::Read } else { Access::ReadWrite };
        match self.node.open(&self.entry(inode).source, access) {
            Ok(_) => reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO),
            Err(error) => reply.error(error.into()),
        }
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.read_from(&self.entry(inode).source, offset, size as usize) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(error.into()),
        }
    }

    fn write(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        match self.write_to(&self.entry(inode).source, offset, bytes) {
            Ok(length) => reply.written(length as u32),
            Err(error) => reply.error(error.into()),
        }
    }

    fn ioctl(
        &self,
        request: &Request,
        inode: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        number: u32,
        argument: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        let device = self.node.open(&self.entry(inode).source, Access::Read);
        match device.and_then(|device| msr_safe::serve_batch(&*device, request.pid(), number, argument)) {
            Ok(()) => reply.ioctl(0, argument),
            Err(error) => reply.error(error.into()),
        }
    }
}
