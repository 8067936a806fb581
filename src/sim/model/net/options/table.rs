//! The options that a socket accepts. Each has its effect, or has none that the model could show.

use core::ffi::c_int;

use libc::*;

/// What an option's value is.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Flag,
    /// An `int` from the first number to the second.
    Number(c_int, c_int),
    /// As `Number` up to 255, where -1 stands for the default.
    Hops(c_int),
    /// The size of a buffer, which is at least this.
    Buffer(c_int),
    Linger,
    Time,
    ReadOnly,
}

use self::Shape::*;

const ANY: Shape = Number(c_int::MIN, c_int::MAX);
const NATURAL: Shape = Number(0, c_int::MAX);

/// Linux's default for a socket's buffers, and the most that a program may ask for.
pub(super) const DEFAULT_BUFFER: c_int = 212_992;

/// The shape of an option, and its default.
pub(super) fn describe(level: c_int, name: c_int, is_tcp: bool) -> Option<(Shape, c_int)> {
    Some(match (level, name) {
        (SOL_SOCKET, SO_REUSEADDR | SO_REUSEPORT | SO_KEEPALIVE | SO_BROADCAST) => (Flag, 0),
        (SOL_SOCKET, SO_TIMESTAMP | SO_TIMESTAMPNS | SO_PASSCRED) => (Flag, 0),
        (SOL_SOCKET, SO_SNDBUF) => (Buffer(4608), if is_tcp { 16_384 } else { DEFAULT_BUFFER }),
        (SOL_SOCKET, SO_RCVBUF) => (Buffer(2304), if is_tcp { 131_072 } else { DEFAULT_BUFFER }),
        (SOL_SOCKET, SO_RCVLOWAT) => (ANY, 1),
        (SOL_SOCKET, SO_SNDLOWAT) => (ReadOnly, 1),
        (SOL_SOCKET, SO_LINGER) => (Linger, 0),
        (SOL_SOCKET, SO_RCVTIMEO | SO_SNDTIMEO) => (Time, 0),
        (IPPROTO_IP, IP_PKTINFO | IP_FREEBIND) => (Flag, 0),
        (IPPROTO_IP, IP_MULTICAST_LOOP | IP_MULTICAST_ALL) => (Flag, 1),
        (IPPROTO_IP, IP_MULTICAST_TTL) => (Hops(0), 1),
        (IPPROTO_IP, IP_MTU_DISCOVER) => (Number(0, 5), IP_PMTUDISC_WANT),
        (IPPROTO_IPV6, IPV6_V6ONLY | IPV6_RECVPKTINFO) => (Flag, 0),
        (IPPROTO_TCP, TCP_CORK) => (Flag, 0),
        (IPPROTO_TCP, TCP_KEEPIDLE) => (Number(1, 32_767), 7200),
        (IPPROTO_TCP, TCP_KEEPINTVL) => (Number(1, 32_767), 75),
        (IPPROTO_TCP, TCP_KEEPCNT) => (Number(1, 127), 9),
        (IPPROTO_TCP, TCP_SYNCNT) => (Number(1, 127), 6),
        (IPPROTO_TCP, TCP_USER_TIMEOUT) => (NATURAL, 0),
        (IPPROTO_TCP, TCP_DEFER_ACCEPT | TCP_NOTSENT_LOWAT) => (ANY, 0),

        // The rest are only kept to be read back. The model has no routers, no priorities and no
        // urgent data, it never holds a small segment or an ACK back, and IPv6 stays on its host.
        (SOL_SOCKET, SO_DEBUG | SO_DONTROUTE | SO_OOBINLINE | SO_NO_CHECK) => (Flag, 0),
        (SOL_SOCKET, SO_PRIORITY | SO_MARK | SO_BUSY_POLL) | (IPPROTO_IP, IP_TOS) => (ANY, 0),
        (SOL_SOCKET, SO_INCOMING_CPU) => (ANY, -1),
        (IPPROTO_IP, IP_TTL) => (Hops(1), 64),
        (IPPROTO_IPV6, IPV6_UNICAST_HOPS) => (Hops(0), 64),
        (IPPROTO_IPV6, IPV6_MULTICAST_HOPS) => (Hops(0), 1),
        (IPPROTO_IPV6, IPV6_TCLASS) => (Hops(0), 0),
        (IPPROTO_IPV6, IPV6_MULTICAST_LOOP) | (IPPROTO_TCP, TCP_QUICKACK) => (Flag, 1),
        (IPPROTO_IPV6, IPV6_MTU_DISCOVER) => (Number(0, 5), IP_PMTUDISC_WANT),
        (IPPROTO_TCP, TCP_NODELAY) => (Flag, 0),
        (IPPROTO_TCP, TCP_MAXSEG) => (Number(0, 32_767), 1460),
        (IPPROTO_TCP, TCP_FASTOPEN) => (NATURAL, 0),
        _ => return None,
    })
}
