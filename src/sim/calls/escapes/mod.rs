//! Catching the real system calls that get past the simulator: those of libc's own functions, and
//! those that a program makes in assembly. One that could matter fails the run.

mod filter;

use core::ffi::{c_int, c_void};
use core::mem::zeroed;
use core::ptr::{null, null_mut};

use syscalls::Sysno;

use self::filter::Filter;
pub use self::filter::OWN_CALL;
use super::death;
use crate::hook::{errno, real};
use crate::sched::report::trace::Trace;
use crate::sched::sys::interrupted::Interrupted;
use crate::sched::sys::thread::cached_id;
use crate::sched::sys::{Errno, Mapping, Result, page_size};
use crate::sim::kernel::{
    Gate, complain, has_interrupted_a_host, refusals, thread_pointer, with_simulation,
    with_storage, without_signals,
};
use crate::tools::{Region, on_other_stack};

/// The exit status of a seed's process that has been ended for such a call.
pub const ESCAPED: c_int = 128 + libc::SIGSYS;

/// Whether a debugger is attached, which would stop at every trap.
pub fn has_debugger() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    !status.contains("TracerPid:\t0")
}

/// From now on, such a call by this thread or by a process that it forks fails the simulation that
/// makes it.
pub fn watch() {
    // Valgrind's own calls would be filtered too.
    let is_possible = !crate::tools::valgrind::present();
    // SAFETY: all zeros is a valid action and an empty set, and the handler takes these arguments.
    let install = || unsafe {
        let mut action: libc::sigaction = zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (on_trap as *const () as usize, libc::SA_SIGINFO | libc::SA_NODEFER);
        libc::sigaction(libc::SIGSYS, &action, null_mut());
        libc::sigaddset(&mut action.sa_mask, libc::SIGSYS);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &action.sa_mask, null_mut());
        Filter::new(!has_debugger()).install()
    };
    if (!is_possible || install().is_err()) && refusals::is_first("seccomp") {
        complain(format_args!("seccomp cannot be used here, so real system calls are not noticed"));
    }
}

/// The register of a system call's argument, or with `None` that of its result.
fn register(context: &mut libc::ucontext_t, argument: Option<usize>) -> *mut usize {
    #[cfg(target_arch = "x86_64")]
    let place = {
        let arguments = [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX, libc::REG_R10, libc::REG_R8];
        &raw mut context.uc_mcontext.gregs
            [argument.map_or(libc::REG_RAX, |at| arguments[at]) as usize]
    };
    #[cfg(target_arch = "aarch64")]
    let place = &raw mut context.uc_mcontext.regs[argument.unwrap_or(0)];
    #[cfg(target_arch = "riscv64")]
    let place = &raw mut context.uc_mcontext.__gregs[10 + argument.unwrap_or(0)];
    place.cast()
}

/// libc blocks every signal before it starts a process, which would then end without a report.
///
/// # Safety
/// The context is that of a call of `rt_sigprocmask` that blocks a set and stores the old one.
unsafe fn block_all_but_the_trap(context: &mut libc::ucontext_t) {
    let mask = (&raw mut context.uc_sigmask).cast::<u64>();
    // SAFETY: the caller's contract. The mask takes effect as the handler returns.
    unsafe {
        let [new, old] = [1, 2].map(|at| *register(context, Some(at)) as *mut u64);
        *old = mask.replace(*mask | *new & !(1 << (libc::SIGSYS - 1)));
        *register(context, None) = 0;
    }
}

/// Makes a call of the simulator's own, or one from outside a run.
///
/// # Safety
/// The context is that of the trap of this call, which has at most five arguments.
unsafe fn make_after_all(context: &mut libc::ucontext_t, number: c_int) {
    // SAFETY: the caller's contract.
    errno::keeping(|| unsafe {
        let [a, b, c, d, e] = [0, 1, 2, 3, 4].map(|at| *register(context, Some(at)));
        let result = real::syscall(number.into(), a, b, c, d, e, OWN_CALL as usize);
        *register(context, None) =
            if result == -1 { -errno::get() as usize } else { result as usize };
    });
}

/// The calls that led to the trap.
///
/// # Safety
/// The context is that of the running handler.
unsafe fn backtrace(context: &mut libc::ucontext_t, number: c_int) -> Trace {
    let saved = context.uc_mcontext;
    // glibc's `clone` has no unwind rules where it makes the call, and has pushed nothing.
    #[cfg(target_arch = "x86_64")]
    if number == Sysno::clone.id() {
        let registers = &mut context.uc_mcontext.gregs;
        // SAFETY: it is the top of the stack.
        let caller = unsafe { *(registers[libc::REG_RSP as usize] as *const _) };
        registers[libc::REG_RIP as usize] = caller;
        registers[libc::REG_RSP as usize] += 8;
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = number;
    let mut trace = Trace::new();
    // SAFETY: the caller's contract.
    let start = unsafe { Interrupted::read((&raw mut *context).cast()) }.stack_pointer;
    trace.capture(start..usize::MAX);
    core::hint::black_box(&mut *context).uc_mcontext = saved;
    trace
}

extern "C" fn on_trap(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes both. The number of the call follows the address that made it.
    unsafe {
        let (number, context) = (*info.cast::<c_int>().add(6), &mut *context.cast());
        if number == Sysno::rt_sigprocmask.id() {
            return block_all_but_the_trap(context);
        }
        if !has_interrupted_a_host() || with_simulation(|it| it.world.is_dying.get()) == Some(true)
        {
            return make_after_all(context, number);
        }
        *register(context, None) = -libc::ENOSYS as usize;
        with_simulation(|simulation| {
            let world = &simulation.world;
            if !world.has_escaped() {
                let name = Sysno::new(number as usize).map_or("?", |it| it.name());
                let what = format_args!(
                    "made the real system call {name}, which the simulator does not see"
                );
                death::report_escape(simulation, what, &backtrace(context, number));
                world.end_for_escape();
            }
            if world.settings.pulse.is_some() {
                simulation.save_timeline();
                libc::_exit(ESCAPED);
            }
        });
    }
}

/// Runs `body`, which may call `watch`, on a thread that takes the filter with it when it ends. That
/// thread has the caller's thread-local storage, signal mask and signal stack meanwhile, as the
/// process of a seed would.
pub fn on_disposable_thread<R>(body: impl FnOnce() -> R) -> Result<R> {
    const STACK: usize = 64 << 20;
    struct Job<'a> {
        run: &'a mut dyn FnMut(),
        may_start: Gate,
        is_done: Gate,
    }
    extern "C" fn start(job: *mut c_void) -> *mut c_void {
        let job = job.cast::<Job>();
        // SAFETY: the caller waits for this thread, and leaves `run` to it.
        unsafe {
            (*job).may_start.wait();
            ((*job).run)();
            (*job).is_done.open();
        }
        null_mut()
    }
    // libc takes the caller for the owner of the locks, so its id must be the one that is known.
    cached_id();
    let (mut body, mut result, storage) = (Some(body), None, thread_pointer());
    // SAFETY: each struct is filled in before it is read. The caller only waits while its storage
    // is in use, and the thread is joined before the job goes.
    unsafe {
        let (mut mask, mut stack, mut action) = zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, null(), &mut mask);
        libc::sigaction(libc::SIGSYS, null(), &mut action);
        // It is made before the filter is.
        crate::sched::report::overflow::watch_this_thread()?;
        libc::sigaltstack(null(), &mut stack);
        // In a forked child, libc would take a stack of its own making for that of a lost thread.
        let memory = Mapping::new(STACK)?;
        memory.forbid(0, page_size())?;
        let region = Region { start: memory.start().addr(), length: STACK };
        let run = &mut || {
            let mut own_stack = zeroed();
            libc::sigaltstack(&stack, &mut own_stack);
            with_storage(storage, || {
                let mut own_mask = zeroed();
                libc::pthread_sigmask(libc::SIG_SETMASK, &mask, &mut own_mask);
                on_other_stack(region, || result = body.take().map(|body| body()));
                libc::pthread_sigmask(libc::SIG_SETMASK, &own_mask, null_mut());
            });
            libc::sigaltstack(&own_stack, null_mut());
        };
        let (mut thread, mut job) =
            (0, Job { run, may_start: Gate::default(), is_done: Gate::default() });
        let (job, mut attributes) = (&raw mut job, zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstack(&mut attributes, memory.start().cast(), STACK);
        without_signals(|| {
            Errno::unless_zero(libc::pthread_create(&mut thread, &attributes, start, job.cast()))?;
            (*job).may_start.open();
            (*job).is_done.wait();
            Errno::unless_zero(libc::pthread_join(thread, null_mut()))
        })?;
        libc::sigaction(libc::SIGSYS, &action, null_mut());
    }
    Ok(result.expect("the thread has run it"))
}
