//! Walking the stack of a thread that is blocked in the kernel, on x86-64.
//!
//! The system's unwinder needs all of a thread's registers, and the kernel tells only two. So this
//! follows the unwind tables by itself, and reads the stack through the kernel, where a wrong
//! address is an error and not a crash.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Pointer, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};

use crate::sched::report::trace::Trace;
use crate::sched::sys::probe::{self, Place};

const WORD: usize = size_of::<usize>();
const DEEPEST: usize = 1024;
/// How far above its stack pointer a function's frame pointer is looked for.
const LARGEST_FRAME: usize = 128 << 10;

/// Keeps the tables' rows on the stack.
struct Rows;

impl UnwindContextStorage<usize> for Rows {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// What the tables say of one instruction.
struct Rules {
    /// The caller's stack pointer is this register plus this offset.
    base: (Register, isize),
    /// Where these were saved, from the caller's stack pointer. The outermost frame has no return.
    return_address: Option<isize>,
    frame_pointer: Option<isize>,
}

fn rules_at(address: usize) -> Option<Rules> {
    probe::with_unwind_tables(address, |index, segment| {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr().addr() as u64);
        let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, WORD as u8).ok()?;
        let Pointer::Direct(start) = index.eh_frame_ptr() else { return None };
        let tables = segment.get((start as usize).checked_sub(segment.as_ptr().addr())?..)?;
        let (tables, bases) = (EhFrame::new(tables, NativeEndian), bases.set_eh_frame(start));
        let mut context = UnwindContext::<usize, Rows>::new_in();
        let (address, get) = (address as u64, EhFrame::cie_from_offset);
        let row = index
            .table()?
            .unwind_info_for_address(&tables, &bases, &mut context, address, get)
            .ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let saved = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => Some(offset as isize),
            _ => None,
        };
        let (return_address, frame_pointer) = (saved(X86_64::RA), saved(X86_64::RBP));
        Some(Rules { base: (register, offset as isize), return_address, frame_pointer })
    })
}

#[derive(Clone, Copy)]
struct Frame {
    /// The instruction after a call.
    instruction: usize,
    stack_pointer: usize,
    /// Unknown until some function is found to have saved it.
    frame_pointer: Option<usize>,
}

enum End {
    Outermost,
    NeedsFramePointer(Frame),
    Lost,
}

fn word_at(address: usize) -> Option<usize> {
    probe::read(address).map(usize::from_ne_bytes)
}

/// Shows `visit` each return address from this frame outwards.
fn walk(mut frame: Frame, mut visit: impl FnMut(usize)) -> End {
    for _ in 0..DEEPEST {
        let Some(rules) = rules_at(frame.instruction.wrapping_sub(1)) else { return End::Lost };
        let Some(return_address) = rules.return_address else { return End::Outermost };
        let base = match (rules.base.0, frame.frame_pointer) {
            (X86_64::RSP, _) => frame.stack_pointer,
            (X86_64::RBP, Some(frame_pointer)) => frame_pointer,
            (X86_64::RBP, None) => return End::NeedsFramePointer(frame),
            _ => return End::Lost,
        };
        let stack_pointer = base.wrapping_add_signed(rules.base.1);
        let saved = |offset| word_at(stack_pointer.wrapping_add_signed(offset));
        let (Some(instruction), true) =
            (saved(return_address), stack_pointer > frame.stack_pointer)
        else {
            return End::Lost;
        };
        let frame_pointer = rules.frame_pointer.map_or(frame.frame_pointer, saved);
        frame = Frame { instruction, stack_pointer, frame_pointer };
        visit(instruction);
    }
    End::Outermost
}

/// Adds the callers of the function that is blocked at `place`, as far as they can be found.
pub(super) fn callers(Place { instruction, stack_pointer }: Place, trace: &mut Trace) {
    let mut push = |address| _ = trace.push(address);
    let first = Frame { instruction, stack_pointer, frame_pointer: None };
    let End::NeedsFramePointer(frame) = walk(first, &mut push) else { return };
    // It is still in its register. Take the first guess that leads to the end of the stack.
    let places = (frame.stack_pointer..frame.stack_pointer + LARGEST_FRAME).step_by(2 * WORD);
    let mut guesses = places.map(|place| Frame { frame_pointer: Some(place), ..frame });
    if let Some(frame) = guesses.find(|&guess| matches!(walk(guess, drop), End::Outermost)) {
        walk(frame, push);
    }
}
