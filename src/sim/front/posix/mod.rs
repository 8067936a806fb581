//! libc's functions, as a simulated process sees them. Most go to the table of system
//! calls, and give its result in libc's way. What libc itself would do, such as locks and streams, is here
//! too.
//!
//! A name that xco-hook defines too is `diverted!`: its hook calls the function of that name here.
//! The others are `simulated!`, and exist only in xco-sim.

#[macro_use]
mod define;

mod descriptors;
mod exit;
mod files;
mod interfaces;
mod locks;
mod names;
mod once;
mod poll;
#[allow(non_snake_case)] // `_Exit`
mod process;
mod signals;
mod sockets;
mod threads;
mod time;
mod unwinding;
mod users;
mod waits;

pub(crate) use self::descriptors::diverted::*;
pub(crate) use self::files::diverted::*;
pub(crate) use self::locks::*;
pub(crate) use self::names::diverted::*;
pub(crate) use self::once::*;
pub(crate) use self::poll::diverted::*;
pub(crate) use self::process::diverted::*;
pub(crate) use self::sockets::diverted::*;
pub(crate) use self::threads::diverted::*;
pub(crate) use self::time::diverted::*;
pub(crate) use self::unwinding::{diverted::*, note_jump};
pub(crate) use self::users::diverted::*;
pub(crate) use self::waits::*;
