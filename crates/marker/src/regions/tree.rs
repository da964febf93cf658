//! One thread's regions. It grows with the number of names, and never with the number of calls.

use std::time::{Duration, Instant};

use hwtally_hw::perf::READING_HEAD;
use hwtally_protocol::limits;

const MOST_REGIONS: usize = 1024;
/// The path of a region must fit one request.
const DEEPEST: usize = 32;
const ROOT: usize = 0;

#[derive(Default)]
pub struct Node {
    pub name: Box<[u8]>,
    pub parent: usize,
    children: Vec<usize>,
    pub calls: u64,
    pub time: Duration,
    pub time_in_children: Duration,
    /// What each word of the group's readings rose by, over all calls.
    pub sums: Vec<u64>,
    /// The time and the readings at the start of the call that is under way.
    pub entered: Option<Instant>,
    at_entry: Vec<u64>,
    /// The counts of some call are missing.
    pub has_unread_call: bool,
}

/// A start that has had no end yet.
#[derive(Clone, Copy)]
enum Call {
    Counted(usize),
    /// The region was open already, so this is only one more call of it.
    Recursive(usize),
    Ignored,
}

pub struct Tree {
    /// Each comes after its parent. The first is no region, but the parent of the outermost ones.
    pub nodes: Vec<Node>,
    stack: Vec<Call>,
    innermost: usize,
    /// How many events its thread counts.
    pub counted: usize,
    pub is_main: bool,
}

impl Tree {
    pub fn new(counted: usize, is_main: bool) -> Tree {
        Tree { nodes: vec![Node::default()], stack: Vec::new(), innermost: ROOT, counted, is_main }
    }

    pub fn suits_worker(&self, counted: usize) -> bool {
        !self.is_main && self.counted == counted
    }

    /// A node and its ancestors, from the inside out.
    pub fn lineage(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&at| Some(self.nodes[at].parent)).take_while(|&at| at != ROOT)
    }

    #[inline]
    pub fn enter<'a>(
        &mut self,
        name: &[u8],
        read: impl FnOnce() -> Option<&'a [u64]>,
    ) -> Result<(), &'static str> {
        let child =
            self.nodes[self.innermost].children.iter().copied().find(|&at| *self.nodes[at].name == *name);
        let call = child.map_or_else(|| self.call_of_unknown(name), |at| Ok(Call::Counted(at)));
        self.stack.push(call.unwrap_or(Call::Ignored));
        match call? {
            Call::Counted(at) => {
                let node = &mut self.nodes[at];
                (self.innermost, node.calls, node.entered) = (at, node.calls + 1, Some(Instant::now()));
                node.at_entry.clear();
                node.at_entry.extend_from_slice(read().unwrap_or_default());
            }
            Call::Recursive(at) => self.nodes[at].calls += 1,
            Call::Ignored => {}
        }
        Ok(())
    }

    fn call_of_unknown(&mut self, name: &[u8]) -> Result<Call, &'static str> {
        if let Some(open) = self.lineage(self.innermost).find(|&at| *self.nodes[at].name == *name) {
            return Ok(Call::Recursive(open));
        }
        if !(1..=limits::NAME).contains(&name.len()) {
            return Err("a region's name must be 1 to 256 bytes long");
        }
        if self.nodes.len() > MOST_REGIONS || self.lineage(self.innermost).count() >= DEEPEST {
            return Err("a thread may have 1,024 regions, nested 32 deep");
        }
        let (at, words) = (self.nodes.len(), READING_HEAD + self.counted);
        let (sums, at_entry) = (vec![0; words], Vec::with_capacity(words));
        self.nodes.push(Node {
            name: name.into(),
            parent: self.innermost,
            sums,
            at_entry,
            ..Node::default()
        });
        self.nodes[self.innermost].children.push(at);
        Ok(Call::Counted(at))
    }

    /// Ends the innermost call of this name, and with it any that were left open within it.
    #[inline]
    pub fn leave(&mut self, name: &[u8], words: Option<&Vec<u64>>, now: Instant) -> Result<(), &'static str> {
        let is_meant = |call: &Call| match *call {
            Call::Counted(at) | Call::Recursive(at) => *self.nodes[at].name == *name,
            Call::Ignored => true,
        };
        let depth =
            self.stack.iter().rposition(is_meant).ok_or("a region ended that this thread had not started")?;
        let is_innermost = depth + 1 == self.stack.len();
        self.leave_down_to(depth, words, now);
        if is_innermost { Ok(()) } else { Err("a region ended before one that had started within it") }
    }

    /// For a thread that ends.
    pub fn leave_all(&mut self, words: Option<&Vec<u64>>, now: Instant) {
        self.leave_down_to(0, words, now);
    }

    #[inline]
    fn leave_down_to(&mut self, depth: usize, words: Option<&Vec<u64>>, now: Instant) {
        while self.stack.len() > depth {
            let Some(Call::Counted(at)) = self.stack.pop() else { continue };
            let node = &mut self.nodes[at];
            let time = node.entered.take().map_or(Duration::ZERO, |entered| now - entered);
            match words.filter(|_| !node.at_entry.is_empty()) {
                Some(words) => {
                    let steps =
                        words.iter().zip(&node.at_entry).map(|(end, start)| end.saturating_sub(*start));
                    node.sums.iter_mut().zip(steps).for_each(|(sum, step)| *sum = sum.saturating_add(step));
                }
                None => node.has_unread_call = true,
            }
            (node.time, self.innermost) = (node.time + time, node.parent);
            self.nodes[self.innermost].time_in_children += time;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays starts (`+a`) and ends (`-a`), each of which counts 1, and gives `path calls count` for each region.
    fn play(script: &str) -> (String, usize) {
        let (mut tree, mut refused) = (Tree::new(1, true), 0);
        for (count, step) in (0..).zip(script.split(' ')) {
            let (words, name) = (vec![0, 0, 0, count], &step.as_bytes()[1..]);
            let result = match step.starts_with('+') {
                true => tree.enter(name, || Some(&words)),
                false => tree.leave(name, Some(&words), Instant::now()),
            };
            refused += usize::from(result.is_err());
        }
        let row = |at: usize| {
            let path: String = tree.lineage(at).map(|it| tree.nodes[it].name[0] as char).collect();
            format!("{path} {} {}", tree.nodes[at].calls, tree.nodes[at].sums[3])
        };
        ((1..tree.nodes.len()).map(row).collect::<Vec<_>>().join(", "), refused)
    }

    #[test]
    fn calls_nest_recur_and_survive_wrong_ends() {
        assert_eq!(play("+a +b -b +b -b -a +b -b"), ("a 1 5, ba 2 2, b 1 1".into(), 0));
        assert_eq!(play("+a +b +a -a -b -a"), ("a 2 5, ba 1 3".into(), 0));
        assert_eq!(play("+a +b -c -a -b"), ("a 1 3, ba 1 2".into(), 3));
        assert_eq!(play("+a + - -a"), ("a 1 3".into(), 1));
    }
}
