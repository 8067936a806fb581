//! The totals of the steps that have been observed, and the figures that can be read at any time.

use core::cell::Cell;

use super::Observer;
use crate::sched::driver::Driver;
use crate::sched::fiber::Phase;
use crate::sched::report::output::Output;
use crate::sched::seam;

#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub(crate) switches: Cell<u64>,
    pub(crate) busy: Cell<u64>,
    pub(crate) longest_step: Cell<u64>,
    pub(crate) idle: Cell<u64>,
    pub(crate) delay: Cell<u64>,
    pub(crate) longest_delay: Cell<u64>,
}

impl Totals {
    #[inline(always)]
    pub(super) fn count_switch(&self) {
        self.switches.set(self.switches.get() + 1);
    }

    #[inline(always)]
    pub(super) fn add_step(&self, delay: u64, length: u64) {
        self.busy.set(self.busy.get() + length);
        self.longest_step.set(self.longest_step.get().max(length));
        // With very many fibers ready, this can outrun the clock a millionfold.
        self.delay.set(self.delay.get().wrapping_add(delay));
        self.longest_delay.set(self.longest_delay.get().max(delay));
    }

    pub(super) fn add_idle(&self, length: u64) {
        self.idle.set(self.idle.get() + length);
    }
}

/// The state of a scheduler at one moment.
pub(crate) struct Census {
    pub(crate) alive: u64,
    pub(crate) ready: u64,
    pub(crate) spawned: u64,
    pub(crate) pool_queue: u64,
    pub(crate) stacks_in_use: u64,
    pub(crate) stacks_spare: u64,
}

impl Observer {
    /// A simulated program must see nothing that depends on `XCO_TRACE`, or on earlier runs.
    pub(crate) fn totals(&self) -> Totals {
        if seam::is_simulated() { Totals::default() } else { self.totals.clone() }
    }

    pub(crate) fn census(&self) -> Census {
        let (executor, mut ready) = (self.executor, 0);
        executor.order.visit_ready(&executor.runtime, |entry| {
            let phase = executor.fiber_of(entry).map(|fiber| fiber.state.phase());
            ready +=
                u64::from(matches!(phase, Some(Phase::New | Phase::Ready | Phase::Interrupted)));
        });
        // The fiber that ended last may still have its stack.
        executor.reap();
        Census {
            alive: executor.fibers.count.get() as u64,
            ready,
            spawned: executor.fibers.last_id.get(),
            pool_queue: executor.reactor.driver.queued_jobs() as u64,
            stacks_in_use: executor.stacks.taken_bytes() as u64,
            stacks_spare: if seam::is_simulated() {
                0
            } else {
                executor.stacks.warm_bytes() as u64
            },
        }
    }

    pub(super) fn write_counters(&self, out: &mut Output) {
        let Census { alive, ready, spawned, pool_queue, stacks_in_use, stacks_spare } =
            self.census();
        let Totals { switches, busy, longest_step, idle, delay, longest_delay } = &self.totals;
        let [busy, idle] = [busy, idle].map(|time| time.get() / 1_000_000);
        let [step, worst] = [longest_step, longest_delay].map(|time| time.get() / 1000);
        let (switches, mean) = (switches.get(), delay.get() / switches.get().max(1) / 1000);
        writeln!(out, "xco: counters of thread {}", self.thread.get());
        writeln!(out, "    fibers: {alive} alive, {ready} ready, {spawned} spawned");
        writeln!(out, "    switches: {switches}, the longest step {step} us");
        writeln!(out, "    time: {busy} ms busy, {idle} ms idle");
        writeln!(out, "    from ready to running: {mean} us on average, {worst} us at most");
        writeln!(out, "    pool: {pool_queue} queued");
        writeln!(
            out,
            "    stacks: {} KiB in use, {} KiB spare",
            stacks_in_use >> 10,
            stacks_spare >> 10
        );
    }
}
