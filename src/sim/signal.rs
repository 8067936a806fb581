//! How a socket, a pipe or a lock tells those who wait for it that something has changed.

use core::cell::RefCell;
use core::ffi::c_int;
use std::rc::Weak;

use super::wait::Ticket;

/// Something that watches many descriptors: a driver, or an epoll instance.
pub trait Observer {
    /// Takes note, and leaves the work for later. It may notify other signals.
    fn changed(&self, fd: c_int);
}

pub enum Watcher {
    Sleeper(Ticket),
    Observer(Weak<dyn Observer>, c_int),
}

impl Watcher {
    fn is_interested(&self) -> bool {
        match self {
            Self::Sleeper(ticket) => ticket.is_valid(),
            Self::Observer(observer, _) => observer.strong_count() > 0,
        }
    }

    fn tell(self) {
        match self {
            Self::Sleeper(ticket) => ticket.wake(),
            Self::Observer(observer, fd) => observer.upgrade().iter().for_each(|it| it.changed(fd)),
        }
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
    pub fn watch(&self, watcher: Watcher) {
        let (mut first, mut others) = (self.first.borrow_mut(), self.others.borrow_mut());
        if let Watcher::Observer(observer, fd) = &watcher {
            let is_same = |known: &Watcher| match known {
                Watcher::Observer(it, number) => number == fd && it.ptr_eq(observer),
                Watcher::Sleeper(_) => false,
            };
            if first.iter().chain(others.iter()).any(is_same) {
                return;
            }
        }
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
        others.into_iter().for_each(Watcher::tell);
    }
}
