//! The boxes of one unit: those that were found, and those that should be there.

use hwtally_events::layout::Layout;
use hwtally_model::Unit;

use crate::{
    box_id::{BoxId, Die},
    direct::pmu_box::PmuBox,
};

#[derive(Clone, Default)]
pub struct UnitBoxes {
    pub boxes: Vec<PmuBox>,
    /// Those that should be there, with the reason that they cannot be used.
    pub missing: Vec<(BoxId, String)>,
}

impl UnitBoxes {
    pub fn add(&mut self, id: BoxId, outcome: Result<PmuBox, String>) {
        match outcome {
            Ok(pmu_box) => self.boxes.push(pmu_box),
            Err(reason) => self.missing.push((id, reason)),
        }
    }

    /// Those that were found, and then those that are missing.
    pub fn all(&self) -> impl Iterator<Item = (BoxId, Result<PmuBox, String>)> {
        let missing = self.missing.iter().map(|(id, reason)| (*id, Err(reason.clone())));
        self.boxes.iter().map(|pmu_box| (pmu_box.id, Ok(*pmu_box))).chain(missing)
    }

    /// Firmware leaves out hidden and empty channels alike, so a die that shows fewer may be missing traffic.
    pub fn expect_all_channels(&mut self, dies: &[Die], layout: &Layout) {
        let shown = |&die: &Die| -> Vec<u32> {
            self.boxes
                .iter()
                .filter(|it| it.id.uncore_die() == Some(die))
                .filter_map(|it| it.id.index)
                .collect()
        };
        let most = dies.iter().map(|die| shown(die).len()).max().unwrap_or(0);
        for die in dies {
            let own = shown(die);
            let lacking = layout.lacking_channels(&own, most);
            let reason = format!(
                "{die} shows {} of its {} memory channels; the rest are empty, or hidden by the firmware",
                own.len(),
                own.len() + lacking.len()
            );
            let ids = lacking.into_iter().map(|index| BoxId::on(*die, Unit::Imc, Some(index)));
            self.missing.extend(ids.map(|id| (id, reason.clone())));
        }
    }
}
