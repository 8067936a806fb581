//! Joining and cancelling machines, singly and in groups.

mod group;
mod handle;

pub(crate) use handle::Task;
