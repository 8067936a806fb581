//! How a socket, a pipe or a lock tells those who wait for it that something has changed.

use core::cell::RefCell;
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

/// A watcher is told once, of the next change of any kind. It then looks for itself, and watches
/// again if it must. One that gives up need not say so.
#[derive(Default)]
pub struct Signal {
    /// The oldest. Nearly always it is the only one, and then nothing is allocated.
    first: RefCell<Option<Watcher>>,
    others: RefCell<Vec<Watcher>>,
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

    #[inline]
    pub fn notify(&self) {
        let Some(first) = self.first.take() else { return };
        let others = self.others.take();
        first.tell();
        others.iter().for_each(Watcher::tell);
    }
}
