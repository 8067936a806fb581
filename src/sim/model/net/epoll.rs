//! The epoll instances that a program makes for an event loop of its own.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use libc::epoll_event;

use super::when;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Observer, Signal, Watcher};

pub struct Epoll {
    this: Weak<Self>,
    interests: RefCell<BTreeMap<c_int, Interest>>,
    /// The descriptors that may be ready. Each of the others is being watched.
    candidates: RefCell<VecDeque<c_int>>,
    flags: Cell<c_int>,
    signal: Signal,
}

struct Interest {
    /// As in the kernel, the interest lasts until the last descriptor for the file is closed.
    file: Weak<dyn File>,
    /// `None` once a one-shot interest has been reported.
    events: Option<u32>,
    data: u64,
    is_candidate: bool,
}

impl Epoll {
    pub fn new() -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            interests: RefCell::default(),
            candidates: RefCell::default(),
            flags: Cell::new(libc::O_RDWR),
            signal: Signal::default(),
        })
    }

    /// Whether `target` is this instance, or is watched by it through other instances.
    fn reaches(&self, target: &Self) -> bool {
        let nested = |interest: &Interest| {
            let file: Rc<dyn core::any::Any> = interest.file.upgrade()?;
            file.downcast::<Self>().ok()
        };
        core::ptr::eq(self, target)
            || self.interests.borrow().values().filter_map(nested).any(|it| it.reaches(target))
    }

    pub fn control(
        &self,
        operation: c_int,
        fd: c_int,
        file: &Rc<dyn File>,
        event: epoll_event,
    ) -> Result<()> {
        file.signal().ok_or(Errno(libc::EPERM))?;
        match (&**file as &dyn core::any::Any).downcast_ref::<Self>() {
            Some(inner) if core::ptr::eq(inner, self) => return Err(Errno(libc::EINVAL)),
            Some(inner) if inner.reaches(self) => return Err(Errno(libc::ELOOP)),
            _ => {}
        }
        let file = Rc::downgrade(file);
        let mut interests = self.interests.borrow_mut();
        let is_known = interests.get(&fd).is_some_and(|old| old.file.ptr_eq(&file));
        match (operation, is_known) {
            (libc::EPOLL_CTL_ADD, true) => return Err(Errno(libc::EEXIST)),
            (libc::EPOLL_CTL_MOD | libc::EPOLL_CTL_DEL, false) => return Err(Errno(libc::ENOENT)),
            (libc::EPOLL_CTL_ADD | libc::EPOLL_CTL_MOD | libc::EPOLL_CTL_DEL, _) => {}
            _ => return Err(Errno(libc::EINVAL)),
        }
        if interests.remove(&fd).is_some_and(|old| old.is_candidate) {
            self.candidates.borrow_mut().retain(|&other| other != fd);
        }
        if operation != libc::EPOLL_CTL_DEL {
            let (events, data) = (Some(event.events), event.u64);
            interests.insert(fd, Interest { file, events, data, is_candidate: false });
            drop(interests);
            self.changed(fd as u64);
        }
        Ok(())
    }

    /// The events that are to be reported for a candidate now. It is watched from now on.
    fn examine(&self, fd: c_int, interest: &Interest) -> u32 {
        let (Some(file), Some(wanted)) = (interest.file.upgrade(), interest.events) else {
            return 0;
        };
        file.signal().inspect(|signal| signal.keep_watching(Watcher(self.this.clone(), fd as u64)));
        // The bits of poll and epoll are the same.
        file.ready() as u32 & (wanted | (libc::EPOLLERR | libc::EPOLLHUP) as u32)
    }

    /// The descriptors that can still be reported, each with its events and its data.
    pub fn members(&self) -> Vec<(c_int, epoll_event)> {
        let member = |(&fd, interest): (&c_int, &Interest)| {
            let events = interest.events.filter(|_| interest.file.strong_count() > 0)?;
            Some((fd, epoll_event { events: events | libc::EPOLLERR as u32, u64: interest.data }))
        };
        self.interests.borrow().iter().filter_map(member).collect()
    }

    /// Stores what is ready, and returns how many that is.
    pub fn collect(&self, into: &mut [epoll_event]) -> usize {
        let (mut interests, mut candidates) =
            (self.interests.borrow_mut(), self.candidates.borrow_mut());
        let mut count = 0;
        for _ in 0..candidates.len() {
            let Some(slot) = into.get_mut(count) else { break };
            let fd = candidates.pop_front().expect("they were counted");
            let interest = interests.get_mut(&fd).expect("a candidate has an interest");
            let (events, wanted) = (self.examine(fd, interest), interest.events.unwrap_or(0));
            if events != 0 {
                *slot = epoll_event { events, u64: interest.data };
                count += 1;
                interest.events.take_if(|_| wanted & libc::EPOLLONESHOT as u32 != 0);
            }
            interest.is_candidate = events != 0 && wanted & libc::EPOLLET as u32 == 0;
            if interest.is_candidate {
                candidates.push_back(fd);
            }
        }
        count
    }
}

impl Observer for Epoll {
    fn changed(&self, fd: u64) {
        let fd = fd as c_int;
        if let Some(interest) = self.interests.borrow_mut().get_mut(&fd)
            && !core::mem::replace(&mut interest.is_candidate, true)
        {
            self.candidates.borrow_mut().push_back(fd);
        }
        self.signal.notify();
    }
}

impl File for Epoll {
    fn read(&self, _: &mut [u8]) -> Result<usize> {
        Err(Errno(libc::EINVAL))
    }

    fn write(&self, _: &[u8]) -> Result<usize> {
        Err(Errno(libc::EINVAL))
    }

    fn kind(&self) -> libc::mode_t {
        0
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> c_short {
        let interests = self.interests.borrow();
        let is_ready = |fd: &c_int| self.examine(*fd, &interests[fd]) != 0;
        when(self.candidates.borrow().iter().any(is_ready), libc::POLLIN)
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}
