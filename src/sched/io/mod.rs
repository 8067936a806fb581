//! Descriptors and the kernel.
//!
//! Every I/O call, and every op, is a `Request`. The `Engine` keeps requests in line by descriptor
//! and drives them with one of two back ends, or with the pool if the descriptor is a file.

mod address;
mod attempt;
mod calls;
mod descriptor;
mod engine;
mod file;
mod op;
#[cfg_attr(target_os = "linux", path = "epoll.rs")]
#[cfg_attr(not(target_os = "linux"), path = "kqueue.rs")]
mod poller;
mod readiness;
mod request;
mod resolve;
mod signal;
mod socket;
mod sys;
mod table;
#[cfg(target_os = "linux")]
mod uring;

pub(super) use engine::Engine;
pub(super) use op::IoOp;
pub(super) use signal::forget_signals;
pub(super) use sys::without_sigpipe;
