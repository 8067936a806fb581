//! The simulator: several hosts, the network between them and their disks, in one thread.
//!
//! The [`World`] has the time, the one source of chance and a queue of events. It runs simulated
//! threads, each on a stack of its own, one at a time. A [`Host`] is a machine, and a [`Process`]
//! is one boot of it, whose first thread runs an ordinary scheduler. That scheduler's driver, and
//! every libc call, acts on the process's simulated descriptors.
//!
//! | Part | Job |
//! |---|---|
//! | `world`, `events`, `order`, `thread` | What runs next, and when |
//! | `host`, `clock`, `process`, `stop` | Machines, and starting and killing their processes |
//! | `wait`, `signal`, `locks` | How a fiber or a thread blocks, and what wakes it |
//! | `descriptors`, `net`, `disk`, `standard` | The model of the kernel. Nothing here waits |
//! | `transfer` | Reading, writing, accepting and connecting |
//! | `seam`, `driver`, `perform`, `system` | What the scheduler sees of it |
//! | `define`, `posix`, `files` | What libc's callers see of it |
//! | `journal`, `report`, `refusals`, `output` | The digest, and the account of a failure |
//! | `timeline` | The trace for Perfetto |
//! | `calls`, `chaos`, `explore` | The functions of `xco_sim.h` |
//!
//! Two rules hold throughout. Nothing that decides or is digested depends on an address, on the
//! real time or on the order of a hash table. And no function keeps anything that it owns or has
//! borrowed across a wait, because a killed fiber is never resumed and so never drops it.

#[macro_use]
mod define;

mod calls;
mod chaos;
mod clock;
mod descriptors;
mod disk;
mod driver;
mod events;
mod explore;
mod files;
mod host;
mod journal;
mod locks;
mod net;
mod order;
mod output;
mod perform;
pub(crate) mod posix;
mod process;
mod random;
mod refusals;
mod report;
pub(crate) mod seam;
mod signal;
mod standard;
mod stop;
mod system;
mod thread;
mod timeline;
mod transfer;
mod wait;
mod world;

use self::descriptors::{Access, File};
use self::host::Host;
use self::process::Process;
pub(crate) use self::process::{current, outside};
use self::random::Random;
use self::signal::Signal;
use self::world::World;
use crate::sched::sys::{Errno, Result};
