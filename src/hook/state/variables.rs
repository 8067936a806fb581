//! The thread-local variables of shared libraries.
//!
//! A library finds its variables by calling `__tls_get_addr` with the id of its module and an
//! offset. For a fiber, the answer lies in a block of the fiber's own, copied from the module's
//! image.

use core::cell::RefCell;
use core::ffi::{c_int, c_void};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::alloc::{Layout, alloc_zeroed, dealloc};

use super::{Bound, ThreadState, bound_to_thread, owner};
use crate::hook::handlers::is_in_handler;
use crate::hook::modules::{self, Module};
use crate::hook::scheduler::{self, Caller};

hooks! {
    fn __tls_get_addr(variable: *const [usize; 2]) -> *mut u8 {
        forward match owner().and_then(|caller| block_of(caller, (*variable)[0])) {
            Some(block) => block.wrapping_add((*variable)[1].wrapping_add(BIAS)),
            None => real::__tls_get_addr(variable),
        }
    }
    // C++ calls it for each `thread_local` that has a destructor. `origin` lies in its module.
    fn __cxa_thread_atexit_impl(function: Destroy, object: *mut c_void, origin: usize) -> c_int {
        forward match owner().and_then(|caller| add_destructor(caller, function, object, origin)) {
            Some(()) => 0,
            None => {
                scheduler::divert!(__cxa_thread_atexit_impl(function, object, origin));
                real::__cxa_thread_atexit_impl(function, object, origin)
            }
        }
    }
    fn dlclose(handle: *mut c_void) -> c_int {
        forward {
            CLOSING.fetch_add(1, SeqCst);
            let result = real::dlclose(handle);
            forget_unloaded();
            CLOSING.fetch_sub(1, SeqCst);
            result
        }
    }
}

type Destroy = unsafe extern "C" fn(*mut c_void);

/// What the ABI has taken off each offset.
const BIAS: usize = if cfg!(target_arch = "riscv64") { 0x800 } else { 0 };
/// A sanitizer takes a block that lies 16 bytes into a page for one that has glibc's header.
const LEAST_ALIGNMENT: usize = 32;
pub(super) const MOST_MODULES: usize = 1024;

// The serials that are not those of a module.
const UNKNOWN: usize = 0;
const BOUND: usize = 1;

/// What is known of the module that has some id. It changes only under the loader's lock.
struct Known {
    /// The loader gives an id to another module once the first is unloaded. This tells them apart.
    serial: AtomicUsize,
    image: AtomicUsize,
}

static MODULES: [Known; MOST_MODULES] =
    [const { Known { serial: AtomicUsize::new(UNKNOWN), image: AtomicUsize::new(0) } }; _];
static LAST_SERIAL: AtomicUsize = AtomicUsize::new(BOUND);
/// How many calls of `dlclose` are under way. Meanwhile `MODULES` may be out of date.
static CLOSING: AtomicUsize = AtomicUsize::new(0);

/// One fiber's variables of one module.
pub(super) struct Block {
    serial: usize,
    /// It is dangling while the size is 0.
    memory: NonNull<u8>,
    layout: Layout,
    /// How far into the memory the variables start, so that they are aligned as in the image.
    skew: usize,
}

impl Block {
    const NONE: Self = Self {
        serial: usize::MAX,
        memory: NonNull::dangling(),
        layout: Layout::new::<()>(),
        skew: 0,
    };

    fn new(module: &Module, serial: usize) -> Option<Self> {
        let image = module.segments(libc::PT_TLS).next()?;
        let (start, alignment) = (module.address_of(image.p_vaddr), image.p_align.max(1) as usize);
        let skew = start % alignment;
        let size = skew + image.p_memsz.max(1) as usize;
        let layout = Layout::from_size_align(size, alignment.max(LEAST_ALIGNMENT)).ok()?;
        // SAFETY: the size is not zero, and the part of the image that has values fits in it.
        unsafe {
            let memory = NonNull::new(alloc_zeroed(layout))?;
            memory.add(skew).as_ptr().copy_from(start as *const u8, image.p_filesz as usize);
            Some(Self { serial, memory, layout, skew })
        }
    }

    fn start(&self) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(self.skew)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `new` allocated it.
            unsafe { dealloc(self.memory.as_ptr(), self.layout) }
        }
    }
}

fn image_of(module: &Module) -> usize {
    module.segments(libc::PT_TLS).next().map_or(0, |image| module.address_of(image.p_vaddr))
}

/// The module's serial, or `BOUND`. The loader's lock is held.
fn serial_of(module: &Module) -> usize {
    let Some(known) = MODULES.get(module.tls_id).filter(|_| module.tls_id != 0) else {
        return BOUND;
    };
    if known.image.swap(image_of(module), Relaxed) != image_of(module) {
        let bound = bound_to_thread(module);
        let serial = if bound.is_some() { BOUND } else { LAST_SERIAL.fetch_add(1, Relaxed) + 1 };
        known.serial.store(serial, Relaxed);
        if let Some(Bound::Because(reason)) = bound.filter(|_| crate::hook::debug::is_on()) {
            let name = module.name().to_bytes().escape_ascii();
            scheduler::say(format_args!(
                "fibers share the thread-local variables of {name}, because {reason}"
            ));
        }
    }
    known.serial.load(Relaxed)
}

/// Has each library whose variables stay with the thread named, once, if the hooks are debugged.
#[cold]
pub(in crate::hook) fn name_inseparable() {
    modules::for_each(|module| _ = serial_of(&module));
}

fn forget_unloaded() {
    // The inner walk runs under the lock of the outer one.
    modules::find_map(|_| {
        let mut is_loaded = [false; MOST_MODULES];
        modules::for_each(|it| _ = is_loaded.get_mut(it.tls_id).map(|flag| *flag = true));
        for (known, is_loaded) in MODULES.iter().zip(is_loaded) {
            if !is_loaded && known.image.load(Relaxed) != 0 {
                known.image.store(0, Relaxed);
                known.serial.store(UNKNOWN, Relaxed);
            }
        }
        Some(())
    });
}

/// `None` if the module's variables are the thread's.
#[inline(always)]
fn block_of(caller: Caller, id: usize) -> Option<*mut u8> {
    let serial = MODULES.get(id)?.serial.load(Relaxed);
    if CLOSING.load(Relaxed) == 0 {
        if serial == BOUND {
            return None;
        }
        if let Some(start) = caller.state().thread.get().and_then(|it| it.find_block(id, serial)) {
            return Some(start);
        }
    }
    make_block(caller, id)
}

impl ThreadState {
    #[inline(always)]
    fn find_block(&self, id: usize, serial: usize) -> Option<*mut u8> {
        // SAFETY: the blocks change only in `Caller::changing`, during which nobody comes here.
        let blocks = unsafe { self.blocks.try_borrow_unguarded() }.ok()?;
        blocks.get(id).filter(|block| block.serial == serial).map(Block::start)
    }
}

#[cold]
fn make_block(caller: Caller, id: usize) -> Option<*mut u8> {
    caller.changing(|| {
        let (module, serial) =
            modules::find_map(|it| (it.tls_id == id).then(|| (it, serial_of(&it))))?;
        let found = caller.state().thread.get().and_then(|state| state.find_block(id, serial));
        // A signal handler may have interrupted `malloc`.
        if serial == BOUND || found.is_some() || is_in_handler() {
            return found;
        }
        let add = || {
            let (state, block) = (caller.make_thread_state()?, Block::new(&module, serial)?);
            let mut blocks = state.blocks.borrow_mut();
            if let Some(more @ 1..) = (id + 1).checked_sub(blocks.len()) {
                blocks.try_reserve(more).ok()?;
                blocks.resize_with(id + 1, || Block::NONE);
            }
            blocks[id] = block;
            Some(blocks[id].start())
        };
        add().or_else(|| misuse!("__tls_get_addr", "there is no memory for a fiber's variables"))
    })
}

/// The destructor of one of a fiber's variables, or of a simulated pthread's.
pub(crate) struct Destructor {
    function: Destroy,
    object: *mut c_void,
    /// Keeps its module loaded.
    handle: *mut c_void,
}

impl Destructor {
    /// # Safety
    /// The function accepts the object, and `origin` lies in the module of both.
    pub(crate) unsafe fn new(function: Destroy, object: *mut c_void, origin: usize) -> Self {
        // SAFETY: the name is a C string. The library is loaded already, so none of its code runs.
        let handle = unsafe {
            let library = modules::at(origin).filter(|module| !module.is_program());
            let open =
                |it: Module| libc::dlopen(it.name().as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            library.map_or(null_mut(), open)
        };
        Self { function, object, handle }
    }

    /// The newest comes first, and may add others.
    pub(crate) fn run_all(all: &RefCell<Vec<Self>>) {
        let next = || all.borrow_mut().pop();
        while let Some(destructor) = next() {
            // SAFETY: the contract of `new`.
            unsafe { (destructor.function)(destructor.object) };
        }
    }
}

impl Drop for Destructor {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is ours.
            unsafe { dlclose(self.handle) };
        }
    }
}

/// `None` if the object is the thread's.
#[cold]
fn add_destructor(
    caller: Caller,
    function: Destroy,
    object: *mut c_void,
    origin: usize,
) -> Option<()> {
    caller.changing(|| {
        if modules::find_map(|it| it.contains(origin).then(|| serial_of(&it)))? == BOUND {
            return None;
        }
        // SAFETY: the library has given these.
        let destructor = unsafe { Destructor::new(function, object, origin) };
        let add = || {
            let state = caller.make_thread_state()?;
            let mut destructors = state.destructors.borrow_mut();
            destructors.try_reserve(1).ok().map(|()| destructors.push(destructor))
        };
        add().or_else(|| misuse!("thread_local", "there is no memory to record a destructor"))
    })
}
