use std::collections::BTreeMap;

use super::*;
use crate::sched::sys::free;

/// A trailing timer is written to, so it must never be one that has left.
fn check_buckets(wheel: &Wheel) {
    let is_in_use =
        |index: &usize| wheel.in_use[index / BUCKETS].get() >> (index % BUCKETS) & 1 == 1;
    for index in (0..wheel.buckets.len()).filter(is_in_use) {
        let bucket = wheel.bucket(index);
        assert!(!bucket.timers.is_empty());
        let timers = || bucket.timers.iter();
        assert!(bucket.trailing.get().is_none_or(|trailing| timers().any(|it| it == trailing)));
        assert!(timers().all(|it| wheel.place(it.deadline) == index));
        assert!(bucket.is_unsorted.get() || timers().is_sorted_by_key(|it| it.deadline));
    }
}

/// Arms, cancels, peeks and advances at random, over spans from nanoseconds to centuries.
#[test]
fn wheel_matches_a_sorted_map() {
    for seed in 1..=200u64 {
        let mut state = seed;
        let mut random = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            state ^ state >> 32
        };
        let wheel = Wheel::new(random() >> (seed % 63 + 1)).unwrap();
        let source = field!(wheel, source);
        let mut storage: Vec<_> = (0..64).map(|_| Timer::new(source, 0)).collect();
        // SAFETY: `storage` outlives the pointers and is not touched again.
        let timers: Vec<_> = storage.iter_mut().map(|t| unsafe { Ptr::from_raw(t) }).collect();
        let mut model: BTreeMap<(u64, u32), Ptr<Timer>> = BTreeMap::new();

        for step in 0..2000 {
            let timer = timers[random() as usize % timers.len()];
            let span = random() >> (63 - random() % (seed % 64 + 1));
            let now = source.now.get();
            match random() % 16 {
                0 => {
                    let now = now.saturating_add(span / 4);
                    source.now.set(now);
                    while let Some(due) = wheel.due_at(now) {
                        let ((deadline, _), expected) = model.pop_first().unwrap();
                        assert!(due == expected && deadline <= now, "seed {seed}, step {step}");
                        wheel.remove(due);
                    }
                    assert!(model.keys().all(|&(deadline, _)| deadline > now));
                }
                1 => {
                    let earliest = model.keys().next().map_or(XCO_FOREVER, |key| key.0);
                    assert_eq!(peek(wheel), earliest);
                }
                _ if timer.in_heap.get() => {
                    timer.stop();
                    model.retain(|_, other| *other != timer);
                }
                choice => {
                    let deadline = match choice {
                        2 => now.saturating_sub(span),
                        3..=5 => timers[random() as usize % timers.len()].deadline,
                        _ => now.saturating_add(span),
                    };
                    // SAFETY: it is not armed.
                    unsafe { timer.start(source, deadline, None) };
                    model.insert((deadline, step), timer);
                }
            }
            assert_eq!(wheel.is_empty(), model.is_empty());
            assert!(model.keys().all(|&(deadline, _)| wheel.bound.get() <= deadline));
            if step % 16 == 0 {
                check_buckets(&wheel);
            }
        }
        // SAFETY: it is not used again.
        unsafe { free(wheel) };
    }
}
