//! Telling the compiler which way a branch goes. On a path of a few dozen instructions, the taken
//! branches are much of the cost.

/// Marks the path that calls it as rare.
#[cold]
#[inline(always)]
pub(crate) fn rarely() {}

#[cfg(feature = "sched")]
#[inline(always)]
pub(crate) fn unlikely(condition: bool) -> bool {
    if condition {
        rarely();
    }
    condition
}

/// An option that is nearly always `Some`.
#[cfg(feature = "sched")]
#[inline(always)]
pub(crate) fn usually<T>(option: Option<T>) -> Option<T> {
    match option {
        Some(value) => Some(value),
        None => {
            rarely();
            None
        }
    }
}
