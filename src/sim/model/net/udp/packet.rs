//! A UDP datagram's way from one socket to others.

use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;

use libc::{IPPROTO_IP, IPPROTO_IPV6};

use super::UdpSocket;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::Machine;
use crate::sim::model::net::address::{is_group, is_private};
use crate::sim::model::net::{Control, ETHERNET, LOOPBACK, address_of_host, host_at};

#[derive(Clone)]
pub(super) struct Packet {
    /// Where it comes from, and where it goes.
    pub flow: [SocketAddr; 2],
    pub bytes: Rc<[u8]>,
}

/// Runs `arrive` when a packet has crossed from one host to the other, unless it is lost. A
/// duplicate never is, so that it does not change which of the later datagrams are.
fn carry(
    from: &Rc<Machine>,
    to: &Rc<Machine>,
    may_be_lost: bool,
    arrive: impl FnOnce(&Rc<Machine>, &Rc<Machine>) + 'static,
) {
    if from.index == to.index {
        return arrive(from, to);
    }
    let (run, sending) = (&from.run, from.mark_sending(to, "datagram"));
    if run.links.is_open(from, to) && !(may_be_lost && run.links.loses(from, to, "a datagram")) {
        let (from, to) = (from.clone(), to.clone());
        run.call_after(run.links.delay(&from, &to), move || {
            if to.run.links.is_open(&from, &to) {
                to.mark_arrival(&from, "datagram", sending);
                arrive(&from, &to);
            }
        });
    }
}

impl Packet {
    fn interface(&self) -> u32 {
        if self.flow.iter().any(|it| is_private(it.ip())) { LOOPBACK } else { ETHERNET }
    }

    fn send(self, from: &Rc<Machine>, to: &Rc<Machine>) {
        if from.index != to.index && from.run.links.duplicates(from, to) {
            let copy = self.clone();
            carry(from, to, false, |from, to| copy.arrive(from, to));
        }
        carry(from, to, true, |from, to| self.arrive(from, to));
    }

    fn arrive(self, sender: &Rc<Machine>, host: &Rc<Machine>) {
        let [from, to] = self.flow;
        if is_group(to.ip()) {
            return self.arrive_for_all(host);
        }
        match host.bindings.udp_sockets.find(&host.chance.network, self.flow) {
            Some(socket) => socket.take_in(self),
            // ICMP says that the port is closed, which only a connected socket is told.
            None => carry(host, sender, true, move |_, sender| {
                let socket = sender.bindings.udp_sockets.find(&sender.chance.network, [to, from]);
                if let Some(socket) = socket.filter(|it| it.peer.get().is_some()) {
                    socket.error.set(Some(Errno(libc::ECONNREFUSED)));
                    socket.signal.notify_of(libc::POLLERR);
                }
            }),
        }
    }

    /// Once a host is in a group, any of its sockets gets the group's datagrams, as on Linux.
    fn arrive_for_all(self, host: &Machine) {
        let membership = (self.flow[1].ip(), self.interface());
        let takes = |socket: &UdpSocket| match membership.0.is_multicast() {
            true if socket.options.is_on(IPPROTO_IP, libc::IP_MULTICAST_ALL) => {
                host.bindings.groups.has(membership)
            }
            true => socket.memberships.has(membership),
            false => true,
        };
        let sockets = host.bindings.udp_sockets.find_all(self.flow);
        sockets.iter().filter(|it| takes(it)).for_each(|it| it.take_in(self.clone()));
    }
}

impl UdpSocket {
    pub(super) fn dispatch(&self, packet: Packet) -> Result<()> {
        let (here, to) = (&self.machine, packet.flow[1].ip());
        if !is_group(to) {
            return host_at(here, to).map(|host| packet.send(here, &host));
        }
        let allows = |name| !to.is_multicast() || self.options.is_on(IPPROTO_IP, name);
        let is_looped = packet.interface() == LOOPBACK;
        if is_looped || allows(libc::IP_MULTICAST_LOOP) {
            packet.clone().send(here, here);
        }
        if !is_looped && allows(libc::IP_MULTICAST_TTL) {
            let hosts = (0..).map_while(|index| here.run.machine(index));
            hosts.filter(|it| it.index != here.index).for_each(|it| packet.clone().send(here, &it));
        }
        Ok(())
    }

    /// Adds the `in6_pktinfo` and the `in_pktinfo`, if the socket has asked for them.
    pub(super) fn describe_arrival(&self, packet: &Packet, control: &mut Vec<Control>) {
        let (to, index) = (packet.flow[1].ip(), packet.interface().to_ne_bytes());
        if self.options.is_on(IPPROTO_IPV6, libc::IPV6_RECVPKTINFO) {
            let to = match to {
                IpAddr::V4(ip) => ip.to_ipv6_mapped(),
                IpAddr::V6(ip) => ip,
            };
            let info = [&to.octets()[..], &index].concat();
            control.push(Control::Data(IPPROTO_IPV6, libc::IPV6_PKTINFO, info));
        }
        if let (IpAddr::V4(ip), true) = (to, self.options.is_on(IPPROTO_IP, libc::IP_PKTINFO)) {
            let local = match packet.interface() {
                _ if !is_group(to) => ip,
                LOOPBACK => Ipv4Addr::LOCALHOST,
                _ => address_of_host(self.machine.index),
            };
            let info = [index, local.octets(), ip.octets()].concat();
            control.push(Control::Data(IPPROTO_IP, libc::IP_PKTINFO, info));
        }
    }
}
