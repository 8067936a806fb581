//! A UDP datagram's way from one socket to another.

use core::net::SocketAddr;
use std::rc::{Rc, Weak};

use super::DatagramSocket;
use crate::sim::net::Address;
use crate::sim::{Errno, Host};

#[derive(Clone)]
pub(super) struct Packet {
    pub sender: Weak<DatagramSocket>,
    pub from: (&'static Host, SocketAddr),
    pub to: (&'static Host, SocketAddr),
    pub bytes: Rc<[u8]>,
}

/// Runs `arrive` when a packet has crossed from one host to the other, unless it is lost.
fn carry(from: &'static Host, to: &'static Host, arrive: impl FnOnce() + 'static) {
    let (world, links) = (from.world, &from.world.links);
    if from.index == to.index {
        return arrive();
    }
    let sending = from.mark_sending(to, "datagram");
    if links.is_open(from, to) && !world.random.chance(links.loss_ppm) {
        world.call_after(links.delay(&world.random, from, to), move || {
            if links.is_open(from, to) {
                to.mark_arrival(from, "datagram", sending);
                arrive();
            }
        });
    }
}

impl Packet {
    pub fn send(self) {
        let (from, to, world) = (self.from.0, self.to.0, self.from.0.world);
        if from.index != to.index && world.random.chance(world.links.loss_ppm) {
            let copy = self.clone();
            carry(from, to, || copy.arrive());
        }
        carry(from, to, || self.arrive());
    }

    fn arrive(self) {
        let ((host, to), from) = (self.to, Address::Inet(self.from.1));
        let takes =
            |socket: &DatagramSocket| socket.peer.borrow().as_ref().is_none_or(|it| *it == from);
        match host.bindings.datagrams.find(&host.world.random, to, takes) {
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
