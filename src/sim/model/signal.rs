//! How a socket, a pipe or a lock tells those who wait for it that something has changed.

use core::cell::RefCell;
use core::ffi::c_short;
use std::rc::Weak;

/// Something that watches for changes, and tells them apart by tokens: a driver, an epoll instance,
/// or the waits of a process.
pub trait Observer {
    /// Takes note, and leaves the work for later. It may notify other signals.
    fn changed(&self, token: u64);

    /// False if `changed` would do nothing, now or later.
    fn is_interested(&self, _token: u64) -> bool {
        true
    }
}

#[derive(Clone)]
pub struct Watcher(pub Weak<dyn Observer>, pub u64);

impl Watcher {
    pub fn is_interested(&self) -> bool {
        self.0.upgrade().is_some_and(|observer| observer.is_interested(self.1))
    }

    pub fn tell(&self) {
        self.0.upgrade().inspect(|observer| observer.changed(self.1));
    }
}

/// An interest of an epoll instance. Unlike a watcher it stays, and hears what kind of change it
/// was.
pub trait Subscriber {
    /// True if it has woken a waiter that is to be the only one.
    fn hear(&self, events: c_short) -> bool;
}

/// A watcher is told once, of the next change of any kind. It then looks for itself, and watches
/// again if it must. One that gives up need not say so.
#[derive(Default)]
pub struct Signal {
    /// The oldest. Nearly always it is the only one, and then nothing is allocated.
    first: RefCell<Option<Watcher>>,
    others: RefCell<Vec<Watcher>>,
    /// The last is told first.
    subscribers: RefCell<Vec<Weak<dyn Subscriber>>>,
}

impl Signal {
    /// `watch`, unless that watcher is waiting here already.
    pub fn keep_watching(&self, watcher: Watcher) {
        let is_same = |known: &Watcher| known.1 == watcher.1 && known.0.ptr_eq(&watcher.0);
        if !self.first.borrow().iter().chain(&*self.others.borrow()).any(is_same) {
            self.watch(watcher);
        }
    }

    pub fn watch(&self, watcher: Watcher) {
        let (mut first, mut others) = (self.first.borrow_mut(), self.others.borrow_mut());
        if others.is_empty() && !first.as_ref().is_some_and(Watcher::is_interested) {
            *first = Some(watcher);
            return;
        }
        if others.len() == others.capacity() {
            others.retain(Watcher::is_interested);
        }
        others.push(watcher);
    }

    /// Lasts until the subscriber is dropped. As on Linux, the newest hears first, but an exclusive
    /// one hears after all others.
    pub fn subscribe(&self, subscriber: Weak<dyn Subscriber>, is_exclusive: bool) {
        let mut subscribers = self.subscribers.borrow_mut();
        subscribers.retain(|it| it.strong_count() > 0);
        let place = if is_exclusive { 0 } else { subscribers.len() };
        subscribers.insert(place, subscriber);
    }

    pub fn is_watched(&self) -> bool {
        self.first.borrow().iter().chain(&*self.others.borrow()).any(Watcher::is_interested)
    }

    /// Reports a change that may concern any event.
    #[inline]
    pub fn notify(&self) {
        self.notify_of(!0);
    }

    /// Reports a change that is an edge only for these events of `poll`.
    #[inline]
    pub fn notify_of(&self, events: c_short) {
        if !self.subscribers.borrow().is_empty() {
            self.tell_subscribers(events);
        }
        let Some(first) = self.first.take() else { return };
        let others = self.others.take();
        first.tell();
        others.iter().for_each(Watcher::tell);
    }

    fn tell_subscribers(&self, events: c_short) {
        self.subscribers.borrow().iter().rev().filter_map(Weak::upgrade).any(|it| it.hear(events));
    }
}
