//! Where the scheduler meets the libraries that are built on it.
//!
//! This is the only module below `hook` and `sim` that names them. Any layer may call it, and its
//! signatures may use the types of any layer. Each of the two has a stand-in for the builds that
//! lack it, which says what each function means and compiles to nothing.

#[cfg(not(feature = "sim"))]
mod real;
#[cfg(not(feature = "hook"))]
mod unhooked;

#[cfg(not(feature = "sim"))]
pub(crate) use self::real::*;
#[cfg(not(feature = "hook"))]
pub(crate) use self::unhooked::*;
#[cfg(feature = "hook")]
pub(crate) use crate::hook::{FiberState, SchedState, clean_up, real::for_scheduler as libc};
#[cfg(feature = "sim")]
pub(crate) use crate::sim::front::scheduler::*;
