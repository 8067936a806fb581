//! A UDP datagram's way from one socket to another.

use core::net::SocketAddr;
use std::rc::{Rc, Weak};

use super::DatagramSocket;
use crate::sched::sys::Errno;
use crate::sim::model::Machine;
use crate::sim::model::net::Address;

#[derive(Clone)]
pub(super) struct Packet {
    pub sender: Weak<DatagramSocket>,
    pub from: (Rc<Machine>, SocketAddr),
    pub to: (Rc<Machine>, SocketAddr),
    pub bytes: Rc<[u8]>,
}

/// Runs `arrive` when a packet has crossed from one host to the other, unless it is lost.
fn carry(from: Rc<Machine>, to: Rc<Machine>, arrive: impl FnOnce() + 'static) {
    if from.index == to.index {
        return arrive();
    }
    let (run, sending) = (from.run.clone(), from.mark_sending(&to, "datagram"));
    if run.links.is_open(&from, &to) && !run.random.chance(run.links.loss_ppm) {
        run.call_after(run.links.delay(&run.random, &from, &to), move || {
            if to.run.links.is_open(&from, &to) {
                to.mark_arrival(&from, "datagram", sending);
                arrive();
            }
        });
    }
}

impl Packet {
    pub fn send(self) {
        let (from, to) = (self.from.0.clone(), self.to.0.clone());
        if from.index != to.index && from.run.random.chance(from.run.links.loss_ppm) {
            let copy = self.clone();
            carry(from.clone(), to.clone(), || copy.arrive());
        }
        carry(from, to, || self.arrive());
    }

    fn arrive(self) {
        let ((host, to), from) = (self.to, Address::Inet(self.from.1));
        let takes =
            |socket: &DatagramSocket| socket.peer.borrow().as_ref().is_none_or(|it| *it == from);
        match host.bindings.datagrams.find(&host.run.random, to, takes) {
            Some(socket) if socket.has_room() => socket.enqueue(from, self.bytes),
            Some(_) => {}
            // ICMP says that the port is closed, which only a connected socket is told.
            None => carry(host, self.from.0, move || {
                if let Some(sender) = self.sender.upgrade()
                    && *sender.peer.borrow() == Some(Address::Inet(to))
                {
                    sender.error.set(Some(Errno(libc::ECONNREFUSED)));
                    sender.signal.notify();
                }
            }),
        }
    }
}
