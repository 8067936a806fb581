//! tokio's current-thread runtime, except in `uneven`. Its tasks have no stacks.

mod http;
mod ordinary;
mod tasks;
mod threads;
mod timers;
mod uneven;

use std::process::ExitCode;

use tokio::runtime::Builder;

use crate::ordinary::{NEVER, PER_CALL, PER_TASK, rally, twice};

/// Runs `work` as a task of a new runtime. The future given to `block_on` is not a task, and is
/// slower to wake than one.
fn run_task<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("a runtime");
    runtime.block_on(runtime.spawn(work)).expect("a result")
}

fn main() -> ExitCode {
    xco_bench_peers::run(&[
        ("yield", |size, n| run_task(tasks::take_turns(size, n))),
        ("ping-pong", |_, n| run_task(tasks::ping_pong(n))),
        ("pipeline", |size, n| run_task(tasks::pipeline(size, n))),
        ("select", |size, n| run_task(tasks::select(size, n))),
        ("spawn", |_, n| run_task(tasks::spawn_and_join(n))),
        ("tree", |size, n| run_task(tasks::tree(size, n))),
        ("uneven", uneven::run),
        ("idle", |size, _| run_task(tasks::idle(size))),
        ("timeout", |size, n| run_task(timers::timeout(size, n))),
        ("postpone", |size, n| run_task(timers::postpone(size, n))),
        ("fire", |size, _| run_task(timers::fire(size))),
        ("stream", threads::stream),
        ("wake", threads::wake),
        ("http", |size, n| run_task(http::serve(size, n))),
        ("rally-deadline", |size, n| twice(rally::<PER_CALL>, size, n)),
        ("rally-pushed", |size, n| twice(rally::<PER_TASK>, size, n)),
        ("rally-channel", |size, n| twice(rally::<NEVER>, size, n)),
        ("fan-out", |size, n| twice(ordinary::fan_out, size, n)),
        ("sleepers", |size, n| twice(ordinary::sleepers, size, n)),
        ("offload", |size, n| twice(ordinary::offload, size, n)),
        ("file-write", |size, n| twice(ordinary::file_write, size, n)),
        ("file-read", |size, n| twice(ordinary::file_read, size, n)),
        ("file-open", |size, n| twice(ordinary::file_open, size, n)),
        ("line-write", |size, n| twice(ordinary::line_write, size, n)),
        ("line-read", |size, n| twice(ordinary::line_read, size, n)),
        ("socket", |size, n| twice(ordinary::socket, size, n)),
    ])
}
