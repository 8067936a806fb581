//! libc's functions, as a simulated process sees them. Each decodes its arguments, calls the
//! kernel, and encodes the result. What libc itself would do, such as locks and streams, is here
//! too.
//!
//! A name that xco-hook defines too is `diverted!`: its hook calls the function of that name here.
//! The others are `simulated!`, and exist only in xco-sim.

#[macro_use]
mod define;

mod descriptors;
mod files;
mod interfaces;
mod locks;
mod names;
mod poll;
#[allow(non_snake_case)] // `_Exit`
mod process;
mod signals;
mod sockets;
mod threads;
mod time;
mod transfer;
mod waits;

pub(crate) use self::descriptors::diverted::*;
pub(crate) use self::files::diverted::*;
pub(crate) use self::locks::*;
pub(crate) use self::names::diverted::*;
pub(crate) use self::poll::diverted::*;
pub(crate) use self::process::diverted::*;
pub(crate) use self::sockets::diverted::*;
pub(crate) use self::threads::diverted::*;
pub(crate) use self::time::diverted::*;
pub(crate) use self::transfer::*;
pub(crate) use self::waits::*;
