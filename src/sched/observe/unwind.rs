//! Walking the stack of a thread that is blocked in the kernel, on x86-64.
//!
//! The kernel tells only two of the thread's registers. The stack is read through the kernel too,
//! where a wrong address is an error and not a crash.

use crate::sched::report::trace::Trace;
use crate::sched::stack::frames::{End, Frame};
use crate::sched::sys::probe::{self, Place};

const WORD: usize = size_of::<usize>();
const DEEPEST: usize = 1024;
/// How far above its stack pointer a function's frame pointer is looked for.
const LARGEST_FRAME: usize = 128 << 10;

/// Shows `visit` each return address from this frame outwards. Returns the last frame too.
fn walk(mut frame: Frame, mut visit: impl FnMut(usize)) -> (End, Frame) {
    for _ in 0..DEEPEST {
        match frame.caller(|address| probe::read(address).map(usize::from_ne_bytes)) {
            Ok(caller) => frame = caller,
            Err(end) => return (end, frame),
        }
        visit(frame.instruction);
    }
    (End::Outermost, frame)
}

/// Adds the callers of the function that is blocked at `place`, as far as they can be found.
pub(super) fn callers(Place { instruction, stack_pointer }: Place, trace: &mut Trace) {
    let mut push = |address| _ = trace.push(address);
    let first = Frame { instruction, stack_pointer, frame_pointer: None };
    let (End::NeedsFramePointer, frame) = walk(first, &mut push) else { return };
    // It is still in its register. Take the first guess that leads to the end of the stack.
    let places = (frame.stack_pointer..frame.stack_pointer + LARGEST_FRAME).step_by(2 * WORD);
    let mut guesses = places.map(|place| Frame { frame_pointer: Some(place), ..frame });
    if let Some(frame) = guesses.find(|&guess| matches!(walk(guess, drop).0, End::Outermost)) {
        walk(frame, push);
    }
}
