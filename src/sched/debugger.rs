//! The map by which xco-gdb.py finds fibers without debug information.

use core::mem::offset_of;

use super::os::fork::Shared;
use super::scheduler::SCHEDULERS;
use super::{Fiber, Sched};
use crate::wait::List;

/// The script reads these words in this order. Add at the end; any other change is a new version.
/// A list starts with a pointer to its first node.
#[repr(C)]
struct Map {
    version: usize,
    schedulers: &'static Shared<List<Sched>>,
    // Offsets in a scheduler.
    next_scheduler: usize,
    fibers: usize,
    // Offsets in a fiber.
    next_fiber: usize,
    id: usize,
    name: usize,
    coroutine: usize,
    is_ready: usize,
}

/// It has a section to itself, because a section keeps its name when a library is stripped.
#[used]
#[unsafe(link_section = ".xco_debug")]
static MAP: Map = Map {
    version: 1,
    schedulers: &SCHEDULERS,
    next_scheduler: offset_of!(Sched, next),
    fibers: offset_of!(Sched, fibers.live),
    next_fiber: offset_of!(Fiber, next),
    id: offset_of!(Fiber, id),
    name: offset_of!(Fiber, name),
    coroutine: offset_of!(Fiber, cotask.co),
    is_ready: offset_of!(Fiber, is_ready),
};
