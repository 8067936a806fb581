//! Looking at another thread of this process, on Linux.

use core::ffi::{CStr, c_int, c_long, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{null_mut, without_provenance_mut};
use core::sync::atomic::AtomicU32;
use std::io::Write;
use std::sync::OnceLock;

use super::fork::ProcessWide;
use super::interrupted::Interrupted;
use super::signal;
use super::{Errno, Owned, Result, c, check, io, keeping_errno, timespec};

/// Returns after `length`, or after `wake`, or at once if the word is not 0.
pub(crate) fn sleep_while_zero(word: &AtomicU32, length: u64) {
    let (command, time) = (c::FUTEX_WAIT | c::FUTEX_PRIVATE_FLAG, timespec(length));
    // SAFETY: both are readable.
    unsafe { c::syscall(c::SYS_futex, word.as_ptr(), command, 0, &raw const time) };
}

pub(crate) fn wake(word: &AtomicU32) {
    // SAFETY: only the address is used.
    unsafe { c::syscall(c::SYS_futex, word.as_ptr(), c::FUTEX_WAKE | c::FUTEX_PRIVATE_FLAG, 1) };
}

pub(crate) fn exists(thread: u64) -> bool {
    // SAFETY: signal 0 is not sent.
    unsafe { c::syscall(c::SYS_tgkill, c::getpid(), thread as c_int, 0) == 0 }
}

/// Copies memory that another thread may be changing, and that need not be mapped.
pub(crate) fn read<const LENGTH: usize>(address: usize) -> Option<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    let to = c::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: LENGTH };
    let from = c::iovec { iov_base: without_provenance_mut(address), iov_len: LENGTH };
    // SAFETY: `to` is writable, and the kernel checks `from`.
    let count = unsafe {
        let call = c::SYS_process_vm_readv;
        c::syscall(call, c::getpid(), &raw const to, 1usize, &raw const from, 1usize, 0usize)
    };
    (count == LENGTH as c_long).then_some(bytes)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) stack_pointer: usize,
    pub(crate) instruction: usize,
}

/// A thread of this process, and the file that tells where it is blocked. A process that changes
/// its user or its root directory can no longer open that file, but can go on reading it.
pub(crate) struct Watched {
    pub(crate) thread: u64,
    file: Option<Owned>,
}

impl Watched {
    pub(crate) const NOBODY: Self = Self { thread: 0, file: None };

    pub(crate) fn new(thread: u64) -> Self {
        Self { thread, file: Self::open(thread) }
    }

    fn open(thread: u64) -> Option<Owned> {
        let mut path = [0; 64];
        write!(&mut path[..], "/proc/self/task/{thread}/syscall").ok()?;
        let file = io::open(CStr::from_bytes_until_nul(&path).ok()?, c::O_RDONLY, 0).ok()?;
        Owned::above_standard(file.release()).ok()
    }

    /// Where the thread entered the kernel, if it is asleep there.
    pub(crate) fn blocked_at(&mut self) -> Option<Place> {
        // There may have been no descriptor to spare at first.
        self.file = self.file.take().or_else(|| Self::open(self.thread));
        let (fd, mut text) = (self.file.as_ref()?.0, [0; 256]);
        // SAFETY: the buffer is that long.
        let count =
            io::count(unsafe { c::pread(fd, text.as_mut_ptr().cast(), text.len(), 0) }).ok()?;
        // The line is "running", or else ends with these two.
        let words = str::from_utf8(&text[..count]).ok()?.split_ascii_whitespace().rev();
        let mut numbers =
            words.map(|word| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        Some(Place { instruction: numbers.next()??, stack_pointer: numbers.next()?? })
    }
}

/// Finds the file whose code lies at `address`. Shows `read` the index of its unwind tables, and
/// the whole segment that holds the index, where linkers put the tables too.
pub(crate) fn with_unwind_tables<R>(
    address: usize,
    read: impl Fn(&[u8], &[u8]) -> Option<R>,
) -> Option<R> {
    use core::slice::from_raw_parts;
    type Visit<'a> = &'a mut dyn FnMut(&c::dl_phdr_info) -> bool;
    unsafe extern "C" fn call(file: *mut c::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: libc passes a valid record, and the address of `visit`.
        unsafe { (*visit.cast::<Visit>())(&*file).into() }
    }

    let mut result = None;
    let mut visit: Visit = &mut |file| {
        // SAFETY: the file has that many headers.
        let headers = unsafe { from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
        let segments = |kind| {
            headers.iter().filter(move |header| header.p_type == kind).map(|header| {
                let start = file.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                start..start + header.p_memsz as usize
            })
        };
        let holding = |address| segments(c::PT_LOAD).find(|segment| segment.contains(&address));
        let is_found = holding(address).is_some();
        if let Some(index) = segments(c::PT_GNU_EH_FRAME).next().filter(|_| is_found)
            && let Some(segment) = holding(index.start)
        {
            // SAFETY: the file stays loaded during the visit, and its tables never change.
            let bytes = |part: core::ops::Range<usize>| unsafe {
                from_raw_parts(part.start as *const u8, part.len())
            };
            result = read(bytes(index), bytes(segment));
        }
        is_found
    };
    // SAFETY: `call` takes that argument.
    unsafe { c::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
    result
}

/// Its default is to be ignored, and few programs use it.
const SIGNAL: c_int = c::SIGURG;

struct Installed {
    handler: fn(usize),
    previous: c::sigaction,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Tells our signals from the program's.
fn token() -> *mut c_void {
    (&raw const INSTALLED).cast_mut().cast()
}

unsafe extern "C" fn on_signal(number: c_int, info: *mut c::siginfo_t, context: *mut c_void) {
    let Some(Installed { handler, previous }) = INSTALLED.get() else { return };
    // SAFETY: the kernel passes valid records. The program installed `previous` with those flags.
    unsafe {
        if (*info).si_code == c::SI_TIMER && (*info).si_value().sival_ptr == token() {
            keeping_errno(|| handler(Interrupted::read(context).stack_pointer));
        } else if matches!(previous.sa_sigaction, c::SIG_DFL | c::SIG_IGN) {
        } else if previous.sa_flags & c::SA_SIGINFO != 0 {
            type Handler = unsafe extern "C" fn(c_int, *mut c::siginfo_t, *mut c_void);
            transmute::<usize, Handler>(previous.sa_sigaction)(number, info, context);
        } else {
            transmute::<usize, unsafe extern "C" fn(c_int)>(previous.sa_sigaction)(number);
        }
    }
}

/// A timer that interrupts a thread once, as soon as that has used a little CPU time.
pub(crate) struct CpuAlarm(c_int);

impl CpuAlarm {
    /// `handler` will run in the signal handler, and get the stack pointer of what was interrupted.
    /// The signal stack may be the program's, so the handler must use very little of it.
    pub(crate) fn install(handler: fn(usize)) -> Result<()> {
        static ONE_AT_A_TIME: ProcessWide<()> = ProcessWide::new(());
        ONE_AT_A_TIME.with(|()| {
            if INSTALLED.get().is_some() {
                return Ok(());
            }
            let previous = signal::action(SIGNAL)?;
            INSTALLED.get_or_init(|| Installed { handler, previous });
            let mut action = previous;
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = c::SA_SIGINFO | c::SA_ONSTACK | c::SA_RESTART;
            // SAFETY: the handler takes the arguments of `SA_SIGINFO`.
            unsafe { signal::set_action(SIGNAL, &action) }
        })
    }

    /// Fails if the program has put a handler of its own in place of ours.
    pub(crate) fn set(thread: u64) -> Result<Self> {
        /// The low bits of the id of a clock that counts the CPU time of one thread.
        const THREAD_CLOCK: c_int = 6;
        if signal::action(SIGNAL)?.sa_sigaction != on_signal as *const () as usize {
            return Err(Errno::BUSY);
        }
        let (thread, mut id) = (thread as c_int, 0);
        let soon = c::itimerspec { it_interval: timespec(0), it_value: timespec(100_000) };
        // SAFETY: all zeros is a valid event, and each pointer is to what the call expects.
        unsafe {
            let mut event: c::sigevent = zeroed();
            (event.sigev_notify, event.sigev_notify_thread_id) = (c::SIGEV_THREAD_ID, thread);
            (event.sigev_signo, event.sigev_value.sival_ptr) = (SIGNAL, token());
            let clock = !thread << 3 | THREAD_CLOCK;
            check(c::syscall(c::SYS_timer_create, clock, &raw const event, &raw mut id))?;
            let (alarm, old) = (Self(id), null_mut::<c_void>());
            check(c::syscall(c::SYS_timer_settime, id, 0, &raw const soon, old)).map(|_| alarm)
        }
    }
}

impl Drop for CpuAlarm {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { c::syscall(c::SYS_timer_delete, self.0) };
    }
}
