//! The hooks' side of the seam, in a build without them.

/// The C library. With hooks, it has libc's own functions in place of those that they define.
pub(crate) use ::libc;

/// What the hooks keep in each scheduler.
#[derive(Default)]
pub(crate) struct SchedState;

/// What the hooks keep in each fiber.
#[derive(Default)]
pub(crate) struct FiberState;

impl FiberState {
    /// Whether `clean_up` has anything to do.
    pub(crate) fn needs_clean_up(&self) -> bool {
        false
    }

    /// A pushed deadline is no longer in force.
    pub(crate) fn forget_deadline(&self, _deadline: u64) {}
}

/// Ends what the running fiber has used as a thread would.
pub(crate) fn clean_up() {}
