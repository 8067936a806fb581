//! corosensei's switch. It is inlined, so it saves only the registers that are live.

use std::arch::asm;
use std::process::ExitCode;
use std::time::Instant;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use xco_bench_peers::report_time;

type Yielder = corosensei::Yielder<u64, u64>;

/// The compiler must run this after the call that produced `value`, so that is no tail call.
fn keep_frame(value: u64) -> u64 {
    // SAFETY: there are no instructions.
    unsafe { asm!("", options(nomem, nostack, preserves_flags)) };
    value
}

#[inline(never)]
fn one_deep(yielder: &Yielder, value: u64) -> u64 {
    keep_frame(yielder.suspend(value))
}

#[inline(never)]
fn two_deep(yielder: &Yielder, value: u64) -> u64 {
    keep_frame(one_deep(yielder, value))
}

#[inline(never)]
fn three_deep(yielder: &Yielder, value: u64) -> u64 {
    keep_frame(two_deep(yielder, value))
}

fn time_round_trips(suspend: impl Fn(&Yielder, u64) -> u64 + 'static, iterations: u64) {
    let mut coroutine = Coroutine::new(move |yielder, mut value| {
        while value < iterations {
            value = suspend(yielder, value + 1);
        }
        value
    });
    let mut value = 0;
    let started = Instant::now();
    while let CoroutineResult::Yield(next) = coroutine.resume(value) {
        value = next;
    }
    let elapsed = started.elapsed();
    assert_eq!(value, iterations);
    report_time("time", elapsed, iterations);
}

fn switch(_size: u64, iterations: u64) {
    time_round_trips(Yielder::suspend, iterations);
}

fn switch_deep(_size: u64, iterations: u64) {
    time_round_trips(three_deep, iterations);
}

fn create(_size: u64, iterations: u64) {
    let mut stack = DefaultStack::default();
    let mut value = 0;
    let started = Instant::now();
    for _ in 0..iterations {
        let mut coroutine = Coroutine::with_stack(stack, |_: &Yielder, value| value + 1);
        value = coroutine.resume(value).as_return().expect("it ends");
        stack = coroutine.into_stack();
    }
    let elapsed = started.elapsed();
    assert_eq!(value, iterations);
    report_time("time", elapsed, iterations);
}

fn main() -> ExitCode {
    xco_bench_peers::run(&[("switch", switch), ("switch-deep", switch_deep), ("create", create)])
}
