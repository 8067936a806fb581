//! `pthread_once`. The fiber that runs the initialiser holds a lock, and others wait for that.

use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use libc::pthread_once_t;

use super::clean_up::Head;
use super::{begin_waiting, int_at, may_be_awaited, sleep_regardless};
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{self, Attempt, Caller, FOREVER, Subject, waiters};
use crate::hook::{define, errno, modules};

type Initialiser = Option<unsafe extern "C" fn()>;

hooks! {
    fn pthread_once(once: *mut pthread_once_t, initialiser: Initialiser) -> c_int {
        always match int_at(once, 0) {
            DONE => real::pthread_once(once, initialiser),
            _ => run(once, initialiser),
        }
    }
    // A `once_flag` is a `pthread_once_t`.
    fn call_once(once: *mut pthread_once_t, initialiser: Initialiser) -> () {
        forward _ = pthread_once(once, initialiser)
    }
}

// glibc's states. The other bits of the second count forks.
const DONE: c_int = 2;
const IS_RUNNING: c_int = 1;
/// ThreadSanitizer has its own `pthread_once`, in which any later state means that it is running.
const DONE_IN_TSAN: c_int = 1;

/// # Safety
/// `once` is alive.
unsafe fn is_running(once: *mut pthread_once_t) -> bool {
    static TRIAL: AtomicI32 = AtomicI32::new(0);
    extern "C" fn do_nothing() {}
    // SAFETY: the caller's contract, and a `pthread_once_t` is an int that starts as 0.
    unsafe {
        let state = int_at(once, 0);
        if state != 0 && crate::tools::present() {
            real::pthread_once(TRIAL.as_ptr(), Some(do_nothing));
            if TRIAL.load(Relaxed) == DONE_IN_TSAN {
                return state != DONE_IN_TSAN;
            }
        }
        state & IS_RUNNING != 0
    }
}

/// # Safety
/// As for `pthread_once`.
#[inline(never)]
unsafe fn run(once: *mut pthread_once_t, initialiser: Initialiser) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        if is_running(once) {
            errno::keeping(|| wait(once, initialiser));
        }
        let Some(caller) = Caller::current() else {
            let code = real::pthread_once(once, initialiser);
            wake(once.addr());
            return code;
        };
        caller.hold(once.addr());
        let (chain, outer) = (Head::current(), caller.state().once.get());
        let mut frame = Frame { once: once.addr(), initialiser, chain, outer };
        caller.state().once.set(Some(crate::ptr::Ptr::from_raw(&raw mut frame)));
        initialise(once)
    }
}

/// A fiber's call of `pthread_once` that has not returned.
pub(in crate::hook) struct Frame {
    once: usize,
    initialiser: Initialiser,
    /// The thread's clean-up handlers, before libc added its own for this call.
    chain: Head,
    outer: Option<crate::ptr::Ptr<Frame>>,
}

/// `std::call_once` allows the initialiser to throw, and the next caller then runs its own.
///
/// # Safety
/// As for `pthread_once`.
#[inline(never)]
unsafe fn initialise(once: *mut pthread_once_t) -> c_int {
    unsafe extern "C" fn start() {
        let Some(frame) = Caller::current().and_then(|it| it.state().once.get()) else { return };
        // SAFETY: no fiber leaves an entry on the chain while another runs, and the program gave
        // the initialiser.
        unsafe {
            frame.chain.restore();
            frame.initialiser.inspect(|initialiser| initialiser());
        }
    }
    fn finish() {
        let Some(caller) = Caller::current() else { return };
        let Some(frame) = caller.state().once.take() else { return };
        caller.state().once.set(frame.outer);
        caller.let_go(frame.once);
        wake(frame.once);
    }
    on_unwind!(finish);
    // SAFETY: the caller's contract.
    let code = unsafe { real::pthread_once(once, Some(start)) };
    finish();
    core::hint::black_box(code)
}

fn wake(key: usize) {
    if may_be_awaited(key) {
        waiters::wake_first(key);
    }
}

/// libstdc++'s `std::call_once` leaves its function in these, which all the fibers of the thread
/// share, and passes `__once_proxy` as the initialiser.
const VARIABLES: [&CStr; 2] = [c"_ZSt15__once_callable", c"_ZSt11__once_call"];

/// Finds them in a program that has libstdc++ linked in statically, and so does not export them.
/// They lie side by side. One points to the caller's frame, which is the nearest above ours, and
/// the other to the program's code.
fn guess_variables(initialiser: Initialiser) -> Option<[*mut usize; 2]> {
    const LARGEST_FRAME: usize = 1 << 20;
    let program = modules::find_map(|module| module.is_program().then_some(module))?;
    initialiser.filter(|&function| program.contains(function as usize))?;
    let words = program.thread_local_words().filter(|words| words.len() > 1)?;
    let here = (&raw const program).addr();
    // SAFETY: both indexes are in the block, which is this thread's.
    let word = |index: usize| unsafe { words.cast::<usize>().add(index) };
    // SAFETY: as above.
    let value = |index: usize| unsafe { word(index).read_volatile() };
    let pairs = (1..words.len()).flat_map(|index| [[index - 1, index], [index, index - 1]]);
    let distance = |&[callable, _]: &[usize; 2]| value(callable).wrapping_sub(here);
    let fits =
        |pair: &[usize; 2]| distance(pair) < LARGEST_FRAME && program.contains(value(pair[1]));
    pairs.filter(fits).min_by_key(distance).map(|pair| pair.map(word))
}

/// This thread's instance of one of `VARIABLES`, or null. A libstdc++ that was loaded for a plug-in
/// alone is not searched by default.
fn find_variable(name: &CStr, initialiser: Initialiser) -> *mut usize {
    let found = define::look_up(libc::RTLD_DEFAULT, name);
    let Some(initialiser) = initialiser.filter(|_| found.is_null()) else { return found.cast() };
    // SAFETY: the initialiser's module is in use, so it stays loaded after its handle is closed.
    unsafe {
        let module = modules::at(initialiser as usize);
        let Some(runtime) = module.filter(|it| it.function(c"__once_proxy").is_some()) else {
            return found.cast();
        };
        let handle = libc::dlopen(runtime.name().as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return found.cast();
        }
        let found = define::look_up(handle, name);
        libc::dlclose(handle);
        found.cast()
    }
}

/// Returns once no initialiser is running, unless the thread is to block for that.
///
/// # Safety
/// `once` is alive.
unsafe fn wait(once: *mut pthread_once_t, initialiser: Initialiser) {
    let subject = Subject::new("the initialiser of", once);
    let Some(call) = begin_waiting("pthread_once") else {
        return scheduler::stop_if_holder_is_parked(subject);
    };
    let variables = VARIABLES.map(|name| find_variable(name, initialiser));
    let guessed = variables[0].is_null().then(|| guess_variables(initialiser));
    let variables = guessed.flatten().unwrap_or(variables);
    // SAFETY: the caller's contract, and each variable is this thread's pointer, or is not there.
    unsafe {
        let values = variables.map(|variable| variable.as_ref().copied());
        let attempt = |_: &waiters::Line, _| {
            if is_running(once) { Attempt::Failed } else { Attempt::TakenAndMore }
        };
        // No hook sees an exception end the initialiser of a plain thread.
        let is_elsewhere = !scheduler::has_parked_holder(once.addr());
        let sleep = sleep_regardless(call, FOREVER, OnSignal::GoesOn, || is_elsewhere);
        let _ = call.caller.in_line(subject, |place| place.acquire(attempt, sleep));
        // They matter only if the initialiser has thrown, so that this caller's is to run.
        if int_at(once, 0) != 0 {
            return;
        }
        for (variable, value) in variables.into_iter().zip(values) {
            value.inspect(|&value| variable.write(value));
        }
    }
}
