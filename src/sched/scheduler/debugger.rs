//! The map by which xco-gdb.py finds fibers without debug information.

use core::mem::offset_of;

use super::{SCHEDULERS, Sched};
use crate::sched::fiber::Fiber;
use crate::sched::sys::fork::ProcessWide;
use crate::sched::util::List;

/// The script reads these words in this order. Add at the end; any other change is a new version.
/// A list starts with a pointer to its first node.
#[repr(C)]
struct Map {
    version: usize,
    schedulers: &'static ProcessWide<List<Sched>>,
    // Offsets in a scheduler.
    next_scheduler: usize,
    fibers: usize,
    // Offsets in a fiber.
    next_fiber: usize,
    id: usize,
    name: usize,
    coroutine: usize,
    phase: usize,
}

/// It has a section to itself, because a section keeps its name when a library is stripped.
#[used]
#[unsafe(link_section = ".xco_debug")]
static MAP: Map = Map {
    version: 2,
    schedulers: &SCHEDULERS,
    next_scheduler: offset_of!(Sched, next),
    fibers: offset_of!(Sched, executor.fibers.live),
    next_fiber: offset_of!(Fiber, next),
    id: offset_of!(Fiber, id),
    name: offset_of!(Fiber, name),
    coroutine: offset_of!(Fiber, cotask.co),
    phase: offset_of!(Fiber, state),
};
