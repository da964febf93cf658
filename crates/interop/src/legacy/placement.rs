//! Where the CPUs of an imported node sit. The Lua text does not say, so the user must.

use std::{collections::BTreeMap, path::Path};

use hwtally_events::read_text;
use hwtally_model::{Cpu, CpuList, Topology};

use super::fault::Fault;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Placement {
    /// Each CPU's socket; empty if the user did not say.
    pub(super) sockets: BTreeMap<u32, u32>,
    /// Empty unless the cores are known too.
    pub(super) topology: Topology,
}

impl Placement {
    /// From the CPUs of socket 0, of socket 1, and so on.
    pub fn of_sockets(lists: &[CpuList]) -> Result<Placement, Fault> {
        let places = (0..).zip(lists).flat_map(|(socket, cpus)| cpus.iter().map(move |cpu| (cpu, socket)));
        Ok(Placement { sockets: once_each(places)?, topology: Topology::default() })
    }

    /// From what `lscpu -p` printed on the node. Its last comment names the columns.
    pub fn of_lscpu(path: &Path) -> Result<Placement, Fault> {
        let text = read_text(path, MAX_BYTES).map_err(|error| Fault(error.to_string()))?;
        let (mut columns, mut cpus) = (Vec::new(), Vec::new());
        for (number, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()) {
            if let Some(names) = line.strip_prefix('#') {
                columns = names.split(',').map(str::trim).collect();
                continue;
            }
            let field = |name: &str| {
                let (_, text) =
                    columns.iter().zip(line.split(',')).find(|(it, _)| it.eq_ignore_ascii_case(name))?;
                text.trim().parse::<u32>().ok()
            };
            let (Some(id), Some(core), Some(socket)) = (field("cpu"), field("core"), field("socket")) else {
                let path = path.display();
                return Err(Fault(format!(
                    "{path}:{number}: expected CPU, core and socket, as `lscpu -p` prints"
                )));
            };
            cpus.push(Cpu { id, socket, core, l3: None, numa_node: field("node"), die: 0 });
        }
        if cpus.is_empty() {
            return Err(Fault(format!("{} lists no CPU; save the output of `lscpu -p`", path.display())));
        }
        cpus.sort_by_key(|cpu| cpu.id);
        let sockets = once_each(cpus.iter().map(|cpu| (cpu.id, cpu.socket)))?;
        Ok(Placement { sockets, topology: Topology { cpus, ..Topology::default() } })
    }
}

fn once_each(places: impl Iterator<Item = (u32, u32)>) -> Result<BTreeMap<u32, u32>, Fault> {
    let mut sockets = BTreeMap::new();
    for (cpu, socket) in places {
        if sockets.insert(cpu, socket).is_some() {
            return Err(Fault(format!("the topology has CPU {cpu} twice")));
        }
    }
    Ok(sockets)
}
