//! A mix of faults, chosen by the seed, that ends at a set time.
//!
//! The plan has a stream of chance to itself, and so has each fault. So every fault comes at the same
//! time and place, whichever of the others are left out.

use std::cell::Cell;
use std::rc::Rc;

use crate::sim::kernel::{Host, Simulation, World, files, with_simulation};
use crate::sim::model::net::Link;
use crate::sim::model::words::Duration;
use crate::sim::model::{FIRST_BY_CHANCE, Machine, Random};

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
/// The faults of a run's first call have the numbers from 1, those of the second from 101, and so on.
const NUMBERS_FOR_A_CALL: u32 = 100;

/// The plan for the faults that are left, or one fault.
#[derive(Clone)]
struct Chaos {
    /// Every kind with its flag, and the flags of those that are injected.
    table: &'static [(u64, Kind)],
    kinds: u64,
    /// Every fault is over by then.
    end: u64,
    /// The mean time from one fault to the next.
    interval: u64,
    random: Random,
    number: u32,
}

/// `kinds` is not 0.
pub fn start(world: &World, table: &'static [(u64, Kind)], kinds: u64, duration: u64) {
    let call = world.chaos_calls.replace(world.chaos_calls.get().wrapping_add(1));
    let random = world.stream(World::CHAOS).stream(call.into());
    // A run with a few kinds goes deeper into each than one with all, so half the runs drop some.
    let some = kinds & random.next();
    let kinds = if some != 0 && random.one_in(2) { some } else { kinds };
    let interval = (duration / random.between(4, 40)).max(1);
    let number = call % (FIRST_BY_CHANCE / NUMBERS_FOR_A_CALL) * NUMBERS_FOR_A_CALL + 1;
    Chaos { table, kinds, end: world.after(duration), interval, random, number }.plan_next(world);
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

/// With `spared`, that host is not among "all".
fn set_cut(host: &Host, links: &[Link], spared: Option<&Rc<Machine>>, is_cut: bool) {
    let (rules, what) = (&host.world.links.chaos_cut, if is_cut { "cut" } else { "healed" });
    for link in links {
        rules.set(link, is_cut);
        let Some(spared) = spared else {
            host.note_link(format_args!("{link} {what}"));
            continue;
        };
        let or_spared = |end: &Option<_>| end.clone().or(Some(spared.clone()));
        rules.set(&Link(or_spared(&link.0), or_spared(&link.1)), false);
        host.note_link(format_args!("{link} {what}, except for {spared}"));
    }
    host.world.links.retry();
}

impl Chaos {
    fn plan_next(self, world: &World) {
        let delay = self.random.between(1, self.interval.saturating_mul(2));
        if world.after(delay) < self.end {
            later(world, delay, move |simulation| {
                let fault = Self { random: self.random.split(), ..self };
                fault
                    .pick_host(simulation, 1)
                    .into_iter()
                    .for_each(|it| fault.begin(simulation, &it));
                Self { number: self.number + 1, ..self }.plan_next(&simulation.world);
            });
        }
    }

    fn pick_host(&self, simulation: &Simulation, first: usize) -> Option<Rc<Host>> {
        let choices = &simulation.hosts.borrow()[first..];
        (!choices.is_empty())
            .then(|| choices[self.random.below(choices.len() as u64) as usize].clone())
    }

    /// What `host` sends or what it receives, to or from one other host or all.
    fn either_way(&self, simulation: &Simulation, host: &Host) -> Link {
        let other = self.pick_host(simulation, 0).filter(|it| it.index != host.index);
        let other = other.filter(|_| self.random.one_in(2)).map(|it| it.machine.clone());
        let own = Some(host.machine.clone());
        if self.random.one_in(2) { Link(own, other) } else { Link(other, own) }
    }

    fn time_left(&self, world: &World) -> u64 {
        self.end.saturating_sub(world.now() + 1)
    }

    /// How long a fault lasts. Short ones are as likely as long ones.
    fn span(&self, world: &World) -> u64 {
        let longest = self.interval.saturating_mul(4) >> self.random.below(8);
        self.random.between(0, longest).min(self.time_left(world))
    }

    fn inject(&self, host: &Host, action: impl FnOnce()) {
        host.world.faults.inject(self.number, &[host], action);
    }

    fn inject_on(&self, host: &Host, Link(from, to): &Link, action: impl FnOnce()) {
        let ends = Vec::from_iter([from, to].into_iter().flatten().map(|it| &**it));
        host.world.faults.inject(self.number, &ends, action);
    }

    fn begin(&self, simulation: &Simulation, host: &Rc<Host>) {
        let (world, random) = (&simulation.world, &self.random);
        let kinds: Vec<_> = self.table.iter().filter(|(flag, _)| self.kinds & flag != 0).collect();
        match kinds[random.index(kinds.len())].1 {
            Kind::Partition => {
                let link = self.either_way(simulation, host);
                let Link(from, to) = &link;
                let mut links =
                    vec![Link(from.clone(), to.clone()), Link(to.clone(), from.clone())];
                links.truncate(1 + usize::from(!random.one_in(3)));
                // A server that its peers cannot reach is most dangerous if its clients can.
                let spares_test = (from.is_none() || to.is_none()) && random.one_in(2);
                let spared = world.machine(0).filter(|_| spares_test && world.machine(2).is_some());
                // One that is shorter than the program's time-outs tests little.
                let long = random.between(0, self.time_left(world) / 2);
                let span = self.span(world).max(if random.one_in(3) { long } else { 0 });
                self.inject_on(host, &link, || {
                    set_cut(host, &links, spared.as_ref(), true);
                    later_on(host, span, move |_, host| set_cut(host, &links, None, false));
                });
            }
            Kind::Kill => self.stop(core::slice::from_ref(host), |host, _| host.kill()),
            Kind::Crash => self.plan_power_cut(host),
            Kind::Pause => self.inject(host, || host.pause(self.span(world))),
            Kind::Clock => self.inject(host, || {
                let around_zero = |size: u64| random.between(0, size * 2) as i64 - size as i64;
                let offset = around_zero(self.interval.min(1 << 60));
                host.set_clock(offset, around_zero(MOST_DRIFT) as i32);
                later_on(host, self.span(world), |_, host| {
                    let (offset, drift) = host.chosen_clock.get();
                    host.set_clock(offset, drift);
                });
            }),
            Kind::Delay => {
                let (extra, link) = (self.span(world), self.either_way(simulation, host));
                self.inject_on(host, &link.clone(), || {
                    host.note_link(format_args!("{link} delayed by up to {}", Duration(extra)));
                    world.links.chaos_delay.set(&link, extra);
                    later(world, self.span(world), move |it| {
                        it.world.links.chaos_delay.set(&link, 0)
                    });
                });
            }
            // The spell is no fault, but each of its errors is one.
            Kind::DiskErrors => {
                files::chaos(host, Some(random));
                later_on(host, self.span(world), |_, host| files::chaos(host, None));
            }
        }
    }

    /// A cut does the most harm when a host has much to sync, and few moments are like that. So
    /// half the cuts wait a while for the host to begin a sync. A third take all hosts at once.
    fn plan_power_cut(&self, host: &Host) {
        let (takes_all, waits) = (self.random.one_in(3), self.random.one_in(2));
        let patience = if waits { self.interval.min(self.time_left(&host.world)) } else { 0 };
        let pending = Rc::new(Cell::new(Some(self.clone())));
        let cut_after = move |host: &Host, delay| {
            let pending = pending.clone();
            later_on(host, delay, move |simulation, host| {
                let all = || simulation.hosts.borrow()[1..].to_vec();
                let hosts = if takes_all { all() } else { vec![host.clone()] };
                pending.take().inspect(|fault| fault.stop(&hosts, Host::crash));
            });
        };
        cut_after(host, patience);
        if waits {
            let share = self.random.split();
            let cut = move |host: &Host, time_of_sync| cut_after(host, share.below(time_of_sync));
            host.before_sync.borrow_mut().push(Box::new(cut));
        }
    }

    /// A host that the test has stopped, or whose program has ended, is left alone.
    fn stop(&self, hosts: &[Rc<Host>], how: fn(&Host, &Random)) {
        let hosts = hosts.iter().map(|host| (host, self.random.split(), self.span(&host.world)));
        let running = Vec::from_iter(hosts.filter(|(host, ..)| host.process().is_some()));
        let machines = Vec::<&Machine>::from_iter(running.iter().map(|(host, ..)| &*host.machine));
        let Some(first) = machines.first() else { return };
        first.run.faults.inject(self.number, &machines, || {
            for (host, random, span) in &running {
                how(host, random);
                host.awaits_restart.set(true);
                later_on(host, *span, |simulation, host| {
                    host.awaits_restart.get().then(|| simulation.restart(host));
                });
            }
        });
    }
}
