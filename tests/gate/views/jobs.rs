//! Windows that are jobs, in their own scopes: their own CPUs' counts, and no more than a share of the rest.

use std::collections::BTreeSet;

use hwtally_model::{CpuList, Quality};
use hwtally_query::{By, ScopeChoice, Selector};
use hwtally_store::Recording;

use super::{
    report::{Reported, read_in},
    tables,
};
use crate::{
    events::{Domain, Event},
    history::{Site, Timing},
    judge::{Judge, Subject},
    row::{GROUPINGS, Row, assert_agree, close},
    truth::{Span, Truth},
};

struct Job<'a> {
    reported: &'a Reported,
    cpus: CpuList,
}

fn overlap(a: Span, b: Span) -> bool {
    a.from.max(b.from) < a.to.min(b.to)
}

impl Job<'_> {
    /// The CPUs that add to the counts of `site` at some time in the job.
    fn users_of(&self, site: Site, truth: &Truth) -> BTreeSet<u32> {
        let package = |die| truth.spec.package_and_die(die).0;
        let cpus = (0..).zip(&truth.seats).map(|(index, seat)| Site {
            domain: Domain::Cpu,
            die: seat.socket,
            index,
        });
        let adds = |cpu: &Site| match site.domain {
            Domain::Cpu => cpu.index == site.index,
            Domain::Node => true,
            _ => package(cpu.die) == package(site.die),
        };
        cpus.filter(adds)
            .filter(|&cpu| !truth.was_offline(cpu, self.reported.span))
            .map(|cpu| cpu.index)
            .collect()
    }

    /// Whether no other job can have added to `sites`, in the time that `span_of` gives each.
    fn has_alone(&self, sites: &[Site], jobs: &[Job], truth: &Truth, span_of: impl Fn(Span) -> Span) -> bool {
        let users: BTreeSet<u32> = sites.iter().flat_map(|&site| self.users_of(site, truth)).collect();
        let mut others = jobs.iter().filter(|it| it.reported.window.id != self.reported.window.id);
        let is_busy = |other: &Job, cpu: u32| {
            let (own, theirs) = (span_of(self.reported.span), span_of(other.reported.span));
            let both = Span { from: own.from.max(theirs.from), to: own.to.min(theirs.to) };
            overlap(own, theirs) && truth.during(both).iter().any(|spell| spell.seats[cpu as usize].online)
        };
        users.is_subset(&self.cpus.0)
            && others.all(|other| other.cpus.0.intersection(&users).all(|&cpu| !is_busy(other, cpu)))
    }
}

pub fn check(recording: &Recording, windows: &[Reported], by: By, format: tables::Format, judge: &mut Judge) {
    let jobs: Vec<Job> =
        windows.iter().filter_map(|it| Some(Job { reported: it, cpus: it.window.cpus()? })).collect();
    // A job whose end was lost may seem to run on.
    let are_all_known =
        windows.len() == judge.truth.windows.len() && windows.iter().all(|it| it.timing != Timing::Late);
    let exported = tables::totals_of_own_scopes(recording, windows, by, format);
    let mut energy = 0.0;
    for job in &jobs {
        let (selector, &Reported { span, timing, .. }) =
            (Selector::WindowId(job.reported.window.id), job.reported);
        for grouping in GROUPINGS {
            let rows = read_in(recording, &selector, grouping, ScopeChoice::Own).counters;
            let subject = Subject { view: "jobs", span, timing, by: grouping };
            rows.iter().for_each(|row| check_row(job, &jobs, are_all_known, subject, row, judge));
            if grouping == by && are_all_known {
                let own: Vec<Row> = exported
                    .iter()
                    .filter(|row| row.window_id == Some(job.reported.window.id))
                    .cloned()
                    .collect();
                assert_agree("a job's report and its exported totals", &rows, &own);
            }
            if grouping == By::Node && timing == Timing::Exact {
                let is_energy = |row: &&Row| judge.truth.meanings(&row.event, span) == [Event::Energy].into();
                energy += rows.iter().filter(is_energy).filter_map(|row| row.value).sum::<f64>();
            }
        }
    }
    if energy > 0.0 && are_all_known {
        let (truth, sites) = (&judge.truth, Vec::from_iter(judge.truth.sites(Event::Energy)));
        let spells = (0..truth.now()).map(|from| Span { from, to: from + 1 });
        let used = spells.filter(|&spell| jobs.iter().any(|job| overlap(job.reported.span, spell)));
        let used: f64 = used.map(|spell| truth.value(Event::Energy, &sites, spell)).sum();
        assert!(energy <= used + 1e-4, "the jobs' shares add up to {energy} J, but the node used {used} J");
    }
}

fn check_row(job: &Job, jobs: &[Job], are_all_known: bool, subject: Subject, row: &Row, judge: &mut Judge) {
    judge.coverage.note(subject.view, row.quality);
    let truth = &judge.truth;
    let [event] = Vec::from_iter(truth.meanings(&row.event, subject.span))[..] else { return };
    let fail = |why: &str| panic!("{why}: {row:?}; job on {}; {}", job.cpus, judge.describe(subject));
    let mut sites = row.scope(subject.by).sites(event, truth);
    let package = |die| truth.spec.package_and_die(die).0;
    sites.retain(|site| match site.domain {
        Domain::Cpu => job.cpus.contains(site.index),
        Domain::Node => true,
        _ => job.cpus.iter().any(|cpu| package(truth.seats[cpu as usize].socket) == package(site.die)),
    });
    if event == Event::Temperature || sites.is_empty() {
        return;
    }
    let has_counts = |site: &Site| truth.value(event, &[*site], subject.span) > 0.0;
    if row.quality == Quality::Ok {
        // An offline CPU gives its job no part in a socket on which others run.
        let has_part = |site: &Site| {
            let users = job.users_of(*site, truth);
            users.is_empty() || !users.is_disjoint(&job.cpus.0)
        };
        let sites: Vec<Site> = sites.iter().copied().filter(has_part).collect();
        let counting: Vec<Site> = sites.iter().copied().filter(has_counts).collect();
        if are_all_known && !job.has_alone(&counting, jobs, truth, |span| span) {
            fail("it is ok, but others shared in it");
        }
        let value = truth.value(event, &sites, subject.span);
        if !close(row.value.unwrap(), value) {
            fail(&format!("the truth is {value}"));
        }
    }
    // Where nothing is amiss with the node's own numbers, nothing but sharing may mark a job's.
    let of_node = job.reported.by(By::Node).counters.iter().find(|it| it.event == row.event);
    if are_all_known
        && of_node.is_some_and(|it| it.quality == Quality::Ok)
        && judge.worst(subject, event, &sites) == Quality::Ok
    {
        // Nothing says on which socket a hidden CPU is.
        let is_placed = judge.excuses.visible_cpus.is_none() || sites[0].domain == Domain::Cpu;
        let is_alone = is_placed && job.has_alone(&sites, jobs, truth, |span| truth.widened_to_samples(span));
        if row.quality > if is_alone { Quality::Ok } else { Quality::Estimated } {
            fail("it is marked, though no fault and no neighbour explains that");
        }
    }
}
