//! The frames that a program's signal handlers find on their stacks.

use core::ffi::c_int;
use core::mem::{offset_of, zeroed};

use libc::{REG_EFL, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, siginfo_t, stack_t};

use super::processor::{EXTENDED_SIZE, Registers};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Action, load, store};
use crate::sim::model::fail_if;

const RED_ZONE: usize = 128;
const SS_AUTODISARM: c_int = 1 << 31;
/// The most that a frame takes.
pub const SIZE: usize = (size_of::<Frame>() + EXTENDED_SIZE + 64 + 16).next_multiple_of(16);

/// Linux's `rt_sigframe`.
#[repr(C)]
struct Frame {
    restorer: usize,
    flags: usize,
    link: usize,
    stack: stack_t,
    general: [i64; 23],
    extended: *mut [u8; EXTENDED_SIZE],
    reserved: [usize; 8],
    mask: u64,
    cause: siginfo_t,
}

/// A thread's stack for signal handlers. It has none while the size is 0.
#[derive(Clone, Copy, Default)]
pub struct SignalStack {
    start: usize,
    size: usize,
    flags: c_int,
}

impl SignalStack {
    fn is_in_use(self, registers: &Registers) -> bool {
        registers.get(REG_RSP).wrapping_sub(self.start) <= self.size && self.size > 0
    }

    pub fn show(self, registers: &Registers) -> stack_t {
        let state = match self.size {
            0 => libc::SS_DISABLE,
            _ if self.is_in_use(registers) => libc::SS_ONSTACK,
            _ => 0,
        };
        stack_t { ss_sp: self.start as _, ss_flags: state | self.flags, ss_size: self.size }
    }

    pub fn set(&mut self, new: stack_t, registers: &Registers) -> Result<()> {
        fail_if(self.is_in_use(registers), libc::EPERM)?;
        *self = match new.ss_flags & !SS_AUTODISARM {
            libc::SS_DISABLE => Self::default(),
            0 | libc::SS_ONSTACK if new.ss_size < libc::MINSIGSTKSZ => return Err(Errno::NOMEM),
            0 | libc::SS_ONSTACK => Self {
                start: new.ss_sp.addr(),
                size: new.ss_size,
                flags: new.ss_flags & SS_AUTODISARM,
            },
            _ => return Err(Errno::INVAL),
        };
        Ok(())
    }
}

/// Makes the thread go on in a handler. `mask` is what it blocks once that returns.
///
/// # Safety
/// The registers are a program's.
pub unsafe fn push(
    (registers, stack): (&mut Registers, &mut SignalStack),
    (action, cause): (&Action, siginfo_t),
    mask: u64,
) -> Result<()> {
    const DIRECTION_AND_TRAP: usize = 0x500;
    let changes = action.has(libc::SA_ONSTACK) && stack.size > 0 && !stack.is_in_use(registers);
    let top = if changes {
        stack.start + stack.size
    } else {
        registers.get(REG_RSP).wrapping_sub(RED_ZONE)
    };
    let extended = top.wrapping_sub(EXTENDED_SIZE) & !63;
    let at = (extended.wrapping_sub(size_of::<Frame>()) & !15).wrapping_sub(8);
    // SAFETY: the caller's contract, and a frame is all numbers.
    unsafe {
        let (restorer, general, shown) =
            (action.restorer, registers.general, stack.show(registers));
        let frame = Frame {
            restorer,
            stack: shown,
            general,
            extended: extended as _,
            mask,
            cause,
            ..zeroed()
        };
        store(frame.extended, registers.extended)?;
        store(at as _, frame)?;
    }
    if stack.flags == SS_AUTODISARM {
        *stack = SignalStack::default();
    }
    let (flags, cause_at) =
        (registers.get(REG_EFL) & !DIRECTION_AND_TRAP, at + offset_of!(Frame, cause));
    for (register, value) in [
        (REG_RDI, cause.si_signo as usize),
        (REG_RSI, cause_at),
        (REG_RDX, at + offset_of!(Frame, flags)),
        (REG_RAX, 0),
        (REG_RSP, at),
        (REG_RIP, action.handler),
        (REG_EFL, flags),
    ] {
        registers.set(register, value);
    }
    registers.reset_extended();
    Ok(())
}

/// `rt_sigreturn`. Returns the mask.
///
/// # Safety
/// The registers are a program's.
pub unsafe fn pop(registers: &mut Registers, stack: &mut SignalStack) -> Result<u64> {
    // SAFETY: the caller's contract. The handler has returned to the frame's first word.
    unsafe {
        let frame: Frame = load(registers.get(REG_RSP).wrapping_sub(8) as _)?;
        registers.general = frame.general;
        match load(frame.extended) {
            Ok(state) => registers.take_extended(state)?,
            Err(_) => registers.reset_extended(),
        }
        let _ = stack.set(frame.stack, registers);
        Ok(frame.mask)
    }
}
