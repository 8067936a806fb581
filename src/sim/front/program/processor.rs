//! Lending the processor to a program, until its next system call or fault.

use core::arch::x86_64::__rdtscp;
use core::cell::{RefCell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::mem::{offset_of, zeroed};
use core::ops::Range;
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};
use std::collections::BTreeMap;
use std::rc::Rc;

use libc::{REG_RAX, REG_RCX, REG_RDX, REG_RIP, SIGBUS, SIGSEGV, siginfo_t, ucontext_t};

use super::Refusal;
use super::space;
use crate::hook::{errno, real};
use crate::sched::sys::Errno;
use crate::sim::kernel::{STUCK, World, outside, with_simulation};

/// The parts of the floating-point and vector state that are kept: those up to AVX-512.
const FEATURES: u32 = 0xFF;
pub const EXTENDED_SIZE: usize = 2688;
// Where these lie in it.
const MXCSR: usize = 24;
const HEADER: Range<usize> = 512..576;
/// The signals by which a program gives the processor back.
const TRAPS: [c_int; 7] =
    [libc::SIGSYS, SIGSEGV, SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, STUCK];
const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;

/// All that the processor holds for one thread.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Registers {
    /// As `xsave` lays it out.
    pub extended: [u8; EXTENDED_SIZE],
    /// As a `ucontext_t` has them.
    pub general: [i64; 23],
    /// The thread pointer.
    pub storage: usize,
    /// What Linux has said of the last trap.
    pub cause: siginfo_t,
}

impl Registers {
    pub fn new() -> Self {
        // SAFETY: it is all numbers.
        let mut this: Self = unsafe { zeroed() };
        this.reset_extended();
        this
    }

    /// Gives the floating-point and vector registers the values with which a program starts.
    pub fn reset_extended(&mut self) {
        self.extended[MXCSR..][..4].copy_from_slice(&0x1F80u32.to_ne_bytes());
        self.extended[HEADER].fill(0);
    }

    /// Takes the floating-point and vector registers from a signal frame, unless the processor would
    /// refuse them.
    pub fn take_extended(&mut self, state: [u8; EXTENDED_SIZE]) -> Result<(), Errno> {
        let is_valid =
            state[MXCSR + 2..MXCSR + 4] == [0; 2] && state[HEADER][8..].iter().all(|&it| it == 0);
        is_valid.then(|| self.extended = state).ok_or(Errno::INVAL)
    }

    pub fn get(&self, register: c_int) -> usize {
        self.general[register as usize] as usize
    }

    pub fn set(&mut self, register: c_int, value: usize) {
        self.general[register as usize] = value as i64;
    }
}

/// What the assembly shares with this file.
#[repr(C)]
struct Switch {
    /// Whether the program is running. While it is set, Linux traps every system call.
    is_inside: u8,
    own_stack: usize,
    own_storage: usize,
    /// Its start and its length.
    signal_stack: [usize; 2],
    running: *mut Registers,
    /// The actions that the process had for `TRAPS`.
    previous: [libc::sigaction; TRAPS.len()],
}

#[repr(transparent)]
struct Shared(UnsafeCell<Switch>);

// SAFETY: only the thread that has set `IS_TAKEN` writes it. Others' handlers read what is constant
// while they are installed, and `is_inside`.
unsafe impl Sync for Shared {}

// SAFETY: it is all numbers and pointers.
static SWITCH: Shared = Shared(UnsafeCell::new(unsafe { zeroed() }));
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

#[unsafe(naked)]
unsafe extern "C" fn enter(registers: *const Registers) -> c_int {
    enter_program!(SWITCH)
}

#[unsafe(naked)]
unsafe extern "C" fn on_signal(number: c_int, cause: *mut siginfo_t, context: *mut c_void) {
    leave_program!(SWITCH, save, on_own_signal)
}

unsafe extern "C" fn save(_: c_int, cause: &siginfo_t, context: &ucontext_t, storage: usize) {
    /// Where Linux says how long the state is.
    const LENGTH: usize = 480;
    // SAFETY: `run` has set the pointer, and Linux has saved that much state.
    unsafe {
        let (registers, state) = (&mut *(*SWITCH.0.get()).running, context.uc_mcontext.fpregs);
        (registers.general, registers.storage) = (context.uc_mcontext.gregs, storage);
        registers.cause = *cause;
        let length = state.byte_add(LENGTH).cast::<u32>().read() as usize;
        registers.extended.as_mut_ptr().copy_from(state.cast(), length.min(EXTENDED_SIZE));
    }
}

/// If the fault is that of `rdtsc` or `rdtscp`, does what that would with this count.
///
/// # Safety
/// The registers and the cause are those of a fault.
pub unsafe fn read_counter(
    general: &mut [i64; 23],
    cause: &siginfo_t,
    count: impl FnOnce() -> u64,
) -> bool {
    if cause.si_signo != SIGSEGV || cause.si_code != libc::SI_KERNEL {
        return false;
    }
    let code = general[REG_RIP as usize] as *const u8;
    // SAFETY: the processor has read the instruction, and a byte is read only if it belongs to that.
    let starts_with =
        |bytes: &[u8]| (0..).zip(bytes).all(|(at, &it)| unsafe { *code.add(at) } == it);
    let length = match () {
        // A return to an address that cannot exist faults there.
        () if code.addr() >> 47 != 0 => return false,
        () if starts_with(&[0x0F, 0x31]) => 2,
        () if starts_with(&[0x0F, 0x01, 0xF9]) => (general[REG_RCX as usize] = 0, 3).1,
        () => return false,
    };
    let count = count();
    general[REG_RAX as usize] = i64::from(count as u32);
    general[REG_RDX as usize] = (count >> 32) as i64;
    general[REG_RIP as usize] += length;
    true
}

fn let_counter_be_read(is_allowed: bool) {
    let mode = if is_allowed { libc::PR_TSC_ENABLE } else { libc::PR_TSC_SIGSEGV };
    // SAFETY: it takes only numbers.
    outside(|| unsafe { libc::prctl(libc::PR_SET_TSC, mode, 0, 0, 0) });
}

/// For a signal that has not interrupted a program.
unsafe extern "C" fn on_own_signal(number: c_int, cause: *mut siginfo_t, context: *mut ucontext_t) {
    type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut ucontext_t);
    let real_count = || {
        let_counter_be_read(true);
        // SAFETY: every processor with `wrfsbase` has the instruction.
        (unsafe { __rdtscp(&mut 0) }, let_counter_be_read(false)).0
    };
    // SAFETY: Linux passes both records, and the previous handler takes them too.
    unsafe {
        let is_bad_address = matches!(number, SIGSEGV | SIGBUS) && (*cause).si_code > 0;
        if errno::keeping(|| {
            read_counter(&mut (*context).uc_mcontext.gregs, &*cause, real_count)
                || (is_bad_address && cover_bad_address((*cause).si_addr().addr()))
        }) {
            return;
        }
        let index = TRAPS.iter().position(|&it| it == number).unwrap_or(0);
        let previous = (*SWITCH.0.get()).previous[index];
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                real::sigaction(number, &previous, null_mut());
                outside(|| libc::raise(number));
            }
            handler => core::mem::transmute::<usize, Handler>(handler)(number, cause, context),
        }
    }
}

/// The kernel has followed a pointer that a program has given it. So that the call can end, this
/// puts a page there, and tells the thread.
fn cover_bad_address(address: usize) -> bool {
    let cover = |world: &World| {
        let thread = world.thread().filter(|thread| thread.host.runs_executable())?;
        let processor = Processor::of(world).ok()?;
        let damage = space::cover(&processor, address)?;
        processor.covered.borrow_mut().push((thread.id, damage));
        Some(())
    };
    with_simulation(|simulation| cover(&simulation.world)).flatten().is_some()
}

/// The right of one simulation to run programs. It changes the real thread until it is dropped.
pub struct Processor {
    mask: libc::sigset_t,
    /// The places in the address space that programs have. Beside the start of each are the addresses
    /// of its executable, if that is not position-independent.
    pub places: RefCell<BTreeMap<usize, Range<usize>>>,
    /// The pages that `cover_bad_address` has made, each with the id of its thread.
    pub covered: RefCell<Vec<(u64, space::Cover)>>,
}

impl Processor {
    pub fn of(world: &World) -> Result<Rc<Self>, Refusal> {
        let known = world.processor.borrow().clone().and_then(|it| it.downcast().ok());
        known.map_or_else(
            || {
                let new = Rc::new(outside(Self::take)?);
                world.processor.replace(Some(new.clone()));
                Ok(new)
            },
            Ok,
        )
    }

    fn take() -> Result<Self, Refusal> {
        const HAS_FSGSBASE: libc::c_ulong = 2;
        let lacks = |what: &str| Refusal(Errno::NOSYS, what.into());
        if crate::tools::valgrind::present() {
            return Err(lacks("programs cannot run under Valgrind"));
        }
        if IS_TAKEN.swap(true, Acquire) {
            return Err(Refusal(Errno::BUSY, "another thread's simulation has programs".into()));
        }
        // SAFETY: this thread now owns the switch, and each struct is filled in before it is read.
        unsafe {
            let (switch, mut stack) = (SWITCH.0.get(), zeroed::<libc::stack_t>());
            let selector = &raw mut (*switch).is_inside;
            if libc::getauxval(libc::AT_HWCAP2) & HAS_FSGSBASE == 0
                || libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 1, 0, 0, selector) != 0
            {
                IS_TAKEN.store(false, Release);
                return Err(lacks("programs need Linux 5.11, and a processor with FSGSBASE"));
            }
            // The scheduler of the test has seen to it that there is one.
            libc::sigaltstack(null(), &mut stack);
            (*switch).signal_stack = [stack.ss_sp.addr(), stack.ss_size];
            let mut action: libc::sigaction = zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
            for (index, number) in TRAPS.into_iter().enumerate() {
                real::sigaction(number, &action, &raw mut (*switch).previous[index]);
            }
            let_counter_be_read(false);
            let (places, covered) = Default::default();
            Ok(Self { mask: hold_back_handlers(), places, covered })
        }
    }

    /// Runs the program until a signal ends that, and returns its number.
    ///
    /// # Safety
    /// The registers are those of a program of this simulation.
    #[inline]
    pub unsafe fn run(&self, registers: &mut Registers) -> c_int {
        let registers = &raw mut *registers;
        // SAFETY: the caller's contract, and this thread owns the switch.
        unsafe {
            (*SWITCH.0.get()).running = registers;
            enter(registers)
        }
    }
}

/// A real handler would find the program's thread-local storage, so its signal waits for the end of
/// the run. Those that a call raises for itself do not. Returns the old mask.
fn hold_back_handlers() -> libc::sigset_t {
    // SAFETY: each struct is filled in before it is read.
    unsafe {
        let (mut old, mut action) = zeroed::<(libc::sigset_t, libc::sigaction)>();
        libc::pthread_sigmask(libc::SIG_SETMASK, null(), &mut old);
        let mut new = old;
        for number in
            (1..=libc::SIGRTMAX()).filter(|it| ![libc::SIGABRT, libc::SIGPIPE].contains(it))
        {
            if TRAPS.contains(&number) {
                libc::sigdelset(&mut new, number);
            } else if real::sigaction(number, null(), &mut action) == 0
                && action.sa_sigaction > libc::SIG_IGN
            {
                libc::sigaddset(&mut new, number);
            }
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &new, null_mut());
        old
    }
}

impl Drop for Processor {
    fn drop(&mut self) {
        let_counter_be_read(true);
        // SAFETY: this thread owns the switch, and puts back what it has found.
        outside(|| unsafe {
            libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 0, 0, 0, 0);
            for (number, action) in TRAPS.into_iter().zip((*SWITCH.0.get()).previous) {
                real::sigaction(number, &action, null_mut());
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, null_mut());
        });
        IS_TAKEN.store(false, Release);
    }
}
