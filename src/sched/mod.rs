//! The fiber scheduler: a host for the core that owns stacks, the clock and blocking.
//!
//! | Part | Job |
//! |---|---|
//! | `os` | Errors, memory, locks and `fork` |
//! | `stack` | Guarded stacks, and their pool |
//! | `scheduler`, `run`, `order`, `teardown` | The scheduler and its loop |
//! | `clock`, `wheel` | Time and timers |
//! | `fiber` | Fibers, and the one mechanism under every blocking call |
//! | `remote`, `pool`, `channel` | Other threads |
//! | `host`, `io` | Ops, descriptors and the kernel |
//! | `report`, `debugger` | The dump, the overflow report and what gdb reads |

mod channel;
mod clock;
#[cfg(target_os = "linux")]
mod debugger;
mod fiber;
mod host;
mod io;
mod options;
mod order;
mod os;
mod pool;
mod remote;
mod report;
mod run;
mod scheduler;
mod stack;
mod teardown;
mod wheel;

use clock::XCO_FOREVER;
use fiber::Fiber;
use scheduler::Sched;

/// Runs in each new child. If a fiber forked, it is the last of its scheduler's to run there.
fn after_fork() {
    io::forget_signals();
    Sched::all_running().for_each(|sched| sched.picker.cut_short());
}
