//! A driver for the unit tests, which has no kernel behind it. A script says when each request on a
//! descriptor completes, and sleeping only moves a clock.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};

use super::interface::{Attempt, Driver};
use super::request::Request;
use crate::ptr::Ptr;
use crate::sched::sys::{Errno, Result};

/// At `time`, the oldest request that the driver has on `fd` completes with `result`.
#[derive(Clone, Copy)]
pub(crate) struct Completion {
    pub(crate) time: u64,
    pub(crate) fd: c_int,
    pub(crate) result: Result<usize>,
}

#[derive(Default)]
pub(crate) struct Scripted {
    now: Cell<u64>,
    /// In order of time.
    script: RefCell<Vec<Completion>>,
    submitted: RefCell<Vec<Ptr<Request>>>,
    /// Whether a cancelled request stays with the driver until the script completes it, as one
    /// does with io_uring.
    pub(crate) cancels_late: Cell<bool>,
    /// Each call that the driver has had, with its time.
    pub(crate) log: RefCell<Vec<String>>,
}

impl Scripted {
    pub(crate) fn new(script: &[Completion]) -> Self {
        Self { script: RefCell::new(script.to_vec()), ..Self::default() }
    }

    fn record(&self, call: &str, request: &Request) {
        self.log.borrow_mut().push(format!("{}: {call} {request}", self.now.get()));
    }
}

impl Driver for Scripted {
    fn name(&self) -> &'static CStr {
        c"scripted"
    }

    fn now(&self) -> u64 {
        self.now.get()
    }

    fn attempt(&self, request: Ptr<Request>) -> Attempt {
        self.record("attempt", &request);
        None
    }

    fn submit(&self, request: Ptr<Request>) -> Attempt {
        self.record("submit", &request);
        self.submitted.borrow_mut().push(request);
        None
    }

    fn cancel(&self, request: Ptr<Request>) -> bool {
        self.record("cancel", &request);
        let is_back = !self.cancels_late.get();
        self.submitted.borrow_mut().retain(|&other| !is_back || other != request);
        is_back
    }

    fn wait(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) -> Result<bool> {
        let limit = timeout.map(|timeout| self.now.get() + timeout);
        let next = self.script.borrow().first().copied();
        let Some(next) = next.filter(|next| limit.is_none_or(|limit| next.time <= limit)) else {
            // With no limit either, a real driver would sleep for ever.
            self.now.set(limit.ok_or(Errno::IO)?);
            return Ok(false);
        };
        self.script.borrow_mut().remove(0);
        self.now.set(self.now.get().max(next.time));
        let position = self.submitted.borrow().iter().position(|request| request.fd() == next.fd);
        let request = self.submitted.borrow_mut().remove(position.ok_or(Errno::IO)?);
        complete(request, next.result);
        Ok(true)
    }

    fn wake(&self) {}
}
