//! Input and output: requests go in, and completions come out.
//!
//! A [`Driver`] belongs to one scheduler. It takes requests and hands back completions, and nothing
//! above it knows how. A [`System`] has the calls that need no request, such as making a socket.

mod addresses;
mod attempt;
mod blocking;
mod cached;
pub(crate) mod descriptor;
mod foreign;
#[cfg_attr(not(kqueue), path = "epoll.rs")]
#[cfg_attr(kqueue, path = "kqueue.rs")]
mod poller;
mod readiness;
mod request;
#[cfg(test)]
pub(crate) mod scripted;
pub(crate) mod signals;
mod system;
mod table;
#[cfg(target_os = "linux")]
mod uring;
mod watch;

mod any;
mod interface;

pub(crate) use addresses::{Addresses, Order};
pub(crate) use any::{AnyDriver, Choice};
pub(crate) use blocking::can_await_peer;
pub(crate) use descriptor::{Descriptor, Kind};
pub(crate) use interface::{Attempt, BATCH, Driver};
pub(crate) use request::{Direction, Lookup, LookupSlot, Operation, Request};
pub(crate) use system::{SocketOptions, System, system as kernel};
pub(crate) use table::Table;

pub(crate) use super::seam::system;
