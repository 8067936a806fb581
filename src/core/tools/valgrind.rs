//! Valgrind. The request codes are those of its valgrind.h and memcheck.h.

use super::Region;

include!("../../../platform/valgrind.rs");

const RUNNING_ON_VALGRIND: usize = 0x1001;
const STACK_REGISTER: usize = 0x1501;
const STACK_DEREGISTER: usize = 0x1502;
const MAKE_MEM_UNDEFINED: usize = 0x4d43_0001;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;

#[inline(never)]
fn request(code: usize, first: usize, second: usize) -> usize {
    client_request(&[code, first, second, 0, 0, 0])
}

#[inline]
pub(crate) fn present() -> bool {
    client_request(&[RUNNING_ON_VALGRIND, 0, 0, 0, 0, 0]) != 0
}

/// Makes a jump of the stack pointer into `stack` a switch, not a huge frame. Returns an id.
pub(super) fn register_stack(stack: Region) -> usize {
    request(STACK_REGISTER, stack.start, stack.start + stack.length)
}

pub(super) fn deregister_stack(id: usize) {
    request(STACK_DEREGISTER, id, 0);
}

/// Makes `memory` writable, which the part of a stack below its pointer is not. The leak check
/// skips it, so pointers in dead frames hide nothing.
pub(super) fn make_undefined(memory: Region) {
    request(MAKE_MEM_UNDEFINED, memory.start, memory.length);
}

pub(crate) fn make_defined(memory: Region) {
    request(MAKE_MEM_DEFINED, memory.start, memory.length);
}
