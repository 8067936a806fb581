//! The state that a library keeps for each thread, kept for each fiber: `pthread_self`, the values
//! of keys, and thread-local variables.
//!
//! A scheduler's first fiber has the thread's own. Any other gets its state when it first uses it.

pub(crate) mod identity;
pub(crate) mod keys;
pub(crate) mod variables;

use core::cell::RefCell;

pub(super) use self::variables::name_inseparable;
use super::allocator;
use super::modules::Module;
use super::scheduler::{Caller, allocate, free, keeper_of_thread_state};
use crate::ptr::{Link, Ptr};

#[allow(unused_imports)] // the table is whole, whether or not a build needs all of it
pub(super) mod real {
    pub(crate) use super::identity::real::*;
    pub(crate) use super::keys::real::*;
    pub(crate) use super::variables::real::*;
}

#[derive(Default)]
pub(super) struct ThreadState {
    values: RefCell<Vec<keys::Value>>,
    blocks: RefCell<Vec<variables::Block>>,
    destructors: RefCell<Vec<variables::Destructor>>,
}

/// A fiber's state, which this frees if the fiber is abandoned.
#[derive(Default)]
pub(super) struct Slot(Link<ThreadState>);

impl Slot {
    #[inline(always)]
    pub(super) fn get(&self) -> Option<Ptr<ThreadState>> {
        self.0.get()
    }

    fn clear(&self) {
        // SAFETY: only the slot led to it.
        self.0.take().inspect(|&state| unsafe { free(state) });
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The fiber whose state the running code is to use, unless that is the thread's.
#[inline(always)]
fn owner() -> Option<Caller> {
    let own = Caller::current().filter(|it| it.has_own_thread_state());
    own.or_else(|| keeper_of_thread_state().map(Caller)).filter(|it| !it.state().is_changing.get())
}

impl Caller {
    /// Runs `body`, which may allocate. Meanwhile an allocator, a sanitizer or a signal handler
    /// that comes back here is given the thread's state.
    fn changing<R>(self, body: impl FnOnce() -> R) -> R {
        self.state().is_changing.set(true);
        let result = super::errno::keeping(|| super::paused(body));
        self.state().is_changing.set(false);
        result
    }

    /// `None` if there is no memory for it.
    fn make_thread_state(self) -> Option<Ptr<ThreadState>> {
        let slot = &self.state().thread.0;
        slot.set(slot.get().or_else(|| Some(allocate().ok()?.write(ThreadState::default()))));
        slot.get()
    }
}

/// Runs the destructors of the running fiber, which is ending, in the order in which glibc does.
pub(super) fn end(caller: Caller) {
    let Some(state) = caller.state().thread.get() else { return };
    variables::Destructor::run_all(&state.destructors);
    keys::run_destructors(state);
    variables::Destructor::run_all(&state.destructors);
    caller.changing(|| caller.state().thread.clear());
}

/// Why a module's thread-local variables stay with the thread.
#[derive(Clone, Copy)]
enum Bound {
    /// They must, and the manual says so.
    ByDesign,
    Because(&'static str),
}

/// `None` if each fiber can have its own variables of the module, or the module has none.
fn bound_to_thread(module: &Module) -> Option<Bound> {
    #[cfg(target_arch = "x86_64")]
    const DESCRIPTOR: u32 = 36;
    #[cfg(target_arch = "aarch64")]
    const DESCRIPTOR: u32 = 1031;
    #[cfg(target_arch = "riscv64")]
    const DESCRIPTOR: u32 = 12;

    if allocator::is_allocator(module) || module.is_ours() {
        Some(Bound::ByDesign)
    } else if module.tls_id == 0 {
        None
    } else if module.is_program() {
        Some(Bound::ByDesign)
    } else if module.has_static_tls() {
        Some(Bound::Because("it uses the initial-exec model"))
    } else if module.exports_thread_local() {
        Some(Bound::Because("it exports one"))
    } else if module.relocations().any(|relocation| relocation.r_info as u32 == DESCRIPTOR) {
        Some(Bound::Because("it uses TLS descriptors"))
    } else if module.tls_id >= variables::MOST_MODULES {
        Some(Bound::Because("too many libraries have some"))
    } else {
        None
    }
}
