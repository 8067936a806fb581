//! Making, cancelling and joining pthreads, and what can be asked about them.
//!
//! A simulated `pthread_t` is no address. It has a bit that no address has, the thread's id, and
//! the number of the fiber if that has an identity of its own. So it is the same in every replay,
//! and can still be used when the run is over.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::zeroed;

use libc::{CLOCK_REALTIME, pthread_attr_t, pthread_t};

use super::define::as_code;
use super::time::until_on;
use crate::hook::define::is_intercepted;
use crate::hook::errno::as_c11;
use crate::hook::state::identity::IS_SIMULATED;
use crate::hook::state::variables::Destructor;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{
    Process, Pthread, Sent, Start, Until, bytes_of, default_stack_size, store, writable,
};
use crate::sim::model::fail_if;

const ID_SHIFT: u32 = 30;
/// Some libraries keep flags in the low bits.
const FIBER_SHIFT: u32 = 6;
/// The simulator's own frames lie on a thread's stack too.
const LEAST_STACK: usize = 64 << 10;

unsafe extern "C" {
    fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
}

fn handle_of(id: c_int) -> pthread_t {
    IS_SIMULATED | (id as pthread_t) << ID_SHIFT
}

fn is_simulated(thread: pthread_t) -> bool {
    thread >> IS_SIMULATED.trailing_zeros() == 1
}

fn id_of(thread: pthread_t) -> c_int {
    ((thread & !IS_SIMULATED) >> ID_SHIFT) as c_int
}

fn own_handle(process: &Process) -> pthread_t {
    let fiber = process.caller().call().map(|call| call.caller);
    let number = fiber.filter(|it| it.has_own_thread_state()).map_or(0, |it| it.0.id);
    handle_of(process.pthread().id) | ((number << FIBER_SHIFT) % (1 << ID_SHIFT))
}

simulated! {
    fn pthread_create(
        out: *mut pthread_t, attributes: *const pthread_attr_t, start: Option<Start>,
        argument: *mut c_void,
    ) -> c_int {
        |process| match start {
            // `start` is then the sanitizer's, and takes over the real thread that it runs on.
            _ if is_intercepted(c"pthread_create") => {
                Ok(process.refuse("with a sanitizer, pthread_create in the shared library").0)
            }
            Some(start) => as_code(create(process, out, attributes, (start, argument))),
            None => Ok(libc::EINVAL),
        }
    }
    // Its function returns an `int`, in the same register.
    fn thrd_create(out: *mut pthread_t, start: Start, argument: *mut c_void) -> c_int {
        |process| as_code(create(process, out, core::ptr::null(), (start, argument))).map(as_c11)
    }
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int {
        |process| as_code(set_flag(&process.pthread().cancellation.is_disabled, state, old))
    }
    fn pthread_setcanceltype(kind: c_int, old: *mut c_int) -> c_int {
        |process| as_code(set_flag(&process.pthread().cancellation.is_asynchronous, kind, old))
    }
    fn pthread_testcancel() -> () {
        |process| {
            process.synchronise();
            process.test_cancel()
        }
    }
}

pub(super) mod diverted {
    use super::*;

    /// Defines functions whose first argument is a thread. The body sees its id by that name.
    macro_rules! on_thread {
        ($(fn $name:ident($id:ident $(, $argument:ident)*) { |$process:pat_param| $body:expr })*) => {
            diverted! {$(
                fn $name($id $(, $argument)*) {
                    if is_simulated($id), |$process| {
                        let $id = id_of($id);
                        as_code(Ok(()).and_then(|()| $body).map(drop))
                    }
                }
            )*}
        };
    }

    diverted! {
        fn pthread_self() { |process| Ok(own_handle(process)) }
        fn pthread_gettid_np(thread) { if is_simulated(thread), |_| Ok(id_of(thread)) }
        // A thread without storage of its own leaves its variables to the real one.
        fn __cxa_thread_atexit_impl(function, object, origin) {
            if has_own_storage(), |process| {
                let destructor = Destructor::new(function, object, origin);
                Ok(process.pthread().destructors.borrow_mut().push(destructor))
            }
        }
    }

    on_thread! {
        fn pthread_join(id, result) { |process| join(process, id, result, Until::FOREVER) }
        fn pthread_tryjoin_np(id, result) {
            |process| join(process, id, result, Until::Monotonic(0))
                .map_err(|error| if error == Errno::TIMEDOUT { Errno::BUSY } else { error })
        }
        fn pthread_timedjoin_np(id, result, time) {
            |process| join(process, id, result, until_on(CLOCK_REALTIME, time)?)
        }
        fn pthread_clockjoin_np(id, result, clock, time) {
            |process| join(process, id, result, until_on(clock, time)?)
        }
        fn pthread_detach(id) { |process| process.detach_pthread(id) }
        fn pthread_cancel(id, _second, _third) {
            |process| process.cancel_pthread(id).map(|()| process.synchronise())
        }
        fn pthread_kill(id, number, _third) { |process| system_call!(process, tkill(id, number)) }
        fn pthread_sigqueue(id, number, value) {
            |process| {
                let sent = Sent::new(number as c_int, libc::SI_QUEUE, process.pid);
                process.kill_thread(id, Sent { value, ..sent })
            }
        }
        fn pthread_setname_np(id, name, _third) {
            |process| {
                let name = bytes_of(name as _)?;
                fail_if(name.len() > 15, libc::ERANGE)?;
                process.with_pthread(id, |it| it.set_name(name))
            }
        }
        fn pthread_getname_np(id, out, room) {
            |process| {
                fail_if(room < 16, libc::ERANGE)?;
                store(out as _, process.attributes_of(id)?.name)
            }
        }
        fn pthread_getcpuclockid(id, out, _third) {
            |process| process.with_pthread(id, |_| store(out as _, !id << 3 | 6))?
        }
        fn pthread_getaffinity_np(id, size, set) {
            |process| process.sched_getaffinity(id, writable(set as _, size)?)
        }
        fn pthread_setaffinity_np(id, size, set) {
            |process| system_call!(process, sched_setaffinity(id, size, set))
        }
        fn pthread_getschedparam(id, policy, priority) {
            |process| {
                store(policy as _, process.attributes_of(id)?.policy)?;
                system_call!(process, sched_getparam(id, priority))
            }
        }
        fn pthread_setschedparam(id, policy, priority) {
            |process| system_call!(process, sched_setscheduler(id, policy, priority))
        }
        fn pthread_setschedprio(id, priority, _third) {
            |process| process.sched_setscheduler(id, None, priority as c_int)
        }
        fn pthread_getattr_np(id, out) {
            |process| process.with_pthread(id, |pthread| describe(process, pthread, out))
        }
    }
}

fn has_own_storage() -> bool {
    crate::sim::kernel::with_process(|it| it.thread().is_some_and(|it| it.carrier.is_some()))
        == Some(true)
}

/// # Safety
/// `old` is null or writable.
unsafe fn set_flag(flag: &Cell<bool>, new: c_int, old: *mut c_int) -> Result<()> {
    fail_if(!(0..=1).contains(&new), libc::EINVAL)?;
    // SAFETY: the caller's contract.
    unsafe { store(old, flag.replace(new == 1).into()) }.or(Ok(()))
}

/// # Safety
/// As for `pthread_create`.
unsafe fn create(
    process: &Process,
    out: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: (Start, *mut c_void),
) -> Result<()> {
    let (mut stack_size, mut state) = (default_stack_size(), libc::PTHREAD_CREATE_JOINABLE);
    fail_if(out.is_null(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    unsafe {
        if !attributes.is_null() {
            libc::pthread_attr_getstacksize(attributes, &mut stack_size);
            pthread_attr_getdetachstate(attributes, &mut state);
        }
        let is_detached = state == libc::PTHREAD_CREATE_DETACHED;
        let id = process.create_pthread(start, stack_size.max(LEAST_STACK), is_detached)?;
        store(out, handle_of(id)).map(|()| process.synchronise())
    }
}

/// # Safety
/// `out` is null or writable.
unsafe fn join(process: &Process, id: c_int, out: *mut *mut c_void, until: Until) -> Result<()> {
    // SAFETY: the caller's contract.
    process.join_pthread(id, until).map(|result| _ = unsafe { store(out, result) })
}

/// Interpreters and garbage collectors ask where their stack is.
///
/// # Safety
/// `out` is writable.
unsafe fn describe(process: &Process, pthread: &Pthread, out: *mut pthread_attr_t) {
    let own = process.caller().fiber().filter(|_| pthread.id == process.pthread().id);
    let stack = own.or(pthread.first_fiber.get()).and_then(|fiber| fiber.stack.get());
    // SAFETY: the caller's contract.
    unsafe {
        out.write(zeroed());
        libc::pthread_attr_init(out);
        libc::pthread_attr_setdetachstate(out, pthread.is_detached.get().into());
        libc::pthread_attr_setstacksize(out, pthread.stack_size.get());
        stack.inspect(|slot| {
            _ = libc::pthread_attr_setstack(out, slot.base().cast(), slot.usable())
        });
    }
}
