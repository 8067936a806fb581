//! The protocol and helpers of `bench/common/bench.h`, for the peers written in Rust.

use std::process::ExitCode;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A name, and a function of the size and the iterations.
pub type Workload = (&'static str, fn(u64, u64));

/// Runs the workload that the arguments name.
pub fn run(workloads: &[Workload]) -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [name, size, iterations] = arguments.as_slice()
        && let (Ok(size @ 1..), Ok(iterations @ 1..)) = (size.parse(), iterations.parse())
        && let Some((_, workload)) = workloads.iter().find(|(known, _)| known == name)
    {
        workload(size, iterations);
        return ExitCode::SUCCESS;
    }
    let names: Vec<&str> = workloads.iter().map(|(name, _)| *name).collect();
    eprintln!("arguments: WORKLOAD SIZE ITERATIONS (both above 0)");
    eprintln!("workloads: {}", names.join(" "));
    ExitCode::from(2)
}

pub fn report(name: &str, value: f64) {
    println!("{name} {value:.3}");
}

/// Prints the nanoseconds that one of `count` operations took.
pub fn report_time(name: &str, total: Duration, count: u64) {
    report(name, total.as_nanos() as f64 / count as f64);
}

/// Time spent on a processor by all threads of the process.
pub fn cpu_now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("CPU time is not negative")
}

/// The same numbers as `bench_scatter`.
pub fn scatter(index: u64) -> u64 {
    let mixed = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32
}

/// 0 + 1 + ... + (count - 1).
pub fn sum_below(count: u64) -> u64 {
    count * (count - 1) / 2
}
