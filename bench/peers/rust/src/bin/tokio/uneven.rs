//! The tree of bench/xco/spread.c, on the multi-threaded runtime.

use std::time::Instant;

use tokio::runtime::Builder;
use tokio::task::JoinHandle;
use xco_bench_peers::{report_time, scatter};

use crate::tasks::TREE_FAN_OUT;

fn leaf_work(index: u64, total: u64) -> u64 {
    let rounds = if index < total / 4 { 64 } else { 16 } << (scatter(index) % 8);
    (0..rounds).fold(index, |value, _| (value ^ value >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn sum_tree(first: u64, leaves: u64, total: u64) -> JoinHandle<u64> {
    tokio::spawn(async move {
        if leaves <= 1 {
            return leaf_work(first, total);
        }
        let share = leaves / TREE_FAN_OUT as u64;
        let children: [_; TREE_FAN_OUT] =
            std::array::from_fn(|index| sum_tree(first + index as u64 * share, share, total));
        let mut sum = 0u64;
        for child in children {
            sum = sum.wrapping_add(child.await.unwrap());
        }
        sum
    })
}

pub fn run(leaves: u64, _iterations: u64) {
    let started = Instant::now();
    let runtime = Builder::new_multi_thread().worker_threads(2).build().expect("a runtime");
    let sum = runtime.block_on(async { sum_tree(0, leaves, leaves).await.unwrap() });
    let elapsed = started.elapsed();
    assert_eq!(
        sum,
        (0..leaves).fold(0u64, |sum, index| sum.wrapping_add(leaf_work(index, leaves)))
    );
    report_time("time", elapsed, leaves);
}
