//! What a socket is, and what `setsockopt` has been told about it.

use core::cell::RefCell;
use core::ffi::c_int;

use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET};

use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::{MICROSECOND, SECOND};

/// Linux's default for a socket's buffers, and half of the most that a program may ask for.
pub(super) const DEFAULT_BUFFER: usize = 212_992;

/// An `int`, a `struct linger` or a `struct timeval`.
type Value = [i64; 2];

#[derive(Clone)]
pub struct Options {
    pub family: c_int,
    pub kind: c_int,
    protocol: c_int,
    /// By level and name. Most have no effect, and are only kept to be read back.
    values: RefCell<Vec<((c_int, c_int), Value)>>,
}

/// The number of fields in the option's value, and the size of each.
fn shape(level: c_int, name: c_int) -> (usize, usize) {
    match (level, name) {
        (SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO) => (2, size_of::<libc::time_t>()),
        (SOL_SOCKET, libc::SO_LINGER) => (2, size_of::<c_int>()),
        _ => (1, size_of::<c_int>()),
    }
}

impl Options {
    pub(super) fn new(family: c_int, kind: c_int, protocol: c_int) -> Self {
        Self { family, kind, protocol, values: RefCell::default() }
    }

    pub fn is_tcp(&self) -> bool {
        self.protocol == IPPROTO_TCP
    }

    fn value(&self, level: c_int, name: c_int) -> Option<Value> {
        let values = self.values.borrow();
        values.iter().find(|(key, _)| *key == (level, name)).map(|&(_, value)| value)
    }

    pub(super) fn is_on(&self, level: c_int, name: c_int) -> bool {
        self.value(level, name).is_some_and(|[value, _]| value != 0)
    }

    pub(super) fn resets_on_close(&self) -> bool {
        matches!(self.value(SOL_SOCKET, libc::SO_LINGER), Some([on, 0]) if on != 0)
    }

    /// The size of `SO_SNDBUF` or `SO_RCVBUF`, if the program has chosen one.
    pub(super) fn buffer(&self, name: c_int) -> Option<usize> {
        self.value(SOL_SOCKET, name).map(|[size, _]| size as usize)
    }

    /// The nanoseconds of `SO_RCVTIMEO` or `SO_SNDTIMEO`, if there is a limit.
    pub fn timeout(&self, name: c_int) -> Option<u64> {
        let [seconds, microseconds] =
            self.value(SOL_SOCKET, name).filter(|&time| time != [0, 0])?;
        let whole = u64::try_from(seconds).map(|seconds| seconds.saturating_mul(SECOND));
        Some(whole.map_or(0, |whole| whole.saturating_add(microseconds as u64 * MICROSECOND)))
    }

    fn check_level(&self, level: c_int) -> Result<()> {
        match level {
            SOL_SOCKET => Ok(()),
            _ if self.family == libc::AF_UNIX => Err(Errno(libc::EOPNOTSUPP)),
            IPPROTO_IP => Ok(()),
            IPPROTO_IPV6 if self.family == libc::AF_INET6 => Ok(()),
            _ if level == self.protocol => Ok(()),
            _ => Err(Errno(libc::ENOPROTOOPT)),
        }
    }

    pub fn set(&self, level: c_int, name: c_int, bytes: &[u8]) -> Result<()> {
        self.check_level(level)?;
        let (fields, size) = shape(level, name);
        let mut value = [0; 2];
        let bytes = bytes.get(..fields * size).ok_or(Errno(libc::EINVAL))?;
        for (field, bytes) in value.iter_mut().zip(bytes.chunks(size)) {
            // Every platform of xco is little-endian. The last byte has the sign.
            let (&top, low) = bytes.split_last().expect("a chunk is not empty");
            *field =
                low.iter().rfold(i64::from(top as i8), |sum, &byte| sum << 8 | i64::from(byte));
        }
        match (level, name) {
            (SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO)
                if !(0..1_000_000).contains(&value[1]) =>
            {
                return Err(Errno(libc::EDOM));
            }
            // Linux doubles the size, to allow for its own bookkeeping.
            (SOL_SOCKET, libc::SO_SNDBUF | libc::SO_RCVBUF) => {
                value[0] = 2 * value[0].clamp(2304, DEFAULT_BUFFER as i64);
            }
            (SOL_SOCKET, libc::SO_TYPE | libc::SO_ERROR | libc::SO_ACCEPTCONN) => {
                return Err(Errno(libc::ENOPROTOOPT));
            }
            _ => {}
        }
        let mut values = self.values.borrow_mut();
        values.retain(|(key, _)| *key != (level, name));
        values.push(((level, name), value));
        Ok(())
    }

    /// The bytes of the option. The socket itself knows `SO_ERROR` and `SO_ACCEPTCONN`.
    pub fn get(&self, level: c_int, name: c_int) -> Result<Vec<u8>> {
        self.check_level(level)?;
        let default = match (level, name) {
            (SOL_SOCKET, libc::SO_TYPE) => self.kind,
            (SOL_SOCKET, libc::SO_DOMAIN) => self.family,
            (SOL_SOCKET, libc::SO_PROTOCOL) => self.protocol,
            (SOL_SOCKET, libc::SO_SNDBUF | libc::SO_RCVBUF) => DEFAULT_BUFFER as c_int,
            (SOL_SOCKET, libc::SO_RCVLOWAT | libc::SO_SNDLOWAT) => 1,
            (IPPROTO_TCP, libc::TCP_MAXSEG) => 1460,
            (SOL_SOCKET, libc::SO_PEERCRED) | (IPPROTO_TCP, libc::TCP_INFO) => {
                return Err(Errno(libc::ENOPROTOOPT));
            }
            _ => 0,
        };
        let value = self.value(level, name).unwrap_or([default.into(), 0]);
        let (fields, size) = shape(level, name);
        let bytes = |field: &i64| field.to_le_bytes().into_iter().take(size);
        Ok(value[..fields].iter().flat_map(bytes).collect())
    }
}
