//! A host's two network interfaces, and the requests of `ioctl` that ask about them.

use core::ffi::{CStr, c_int, c_ulong, c_void};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use libc::{IFF_BROADCAST, IFF_LOOPBACK, IFF_MULTICAST, IFF_RUNNING, IFF_UP, IFNAMSIZ, ifreq};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, required, writable};
use crate::sim::model::net::{Address, ETHERNET, ETHERNET_BROADCAST, LOOPBACK, address_of_host};

pub struct Interface {
    pub name: &'static CStr,
    pub index: u32,
    pub flags: c_int,
    pub mtu: c_int,
    /// Each with its mask. The first is of IPv4.
    pub addresses: Vec<[IpAddr; 2]>,
    pub broadcast: Option<IpAddr>,
    /// Its `ARPHRD_` type, and its address on the link.
    pub hardware: (u16, [u8; 6]),
}

/// The bytes of a `sockaddr` that has no port.
pub fn sockaddr_for(ip: IpAddr) -> Vec<u8> {
    let family = if ip.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let (bytes, length) = Address::Inet((ip, 0).into()).encode(family);
    bytes[..length].into()
}

impl Interface {
    /// What a request stores after the name in its `struct ifreq`.
    fn answer(&self, request: c_ulong) -> Option<Vec<u8>> {
        Some(match request {
            libc::SIOCGIFINDEX | libc::SIOCGIFNAME => self.index.to_ne_bytes().into(),
            libc::SIOCGIFFLAGS => (self.flags as u16).to_ne_bytes().into(),
            libc::SIOCGIFMTU => self.mtu.to_ne_bytes().into(),
            libc::SIOCGIFMETRIC => c_int::to_ne_bytes(0).into(),
            libc::SIOCGIFADDR | libc::SIOCGIFDSTADDR => sockaddr_for(self.addresses[0][0]),
            libc::SIOCGIFNETMASK => sockaddr_for(self.addresses[0][1]),
            libc::SIOCGIFBRDADDR => {
                sockaddr_for(self.broadcast.unwrap_or(Ipv4Addr::UNSPECIFIED.into()))
            }
            libc::SIOCGIFHWADDR => [&self.hardware.0.to_ne_bytes()[..], &self.hardware.1].concat(),
            _ => return None,
        })
    }

    fn fill(&self, entry: &mut [u8], request: c_ulong) -> Result<()> {
        let (name, answer) = (self.name.to_bytes_with_nul(), self.answer(request));
        let answer = answer.ok_or(Errno(libc::ENOTTY))?;
        entry[..name.len()].copy_from_slice(name);
        entry[IFNAMSIZ..][..answer.len()].copy_from_slice(&answer);
        Ok(())
    }
}

impl Process {
    pub fn interfaces(&self) -> [Interface; 2] {
        let mask = |bits: u32| Ipv4Addr::from_bits(!0 << (32 - bits)).into();
        let own = address_of_host(self.host.index);
        let [a, b, c, d] = own.octets();
        let loopback = Interface {
            name: c"lo",
            index: LOOPBACK,
            flags: IFF_UP | IFF_RUNNING | IFF_LOOPBACK,
            mtu: 65_536,
            addresses: vec![
                [Ipv4Addr::LOCALHOST.into(), mask(8)],
                [Ipv6Addr::LOCALHOST.into(), Ipv6Addr::from_bits(!0).into()],
            ],
            broadcast: None,
            hardware: (libc::ARPHRD_LOOPBACK, [0; 6]),
        };
        let ethernet = Interface {
            name: c"eth0",
            index: ETHERNET,
            flags: IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST,
            mtu: 1500,
            addresses: vec![[own.into(), mask(16)]],
            broadcast: Some(ETHERNET_BROADCAST.into()),
            hardware: (libc::ARPHRD_ETHER, [2, 0, a, b, c, d]),
        };
        [loopback, ethernet]
    }

    /// # Safety
    /// As for `ioctl` on a socket.
    pub(super) unsafe fn ask_about_interfaces(
        &self,
        request: c_ulong,
        at: *mut c_void,
    ) -> Result<()> {
        let all = self.interfaces();
        if request == libc::SIOCGIFCONF {
            // SAFETY: the caller's contract.
            return unsafe { list(&all, required(at.cast())?) };
        }
        all[0].answer(request).ok_or(Errno(libc::ENOTTY))?;
        // SAFETY: each of these requests takes a `struct ifreq`.
        let entry = unsafe { writable(at.cast::<u8>(), size_of::<ifreq>()) }?;
        let is_meant = |it: &&Interface| match request {
            libc::SIOCGIFNAME => entry[IFNAMSIZ..].starts_with(&it.index.to_ne_bytes()),
            _ => entry.starts_with(it.name.to_bytes_with_nul()),
        };
        all.iter().find(is_meant).ok_or(Errno(libc::ENODEV))?.fill(entry, request)
    }
}

/// `SIOCGIFCONF`. Without a buffer, it says how large one would have to be.
///
/// # Safety
/// The buffer is null or has its length.
unsafe fn list(all: &[Interface], list: &mut libc::ifconf) -> Result<()> {
    let mut count = all.len();
    // SAFETY: both fields of the union are pointers, and the rest is the caller's contract.
    unsafe {
        if !list.ifc_ifcu.ifcu_buf.is_null() {
            count = count.min(list.ifc_len.max(0) as usize / size_of::<ifreq>());
            let buffer = writable(list.ifc_ifcu.ifcu_buf.cast::<u8>(), count * size_of::<ifreq>())?;
            for (entry, interface) in buffer.chunks_mut(size_of::<ifreq>()).zip(all) {
                entry.fill(0);
                interface.fill(entry, libc::SIOCGIFADDR)?;
            }
        }
    }
    list.ifc_len = (count * size_of::<ifreq>()) as c_int;
    Ok(())
}
