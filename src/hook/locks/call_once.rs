//! Finding the two thread-local variables in which libstdc++'s `std::call_once` leaves its function
//! for the initialiser, `__once_proxy`. All the fibers of a thread share them, so one that waits
//! must put its own values back.

use core::ffi::CStr;

use super::once::Initialiser;
use crate::hook::{define, modules};

const VARIABLES: [&CStr; 2] = [c"_ZSt15__once_callable", c"_ZSt11__once_call"];

/// The variables, and the values that they had before a wait.
#[derive(Default)]
pub(crate) struct Saved([(*mut usize, Option<usize>); 2]);

impl Saved {
    pub(crate) fn new(initialiser: Initialiser) -> Self {
        // SAFETY: each is this thread's pointer, or is not there.
        Self(variables(initialiser).map(|it| (it, unsafe { it.as_ref() }.copied())))
    }

    /// They matter only if the initialiser has not finished, so that this caller's is to run.
    pub(crate) fn restore(self) {
        for (variable, value) in self.0 {
            // SAFETY: it was read through this pointer.
            value.inspect(|&value| unsafe { variable.write(value) });
        }
    }
}

/// This thread's instances, or nulls if the process has none.
fn variables(initialiser: Initialiser) -> [*mut usize; 2] {
    let found = VARIABLES.map(|name| find_variable(name, initialiser));
    found[0].is_null().then(|| guess_variables(initialiser)).flatten().unwrap_or(found)
}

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
