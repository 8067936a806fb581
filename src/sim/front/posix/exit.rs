//! The end of the process.

use core::ffi::c_int;

use super::files::stdio::flush_streams;
use crate::hook::handlers::is_in_handler;
use crate::sched::sys::Result;
use crate::sim::kernel::{Death, with_simulation};

/// A handler's calls are real. So one that exits after a crash ends the real process.
fn report_a_crash() {
    with_simulation(|simulation| {
        let crash = simulation.world.last_crash.get().filter(|_| is_in_handler());
        crash.map(Death::Signal).map(simulation.world.settings.before_dying)
    });
}

macro_rules! exits {
    ($($name:ident flushes: $flushes:literal;)*) => {
        hooks! {$(
            fn $name(status: c_int) -> () {
                forward simulate_or!((report_a_crash(), real::$name(status)).1, |process| {
                    $flushes.then(|| flush_streams(process));
                    process.exit(status) as Result<()>
                })
            }
        )*}
    };
}

exits! {
    exit flushes: true;
    _exit flushes: false;
    _Exit flushes: false;
    quick_exit flushes: false;
}
