//! What the model expects of the library, and the replay that holds the library to it.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Debug};
use std::rc::Rc;

use crate::ffi;
use crate::memory::Arena;

/// Code to run against the library, later.
pub struct Code<R> {
    pub text: String,
    pub run: Box<dyn Fn() -> R>,
}

/// `c!(function(a, b))` is that call as `Code`, and `c!(pointer->field)` reads a field. The model
/// vouches for the pointers.
macro_rules! c {
    ($function:ident($($argument:ident),*)) => {{
        let arguments = [$(format!("{:?}", $argument)),*].join(", ");
        $crate::script::Code {
            text: format!("{}({arguments})", stringify!($function)),
            run: Box::new(move || unsafe { $crate::ffi::$function($($argument),*) }),
        }
    }};
    ($pointer:ident->$($field:ident).+) => {
        $crate::script::Code {
            text: format!("{:?}->{}", $pointer, stringify!($($field).+)),
            run: Box::new(move || unsafe { (*$pointer).$($field).+ }),
        }
    };
}

pub enum Step {
    /// The test's turn. Results are compared as text.
    Call(Code<String>),
    /// The library's turn.
    Expect(Observation),
}

#[derive(Debug, PartialEq)]
pub enum Observation {
    Returns(String),
    Fires { waiter: *mut ffi::Waiter, value: usize, detached: bool },
    CallbackEnds,
}

pub struct Script {
    pub steps: Vec<Step>,
    pub arena: Arena,
}

struct Replay {
    steps: Vec<Step>,
    position: Cell<usize>,
    /// A callback cannot unwind, so the first difference is kept here, and ends all activity.
    difference: RefCell<Option<String>>,
}

thread_local! {
    static REPLAY: RefCell<Option<Rc<Replay>>> = const { RefCell::new(None) };
}

impl Script {
    pub fn replay(self) -> Result<(), String> {
        let replay = Rc::new(Replay {
            steps: self.steps,
            position: Cell::new(0),
            difference: RefCell::new(None),
        });
        REPLAY.set(Some(replay.clone()));
        replay.make_calls();
        REPLAY.set(None);
        replay.difference.take().map_or(Ok(()), Err)
    }
}

impl Replay {
    fn next(&self) -> Option<&Step> {
        self.steps.get(self.position.get()).filter(|_| self.difference.borrow().is_none())
    }

    fn make_calls(&self) {
        while let Some(Step::Call(code)) = self.next() {
            self.position.set(self.position.get() + 1);
            self.observe(Observation::Returns((code.run)()));
        }
    }

    fn observe(&self, seen: Observation) {
        let position = self.position.get();
        if matches!(self.next(), Some(Step::Expect(expected)) if *expected == seen) {
            self.position.set(position + 1);
        } else {
            let difference = format!("at step {position} the library did this: {seen:?}");
            self.difference.borrow_mut().get_or_insert(difference);
        }
    }
}

/// The callback of every waiter that the tests own.
pub unsafe extern "C" fn fired(waiter: *mut ffi::Waiter, value: usize) {
    let replay = REPLAY.with_borrow(|replay| replay.clone()).expect("a replay is running");
    let detached = unsafe { (*waiter).next.is_null() && (*waiter).prev.is_null() };
    replay.observe(Observation::Fires { waiter, value, detached });
    replay.make_calls();
    replay.observe(Observation::CallbackEnds);
}

/// A transcript, which is what proptest shows of a case that fails.
impl Debug for Script {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut depth = 0;
        for (number, step) in self.steps.iter().enumerate() {
            let (text, opens) = match step {
                Step::Call(code) => (code.text.clone(), true),
                Step::Expect(Observation::Returns(result)) if result == "()" => {
                    depth -= 1;
                    continue;
                }
                Step::Expect(Observation::Returns(result)) => (format!("= {result}"), false),
                Step::Expect(Observation::Fires { waiter, value, .. }) => {
                    (format!("{waiter:?} fires with {value} {{"), true)
                }
                Step::Expect(Observation::CallbackEnds) => ("}".to_owned(), false),
            };
            depth -= usize::from(!opens);
            write!(out, "\n{number:5} {}{text}", "  ".repeat(depth))?;
            depth += usize::from(opens);
        }
        Ok(())
    }
}
