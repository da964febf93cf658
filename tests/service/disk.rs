//! Full and hung disks (field fault 26).

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    process::Command,
};

use hwtally_model::{DelayCause, Gap, GapCause, Quality, WindowId, WindowState};
use hwtally_protocol::{Code, End, Request, Start};
use hwtally_store::{Intervals, Verification};
use hwtally_testkit::{Run, need, tier, wait_until};

use crate::daemon::{Folder, QUIET, refusal};

const BUSY: &str = "simulate = 'skylake-sp'\nprofile = 'ppc'\ninterval = '1ms'\n";

/// A file system at the folder's `disk`.
struct Mount(PathBuf);

impl Mount {
    fn new(folder: &Folder, arguments: &[&str]) -> Mount {
        fs::create_dir(folder.path("disk")).unwrap();
        Command::new("mount").args(arguments).arg(folder.path("disk")).succeeds();
        Mount(folder.path("disk"))
    }

    fn ext4(folder: &Folder) -> Mount {
        let image = folder.path("image");
        File::create(&image).unwrap().set_len(256 << 20).unwrap();
        Command::new("mkfs.ext4").arg("-q").arg(&image).succeeds();
        Mount::new(folder, &["-o", "loop", image.to_str().unwrap()])
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// While it lives, every write to the file system hangs.
struct Frozen<'a>(&'a Mount);

impl<'a> Frozen<'a> {
    fn new(mount: &'a Mount) -> Self {
        Command::new("fsfreeze").arg("--freeze").arg(&mount.0).succeeds();
        Frozen(mount)
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = Command::new("fsfreeze").arg("--unfreeze").arg(&self.0.0).status();
    }
}

/// The job's window is closed and partial, and gaps account for every sample that is missing.
fn assert_loss_is_owned_up_to(folder: &Folder, job: u64, unwritten: u64, cause: &str) {
    let gaps = folder.gaps(GapCause::NotWritten);
    assert!(gaps.iter().any(|gap| gap.detail.contains(cause)), "{gaps:?}");
    let recording = folder.recording();
    let mut intervals = Intervals::new(&recording, ..);
    while let Some(interval) = intervals.advance().unwrap() {
        let is_its_gap = |gap: &Gap| (gap.from_tsc, gap.to_tsc) == (interval.before.tsc, interval.after.tsc);
        assert!(interval.hole.is_none() || gaps.iter().any(is_its_gap), "{gaps:?}");
    }
    assert!(Verification::of_recording(&folder.recording()).unwrap().missing_samples >= unwritten);
    let report = folder.report(job);
    assert_eq!(report.window.state, WindowState::Closed);
    assert!(report.counters.iter().all(|counter| counter.figure.quality != Quality::Ok));
}

#[test]
fn a_full_disk_is_a_gap_and_writing_resumes() {
    need!(tier::root());
    let folder = Folder::with(BUSY);
    let _disk = Mount::new(&folder, &["-t", "tmpfs", "-o", "size=32m,mode=755", "tmpfs"]);
    let daemon = folder.start();
    let mut client = folder.client();
    let [job, step] = ["job", "step"].map(|name| client.start(Start::named(name)).unwrap().id);

    let mut filler = File::create(folder.path("disk/filler")).unwrap();
    // A daemon whose write fails removes its unfinished file, so the disk stays full only if filled after that.
    let is_unfinished =
        |file: io::Result<fs::DirEntry>| file.unwrap().path().extension() == Some("new".as_ref());
    let has_room_to_free = || fs::read_dir(folder.status().recording).unwrap().any(is_unfinished);
    wait_until("samples are being lost", || {
        let had_room = has_room_to_free();
        let _ = io::copy(&mut io::repeat(1), &mut filler);
        !had_room && !has_room_to_free() && folder.status().unwritten > 0
    });
    assert_eq!(refusal(client.start(Start::named("late"))), Code::NotRecorded);
    assert_eq!(refusal(client.end(End::of(step))), Code::NotRecorded);
    assert!(folder.hwtally(&["status"]).succeeds().stdout.contains("No space left"));
    folder.await_samples(20);

    filler.set_len(0).unwrap();
    wait_until("writing resumes", || folder.status().disk_error.is_none());
    client.end(End::of(job)).unwrap();
    let unwritten = folder.status().unwritten;
    daemon.stop();
    assert_eq!(folder.window(step.0).state, WindowState::Closed, "the end waited in memory");
    assert_loss_is_owned_up_to(&folder, job.0, unwritten, "No space left");
    assert!(folder.log().matches("ERROR").count() < 5, "{}", folder.log());
}

#[test]
fn samples_wait_in_memory_while_the_disk_is_full() {
    need!(tier::root());
    // At this pace the daemon keeps 64 samples, and the store's own buffer has room for a few.
    let folder = Folder::with("simulate = 'granite-rapids'\ninterval = '1h'\n");
    let _disk = Mount::new(&folder, &["-t", "tmpfs", "-o", "size=8m,mode=755", "tmpfs"]);
    let daemon = folder.start();
    let mut client = folder.client();
    let windows = [(); 50].map(|()| client.post(&Request::Start(Start::named("step"))).unwrap());
    client.settle().unwrap();
    let mut filler = File::create(folder.path("disk/filler")).unwrap();
    for () in windows {
        let _ = io::copy(&mut io::repeat(1), &mut filler);
        let _ = client.end(End::named("step"));
    }
    assert!(folder.status().disk_error.is_some());
    filler.set_len(0).unwrap();
    wait_until("writing resumes", || folder.status().disk_error.is_none());
    let status = folder.status();
    daemon.stop();
    assert_eq!(
        (status.unwritten, Verification::of_recording(&folder.recording()).unwrap().missing_samples),
        (0, 0)
    );
}

#[test]
fn a_start_that_waited_for_the_disk_is_late_even_while_its_window_is_open() {
    need!(tier::root().and(tier::program("mkfs.ext4")).and(tier::program("fsfreeze")));
    let folder = Folder::with(QUIET);
    let disk = Mount::ext4(&folder);
    let _daemon = folder.start();
    let (frozen, mut wire) = (Frozen::new(&disk), folder.wire());
    wire.send("{\"op\":\"start\",\"name\":\"a\"}\n").unwrap();
    wait_until("its sample is taken", || folder.status().samples == 2);
    std::thread::sleep(std::time::Duration::from_secs(1));
    drop(frozen);
    assert_eq!(wire.reply().unwrap()["exact"], false);
    let cause = || folder.window(WindowId(1).0).start.lateness().map(|delay| delay.cause);
    wait_until("the open window shows it", || cause() == Some(DelayCause::Disk));
    wire.ask(r#"{"op":"end","id":1}"#);
    assert_eq!(cause(), Some(DelayCause::Disk));
}

#[test]
fn a_hung_disk_stops_neither_sampling_nor_status() {
    need!(tier::root().and(tier::program("mkfs.ext4")).and(tier::program("fsfreeze")));
    let folder = Folder::with(BUSY);
    let disk = Mount::ext4(&folder);
    let daemon = folder.start();
    let job = folder.client().start(Start::named("job")).unwrap().id;

    let frozen = Frozen::new(&disk);
    wait_until("the queue overflows", || folder.status().unwritten > 20);
    wait_until("the hang is noticed", || folder.status().disk_error.is_some());
    assert_eq!(refusal(folder.client().start(Start::named("late"))), Code::NotRecorded);
    drop(frozen);

    folder.client().end(End::of(job)).unwrap();
    let unwritten = folder.status().unwritten;
    daemon.stop();
    assert_loss_is_owned_up_to(&folder, job.0, unwritten, "too slow");
}
