//! A mix of faults, chosen by the seed, that ends at a set time.

use super::calls::faults::*;
use super::net::Link;
use super::output::Duration;
use super::{Host, World, files};

const KINDS: [u64; 7] = [
    XCO_SIM_PARTITIONS,
    XCO_SIM_KILLS,
    XCO_SIM_CRASHES,
    XCO_SIM_PAUSES,
    XCO_SIM_CLOCKS,
    XCO_SIM_DELAYS,
    XCO_SIM_DISK_ERRORS,
];

/// The most by which a clock drifts, in parts per million.
const MOST_DRIFT: u64 = 20_000;

#[derive(Clone, Copy)]
struct Chaos {
    world: &'static World,
    kinds: u64,
    /// Every fault is over by then.
    end: u64,
    /// The mean time from one fault to the next.
    interval: u64,
}

/// `kinds` is not 0.
pub(super) fn start(world: &'static World, kinds: u64, duration: u64) {
    let random = &world.random;
    // A run with a few kinds goes deeper into each than one with all, so half the runs drop some.
    let some = kinds & random.next();
    let kinds = if some != 0 && random.one_in(2) { some } else { kinds };
    let interval = (duration / random.between(4, 40)).max(1);
    Chaos { world, kinds, end: world.after(duration), interval }.plan_next();
}

impl Chaos {
    fn plan_next(self) {
        let delay = self.world.random.between(1, self.interval.saturating_mul(2));
        if self.world.after(delay) < self.end {
            self.world.call_after(delay, move || {
                if !self.world.is_over() {
                    self.inject();
                    self.plan_next();
                }
            });
        }
    }

    /// How long a fault lasts. Short ones are as likely as long ones.
    fn span(self) -> u64 {
        let random = &self.world.random;
        let longest = self.interval.saturating_mul(4) >> random.below(8);
        random.between(0, longest).min(self.end.saturating_sub(self.world.now() + 1))
    }

    fn undo_later(self, undo: impl FnOnce() + 'static) {
        let world = self.world;
        world.call_after(self.span(), move || (!world.is_over()).then(undo).unwrap_or(()));
    }

    fn pick_host(self, first: usize) -> Option<&'static Host> {
        let hosts = self.world.hosts.borrow();
        let choices = &hosts[first..];
        (!choices.is_empty()).then(|| choices[self.world.random.index(choices.len())])
    }

    fn inject(self) {
        let random = &self.world.random;
        let Some(host) = self.pick_host(1) else { return };
        let kinds: Vec<u64> = KINDS.into_iter().filter(|kind| self.kinds & kind != 0).collect();
        match kinds[random.index(kinds.len())] {
            XCO_SIM_PARTITIONS => self.partition(host),
            XCO_SIM_KILLS => self.stop(host, Host::kill),
            XCO_SIM_CRASHES => self.stop(host, Host::crash),
            XCO_SIM_PAUSES => host.pause(self.span()),
            XCO_SIM_CLOCKS => {
                let around_zero = |size: u64| random.between(0, size * 2) as i64 - size as i64;
                let offset = around_zero(self.interval.min(1 << 60));
                host.set_clock(offset, around_zero(MOST_DRIFT) as i32);
                self.undo_later(|| {
                    let (offset, drift) = host.chosen_clock.get();
                    host.set_clock(offset, drift);
                });
            }
            XCO_SIM_DELAYS => {
                let (delays, extra) = (&self.world.links.chaos_delay, self.span());
                let (from, to) = self.either_way(host);
                host.note_link(format_args!(
                    "{} delayed by up to {}",
                    Link(from, to),
                    Duration(extra)
                ));
                delays.set(from, to, extra);
                self.undo_later(move || delays.set(from, to, 0));
            }
            _ => {
                files::chaos(host, true);
                self.undo_later(|| files::chaos(host, false));
            }
        }
    }

    /// A host that the test has stopped, or whose program has ended, is left alone.
    fn stop(self, host: &'static Host, how: fn(&'static Host)) {
        if host.process.get().is_some() {
            how(host);
            host.awaits_restart.set(true);
            self.undo_later(|| _ = host.awaits_restart.get().then(|| host.restart()));
        }
    }

    /// What `host` sends or what it receives, to or from one other host or all.
    fn either_way(self, host: &'static Host) -> (Option<&'static Host>, Option<&'static Host>) {
        let random = &self.world.random;
        let other = self.pick_host(0).filter(|other| other.index != host.index && random.one_in(2));
        if random.one_in(2) { (Some(host), other) } else { (other, Some(host)) }
    }

    fn partition(self, host: &'static Host) {
        let links = &self.world.links;
        let (from, to) = self.either_way(host);
        let directions = 1 + usize::from(!self.world.random.one_in(3));
        let set = move |is_cut: bool| {
            for (from, to) in [(from, to), (to, from)].into_iter().take(directions) {
                links.chaos_cut.set(from, to, is_cut);
                host.note_link(format_args!(
                    "{} {}",
                    Link(from, to),
                    if is_cut { "cut" } else { "healed" }
                ));
            }
            links.retry();
        };
        set(true);
        self.undo_later(move || set(false));
    }
}
