//! Messages between two current-thread runtimes.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::sync::mpsc::channel;
use xco_bench_peers::{report_time, sum_below};

use crate::run_task;
use crate::tasks::{consume, produce, relay};

const FALL_ASLEEP: Duration = Duration::from_micros(200);

fn pin_thread(allowed: &CpuSet, index: usize) {
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let mut only = CpuSet::new();
    only.set(cpus.cycle().nth(index).unwrap());
    sched_setaffinity(None, &only).unwrap();
}

fn start_far_thread<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    let allowed = sched_getaffinity(None).unwrap();
    let far_thread = thread::spawn(move || {
        pin_thread(&allowed, 1);
        run_task(work)
    });
    pin_thread(&allowed, 0);
    far_thread
}

pub fn stream(capacity: u64, iterations: u64) {
    let (to, from) = channel(capacity as usize);
    let far_thread = start_far_thread(consume(from));
    let started = Instant::now();
    run_task(produce(to, 0..iterations));
    let sum = far_thread.join().unwrap();
    let elapsed = started.elapsed();
    assert_eq!(sum, sum_below(iterations));
    report_time("time", elapsed, iterations);
}

pub fn wake(capacity: u64, iterations: u64) {
    let (out, far_in) = channel(capacity as usize);
    let (far_out, mut back) = channel(capacity as usize);
    let far_thread = start_far_thread(relay(far_in, far_out));
    run_task(async move {
        let mut value = 0;
        let mut travelling = Duration::ZERO;
        for _ in 0..iterations {
            let asleep_at = Instant::now() + FALL_ASLEEP;
            while Instant::now() < asleep_at {}
            let sent_at = Instant::now();
            out.send(value).await.unwrap();
            value = back.recv().await.unwrap();
            travelling += sent_at.elapsed();
        }
        assert_eq!(value, iterations);
        report_time("time", travelling, iterations);
    });
    far_thread.join().unwrap();
}
