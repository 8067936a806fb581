//! Time
//!
//! Time is in nanoseconds on the scheduler's clock, and sums saturate. A deadline is a point in
//! time, and no wait ends before it. With a deadline in the past, a call tries once and does not
//! block.

mod bucket;
mod wheel;

pub(crate) use wheel::Wheel;

/// The deadline that never comes.
pub const XCO_FOREVER: u64 = u64::MAX;
