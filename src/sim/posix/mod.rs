//! libc's calls, as a simulated process sees them. Those on files are in `files`.
//!
//! A name that xco-hook defines too is `diverted!`: its hook calls the function of that name here.
//! The others are `simulated!`, and exist only in xco-sim.

mod descriptors;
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
pub(crate) use self::locks::*;
pub(crate) use self::names::diverted::*;
pub(super) use self::names::{port_of, resolve};
pub(crate) use self::poll::diverted::*;
pub(crate) use self::process::diverted::*;
pub(crate) use self::sockets::diverted::*;
pub(crate) use self::threads::diverted::*;
pub(super) use self::threads::{Pthreads, create as create_pthread, run_pthread};
pub(crate) use self::time::diverted::*;
pub(crate) use self::transfer::*;
pub(crate) use self::waits::*;
use super::Result;
pub(crate) use super::files::diverted::*;

/// For the functions that return their error.
fn as_code(result: Result<()>) -> Result<core::ffi::c_int> {
    Ok(result.map_or_else(|error| error.0, |()| 0))
}
