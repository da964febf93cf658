//! Notices CPUs that go offline or come online.

use hwtally_hw::{Access, Device, Machine, topology::CPU_DIR};
use hwtally_model::CpuList;

/// The kernel's list fits in a page.
const PAGE: usize = 4096;

pub struct OnlineWatch {
    file: Box<dyn Device>,
    seen: Vec<u8>,
    buffer: Vec<u8>,
    cpus: CpuList,
}

impl OnlineWatch {
    pub fn new(machine: &dyn Machine, cpus: CpuList) -> std::io::Result<Self> {
        let file = machine.open(&format!("{CPU_DIR}/online"), Access::Read)?;
        Ok(OnlineWatch { file, seen: format!("{cpus}\n").into_bytes(), buffer: vec![0; PAGE], cpus })
    }

    /// The online CPUs, if they have changed. One system call, and no allocation unless they have.
    pub fn changed(&mut self) -> Option<&CpuList> {
        let length = self.file.read_at(&mut self.buffer, 0).ok()?;
        let text = &self.buffer[..length];
        if text == self.seen {
            return None;
        }
        self.seen = text.to_vec();
        let cpus: CpuList = str::from_utf8(text)
            .ok()?
            .parse()
            .ok()
            .filter(|cpus: &CpuList| !cpus.0.is_empty() && *cpus != self.cpus)?;
        self.cpus = cpus;
        Some(&self.cpus)
    }
}
