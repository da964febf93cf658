//! Several sources as one.

use hwtally_model::CpuList;

use crate::source::{Column, Node, Readings, Source};

/// Sources that need no audit, each with its number of columns.
pub struct Joined(Vec<(Box<dyn Source>, usize)>);

impl Joined {
    pub fn of(sources: impl IntoIterator<Item = Box<dyn Source>>) -> Option<Box<dyn Source>> {
        let mut sources: Vec<_> = sources.into_iter().collect();
        if sources.len() <= 1 {
            return sources.pop();
        }
        let sized = |source: Box<dyn Source>| {
            let columns = source.columns().len();
            (source, columns)
        };
        Some(Box::new(Joined(sources.into_iter().map(sized).collect())))
    }

    fn each(&mut self) -> impl Iterator<Item = &mut Box<dyn Source>> {
        self.0.iter_mut().map(|(source, _)| source)
    }
}

impl Source for Joined {
    fn columns(&self) -> Vec<Column> {
        self.0.iter().flat_map(|(source, _)| source.columns()).collect()
    }

    fn read(&mut self, Readings { raw, flags, exact }: Readings<'_>) {
        let mut start = 0;
        for (source, columns) in &mut self.0 {
            let share = start..start + *columns;
            start = share.end;
            source.read(Readings { raw: &mut raw[share.clone()], flags: &mut flags[share], exact });
        }
    }

    fn hotplug(&mut self, node: &Node, online: &CpuList) {
        self.each().for_each(|source| source.hotplug(node, online));
    }

    fn pause(&mut self) -> Result<(), String> {
        self.each().try_for_each(|source| source.pause())
    }

    fn resume(&mut self) {
        self.each().for_each(|source| source.resume());
    }

    fn activate(&mut self, events: &[usize]) {
        self.each().for_each(|source| source.activate(events));
    }
}
