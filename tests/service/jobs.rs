//! An operator and the owners of two jobs, each with an account of this machine.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use hwtally_model::{Labels, Sequence, WindowId, WindowState};
use hwtally_protocol::{End, Start};
use hwtally_testkit::{Run, need, tier, wait_until};
use nix::unistd::User;
use serde_json::{Value, json};

use crate::daemon::{Daemon, Folder, GROUP};

/// Accounts that every Linux has. The operator has the daemon's group as a supplementary one.
const OPERATOR: &str = "nobody";
const ALICE: &str = "daemon";
const BOB: &str = "bin";
const CONFIG: &str = "simulate = 'skylake-sp'\nevents = ['INST_RETIRED.ANY', 'UNC_M_CAS_COUNT.RD', 'PKG_ENERGY']\n\
    interval = '100ms'\nmay_pause = ['daemon']\n";
/// On the simulated node, these are all of socket 0, and a part of socket 1.
const ALICES_CPUS: &str = "0-23,48-71";
const BOBS_CPUS: &str = "24-27";
/// Passes lines between its standard streams and the socket.
const RELAY: &str = "
import socket, sys, threading
link = socket.socket(socket.AF_UNIX); link.connect(sys.argv[1])
threading.Thread(target=lambda: [link.sendall(line) for line in sys.stdin.buffer], daemon=True).start()
for line in link.makefile(): print(line, end='', flush=True)";
const PYTHON: &str = "/usr/bin/python3";

struct Node {
    _daemon: Daemon,
    folder: Folder,
}

impl Node {
    fn start() -> Option<Node> {
        Node::with(CONFIG)
    }

    fn with(config: &str) -> Option<Node> {
        tier::root().and(tier::program("setpriv"))?;
        tier::or_skip(Path::new(PYTHON).exists().then_some(()), PYTHON)?;
        let folder = Folder::with(&format!("group = '{GROUP}'\n{config}"));
        // This copies the program to where every user can reach it.
        folder.hwtally_as(0, 0, &[]);
        Some(Node { _daemon: folder.start(), folder })
    }

    fn start_job(&self, id: &str, owner: &str, cpus: &str) -> WindowId {
        let labels =
            [("job", id), ("user", owner), ("cpus", cpus)].map(|(key, text)| (key.into(), text.into()));
        self.folder
            .client()
            .start(Start { labels: labels.into(), ..Start::named(format!("job-{id}")) })
            .unwrap()
            .id
    }

    fn command(&self, user: &str, program: impl AsRef<Path>) -> Command {
        let account = User::from_name(user).unwrap().unwrap();
        let mut command = Command::new("setpriv");
        command.args([format!("--reuid={}", account.uid), format!("--regid={}", account.gid)]);
        command.arg(if user == OPERATOR { format!("--groups={GROUP}") } else { "--clear-groups".into() });
        command.arg(program.as_ref()).env("HWTALLY_SOCKET", self.folder.path("socket")).current_dir("/");
        command
    }

    fn hwtally(&self, user: &str, arguments: &[&str]) -> Command {
        let mut command = self.command(user, self.folder.path("hwtally"));
        command.args(arguments);
        command
    }

    fn connect(&self, user: &str) -> Relay {
        let mut relay = self.command(user, PYTHON);
        relay
            .args(["-c", RELAY])
            .arg(self.folder.path("socket"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = relay.spawn().unwrap();
        Relay { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

/// A connection of another user.
struct Relay {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Relay {
    fn ask(&mut self, request: Value) -> Value {
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
        self.reply()
    }

    fn reply(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn slice(&mut self, from: Option<&Value>) -> Vec<Value> {
        let mut parts = vec![self.ask(json!({"op": "slice", "from": from}))["part"].take()];
        while parts.last().unwrap().is_object() {
            parts.push(self.reply()["part"].take());
        }
        assert_eq!(parts.pop().unwrap(), "end");
        parts
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn samples(slice: &[Value]) -> impl Iterator<Item = &Value> {
    slice.iter().filter_map(|part| part.get("sample"))
}

fn tsc(sample: &Value) -> u64 {
    sample["tsc"].as_str().unwrap().parse().unwrap()
}

#[test]
fn no_request_tells_a_job_of_another_or_lets_it_pose_as_one() {
    let node = need!(Node::start());
    node.hwtally(OPERATOR, &["mark", "start", "secret-operator", "--label", "secret=1"]).succeeds();
    let jobs = [node.start_job("1001", ALICE, ALICES_CPUS), node.start_job("2002", BOB, BOBS_CPUS)];
    let mut users = [ALICE, BOB].map(|user| node.connect(user));
    let start = |(relay, user): (&mut Relay, &str)| {
        relay.ask(json!({"op": "start", "name": format!("secret-{user}"), "labels": {"note": format!("secret-{user}")}}))
    };
    let windows: Vec<_> = users.iter_mut().zip([ALICE, BOB]).map(start).map(|it| it["id"].clone()).collect();

    for (own, other, other_name, other_job) in [(0, 1, BOB, "2002"), (1, 0, ALICE, "1001")] {
        let relay = &mut users[own];
        let mut code = |request| relay.ask(request)["code"].clone();
        for id in [json!(1), json!(jobs[own]), json!(jobs[other]), windows[other].clone(), json!(999)] {
            assert_eq!(code(json!({"op": "end", "id": id})), "no_such_window");
            assert_eq!(code(json!({"op": "slice", "from": id})), "failed");
        }
        for name in [format!("job-{other_job}"), format!("secret-{other_name}"), "secret-operator".into()] {
            assert_eq!(code(json!({"op": "end", "name": name})), "no_such_window");
        }
        for key in ["job", "user", "uid", "cpus", "cgroup", "job_window"] {
            assert_eq!(code(json!({"op": "start", "name": "a", "labels": {key: "0-95"}})), "not_permitted");
            assert_eq!(
                code(json!({"op": "end", "id": windows[own], "labels": {key: "0-95"}})),
                "not_permitted"
            );
        }
        for request in [
            json!({"op": "start", "name": format!("job-{other_job}")}),
            json!({"op": "start", "name": "JOB-999"}),
            json!({"op": "start", "name": "a", "cgroup": "/sys/fs/cgroup"}),
            json!({"op": "reload"}),
        ] {
            assert_eq!(code(request), "not_permitted");
        }
        let status = relay.ask(json!({"op": "status"}));
        assert_eq!((&status["open_windows"], &status["job"]), (&json!(2), &json!(["1001", "2002"][own])));
        let told = format!("{status}{}", json!(relay.slice(None)));
        assert!(told.contains(&format!("secret-{}", [ALICE, BOB][own])));
        for secret in [&format!("secret-{other_name}"), "secret-operator", &format!("job-{other_job}")] {
            assert!(!told.contains(secret), "{secret}");
        }
    }
    assert_eq!(users[1].ask(json!({"op": "pause"}))["code"], "not_permitted");

    let listed = node.hwtally(OPERATOR, &["windows"]).arg(node.folder.output()).succeeds().stdout;
    assert!(["job-1001", "job-2002", "secret-daemon", "secret-bin"].iter().all(|name| listed.contains(name)));
}

#[test]
fn a_name_never_means_the_window_of_a_user_who_took_it_up() {
    let node = need!(Node::start());
    let mark = |user, name: &str| {
        node.hwtally(user, &["mark", "start", name]).succeeds();
        node.hwtally(user, &["mark", "end", name, "--json"]).succeeds().json()["id"].clone()
    };
    let read = |words: &[&str]| {
        let mut command = node.hwtally(OPERATOR, words);
        command.arg("--json").arg(node.folder.output());
        command
    };
    let meant = |name| read(&["report", "--window", name]).succeeds().json()["window"]["id"].clone();
    let job = node.start_job("1", ALICE, ALICES_CPUS);
    node.start_job("2", BOB, BOBS_CPUS);

    let operators = [(); 3].map(|()| mark(OPERATOR, "solve"));
    let bobs = mark(BOB, "solve");
    assert_eq!(meant("solve"), operators[2]);
    assert_eq!(read(&["ensemble", "--window", "solve"]).succeeds().json()["runs"], 3);

    // The name of a script may begin like that of a job.
    let [alices, _] = [ALICE, BOB].map(|user| mark(user, "job-setup.sh"));
    let refusal = read(&["report", "--window", "job-setup.sh"]).exits(1).stderr;
    assert!(refusal.contains(&format!("their latest are {alices}, ")), "{refusal}");
    assert!(read(&["ensemble", "--window", "job-setup.sh"]).exits(1).stderr.contains("--label user="));
    let picked = read(&["ensemble", "--window", "job-setup.sh", "--label", "user=bin"]).succeeds().json();
    assert_eq!(picked["runs"], 1);

    mark(OPERATOR, "job-1");
    let named = node.folder.recording().windows_named("job-1").unwrap();
    assert_eq!(named.iter().map(|window| window.id).collect::<Vec<_>>(), [job]);
    assert_eq!(meant("job-1"), json!(job));
    let number = bobs.to_string();
    let numbered = Start { labels: [("job".into(), number.clone())].into(), ..Start::named(&number) };
    let numbered = node.folder.client().start(numbered).unwrap().id;
    assert_eq!(meant(&number), json!(numbered));
}

#[test]
fn a_job_reads_itself_beside_the_files_of_another_host() {
    let node = need!(Node::start());
    node.start_job("1", BOB, BOBS_CPUS);
    let other = Folder::with(&CONFIG.replace("skylake-sp", "ice-lake-sp"));
    other.start().stop();
    for file in
        fs::read_dir(other.output()).unwrap().map(Result::unwrap).filter(|it| it.file_name() != ".lock")
    {
        fs::copy(file.path(), node.folder.output().join(file.file_name())).unwrap();
    }
    let report = node.hwtally(BOB, &["report", "--json", "--window", "job-1"]).succeeds().json();
    assert_eq!(report["window"]["labels"]["user"], BOB);
}

#[test]
fn no_file_of_the_daemon_is_open_to_a_jobs_owner() {
    let node = need!(Node::start());
    node.start_job("1", ALICE, ALICES_CPUS);
    let recorded = fs::read_dir(node.folder.output()).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<PathBuf> =
        recorded.chain([node.folder.output(), node.folder.path("socket.lock")]).collect();
    for file in files {
        let may = |user, right| node.command(user, "test").arg(right).arg(&file).finish().code == Some(0);
        assert!(!may(ALICE, "-r") && !may(ALICE, "-w") && !may(OPERATOR, "-w"), "{file:?}");
        assert!(may(OPERATOR, "-r") || file.to_string_lossy().ends_with("lock"), "{file:?}");
    }
}

#[test]
fn a_slice_has_the_jobs_own_places_and_times_and_no_others() {
    let node = need!(Node::start());
    node.folder.await_samples(2);
    let job = node.start_job("1", BOB, BOBS_CPUS);
    node.start_job("2", ALICE, ALICES_CPUS);
    node.folder.await_samples(2);
    // A mark is answered once the samples before it can be read.
    let mut bob = node.connect(BOB);
    bob.ask(json!({"op": "start", "name": "now"}));
    let slice = bob.slice(None);
    let series = slice[0]["header"]["series"].as_array().unwrap();
    let is_counted = |at: usize| samples(&slice).any(|sample| sample["values"][at] != 0);
    let counted: Vec<_> =
        (0..series.len()).filter(|&at| is_counted(at)).map(|at| &series[at]["place"]).collect();
    assert!(counted.iter().all(|place| place["kind"] == "cpu"), "{counted:?}");
    assert_eq!(
        counted.iter().map(|place| place["index"].as_u64().unwrap()).collect::<Vec<_>>(),
        [24, 25, 26, 27]
    );
    let first = samples(&slice).next().unwrap();
    assert_eq!(tsc(first), node.folder.window(job.0).start.tsc.0);
    assert!(first["values"].as_array().unwrap().iter().all(|total| total == 0), "earlier totals show");
}

#[test]
fn a_job_does_not_see_when_another_marks_and_loses_no_count_by_that() {
    let node = need!(Node::start());
    node.start_job("1", ALICE, ALICES_CPUS);
    node.start_job("2", BOB, BOBS_CPUS);
    let [mut alice, mut bob] = [ALICE, BOB].map(|user| node.connect(user));
    bob.ask(json!({"op": "start", "name": "mine", "labels": {"nodes": "4"}}));
    let marks = ["start", "end", "start"].map(|op| alice.ask(json!({"op": op, "name": "step"})));
    bob.ask(json!({"op": "end", "name": "mine"}));
    let times = |relay: &mut Relay| samples(&relay.slice(None)).map(tsc).collect::<Vec<_>>();
    let (alices, bobs) = (times(&mut alice), times(&mut bob));
    assert!(marks.iter().map(tsc).all(|mark| alices.contains(&mark) && !bobs.contains(&mark)), "{marks:?}");

    let count = |user| {
        let arguments = ["report", "--json", "--window", "mine", "--by", "instance"];
        let report = node.hwtally(user, &arguments).succeeds().json();
        let is_wanted = |row: &&Value| row["event"] == "INST_RETIRED.ANY" && row["index"] == 24;
        let row = report["counters"].as_array().unwrap().iter().find(is_wanted).unwrap().clone();
        (row["count"].as_u64().unwrap(), row["quality"] == "partial")
    };
    assert_eq!(count(BOB), (count(OPERATOR).0, false));
}

#[test]
fn a_run_inside_a_job_gives_what_an_operator_sees_of_its_places() {
    let node = need!(Node::start());
    node.start_job("1", ALICE, ALICES_CPUS);
    node.start_job("2", BOB, BOBS_CPUS);
    let report =
        node.hwtally(ALICE, &["run", "--json", "--name", "mine", "--", "sleep", "0.2"]).succeeds().stderr;
    let own: Value = serde_json::from_str(&report).unwrap();
    let arguments = ["report", "--json", "--window", "mine"];
    let whole = node.hwtally(OPERATOR, &arguments).arg(node.folder.output()).succeeds().json();
    let row = |report: &Value, event: &str| {
        let rows = report["counters"].as_array().unwrap();
        rows.iter().find(|row| row["event"] == event && row["socket"] == 0).unwrap().clone()
    };
    for event in ["INST_RETIRED.ANY", "UNC_M_CAS_COUNT.RD"] {
        let [own, whole] = [&own, &whole].map(|report| row(report, event));
        assert!(own["count"].as_u64() > Some(0), "{own}");
        assert_eq!([&own["count"], &own["quality"]], [&whole["count"], &whole["quality"]]);
    }
    let energy = row(&own, "PKG_ENERGY");
    assert!(energy["quality"] == "estimated" && energy["value"].as_f64() > Some(0.0), "{energy}");
    assert!(own["counters"].as_array().unwrap().iter().all(|row| row["socket"] == 0), "{own}");
    assert_eq!([&whole["window"]["labels"]["job"], &whole["window"]["labels"]["user"]], ["1", ALICE]);
}

#[test]
fn a_run_that_outlasts_its_raw_samples_keeps_its_exact_counts() {
    let node = need!(Node::with(&format!("{}recording.keep_size = '1MiB'", CONFIG.replace("100ms", "2ms"))));
    node.start_job("1", BOB, BOBS_CPUS);
    let mut run = node.hwtally(BOB, &["run", "--json", "--", "cat"]);
    let run = run.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the run has begun", || node.folder.status().open_windows == 2);
    let first = node.folder.status().samples;
    wait_until("some of its samples are thinned", || {
        let recording = node.folder.recording();
        let mut samples = recording.samples(Sequence(first + 10)..);
        samples.advance().unwrap().is_some() && samples.thinned() > 0
    });
    let own: Value = serde_json::from_slice(&run.wait_with_output().unwrap().stderr).unwrap();
    let arguments = ["report", "--json", "--window", "cat", "--by", "instance"];
    let whole = node.folder.hwtally(&arguments).arg(node.folder.output()).succeeds().json();
    let is_bobs =
        |row: &&Value| row["event"] == "INST_RETIRED.ANY" && (24..=27).any(|cpu| row["index"] == cpu);
    let truth: u64 = whole["counters"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_bobs)
        .map(|row| row["count"].as_u64().unwrap())
        .sum();
    let seen =
        own["counters"].as_array().unwrap().iter().find(|row| row["event"] == "INST_RETIRED.ANY").unwrap();
    assert!(seen["count"] == truth && seen["quality"] != "partial", "{seen} against {truth}");
}

#[test]
fn energy_comes_in_the_same_steps_of_a_second_however_a_job_marks() {
    let node = need!(Node::start());
    node.start_job("1", ALICE, ALICES_CPUS);
    let mut alice = node.connect(ALICE);
    let probe = |_| {
        node.folder.await_samples(3);
        alice.ask(json!({"op": "start", "name": "probe"}));
        alice.ask(json!({"op": "end", "name": "probe"}))["id"].clone()
    };
    let probes: Vec<_> = (0..8).map(probe).collect();
    let (mut changes, mut hz) = (Vec::new(), 0.0);
    for from in probes.iter().map(Some).chain([None]) {
        let slice = alice.slice(from);
        let header = &slice[0]["header"];
        let meter =
            header["series"].as_array().unwrap().iter().position(|it| it["label"] == "PKG_ENERGY").unwrap();
        let samples: Vec<_> = samples(&slice).collect();
        let moved = samples.windows(2).filter(|pair| pair[0]["values"][meter] != pair[1]["values"][meter]);
        changes.extend(moved.map(|pair| tsc(pair[1])).chain([tsc(samples[0])]));
        hz = header["tsc_hz"].as_f64().unwrap();
    }
    changes.sort();
    changes.dedup();
    assert!(
        changes.len() > 2 && changes.windows(2).all(|pair| (pair[1] - pair[0]) as f64 >= hz),
        "{changes:?}"
    );
}

#[test]
fn a_jobs_windows_pauses_and_rights_end_with_it() {
    let node = need!(Node::start());
    let job = node.start_job("1", ALICE, ALICES_CPUS);
    assert!(node.hwtally(BOB, &["status"]).exits(1).stderr.contains("no running job"));
    let mut alice = node.connect(ALICE);
    let leaked = WindowId(alice.ask(json!({"op": "start", "name": "leaked"}))["id"].as_u64().unwrap());
    assert_eq!(alice.ask(json!({"op": "pause"}))["paused"], true);

    let end = node.folder.client().end(End::of(job)).unwrap();
    let window = node.folder.window(leaked.0);
    assert_eq!((window.state, window.end.unwrap().tsc), (WindowState::Expired, end.tsc));
    wait_until("counting resumes", || !node.folder.status().paused);
    for request in [json!({"op": "status"}), json!({"op": "slice"}), json!({"op": "start", "name": "a"})] {
        assert_eq!(alice.ask(request)["code"], "not_permitted");
    }
    assert!(node.hwtally(ALICE, &["status"]).exits(1).stderr.contains("Permission denied"));
}

#[test]
fn a_job_with_a_cgroup_admits_only_its_processes_and_ends_with_it() {
    let node = need!(Node::start());
    let cgroup = need!(hwtally_testkit::Cgroup::create());
    let labels = Labels::from([("user".into(), ALICE.into())]);
    let start = Start { labels, cgroup: Some(cgroup.0.clone()), ..Start::named("job-1") };
    let job = node.folder.client().start(start).unwrap().id;
    node.hwtally(ALICE, &["status"]).exits(1);

    let status = node.hwtally(ALICE, &["status", "--json"]);
    let mut inside = cgroup.enter();
    inside
        .arg(status.get_program())
        .args(status.get_args())
        .env("HWTALLY_SOCKET", node.folder.path("socket"));
    assert_eq!(inside.succeeds().json()["job"], "job-1");
    drop(cgroup);
    wait_until("the job expires", || node.folder.window(job.0).state == WindowState::Expired);
}
