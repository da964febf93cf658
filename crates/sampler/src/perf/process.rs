//! What a user who may not count the whole node can count of one process.

use hwtally_hw::{
    Machine,
    perf::{Attributes, Perf, SOFTWARE, Target},
};

use super::{
    recipe::{Need, Reach, Recipe, is_clock},
    refusal,
};

/// How much of a process perf may count.
pub enum Sight {
    Whole,
    UserMode,
    /// With the cause and the fix.
    Nothing(String),
}

impl Sight {
    pub fn of(machine: &dyn Machine, perf: &dyn Perf, pid: i32) -> Sight {
        let open = |exclude_kernel| {
            perf.open(&Attributes { exclude_kernel, ..Attributes::DUMMY }, Target::Process(pid), false)
        };
        match open(false).map(|_| Sight::Whole).or_else(|_| open(true).map(|_| Sight::UserMode)) {
            Ok(sight) => sight,
            Err(error) => Sight::Nothing(refusal::explain(machine, &Attributes::DUMMY, &error)),
        }
    }

    /// Fits a recipe to what is allowed, and refuses one that would then count wrongly.
    pub fn narrow(&self, machine: &dyn Machine, mut recipe: Recipe) -> Result<Recipe, String> {
        let attributes = &mut recipe.attributes;
        let forbidden = |what| Err(format!("{what}, and {}", refusal::forbidden(machine)));
        if !matches!(recipe.reach, Reach::Cpus) || !recipe.column.series.unit.is_per_cpu() {
            return forbidden("it belongs to the whole node");
        }
        match self {
            Sight::Nothing(reason) => return Err(reason.clone()),
            Sight::Whole => {}
            // The clocks count kernel time whatever they are told.
            Sight::UserMode if attributes.exclude_kernel || is_clock(attributes) => {
                attributes.exclude_kernel = true
            }
            Sight::UserMode
                if attributes.exclude_user || attributes.kind == SOFTWARE || recipe.need == Need::Nothing =>
            {
                return forbidden("counting it takes in the kernel");
            }
            Sight::UserMode => {
                attributes.exclude_kernel = true;
                let caveat = "counted in user mode only, as kernel.perf_event_paranoid demands";
                recipe.column.series.caveat.get_or_insert_with(|| caveat.to_owned());
            }
        }
        Ok(recipe)
    }
}
