//! A routing socket that lists the host's interfaces and addresses. That is how `getifaddrs` and
//! Go find them. Nothing ever changes, so it answers at once, and a read never waits.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::net::IpAddr;
use std::collections::VecDeque;
use std::rc::Rc;

use libc::{MSG_PEEK, MSG_TRUNC, msghdr};
use syscalls::Sysno;

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Interface, Process, load, readable, store, store_address, writable};
use crate::sim::model::{File, fail_if};

const HEADER: usize = size_of::<libc::nlmsghdr>();

pub struct Netlink {
    /// The datagrams that have not been read.
    replies: RefCell<VecDeque<Vec<u8>>>,
    flags: Cell<c_int>,
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

fn octets(ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}

/// An `ifinfomsg` and its attributes.
fn describe_link(link: &Interface) -> Vec<u8> {
    [
        &[0, 0][..],
        &link.hardware.0.to_ne_bytes(),
        &link.index.to_ne_bytes(),
        &link.flags.to_ne_bytes(),
        &[0; 4],
        &attribute(libc::IFLA_IFNAME, link.name.to_bytes_with_nul()),
        &attribute(libc::IFLA_MTU, &link.mtu.to_ne_bytes()),
        &attribute(libc::IFLA_ADDRESS, &link.hardware.1),
    ]
    .concat()
}

/// An `ifaddrmsg` and its attributes.
fn describe_address(link: &Interface, [ip, mask]: [IpAddr; 2]) -> Vec<u8> {
    let family = if ip.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let prefix = octets(mask).into_iter().map(|byte| byte.count_ones() as u8).sum();
    let is_local = link.flags & libc::IFF_LOOPBACK != 0;
    let scope = if is_local { libc::RT_SCOPE_HOST } else { libc::RT_SCOPE_UNIVERSE };
    let mut bytes = vec![family as u8, prefix, libc::IFA_F_PERMANENT as u8, scope];
    bytes.extend(link.index.to_ne_bytes());
    bytes.extend(attribute(libc::IFA_ADDRESS, &octets(ip)));
    if ip.is_ipv4() {
        bytes.extend(attribute(libc::IFA_LOCAL, &octets(ip)));
        bytes.extend(
            link.broadcast.iter().flat_map(|&it| attribute(libc::IFA_BROADCAST, &octets(it))),
        );
        bytes.extend(attribute(libc::IFA_LABEL, link.name.to_bytes_with_nul()));
    }
    bytes
}

/// A `sockaddr_nl`. The kernel's port is 0.
fn address_of(port: c_int) -> Vec<u8> {
    [libc::AF_NETLINK, port, 0].map(c_int::to_ne_bytes).concat()
}

impl Netlink {
    pub fn open(process: &Process, kind: c_int, protocol: c_int) -> Result<usize> {
        fail_if(protocol != libc::NETLINK_ROUTE, libc::EPROTONOSUPPORT)?;
        let this = Self { replies: RefCell::default(), flags: Cell::new(libc::O_RDWR) };
        process.install(Rc::new(this), kind).map(|fd| fd as usize)
    }

    fn answer(&self, process: &Process, request: &[u8]) -> Result<usize> {
        fail_if(request.len() <= HEADER, libc::EINVAL)?;
        let message = |kind: u16, flags: c_int, body: &[u8]| {
            let (length, sequence) =
                (((HEADER + body.len()) as u32).to_ne_bytes(), &request[8..12]);
            let (kind, flags) = (kind.to_ne_bytes(), (flags as u16).to_ne_bytes());
            [&length[..], &kind, &flags, sequence, &process.pid.to_ne_bytes(), body].concat()
        };
        let [kind, flags] = [4, 6].map(|at| u16::from_ne_bytes([request[at], request[at + 1]]));
        let wants_all = c_int::from(flags) & libc::NLM_F_DUMP != 0;
        let mut replies = self.replies.borrow_mut();
        if !wants_all || ![libc::RTM_GETLINK, libc::RTM_GETADDR].contains(&kind) {
            let body = [&(-libc::EOPNOTSUPP).to_ne_bytes(), &request[..HEADER]].concat();
            replies.push_back(message(libc::NLMSG_ERROR as u16, 0, &body));
            return Ok(request.len());
        }
        let mut list = Vec::new();
        for link in &process.interfaces() {
            if kind == libc::RTM_GETLINK {
                list.extend(message(libc::RTM_NEWLINK, libc::NLM_F_MULTI, &describe_link(link)));
                continue;
            }
            // Both the request and each description begin with a family, and 0 asks for all.
            let all = link.addresses.iter().map(|&it| describe_address(link, it));
            for body in all.filter(|body| [0, body[0]].contains(&request[HEADER])) {
                list.extend(message(libc::RTM_NEWADDR, libc::NLM_F_MULTI, &body));
            }
        }
        let end = message(libc::NLMSG_DONE as u16, libc::NLM_F_MULTI, &[0; 4]);
        replies.extend([list, end].into_iter().filter(|it| !it.is_empty()));
        Ok(request.len())
    }

    /// Returns the call's result, and whether the datagram was cut short.
    fn receive(&self, into: &mut [u8], flags: c_int) -> Result<(usize, bool)> {
        let mut replies = self.replies.borrow_mut();
        let reply = replies.front().ok_or(Errno(libc::EAGAIN))?;
        let (length, count) = (reply.len(), reply.len().min(into.len()));
        into[..count].copy_from_slice(&reply[..count]);
        if flags & MSG_PEEK == 0 {
            replies.pop_front();
        }
        Ok((if flags & MSG_TRUNC != 0 { length } else { count }, count < length))
    }

    /// Makes a call that is only for sockets.
    ///
    /// # Safety
    /// As for the system call.
    pub unsafe fn call(
        &self,
        process: &Process,
        call: Sysno,
        [_, b, c, d, e, f]: [usize; 6],
    ) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe {
            let only_part = |header: &msghdr| {
                fail_if(header.msg_iovlen != 1, libc::EOPNOTSUPP)
                    .and_then(|()| load(header.msg_iov))
            };
            match call {
                Sysno::bind | Sysno::setsockopt => Ok(0),
                Sysno::getsockname => {
                    store_address(&address_of(process.pid), b as _, c as _);
                    Ok(0)
                }
                Sysno::sendto => self.answer(process, readable(b as _, c)?),
                Sysno::sendmsg => {
                    let part = only_part(&load(b as _)?)?;
                    self.answer(process, readable(part.iov_base.cast(), part.iov_len)?)
                }
                Sysno::recvfrom => {
                    let (count, _) = self.receive(writable(b as _, c)?, d as c_int)?;
                    store_address(&address_of(0), e as _, f as _);
                    Ok(count)
                }
                Sysno::recvmsg => {
                    let mut header: msghdr = load(b as _)?;
                    let part = only_part(&header)?;
                    let (count, is_cut) =
                        self.receive(writable(part.iov_base.cast(), part.iov_len)?, c as c_int)?;
                    store_address(&address_of(0), header.msg_name.cast(), &mut header.msg_namelen);
                    (header.msg_flags, header.msg_controllen) =
                        (if is_cut { MSG_TRUNC } else { 0 }, 0);
                    store(b as _, header).map(|()| count)
                }
                _ => Err(Errno(libc::EOPNOTSUPP)),
            }
        }
    }
}

impl File for Netlink {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        self.receive(into, 0).map(|(count, _)| count)
    }

    fn write(&self, _: &[u8]) -> Result<usize> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn kind(&self) -> libc::mode_t {
        libc::S_IFSOCK
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> libc::c_short {
        libc::POLLOUT | if self.replies.borrow().is_empty() { 0 } else { libc::POLLIN }
    }
}
