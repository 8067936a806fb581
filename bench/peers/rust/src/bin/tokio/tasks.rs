//! Tasks and channels on one thread.

use std::cell::RefCell;
use std::time::Instant;

use tokio::sync::Semaphore;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::{JoinHandle, yield_now};
use xco_bench_peers::{report, report_time, sum_below};

const PIPELINE_RELAYS: u64 = 2;
const SELECT_QUEUES: usize = 4;
pub const TREE_FAN_OUT: usize = 10;

/// As `bench_turns_t`.
struct Turns {
    taken: u64,
    repeats: u64,
    last: u64,
    started: Option<Instant>,
}

thread_local! {
    static TURNS: RefCell<Turns> = const {
        RefCell::new(Turns { taken: 0, repeats: 0, last: u64::MAX, started: None })
    };
}

impl Turns {
    fn take(&mut self, id: u64, warm_up: u64, timed: u64) -> bool {
        self.repeats += u64::from(self.last == id);
        self.last = id;
        self.taken += 1;
        if self.taken == warm_up {
            self.started = Some(Instant::now());
        } else if self.taken == warm_up + timed {
            report_time("time", self.started.expect("warm").elapsed(), timed);
            assert!(self.repeats <= timed / 2);
        }
        self.taken < warm_up + timed
    }
}

pub async fn take_turns(size: u64, iterations: u64) {
    let keep_yielding = |id| async move {
        while TURNS.with_borrow_mut(|turns| turns.take(id, 2 * size, iterations)) {
            yield_now().await;
        }
    };
    let tasks: Vec<_> = (0..size).map(keep_yielding).map(tokio::spawn).collect();
    for task in tasks {
        task.await.unwrap();
    }
}

pub async fn produce(to: Sender<u64>, values: impl Iterator<Item = u64>) {
    for value in values {
        to.send(value).await.unwrap();
    }
}

/// Passes each value from one channel to the next, plus one.
pub async fn relay(mut from: Receiver<u64>, to: Sender<u64>) {
    while let Some(value) = from.recv().await {
        to.send(value + 1).await.unwrap();
    }
}

pub async fn consume(mut from: Receiver<u64>) -> u64 {
    let mut sum = 0;
    while let Some(value) = from.recv().await {
        sum += value;
    }
    sum
}

/// tokio has no rendezvous: its smallest channel holds one value.
pub async fn ping_pong(iterations: u64) {
    let (out, far_in) = channel(1);
    let (far_out, mut back) = channel(1);
    tokio::spawn(relay(far_in, far_out));
    let mut value = 0;
    let started = Instant::now();
    for _ in 0..iterations {
        out.send(value).await.unwrap();
        value = back.recv().await.unwrap();
    }
    let elapsed = started.elapsed();
    assert_eq!(value, iterations);
    report_time("time", elapsed, iterations);
}

pub async fn pipeline(capacity: u64, iterations: u64) {
    let (source, mut tail) = channel(capacity as usize);
    tokio::spawn(produce(source, 0..iterations));
    for _ in 0..PIPELINE_RELAYS {
        let (to, next) = channel(capacity as usize);
        tokio::spawn(relay(tail, to));
        tail = next;
    }
    let started = Instant::now();
    let sum = consume(tail).await;
    let elapsed = started.elapsed();
    assert_eq!(sum, sum_below(iterations) + PIPELINE_RELAYS * iterations);
    report_time("time", elapsed, iterations);
}

pub async fn select(capacity: u64, iterations: u64) {
    let queues: [_; SELECT_QUEUES] = std::array::from_fn(|index| {
        let (to, from) = channel(capacity as usize);
        let values = (index as u64..iterations).step_by(SELECT_QUEUES);
        tokio::spawn(produce(to, values));
        from
    });
    let [mut first, mut second, mut third, mut fourth] = queues;
    let mut sum = 0;
    let started = Instant::now();
    for _ in 0..iterations {
        // In index order, like xco's select.
        sum += tokio::select! {
            biased;
            Some(value) = first.recv() => value,
            Some(value) = second.recv() => value,
            Some(value) = third.recv() => value,
            Some(value) = fourth.recv() => value,
        };
    }
    let elapsed = started.elapsed();
    assert_eq!(sum, sum_below(iterations));
    report_time("time", elapsed, iterations);
}

pub async fn spawn_and_join(iterations: u64) {
    let mut value = 0;
    let started = Instant::now();
    for _ in 0..iterations {
        value = tokio::spawn(async move { value + 1 }).await.unwrap();
    }
    let elapsed = started.elapsed();
    assert_eq!(value, iterations);
    report_time("time", elapsed, iterations);
}

fn count_leaves(leaves: u64) -> JoinHandle<u64> {
    tokio::spawn(async move {
        if leaves <= 1 {
            return 1;
        }
        let mut total = 0;
        for child in [leaves / TREE_FAN_OUT as u64; TREE_FAN_OUT].map(count_leaves) {
            total += child.await.unwrap();
        }
        total
    })
}

pub async fn tree(leaves: u64, iterations: u64) {
    let started = Instant::now();
    for _ in 0..iterations {
        assert_eq!(count_leaves(leaves).await.unwrap(), leaves);
    }
    report_time("time", started.elapsed(), leaves * iterations);
}

fn memory_bytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, rest) = status.split_once(field).unwrap();
    let kibibytes: f64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    kibibytes * 1024.0
}

pub async fn idle(size: u64) {
    static WAITING: Semaphore = Semaphore::const_new(0);
    static NEVER: Semaphore = Semaphore::const_new(0);
    let resident = memory_bytes("VmRSS:");
    let page_tables = memory_bytes("VmPTE:");
    for _ in 0..size {
        tokio::spawn(async {
            WAITING.add_permits(1);
            drop(NEVER.acquire().await);
        });
    }
    WAITING.acquire_many(size as u32).await.unwrap().forget();
    let growth = |field, before| (memory_bytes(field) - before) / size as f64;
    report("resident", growth("VmRSS:", resident));
    report("page-tables", growth("VmPTE:", page_tables));
}
