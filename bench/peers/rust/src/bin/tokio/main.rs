//! tokio's current-thread runtime, except in `uneven`. Its tasks have no stacks.

mod http;
mod tasks;
mod threads;
mod timers;
mod uneven;

use std::process::ExitCode;

use tokio::runtime::Builder;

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
    ])
}
