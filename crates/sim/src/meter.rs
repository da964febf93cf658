//! The true totals. Each is a straight line in time, so reading one costs the same however long ago
//! it was last read.

use hwtally_hw::clock;

use crate::{Load, Quantity, Spec, quantity::Site, shape::Seat};

/// Past 2^53, as on a node that has been up for months.
const FIRST_TSC: u64 = 25_370_000_000_000_000;
/// About a minute. The boot's number is added, so that no two boots show the very same readings.
const TSC_AFTER_REBOOT: u64 = 120_000_000_000;

#[derive(Clone, Copy, Default)]
struct Flow {
    base: u64,
    rate: f64,
}

/// A portion of a total, in 64ths. `Below(n)` and `Above(n)` add up to the whole exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Portion {
    #[default]
    Whole,
    Below(u8),
    Above(u8),
}

impl Portion {
    pub const HALF: Portion = Portion::Below(32);
}

/// What a counter follows: a sum of the quantities of one place. The default follows nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tap {
    /// From [`Meter::place`].
    pub place: u32,
    /// A bit for each [`Quantity::slot`].
    pub slots: u32,
    pub portion: Portion,
}

impl Tap {
    pub fn of(place: u32, quantity: Quantity) -> Tap {
        Tap { place, slots: 1 << quantity.slot(), portion: Portion::Whole }
    }
}

pub struct Meter {
    /// Quantity by quantity, since a sample reads a few quantities in every place.
    flows: Vec<Flow>,
    all_places: usize,
    /// For each site: its first place, and how many places a socket has.
    sites: [(u32, u32); Site::ALL.len()],
    pub tsc_hz: f64,
    host_time: bool,
    first_tsc: u64,
    pub tsc: u64,
    /// When the rates last changed.
    epoch: u64,
    since_epoch: f64,
}

impl Meter {
    pub fn new(spec: &Spec) -> Meter {
        let part = spec.chip.part();
        let mut all_places = 0;
        let sites = Site::ALL.map(|site| {
            let places = site.places(spec);
            let first = all_places;
            all_places += spec.sockets * places;
            (first, places)
        });
        let (tsc_hz, tsc) = if spec.host_time {
            // CPUID and BogoMIPS can state a multiple of 10 kHz exactly.
            ((clock::measure_tsc_hz(std::time::Duration::from_millis(2)) / 1e4).round() * 1e4, clock::tsc())
        } else {
            let first = if spec.boot == 0 { FIRST_TSC } else { TSC_AFTER_REBOOT + u64::from(spec.boot) };
            (f64::from(part.base_mhz) * 1e6, first)
        };
        let most_quantities = Site::ALL.iter().map(|site| site.quantities().len()).max().unwrap_or(0);
        Meter {
            flows: vec![Flow::default(); all_places as usize * most_quantities],
            all_places: all_places as usize,
            sites,
            tsc_hz,
            host_time: spec.host_time,
            first_tsc: tsc,
            tsc,
            epoch: tsc,
            since_epoch: 0.0,
        }
    }

    /// How many places of this kind a socket has.
    pub fn places(&self, site: Site) -> u32 {
        self.sites[site as usize].1
    }

    /// `index` is the CPU's number, or the position within the socket.
    pub fn place(&self, site: Site, socket: u32, index: u32) -> u32 {
        let (first, places) = self.sites[site as usize];
        let position = if site == Site::Cpu { index } else { socket * places + index };
        first + position
    }

    /// Catches up with the host, if this node follows it.
    pub fn tick(&mut self) {
        if self.host_time {
            self.move_to(clock::tsc().max(self.tsc));
        }
    }

    pub fn advance(&mut self, seconds: f64) {
        self.move_to(self.tsc + (seconds * self.tsc_hz).round() as u64);
    }

    fn move_to(&mut self, tsc: u64) {
        self.tsc = tsc;
        self.since_epoch = (tsc - self.epoch) as f64 / self.tsc_hz;
    }

    pub fn seconds(&self) -> f64 {
        (self.tsc - self.first_tsc) as f64 / self.tsc_hz
    }

    pub fn total(&self, tap: Tap) -> u64 {
        let (mut slots, mut total) = (tap.slots, 0);
        while slots != 0 {
            let flow = self.flows[tap.place as usize + slots.trailing_zeros() as usize * self.all_places];
            total += flow.base + (flow.rate * self.since_epoch) as u64;
            slots &= slots - 1;
        }
        let below = |sixty_fourths: u8| ((u128::from(total) * u128::from(sixty_fourths)) >> 6) as u64;
        match tap.portion {
            Portion::Whole => total,
            Portion::Below(sixty_fourths) => below(sixty_fourths),
            Portion::Above(sixty_fourths) => total - below(sixty_fourths),
        }
    }

    pub fn delivered(&self, quantity: Quantity, socket: u32, index: u32) -> u64 {
        self.total(Tap::of(self.place(quantity.site(), socket, index), quantity))
    }

    pub fn add(&mut self, quantity: Quantity, socket: u32, index: u32, count: u64) {
        let place = self.place(quantity.site(), socket, index) as usize;
        self.flows[place + quantity.slot() * self.all_places].base += count;
    }

    /// From now on everything grows as `load` says, except on offline CPUs and garbage channels.
    pub fn follow(&mut self, load: &Load, spec: &Spec, seats: &[Seat]) {
        for flow in &mut self.flows {
            *flow = Flow { base: flow.base + (flow.rate * self.since_epoch) as u64, rate: 0.0 };
        }
        (self.epoch, self.since_epoch) = (self.tsc, 0.0);
        for site in Site::ALL {
            for (socket, index) in self.each(site, seats) {
                let is_dead = match site {
                    Site::Cpu => !seats[index as usize].online,
                    Site::Channel => spec.garbage_channels.contains(&(socket, index)),
                    _ => false,
                };
                let place = self.place(site, socket, index) as usize;
                for (flow, &quantity) in
                    self.flows[place..].iter_mut().step_by(self.all_places).zip(site.quantities())
                {
                    flow.rate =
                        if is_dead { 0.0 } else { load.rate(spec, self.tsc_hz, quantity, socket, index) };
                }
            }
        }
    }

    /// The socket and index of every place of a kind.
    pub fn each(&self, site: Site, seats: &[Seat]) -> Vec<(u32, u32)> {
        let places = self.places(site);
        let sockets = seats.len() as u32 / self.places(Site::Cpu);
        match site {
            Site::Cpu => seats.iter().map(|seat| seat.socket).zip(0..).collect(),
            _ => (0..sockets * places).map(|at| (at / places, at % places)).collect(),
        }
    }
}
