//! A mix of faults, chosen by the seed, that ends at a set time.

use std::rc::Rc;

use crate::sim::kernel::{Host, Simulation, World, files, with_simulation};
use crate::sim::model::net::Link;
use crate::sim::model::words::Duration;

#[derive(Clone, Copy)]
pub enum Kind {
    Partition,
    Kill,
    Crash,
    Pause,
    Clock,
    Delay,
    DiskErrors,
}

/// The most by which a clock drifts, in parts per million.
const MOST_DRIFT: u64 = 20_000;

#[derive(Clone, Copy)]
struct Chaos {
    /// Every kind with its flag, and the flags of those that are injected.
    table: &'static [(u64, Kind)],
    kinds: u64,
    /// Every fault is over by then.
    end: u64,
    /// The mean time from one fault to the next.
    interval: u64,
}

/// `kinds` is not 0.
pub fn start(world: &World, table: &'static [(u64, Kind)], kinds: u64, duration: u64) {
    let random = &world.random;
    // A run with a few kinds goes deeper into each than one with all, so half the runs drop some.
    let some = kinds & random.next();
    let kinds = if some != 0 && random.one_in(2) { some } else { kinds };
    let interval = (duration / random.between(4, 40)).max(1);
    Chaos { table, kinds, end: world.after(duration), interval }.plan_next(world);
}

/// Calls `action` after the delay, unless the run is over by then.
fn later(world: &World, delay: u64, action: impl FnOnce(&Simulation) + 'static) {
    world.call_after(delay, || {
        _ = with_simulation(|it| (!it.world.is_over.get()).then(|| action(it)))
    });
}

/// As `later`, for an action on that host.
fn later_on(host: &Host, delay: u64, action: impl FnOnce(&Simulation, &Rc<Host>) + 'static) {
    let index = host.index as usize;
    later(&host.world, delay, move |simulation| {
        let host = simulation.hosts.borrow()[index].clone();
        action(simulation, &host);
    });
}

fn pick_host(simulation: &Simulation, first: usize) -> Option<Rc<Host>> {
    let choices = &simulation.hosts.borrow()[first..];
    (!choices.is_empty()).then(|| choices[simulation.world.random.index(choices.len())].clone())
}

/// What `host` sends or what it receives, to or from one other host or all.
fn either_way(simulation: &Simulation, host: &Host) -> Link {
    let random = &simulation.world.random;
    let other =
        pick_host(simulation, 0).filter(|other| other.index != host.index && random.one_in(2));
    let (own, other) = (Some(host.machine.clone()), other.map(|other| other.machine.clone()));
    if random.one_in(2) { Link(own, other) } else { Link(other, own) }
}

fn set_cut(host: &Host, links: &[Link], is_cut: bool) {
    for link in links {
        host.world.links.chaos_cut.set(link, is_cut);
        host.note_link(format_args!("{link} {}", if is_cut { "cut" } else { "healed" }));
    }
    host.world.links.retry();
}

impl Chaos {
    fn plan_next(self, world: &World) {
        let delay = world.random.between(1, self.interval.saturating_mul(2));
        if world.after(delay) < self.end {
            later(world, delay, move |simulation| {
                pick_host(simulation, 1).into_iter().for_each(|host| self.inject(simulation, host));
                self.plan_next(&simulation.world);
            });
        }
    }

    /// How long a fault lasts. Short ones are as likely as long ones.
    fn span(self, world: &World) -> u64 {
        let longest = self.interval.saturating_mul(4) >> world.random.below(8);
        world.random.between(0, longest).min(self.end.saturating_sub(world.now() + 1))
    }

    fn inject(self, simulation: &Simulation, host: Rc<Host>) {
        let (world, random) = (&simulation.world, &simulation.world.random);
        let kinds: Vec<_> = self.table.iter().filter(|(flag, _)| self.kinds & flag != 0).collect();
        match kinds[random.index(kinds.len())].1 {
            Kind::Partition => {
                let Link(from, to) = either_way(simulation, &host);
                let mut links = vec![Link(from.clone(), to.clone()), Link(to, from)];
                links.truncate(1 + usize::from(!random.one_in(3)));
                set_cut(&host, &links, true);
                later_on(&host, self.span(world), move |_, host| set_cut(host, &links, false));
            }
            // A host that the test has stopped, or whose program has ended, is left alone.
            Kind::Kill | Kind::Crash if host.process().is_none() => {}
            kind @ (Kind::Kill | Kind::Crash) => {
                if matches!(kind, Kind::Kill) {
                    host.kill()
                } else {
                    host.crash()
                }
                host.awaits_restart.set(true);
                later_on(&host, self.span(world), |simulation, host| {
                    host.awaits_restart.get().then(|| simulation.restart(host));
                });
            }
            Kind::Pause => host.pause(self.span(world)),
            Kind::Clock => {
                let around_zero = |size: u64| random.between(0, size * 2) as i64 - size as i64;
                let offset = around_zero(self.interval.min(1 << 60));
                host.set_clock(offset, around_zero(MOST_DRIFT) as i32);
                later_on(&host, self.span(world), |_, host| {
                    let (offset, drift) = host.chosen_clock.get();
                    host.set_clock(offset, drift);
                });
            }
            Kind::Delay => {
                let (extra, link) = (self.span(world), either_way(simulation, &host));
                host.note_link(format_args!("{link} delayed by up to {}", Duration(extra)));
                world.links.chaos_delay.set(&link, extra);
                later(world, self.span(world), move |it| it.world.links.chaos_delay.set(&link, 0));
            }
            Kind::DiskErrors => {
                files::chaos(&host, true);
                later_on(&host, self.span(world), |_, host| files::chaos(host, false));
            }
        }
    }
}
