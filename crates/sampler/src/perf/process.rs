//! What a user who may not count the whole node can count of one process.

use hwtally_hw::{
    Machine,
    perf::{Attributes, Perf, SOFTWARE, Target},
};

use super::{
    config::{CounterNeed, EventConfig, PmuScope, is_clock},
    refusal,
};

/// How much of a process perf may count.
pub enum ProcessAccess {
    Whole,
    UserMode,
    /// With the cause and the fix.
    Nothing(String),
}

impl ProcessAccess {
    pub fn of(machine: &dyn Machine, perf: &dyn Perf, pid: i32) -> ProcessAccess {
        let open = |exclude_kernel| {
            perf.open(&Attributes { exclude_kernel, ..Attributes::DUMMY }, Target::Process(pid), false)
        };
        match open(false)
            .map(|_| ProcessAccess::Whole)
            .or_else(|_| open(true).map(|_| ProcessAccess::UserMode))
        {
            Ok(sight) => sight,
            Err(error) => ProcessAccess::Nothing(refusal::explain_any(machine, &error)),
        }
    }

    /// Fits an event to what is allowed, and refuses one that would then count wrongly.
    pub fn narrow(&self, machine: &dyn Machine, mut event: EventConfig) -> Result<EventConfig, String> {
        let attributes = &mut event.attributes;
        let forbidden = |what| Err(format!("{what}, and {}", refusal::forbidden(machine)));
        if !matches!(event.scope, PmuScope::Cpus | PmuScope::Cores(_))
            || !event.raw_series.series.unit.is_per_cpu()
        {
            return forbidden("it belongs to the whole node");
        }
        // A process can run on any number of CPUs at once.
        event.raw_series.max_rate = f64::INFINITY;
        match self {
            ProcessAccess::Nothing(reason) => return Err(reason.clone()),
            ProcessAccess::Whole => {}
            // The clocks count kernel time whatever they are told.
            ProcessAccess::UserMode if attributes.exclude_kernel || is_clock(attributes) => {
                attributes.exclude_kernel = true
            }
            ProcessAccess::UserMode
                if attributes.exclude_user
                    || attributes.kind == SOFTWARE
                    || event.need == CounterNeed::Nothing =>
            {
                return forbidden("counting it takes in the kernel");
            }
            ProcessAccess::UserMode => {
                attributes.exclude_kernel = true;
                let caveat = "counted in user mode only, as kernel.perf_event_paranoid demands";
                event.raw_series.series.caveat.get_or_insert_with(|| caveat.to_owned());
            }
        }
        Ok(event)
    }
}
