//! What a socket is, and what `setsockopt` has been told about it.

mod table;

use core::cell::RefCell;
use core::ffi::c_int;

use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET};

use self::table::{DEFAULT_BUFFER, Shape, describe};
use super::Control;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::{MICROSECOND, SECOND};
use crate::sim::model::fail_if;

const UNKNOWN: Errno = Errno(libc::ENOPROTOOPT);

/// An `int`, a `struct linger` or a `struct timeval`.
type Value = [i64; 2];

#[derive(Clone)]
pub struct Options {
    pub family: c_int,
    pub kind: c_int,
    protocol: c_int,
    /// Those that have been set, by level and name.
    values: RefCell<Vec<((c_int, c_int), Value)>>,
}

/// The number of fields in a value, and the size of each.
fn layout(shape: Shape) -> (usize, usize) {
    match shape {
        Shape::Time => (2, size_of::<libc::time_t>()),
        Shape::Linger => (2, size_of::<c_int>()),
        _ => (1, size_of::<c_int>()),
    }
}

/// Every platform of xco is little-endian. The last byte of a field has the sign.
fn decode(bytes: &[u8], (fields, size): (usize, usize)) -> Result<Value> {
    let mut value = [0; 2];
    let bytes = bytes.get(..fields * size).ok_or(Errno::INVAL)?;
    for (field, bytes) in value.iter_mut().zip(bytes.chunks(size)) {
        let (&top, low) = bytes.split_last().expect("a chunk is not empty");
        *field = low.iter().rfold(i64::from(top as i8), |sum, &byte| sum << 8 | i64::from(byte));
    }
    Ok(value)
}

fn encode(value: Value, (fields, size): (usize, usize)) -> Vec<u8> {
    value[..fields].iter().flat_map(|field| field.to_le_bytes().into_iter().take(size)).collect()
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

    /// The option's number, if the program has chosen one above 0.
    pub(super) fn chosen(&self, level: c_int, name: c_int) -> Option<usize> {
        self.value(level, name).filter(|&[it, _]| it > 0).map(|[it, _]| it as usize)
    }

    /// The option's number, or its default.
    pub(super) fn number(&self, level: c_int, name: c_int) -> usize {
        let default = || describe(level, name, self.is_tcp()).map_or(0, |(_, it)| it.into());
        self.value(level, name).map_or_else(default, |[it, _]| it) as usize
    }

    pub(super) fn is_on(&self, level: c_int, name: c_int) -> bool {
        self.number(level, name) != 0
    }

    pub(super) fn is_ipv6_only(&self) -> bool {
        self.is_on(IPPROTO_IPV6, libc::IPV6_V6ONLY)
    }

    pub fn passes_credentials(&self) -> bool {
        self.family == libc::AF_UNIX && self.is_on(SOL_SOCKET, libc::SO_PASSCRED)
    }

    /// How many bytes a read of a stream waits for.
    pub fn low_water(&self) -> usize {
        self.chosen(SOL_SOCKET, libc::SO_RCVLOWAT).unwrap_or(1)
    }

    /// The nanoseconds of `SO_LINGER`, if that is on.
    pub fn linger(&self) -> Option<u64> {
        let [_, seconds] = self.value(SOL_SOCKET, libc::SO_LINGER).filter(|&[on, _]| on != 0)?;
        Some((seconds as u64).saturating_mul(SECOND))
    }

    /// The control message for what arrived at this time of the calendar, if one was asked for.
    pub(super) fn timestamp(&self, time: u64) -> Option<Control> {
        let units = [(libc::SO_TIMESTAMPNS, 1), (libc::SO_TIMESTAMP, MICROSECOND)];
        let (name, unit) = units.into_iter().find(|&(name, _)| self.is_on(SOL_SOCKET, name))?;
        let value = [time / SECOND, time % SECOND / unit].map(|it| it as i64);
        Some(Control::Data(SOL_SOCKET, name, encode(value, layout(Shape::Time))))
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

    /// Checks the value and keeps it. It is up to the socket to act on it.
    pub(super) fn set(&self, level: c_int, name: c_int, bytes: &[u8]) -> Result<()> {
        self.check_level(level)?;
        let (shape, default) = describe(level, name, self.is_tcp()).ok_or(UNKNOWN)?;
        let [first, second] = match bytes {
            &[byte, ..] if level == IPPROTO_IP && bytes.len() < size_of::<c_int>() => {
                [byte.into(), 0]
            }
            _ => decode(bytes, layout(shape))?,
        };
        let within = |least: c_int, most: c_int| {
            fail_if(!(least.into()..=most.into()).contains(&first), libc::EINVAL).map(|()| first)
        };
        let first = match shape {
            Shape::Flag | Shape::Linger => (first != 0).into(),
            Shape::Number(least, most) => within(least, most)?,
            Shape::Hops(_) if first == -1 => default.into(),
            Shape::Hops(least) => within(least, 255)?,
            // Linux doubles the size, to allow for its own bookkeeping.
            Shape::Buffer(least) => {
                (2 * (first as u32).min(DEFAULT_BUFFER as u32)).max(least as u32).into()
            }
            Shape::Time => {
                fail_if(!(0..1_000_000).contains(&second), libc::EDOM).map(|()| first)?
            }
            Shape::ReadOnly => return Err(UNKNOWN),
        };
        let mut values = self.values.borrow_mut();
        values.retain(|(key, _)| *key != (level, name));
        values.push(((level, name), [first, second]));
        Ok(())
    }

    pub(super) fn get(&self, level: c_int, name: c_int) -> Result<Vec<u8>> {
        self.check_level(level)?;
        let (shape, default) = match (level, name) {
            (SOL_SOCKET, libc::SO_TYPE) => (Shape::ReadOnly, self.kind),
            (SOL_SOCKET, libc::SO_DOMAIN) => (Shape::ReadOnly, self.family),
            (SOL_SOCKET, libc::SO_PROTOCOL) => (Shape::ReadOnly, self.protocol),
            _ => describe(level, name, self.is_tcp()).ok_or(UNKNOWN)?,
        };
        Ok(encode(self.value(level, name).unwrap_or([default.into(), 0]), layout(shape)))
    }
}
