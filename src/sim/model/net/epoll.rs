//! The epoll instances that a program makes for an event loop of its own.

use core::any::Any;
use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use libc::{EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, epoll_event};

use super::when;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Signal, Subscriber, fail_if};

/// The events that are reported without being asked for. The bits of poll and epoll are the same.
const ALWAYS: u32 = (libc::EPOLLERR | libc::EPOLLHUP) as u32;
const EDGE: u32 = libc::EPOLLET as u32;
const ONE_SHOT: u32 = libc::EPOLLONESHOT as u32;
const EXCLUSIVE: u32 = libc::EPOLLEXCLUSIVE as u32;
const GOES_WITH_EXCLUSIVE: u32 =
    (libc::EPOLLIN | libc::EPOLLOUT | libc::EPOLLWAKEUP) as u32 | ALWAYS | EDGE | EXCLUSIVE;
/// How many instances there may be in a chain of which each watches the next.
const LONGEST_CHAIN: usize = 5;

pub struct Epoll {
    this: Weak<Self>,
    /// An interest lasts until its open file is closed, which may be long after its descriptor was.
    /// So a number can have several, each for another file.
    interests: RefCell<BTreeMap<c_int, Vec<Rc<Interest>>>>,
    /// Those that may be ready, in the order in which they are reported.
    candidates: RefCell<VecDeque<Weak<Interest>>>,
    /// Its interests in other instances, and theirs in it.
    inner: RefCell<Vec<Weak<Interest>>>,
    outer: RefCell<Vec<Weak<Interest>>>,
    flags: Cell<c_int>,
    signal: Signal,
}

struct Interest {
    this: Weak<Self>,
    epoll: Weak<Epoll>,
    file: Weak<dyn File>,
    /// 0 once a one-shot interest has been reported.
    events: Cell<u32>,
    data: Cell<u64>,
    is_candidate: Cell<bool>,
}

impl Interest {
    /// The events that are to be reported for it now.
    fn poll(&self) -> u32 {
        self.file.upgrade().map_or(0, |file| u32::from(file.events() as u16) & self.events.get())
    }

    fn set(&self, event: epoll_event) {
        self.events.set(event.events | ALWAYS);
        self.data.set(event.u64);
        if self.poll() != 0 && !self.is_candidate.get() {
            self.hear(!0);
        }
    }
}

impl Subscriber for Interest {
    fn hear(&self, events: c_short) -> bool {
        let is_wanted =
            u32::from(events as u16) & self.events.get() != 0 && self.file.strong_count() > 0;
        let Some(epoll) = self.epoll.upgrade().filter(|_| is_wanted) else { return false };
        if !self.is_candidate.replace(true) {
            let mut candidates = epoll.candidates.borrow_mut();
            if candidates.len() == candidates.capacity() {
                candidates.retain(|it| it.strong_count() > 0);
                let length = candidates.len();
                candidates.reserve(length);
            }
            candidates.push_back(self.this.clone());
        }
        let is_taken = self.events.get() & EXCLUSIVE != 0 && epoll.signal.is_watched();
        epoll.signal.notify_of(libc::POLLIN);
        is_taken
    }
}

fn as_epoll(file: Rc<dyn File>) -> Option<Rc<Epoll>> {
    (file as Rc<dyn Any>).downcast().ok()
}

impl Epoll {
    pub fn new() -> Rc<Self> {
        let (interests, candidates, inner, outer, signal) = Default::default();
        let flags = Cell::new(libc::O_RDWR);
        Rc::new_cyclic(|it| Self {
            this: it.clone(),
            interests,
            candidates,
            inner,
            outer,
            flags,
            signal,
        })
    }

    /// The length of the longest chain from this instance inwards. One to `top` counts as too long.
    fn depth(&self, top: &Self) -> usize {
        let inner = self.inner.borrow();
        let below = inner.iter().filter_map(|it| as_epoll(it.upgrade()?.file.upgrade()?));
        let longest = below.map(|it| it.depth(top)).max().unwrap_or(0);
        if core::ptr::eq(self, top) { LONGEST_CHAIN } else { 1 + longest }
    }

    /// The length of the longest chain that ends with this instance.
    fn height(&self) -> usize {
        let outer = self.outer.borrow();
        let above = outer.iter().filter_map(|it| it.upgrade()?.epoll.upgrade());
        1 + above.map(|it| it.height()).max().unwrap_or(0)
    }

    /// `epoll_ctl`, for a file that has a signal.
    pub fn control(
        &self,
        operation: c_int,
        fd: c_int,
        file: &Rc<dyn File>,
        event: epoll_event,
    ) -> Result<()> {
        let nested = as_epoll(file.clone());
        fail_if(nested.as_deref().is_some_and(|it| core::ptr::eq(it, self)), libc::EINVAL)?;
        if event.events & EXCLUSIVE != 0 && operation != EPOLL_CTL_DEL {
            let is_plain = nested.is_none() && event.events & !GOES_WITH_EXCLUSIVE == 0;
            fail_if(operation != EPOLL_CTL_ADD || !is_plain, libc::EINVAL)?;
        }
        if let Some(nested) = nested.as_ref().filter(|_| operation == EPOLL_CTL_ADD) {
            fail_if(self.height() + nested.depth(self) > LONGEST_CHAIN, libc::ELOOP)?;
        }
        let mut interests = self.interests.borrow_mut();
        let list = interests.entry(fd).or_default();
        list.retain(|it| it.file.strong_count() > 0);
        let known = list.iter().position(|it| it.file.ptr_eq(&Rc::downgrade(file)));
        match (operation, known) {
            (EPOLL_CTL_ADD, None) => list.push(self.add(file, nested, event)),
            (EPOLL_CTL_ADD, Some(_)) => return Err(Errno(libc::EEXIST)),
            (EPOLL_CTL_MOD, Some(at)) if list[at].events.get() & EXCLUSIVE == 0 => {
                list[at].set(event)
            }
            (EPOLL_CTL_DEL, Some(at)) => drop(list.remove(at)),
            (EPOLL_CTL_MOD | EPOLL_CTL_DEL, None) => return Err(Errno::NOENT),
            _ => return Err(Errno::INVAL),
        }
        Ok(())
    }

    fn add(
        &self,
        file: &Rc<dyn File>,
        nested: Option<Rc<Self>>,
        event: epoll_event,
    ) -> Rc<Interest> {
        let (events, data, is_candidate) = Default::default();
        let interest = Rc::new_cyclic(|this| {
            let (this, epoll, file) = (this.clone(), self.this.clone(), Rc::downgrade(file));
            Interest { this, epoll, file, events, data, is_candidate }
        });
        for list in nested.iter().flat_map(|nested| [&self.inner, &nested.outer]) {
            let mut list = list.borrow_mut();
            list.retain(|it| it.strong_count() > 0);
            list.push(interest.this.clone());
        }
        file.signal()
            .inspect(|it| it.subscribe(interest.this.clone(), event.events & EXCLUSIVE != 0));
        interest.set(event);
        interest
    }

    /// The descriptors that can still be reported, each with its events and its data.
    pub fn members(&self) -> Vec<(c_int, epoll_event)> {
        let member = |(&fd, list): (&c_int, &Vec<Rc<Interest>>)| {
            let it = list.last().filter(|it| it.events.get() != 0 && it.file.strong_count() > 0)?;
            let events = it.events.get() & !(libc::EPOLLHUP as u32);
            Some((fd, epoll_event { events, u64: it.data.get() }))
        };
        self.interests.borrow().iter().filter_map(member).collect()
    }

    /// Takes out the first candidate, and gives it with its events if it has any.
    fn examine_next(&self) -> Option<(Rc<Interest>, u32)> {
        let interest = self.candidates.borrow_mut().pop_front()?.upgrade()?;
        let events = interest.poll();
        interest.is_candidate.set(events != 0);
        (events != 0).then_some((interest, events))
    }

    /// Stores what is ready, and returns how many that is.
    pub fn collect(&self, into: &mut [epoll_event]) -> usize {
        let length = self.candidates.borrow().len();
        let ready = (0..length).filter_map(|_| self.examine_next());
        let mut count = 0;
        for (slot, (interest, events)) in into.iter_mut().zip(ready) {
            *slot = epoll_event { events, u64: interest.data.get() };
            count += 1;
            interest.is_candidate.set(interest.events.get() & (EDGE | ONE_SHOT) == 0);
            if interest.is_candidate.get() {
                self.candidates.borrow_mut().push_back(interest.this.clone());
            } else if interest.events.get() & ONE_SHOT != 0 {
                interest.events.set(0);
            }
        }
        count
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
        let length = self.candidates.borrow().len();
        let first = (0..length).find_map(|_| self.examine_next());
        let first =
            first.inspect(|(it, _)| self.candidates.borrow_mut().push_front(it.this.clone()));
        when(first.is_some(), libc::POLLIN | libc::POLLRDNORM)
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}
