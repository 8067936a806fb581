//! The calls that are open on a fiber's stack.

use core::ops::Range;

use super::output::Output;
use super::symbols::Symbols;
use crate::sched::fiber::Fiber;

/// Innermost first. Direct recursion takes one entry.
pub(crate) struct Trace {
    calls: [Call; 48],
    length: usize,
    is_cut: bool,
    /// The address in the last frame that was passed over for not lying in the stack.
    passed_over: usize,
}

#[derive(Clone, Copy, Default)]
struct Call {
    return_address: usize,
    repeats: usize,
}

impl Trace {
    pub(crate) fn new() -> Self {
        let calls = [Call::default(); 48];
        Self { calls, length: 0, is_cut: false, passed_over: 0 }
    }

    /// Records the caller's callers, from the first whose frame lies in `stack`.
    pub(crate) fn capture(&mut self, stack: Range<usize>) {
        let mut is_inside = false;
        let visit = |frame: &backtrace::Frame| {
            is_inside |= stack.contains(&frame.sp().addr());
            if !is_inside {
                self.passed_over = frame.ip().addr();
            }
            !is_inside || frame.ip().is_null() || self.push(frame.ip().addr())
        };
        // SAFETY: the system's unwinder needs no lock.
        unsafe { backtrace::trace_unsynchronized(visit) }
    }

    #[allow(dead_code, reason = "only the simulator tells crashes apart")]
    pub(crate) fn addresses(&self) -> impl Iterator<Item = usize> + Clone {
        self.calls[..self.length].iter().map(|call| call.return_address)
    }

    /// The same for the same calls.
    pub(super) fn hash(&self) -> u64 {
        use std::hash::{DefaultHasher, Hasher};
        let mut hasher = DefaultHasher::new();
        self.calls[..self.length].iter().for_each(|call| hasher.write_usize(call.return_address));
        hasher.finish()
    }

    /// False if there is no room for it.
    pub(crate) fn push(&mut self, return_address: usize) -> bool {
        let is_full = self.length == self.calls.len();
        match self.calls[..self.length].last_mut() {
            Some(last) if last.return_address == return_address => last.repeats += 1,
            _ if is_full => self.is_cut = true,
            _ => {
                self.calls[self.length] = Call { return_address, repeats: 0 };
                self.length += 1;
            }
        }
        !self.is_cut
    }

    /// For a trace from a signal handler, whose first address is an instruction and not a return.
    pub(crate) fn starts_at_fault(&mut self) {
        // Except on x86-64, libgcc places the interrupted frame on the handler's stack.
        if cfg!(all(target_os = "linux", not(target_arch = "x86_64"))) {
            self.is_cut |= self.length == self.calls.len();
            self.length = self.calls.len().min(self.length + 1);
            self.calls.rotate_right(1);
            self.calls[0] = Call { return_address: self.passed_over, repeats: 0 };
        }
        self.calls[0].return_address += 1;
    }

    pub(crate) fn write_calls(&self, out: &mut Output, symbols: &Symbols) {
        for call in &self.calls[..self.length] {
            symbols.describe(out, "    in", call.return_address);
            if call.repeats > 0 {
                writeln!(out, "    ... and {} more calls from that line", call.repeats);
            }
        }
        if self.is_cut {
            writeln!(out, "    ...");
        }
    }

    /// The fiber's function is shown too: if that ended in a tail call, it has left no frame.
    pub(super) fn write(&self, out: &mut Output, symbols: &Symbols, fiber: &Fiber) {
        self.write_calls(out, symbols);
        if let Some(body) = fiber.body_address() {
            symbols.describe(out, "    spawned as", body + 1);
        }
    }
}
