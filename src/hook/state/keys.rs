//! The keys of pthreads and of C11. libc makes each key, and holds the values of threads.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use libc::pthread_key_t;

use super::{ThreadState, bound_to_thread, owner};
use crate::hook::errno::as_c11;
use crate::hook::modules;
use crate::hook::scheduler::Caller;
use crate::ptr::Ptr;

type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;

hooks! {
    fn pthread_key_create(out: *mut pthread_key_t, destructor: Destructor) -> c_int {
        forward {
            let code = real::pthread_key_create(out, destructor);
            if let Some(key) = (code == 0).then(|| KEYS.get(*out as usize)).flatten() {
                key.begin(out.addr(), destructor);
                KEYS_USED.fetch_max(*out as usize + 1, Relaxed);
            }
            code
        }
    }
    fn pthread_key_delete(number: pthread_key_t) -> c_int {
        forward {
            KEYS.get(number as usize).inspect(|key| key.end());
            real::pthread_key_delete(number)
        }
    }
    fn pthread_getspecific(number: pthread_key_t) -> *mut c_void {
        forward match owner_of(number) {
            Some((caller, key)) => get(caller, number as usize, key),
            None => real::pthread_getspecific(number),
        }
    }
    fn pthread_setspecific(number: pthread_key_t, value: *const c_void) -> c_int {
        forward match owner_of(number) {
            Some((caller, key)) => set(caller, number as usize, key, value.cast_mut()),
            None => real::pthread_setspecific(number, value),
        }
    }

    // A `tss_t` is a pthread key.
    fn tss_create(out: *mut pthread_key_t, destructor: Destructor) -> c_int {
        forward as_c11(pthread_key_create(out, destructor))
    }
    fn tss_delete(number: pthread_key_t) -> () { forward _ = pthread_key_delete(number) }
    fn tss_get(number: pthread_key_t) -> *mut c_void { forward pthread_getspecific(number) }
    fn tss_set(number: pthread_key_t, value: *const c_void) -> c_int {
        forward as_c11(pthread_setspecific(number, value))
    }
}

/// glibc's `PTHREAD_KEYS_MAX` and `PTHREAD_DESTRUCTOR_ITERATIONS`.
const MOST_KEYS: usize = 1024;
const MOST_ROUNDS: usize = 4;

// Whose values a key has. One that was made without passing a hook has the thread's.
const THREADS: u8 = 0;
const UNDECIDED: u8 = 1;
const FIBERS: u8 = 2;

struct Key {
    owners: AtomicU8,
    /// Changes when the number is given to another key, whose values all start as null.
    serial: AtomicUsize,
    destructor: AtomicPtr<()>,
    /// An address in the module that the key belongs to, or 0 if that does not matter.
    origin: AtomicUsize,
}

static KEYS: [Key; MOST_KEYS] = [const {
    Key {
        owners: AtomicU8::new(THREADS),
        serial: AtomicUsize::new(0),
        destructor: AtomicPtr::new(null_mut()),
        origin: AtomicUsize::new(0),
    }
}; _];

/// One more than the highest that has been made.
static KEYS_USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub(super) struct Value {
    serial: usize,
    pointer: *mut c_void,
}

impl Key {
    /// An allocator or a sanitizer may be starting, so this looks nothing up yet.
    fn begin(&self, variable: usize, destructor: Destructor) {
        let destructor = destructor.map_or(null_mut(), |function| function as *mut ());
        // `free` says nothing of whose key it is, but the key's variable does.
        let is_free = destructor == libc::free as *mut ();
        self.origin.store(if is_free { variable } else { destructor.addr() }, Relaxed);
        self.destructor.store(destructor, Relaxed);
        self.owners.store(UNDECIDED, Release);
    }

    fn end(&self) {
        self.owners.store(THREADS, Relaxed);
        self.serial.fetch_add(1, Relaxed);
    }

    /// A destructor may free what the variables of its module point to. If the fibers of a thread
    /// share those, the first fiber to end must not call it.
    #[cold]
    fn decide(&self, caller: Caller) -> u8 {
        // SAFETY: a key's module stays loaded while the key is used.
        let module = || unsafe { modules::at(self.origin.load(Relaxed)) };
        let is_bound =
            caller.changing(|| module().is_some_and(|it| bound_to_thread(&it).is_some()));
        let owners = if is_bound { THREADS } else { FIBERS };
        self.owners.store(owners, Release);
        owners
    }
}

/// The running fiber and the key, if that fiber has its own value for it.
#[inline(always)]
fn owner_of(number: pthread_key_t) -> Option<(Caller, &'static Key)> {
    let (caller, key) = (owner()?, KEYS.get(number as usize)?);
    let owners = match key.owners.load(Acquire) {
        UNDECIDED => key.decide(caller),
        owners => owners,
    };
    (owners == FIBERS).then_some((caller, key))
}

#[inline]
fn get(caller: Caller, number: usize, key: &Key) -> *mut c_void {
    let value = caller.state().thread.get().and_then(|it| it.values.borrow().get(number).copied());
    value
        .filter(|value| value.serial == key.serial.load(Relaxed))
        .map_or(null_mut(), |it| it.pointer)
}

fn set(caller: Caller, number: usize, key: &Key, pointer: *mut c_void) -> c_int {
    let store = || {
        let state = caller.make_thread_state()?;
        let mut values = state.values.borrow_mut();
        if let Some(more @ 1..) = (number + 1).checked_sub(values.len()) {
            values.try_reserve(more).ok()?;
            values.resize(number + 1, Value { serial: 0, pointer: null_mut() });
        }
        values[number] = Value { serial: key.serial.load(Relaxed), pointer };
        Some(0)
    };
    if get(caller, number, key) == pointer {
        0
    } else {
        caller.changing(store).unwrap_or(libc::ENOMEM)
    }
}

/// Calls the destructor of each of the first `count` keys whose value `take` gives. A destructor may
/// set values again, so there are several rounds.
fn destroy_values(count: impl Fn() -> usize, take: impl Fn(usize, &Key) -> *mut c_void) {
    for _ in 0..MOST_ROUNDS {
        let mut has_called = false;
        for (number, key) in KEYS.iter().enumerate().take_while(|it| it.0 < count()) {
            // SAFETY: `begin` stored a destructor or null.
            let destructor: Destructor =
                unsafe { core::mem::transmute(key.destructor.load(Relaxed)) };
            if let Some(destructor) = destructor
                && let Some(value) = core::ptr::NonNull::new(take(number, key))
            {
                has_called = true;
                // SAFETY: the program gave it for this key's values.
                unsafe { destructor(value.as_ptr()) };
            }
        }
        if !has_called {
            return;
        }
    }
}

pub(super) fn run_destructors(state: Ptr<ThreadState>) {
    let take = |number: usize, key: &Key| {
        let empty = Value { serial: 0, pointer: null_mut() };
        let value = core::mem::replace(&mut state.values.borrow_mut()[number], empty);
        if value.serial == key.serial.load(Relaxed) { value.pointer } else { null_mut() }
    };
    destroy_values(|| state.values.borrow().len(), take);
}

/// Some keys. It is for the values that libc holds for the running thread.
pub(crate) struct KeySet(Vec<usize>);

impl KeySet {
    pub(crate) fn with_values() -> Self {
        // SAFETY: libc accepts any number.
        let has_value = |&it: &usize| !unsafe { real::pthread_getspecific(it as _) }.is_null();
        Self((0..KEYS_USED.load(Relaxed)).filter(has_value).collect())
    }

    fn take_other(&self, number: usize) -> *mut c_void {
        // SAFETY: libc accepts any number.
        unsafe {
            let value = real::pthread_getspecific(number as _);
            if value.is_null() || self.0.contains(&number) {
                return null_mut();
            }
            real::pthread_setspecific(number as _, null_mut());
            value
        }
    }

    /// Does to all other keys what the end of the thread would.
    pub(crate) fn destroy_others(&self) {
        destroy_values(|| KEYS_USED.load(Relaxed), |number, _| self.take_other(number));
    }

    /// Forgets the values of all other keys.
    pub(crate) fn clear_others(&self) {
        (0..KEYS_USED.load(Relaxed)).for_each(|number| _ = self.take_other(number));
    }
}
