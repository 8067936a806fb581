//! Timers with a callback: a `Sleep` polled once with a waker that counts. That spares tokio a
//! task for each timer, which the other libraries do not pay for either.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};
use xco_bench_peers::{cpu_now, report_time, scatter};

const FAR_AWAY_MS: u64 = 3600 * 1000;
const FIRE_WINDOW_MS: u64 = 200;

struct Counter(AtomicU64);

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

struct Alarms {
    epoch: Instant,
    fired: Arc<Counter>,
    waker: Waker,
}

impl Alarms {
    fn new() -> Self {
        let fired = Arc::new(Counter(AtomicU64::new(0)));
        let waker = Waker::from(Arc::clone(&fired));
        let epoch = Instant::now();
        Self { epoch, fired, waker }
    }

    fn at(&self, milliseconds: u64) -> Instant {
        self.epoch + Duration::from_millis(milliseconds)
    }

    fn fired(&self) -> u64 {
        self.fired.0.load(Relaxed)
    }

    /// The first poll is what puts a `Sleep` on the timer wheel.
    fn arm(&self, sleep: Pin<&mut Sleep>) {
        let mut context = Context::from_waker(&self.waker);
        if pin!(unconstrained(sleep)).poll(&mut context).is_ready() {
            self.waker.wake_by_ref();
        }
    }

    fn arm_pending(&self, count: u64) -> Vec<Pin<Box<Sleep>>> {
        let arm_one = |index| {
            let mut sleep = Box::pin(sleep_until(self.at(FAR_AWAY_MS + index)));
            self.arm(sleep.as_mut());
            sleep
        };
        (0..count).map(arm_one).collect()
    }
}

pub async fn timeout(size: u64, iterations: u64) {
    let alarms = Alarms::new();
    let pending = alarms.arm_pending(size);
    let started = Instant::now();
    for index in 0..iterations {
        let deadline = alarms.at(FAR_AWAY_MS + scatter(index) % size);
        alarms.arm(pin!(sleep_until(deadline)));
    }
    let elapsed = started.elapsed();
    assert!(pending.iter().all(|sleep| !sleep.is_elapsed()));
    assert_eq!(alarms.fired(), 0);
    report_time("time", elapsed, iterations);
}

pub async fn postpone(size: u64, iterations: u64) {
    let alarms = Alarms::new();
    let mut pending = alarms.arm_pending(size);
    let started = Instant::now();
    for index in 0..iterations {
        let earliest = pending[(index % size) as usize].as_mut();
        earliest.reset(alarms.at(FAR_AWAY_MS + size + index));
    }
    let elapsed = started.elapsed();
    let latest = pending.iter().map(|sleep| sleep.deadline()).max();
    assert_eq!(latest, Some(alarms.at(FAR_AWAY_MS + size + iterations - 1)));
    assert_eq!(alarms.fired(), 0);
    report_time("time", elapsed, iterations);
}

pub async fn fire(size: u64) {
    // Memory is allocated and touched outside the measure, as it is for the peers in C.
    let unarmed = |_| Box::pin(sleep_until(Instant::now()));
    let mut sleeps: Vec<_> = (0..size).map(unarmed).collect();
    let alarms = Alarms::new();
    let started = cpu_now();
    for (index, sleep) in (0..).zip(&mut sleeps) {
        sleep.set(sleep_until(alarms.at(1 + scatter(index) % FIRE_WINDOW_MS)));
        alarms.arm(sleep.as_mut());
    }
    sleep_until(alarms.at(FIRE_WINDOW_MS + 2)).await;
    let spent = cpu_now() - started;
    assert_eq!(alarms.fired(), size);
    report_time("time", spent, size);
}
