//! The diagnosis, for people.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use hwtally_model::{Backend, printable};

use super::{
    diagnosis::Diagnosis,
    gpus::GpuReport,
    holders::{HeldCounters, HeldRegister},
    self_test::{Trial, Verdict},
    units::{ProgrammedBy, UnitReport},
};

const WIDTH: usize = 100;

pub fn write(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let Diagnosis { host, cpu, sockets, numa_nodes, cpus, core_kinds, .. } = diagnosis;
    let label = if diagnosis.simulated { " (simulated)" } else { "" };
    writeln!(
        out,
        "{}{label}: {}, {}, {}, {}",
        printable(host),
        printable(&cpu.brand),
        counted(*sockets, "socket"),
        counted(*numa_nodes.max(&1), "NUMA node"),
        counted(*cpus, "CPU")
    )?;
    if core_kinds.len() > 1 {
        core_kinds.iter().try_for_each(|kind| writeln!(out, "  CPUs {}: {}", kind.cpus, kind.name))?;
    }
    if let Some(status) = &diagnosis.daemon {
        let doing = if status.paused { "is paused" } else { "is recording" };
        writeln!(out, "hwtallyd (pid {}) {doing}; see `hwtally status`", status.pid)?;
    }
    writeln!(out, "\nAccess")?;
    for check in &diagnosis.access {
        item(
            out,
            &format!("  {:<4}{:<14}", if check.works { "ok" } else { "NO" }, check.name),
            &check.detail,
        )?;
    }
    write_units(out, &diagnosis.units)?;
    let works = |name| diagnosis.access.iter().any(|check| check.name == name && check.works);
    if diagnosis.is_live && !works("perf_node") {
        writeln!(out, "  Without perf_node, `hwtally run` still counts what it can of its own command.")?;
    }
    write_gpus(out, &diagnosis.gpus)?;
    write_holders(out, diagnosis)?;
    write_cost(out, diagnosis)?;
    if !diagnosis.notes.is_empty() {
        writeln!(out, "\nNotes")?;
        diagnosis.notes.iter().try_for_each(|note| item(out, "  - ", note))?;
    }
    match &diagnosis.self_test {
        Some(trials) => write_trials(out, trials),
        None => writeln!(out, "\nTo check the counts against kernels of known work, add --self-test."),
    }
}

/// In the form that `/dev/cpu/msr_allowlist` takes.
pub fn write_allowlist(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    writeln!(out, "# MSR      Write mask")?;
    diagnosis.allowlist.iter().try_for_each(|allowed| writeln!(out, "{} {}", allowed.msr, allowed.write_mask))
}

/// Each reason is given once, below the table.
fn write_units(out: &mut impl Write, units: &[UnitReport]) -> io::Result<()> {
    writeln!(
        out,
        "\nUnits\n  {:<10}{:<8}{:<14}{:<14}{:<16}{:<24}recorded by",
        "unit", "events", "direct", "perf", "files", "programmed by"
    )?;
    let mut reasons = Vec::<(&str, Vec<&str>)>::new();
    for unit in units {
        let mut cells = BTreeMap::new();
        for source in &unit.sources {
            let mut cell = match (source.counts.len(), source.refusals.is_empty()) {
                (0, _) => "NO".to_owned(),
                (all, true) if all == unit.events => "ok".to_owned(),
                (some, _) => format!("{some} of {}", unit.events),
            };
            for (reason, events) in &source.refusals {
                let named = events.iter().map(String::as_str).filter(|_| events.len() < unit.events);
                cell += &cite(&mut reasons, reason, named);
            }
            cells.insert(source.backend, cell);
        }
        let [direct, perf, files] = [Backend::Direct, Backend::Perf, Backend::Files]
            .map(|backend| cells.remove(&backend).unwrap_or("-".into()));
        let mut by: Vec<_> =
            unit.backends.iter().map(|backend| format!("{backend:?}").to_lowercase()).collect();
        by.extend((!unit.missing.is_empty()).then(|| format!("{} not at all", unit.missing.len())));
        let by = if unit.backends.is_empty() { "nothing".to_owned() } else { by.join(", ") };
        let programmer = match (unit.programmed_by, &unit.why_not_audited) {
            (None, _) => "-".to_owned(),
            (Some(ProgrammedBy::Hwtally), _) => "hwtally".to_owned(),
            (_, Some(reason)) => format!("kernel, no audit{}", cite(&mut reasons, reason, [].into_iter())),
            (_, None) => if unit.audited { "kernel, audited" } else { "kernel" }.to_owned(),
        };
        writeln!(
            out,
            "  {:<10}{:<8}{direct:<13} {perf:<13} {files:<15} {programmer:<23} {by}",
            unit.unit, unit.events
        )?;
    }
    for (at, (reason, events)) in reasons.into_iter().enumerate() {
        let text =
            if events.is_empty() { reason.to_owned() } else { format!("{}: {reason}", events.join(", ")) };
        item(out, &format!("  [{}] ", at + 1), &text)?;
    }
    Ok(())
}

/// Adds `events` to those that `reason` stops, and returns the mark that refers to it.
fn cite<'a>(
    reasons: &mut Vec<(&'a str, Vec<&'a str>)>,
    reason: &'a str,
    events: impl Iterator<Item = &'a str>,
) -> String {
    let at = reasons.iter().position(|(known, _)| *known == reason).unwrap_or(reasons.len());
    reasons.resize(reasons.len().max(at + 1), (reason, Vec::new()));
    reasons[at].1.extend(events);
    format!(" [{}]", at + 1)
}

fn write_gpus(out: &mut impl Write, gpus: &[GpuReport]) -> io::Result<()> {
    if !gpus.is_empty() {
        writeln!(out, "\nGPUs")?;
    }
    for GpuReport { name, index, model, lacks, problems, .. } in gpus {
        let mut parts = vec![if model.is_empty() { name.clone() } else { format!("{model}, {name}") }];
        parts.extend((index.is_some() && !lacks.is_empty()).then(|| format!("lacks {}", lacks.join(", "))));
        parts.extend(problems.iter().cloned());
        let label = index.map_or("NO".to_owned(), |index| index.to_string());
        item(out, &format!("  {label:<4}"), &parts.join("; "))?;
    }
    Ok(())
}

fn write_holders(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    writeln!(out, "\nCounters in use")?;
    for HeldCounters { holder, contents, registers } in &diagnosis.holders {
        let Some((HeldRegister { instance, name }, rest)) = registers.split_first() else { continue };
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        item(out, "  - ", &format!("{holder}: {name} = {contents} on {instance}{more}"))?;
    }
    let sources = diagnosis.units.iter().flat_map(|unit| &unit.sources);
    let is_blind =
        sources.filter(|source| source.backend == Backend::Direct).all(|source| source.counts.is_empty());
    match (diagnosis.holders.is_empty(), is_blind) {
        (true, true) => writeln!(out, "  cannot tell, since the direct back end reads no register here"),
        (true, false) => writeln!(out, "  none in the units that the direct back end would program"),
        (false, _) if diagnosis.daemon.as_ref().is_some_and(|status| !status.paused) => {
            writeln!(out, "  hwtallyd's own are among them; `hwtally pause -- hwtally doctor` shows the rest")
        }
        (false, _) => {
            writeln!(out, "  where hwtally programs a unit itself it leaves these alone; --force takes them")
        }
    }
}

fn write_cost(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let cost = &diagnosis.cost;
    let time = |seconds: f64| format!("{:.1?}", Duration::from_secs_f64(seconds));
    writeln!(
        out,
        "\nCost of a sample{}",
        if diagnosis.simulated { " (of the simulation, not of hardware)" } else { "" }
    )?;
    if cost.direct_series > 0 {
        let calls = if cost.batched { " in one system call" } else { "" };
        let reads = counted(cost.msr_reads, "MSR read");
        writeln!(
            out,
            "  direct: {} series in {}, with up to {reads}{calls}",
            cost.direct_series,
            time(cost.direct_seconds)
        )?;
    }
    let others =
        if cost.without_perf { "files (perf is not timed while others count)" } else { "perf and files" };
    writeln!(out, "  {others}: {} series in {}", cost.other_series, time(cost.other_seconds))?;
    let share = 100.0 * (cost.direct_seconds + cost.other_seconds) / cost.interval_seconds;
    writeln!(
        out,
        "  every {:?}, those reads take {share:.4}% of one CPU",
        Duration::from_secs_f64(cost.interval_seconds)
    )?;
    if !diagnosis.allowlist.is_empty() {
        writeln!(
            out,
            "\nWith msr-safe, these events need {}; --allowlist prints them.",
            counted(diagnosis.allowlist.len(), "MSR")
        )?;
    }
    Ok(())
}

fn write_trials(out: &mut impl Write, trials: &[Trial]) -> io::Result<()> {
    writeln!(out, "\nSelf-test")?;
    for trial in trials {
        let verdict = match trial.verdict {
            Verdict::Pass => "pass",
            Verdict::Fail => "FAIL",
            Verdict::CannotCheck => "cannot check",
        };
        let figures = trial.measured.zip(trial.expected).map(|(measured, expected)| {
            format!("counted {measured:.0} of {expected:.0} ({:+.2}%)", 100.0 * (measured / expected - 1.0))
        });
        let simulated = trial.simulated.then(|| "simulated".to_owned());
        let parts: Vec<_> = [figures, simulated, trial.detail.clone()].into_iter().flatten().collect();
        item(out, &format!("  {verdict:<14}{:<20}", trial.name), &parts.join("; "))?;
    }
    Ok(())
}

fn counted(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// Wraps `text` under itself. A command in backticks stays on one line, so that it can be copied.
fn item(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let (text, mut line, mut in_command) = (printable(text), label.to_owned(), false);
    let words = text.split(|letter| {
        in_command ^= letter == '`';
        letter == ' ' && !in_command
    });
    for word in words {
        if line.len() > label.len() && line.len() + word.len() > WIDTH {
            writeln!(out, "{}", line.trim_end())?;
            line = " ".repeat(label.len());
        }
        line += word;
        line.push(' ');
    }
    writeln!(out, "{}", line.trim_end())
}
