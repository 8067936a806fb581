//! The addresses of a name, in the order in which they are to be tried.

use core::cell::Cell;
use core::net::SocketAddr;

use crate::sched::sys::resolver::Answer;
use crate::sched::sys::{Errno, IoAddress, Result};

/// How the two families are arranged. Within each, the resolver's order stands.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// By turns, starting with the resolver's first, so that a broken family delays little.
    Alternating,
    /// For a socket that has only one try. More peers can reach IPv4.
    Ipv4First,
    /// IPv4 only if there is nothing else.
    Ipv6IfAny,
}

/// Where addresses are collected. Those beyond its capacity are dropped.
pub(crate) struct Addresses {
    start: *mut IoAddress,
    capacity: usize,
    count: Cell<usize>,
    order: Order,
}

impl Addresses {
    /// # Safety
    /// There is room for `capacity` addresses at `start`, for as long as this is used.
    pub(crate) unsafe fn new(start: *mut IoAddress, capacity: usize, order: Order) -> Self {
        Self { start, capacity, count: Cell::new(0), order }
    }

    pub(crate) fn push(&self, address: IoAddress) {
        if self.count.get() < self.capacity {
            // SAFETY: there is room.
            unsafe { self.start.add(self.count.replace(self.count.get() + 1)).write(address) };
        }
    }

    /// Adds all the addresses of a name, which must have one.
    pub(crate) fn arrange(&self, all: impl Iterator<Item = SocketAddr> + Clone) -> Result<()> {
        let first = all.clone().next().ok_or(Errno::NOENT)?;
        let family = |is_ipv4| all.clone().filter(move |address| address.is_ipv4() == is_ipv4);
        let push = |address| self.push(IoAddress::ip(address));
        match self.order {
            Order::Alternating => {
                let mut others = family(!first.is_ipv4());
                for address in family(first.is_ipv4()) {
                    push(address);
                    others.next().into_iter().for_each(push);
                }
                others.for_each(push);
            }
            Order::Ipv4First => family(true).chain(family(false)).for_each(push),
            Order::Ipv6IfAny => family(family(false).next().is_none()).for_each(push),
        }
        Ok(())
    }

    pub(super) fn add_answer(&self, answer: Result<Answer>) -> Result<()> {
        self.arrange(answer?.addresses())
    }

    pub(crate) fn as_slice(&self) -> &[IoAddress] {
        // SAFETY: that many have been written, and none is written twice.
        unsafe { core::slice::from_raw_parts(self.start, self.count.get()) }
    }
}
