//! Turning code addresses into functions and lines.
//!
//! Reading debug information takes more stack than a fiber may have, and the crate that does it
//! aborts when memory runs out. So it runs in a coroutine of its own, which the allocator abandons
//! at the first failure. From then on, reports show plain addresses.

use core::cell::Cell;
use core::ffi::{CStr, c_void};
use core::fmt;
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use backtrace::{Symbol, SymbolName};

use super::output::Output;
use crate::coro::{Coro, Stack};
use crate::ptr::Ptr;
use crate::sched::seam;
use crate::sched::sys::process::with_code_file;
use crate::sched::sys::{Lock, Mapping};

/// Serialises look-ups. The value says whether one was abandoned, with its cache half updated.
static BROKEN: Lock<Cell<bool>> = Lock::new(Cell::new(false));
static READER: AtomicPtr<Coro> = AtomicPtr::new(null_mut());

/// In a forked child, a look-up that another thread was making counts as abandoned.
///
/// # Safety
/// The process has one thread.
pub(crate) unsafe fn forget_reader() {
    // SAFETY: the caller's contract. No code of the program runs under this lock.
    unsafe { BROKEN.reset() };
    if !READER.swap(null_mut(), Relaxed).is_null() {
        BROKEN.lock().set(true);
    }
}

/// For the allocator, when it has no memory. If the reader is asking, this does not return.
#[cold]
#[inline(never)]
pub(super) fn abandon_reader() {
    if let Some(reader) = Coro::current().filter(|coro| coro.as_raw() == READER.load(Relaxed)) {
        reader.finish(false.into());
    }
}

pub(crate) struct Symbols {
    stack: Option<Mapping>,
}

impl Symbols {
    pub(crate) fn new() -> Self {
        Self { stack: Mapping::new(2 << 20).ok() }
    }

    /// Runs `body` in the reader's coroutine. False if it did not get to its end.
    fn read(&self, mut body: &mut dyn FnMut()) -> bool {
        // The symbols are in real files.
        if seam::is_simulated() {
            return seam::outside(|| self.read(body));
        }
        unsafe extern "C" fn run(body: *mut c_void, _: usize) -> ! {
            // SAFETY: this is the address of `body`, and this is the reader.
            unsafe {
                (*body.cast::<&mut dyn FnMut()>())();
                Ptr::from_raw(READER.load(Relaxed)).finish(true.into())
            }
        }

        let broken = BROKEN.lock();
        let stack =
            self.stack.as_ref().and_then(|stack| Stack::new(stack.start().cast(), stack.length()));
        let Some(stack) = stack.filter(|_| !broken.get()) else { return false };
        let mut reader = MaybeUninit::<Coro>::uninit();
        READER.store(reader.as_mut_ptr(), Relaxed);
        // SAFETY: the coroutine has the stack to itself, and ends or is abandoned before `reader`
        // and `body` go. Only the crate's cache can refer to abandoned frames, and `BROKEN` keeps
        // that from being used again.
        let finished = unsafe {
            let reader = Ptr::from_raw(reader.as_mut_ptr());
            reader.init(stack, run, (&raw mut body).cast());
            reader.resume(0).value != 0
        };
        broken.set(!finished);
        READER.store(null_mut(), Relaxed);
        finished
    }

    /// Writes exactly one line, which starts with `label`: for the first of the calls that is in the
    /// program's own code.
    #[allow(dead_code, reason = "only the simulator sums crashes up")]
    pub(crate) fn describe_innermost(&self, out: &mut Output, label: &str, calls: &[usize]) {
        let is_written = Cell::new(false);
        let mut visit = |symbol: &Symbol| {
            let is_programs = |name: &SymbolName| {
                Owner::of(name.as_bytes()) == Owner::Program
                    && !is_rust(symbol)
                    && !name.as_bytes().starts_with(b"__")
            };
            if let Some(name) = symbol.name().filter(|name| !is_written.get() && is_programs(name))
            {
                writeln!(out, "{label} {}{}", Readable(name), Place(symbol));
                is_written.set(true);
            }
        };
        for &address in calls.iter().take_while(|_| !is_written.get()) {
            // SAFETY: `read` holds the lock that stands in for the crate's own.
            self.read(&mut || unsafe {
                backtrace::resolve_unsynchronized(address as _, &mut visit)
            });
        }
        if !is_written.get() {
            writeln!(out, "{label} {}", Offset(calls.first().copied().unwrap_or(1)));
        }
    }

    /// Writes a line, starting with `label`, for each function that is active at the call which
    /// returns to `address`: several if they were inlined, and none for the library's internals.
    pub(crate) fn describe(&self, out: &mut Output, label: &str, address: usize) {
        let mut known = false;
        self.read(&mut || {
            let resolve = |visit: &mut dyn FnMut(&Symbol)| {
                // SAFETY: `read` holds the lock that stands in for the crate's own.
                unsafe { backtrace::resolve_unsynchronized(address as *mut c_void, visit) }
            };
            // The last symbol is the function that the others were inlined into.
            let (mut count, mut owner) = (0, Owner::Program);
            resolve(&mut |symbol| {
                count += 1;
                known |= symbol.name().is_some();
                let name = symbol.name().map_or(&[][..], |name| name.as_bytes());
                owner = match Owner::of(name) {
                    // One of libc's names, which the hooks define.
                    Owner::Program
                        if is_rust(symbol)
                            && !name.starts_with(b"_Z")
                            && !name.starts_with(b"_R") =>
                    {
                        Owner::Interface
                    }
                    owner => owner,
                };
            });
            resolve(&mut |symbol| {
                count -= 1;
                match (owner, symbol.name()) {
                    (Owner::Program, Some(name)) => {
                        writeln!(out, "{label} {}{}", Readable(name), Place(symbol))
                    }
                    (Owner::Interface, Some(name)) if count == 0 => writeln!(out, "{label} {name}"),
                    _ => {}
                }
            });
        });
        if !known {
            writeln!(out, "{label} {}", Offset(address));
        }
    }
}

fn is_rust(symbol: &Symbol) -> bool {
    symbol.filename().is_some_and(|file| file.extension().is_some_and(|it| it == "rs"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    Program,
    Interface,
    Internals,
}

impl Owner {
    /// Rust has two ways to mangle a name, and the older is also that of C++, where xco.hpp's
    /// functions hold the program's inlined lambdas. So only a demangled name tells.
    fn of(name: &[u8]) -> Self {
        let name = str::from_utf8(name).unwrap_or_default();
        let is_our_rust = rustc_demangle::try_demangle(name).is_ok_and(|path| {
            let path = format!("{path:#}");
            let is_in = |name| path.trim_start_matches(['<', '&']).starts_with(name);
            is_in("xco::") || is_in("backtrace::") || path.contains(" as xco::")
        });
        let starts = |prefixes: &[&str]| prefixes.iter().any(|text| name.starts_with(text));
        if is_our_rust || starts(&["xco_platform_"]) {
            Self::Internals
        } else if starts(&["xco_fiber_", "xco_sched_", "xco_io_", "xco_await"]) {
            Self::Interface
        } else {
            Self::Program
        }
    }
}

/// A function's name as its source spells it.
pub(crate) struct Readable<'a>(pub(crate) SymbolName<'a>);

impl fmt::Display for Readable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match str::from_utf8(self.0.as_bytes()) {
            // The demangler would take a C function that is called `f` for the type `float`.
            Ok(plain) if !plain.starts_with('_') => out.write_str(plain),
            _ => write!(out, "{:#}", self.0),
        }
    }
}

/// ` (file:line)`, if there is debug information.
struct Place<'a>(&'a Symbol);

impl fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.0.filename(), self.0.lineno()) {
            (Some(file), Some(line)) => write!(out, " ({}:{line})", file.display()),
            _ => Ok(()),
        }
    }
}

/// A return address, as `addr2line` wants the call before it.
struct Offset(usize);

impl fmt::Display for Offset {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let call = self.0.wrapping_sub(1);
        write!(out, "{call:#x}")?;
        let place =
            |file: &CStr, offset| write!(out, " ({}+{offset:#x})", file.to_str().unwrap_or("?"));
        with_code_file(call, place).unwrap_or(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::Owner;

    #[test]
    fn our_functions_are_known_in_both_manglings_and_those_of_cpp_are_not_ours() {
        for (name, owner) in [
            ("_ZN3xco5sched5fiber8dispatch3run17h0123456789abcdefE", Owner::Internals),
            (
                "_ZN45_$LT$xco..Pool$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE",
                Owner::Internals,
            ),
            ("_RNvNtCs1234_3xco5sched3run", Owner::Internals),
            ("_RNvMCs1234_3xcoNtB2_4Pool4stop", Owner::Internals),
            ("_RNvCs1234_4xcop3run", Owner::Program),
            ("_ZN3xco5scope5closeEv", Owner::Program),
            ("xco_fiber_wait", Owner::Interface),
        ] {
            assert_eq!(Owner::of(name.as_bytes()), owner, "{name}");
        }
    }
}
