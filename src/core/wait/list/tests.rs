use std::collections::VecDeque;

use super::*;

#[test]
fn line_matches_a_deque_under_random_operations() {
    let mut storage: Vec<Waiter> = (0..8).map(|_| Waiter::new(None)).collect();
    // SAFETY: `storage` outlives the pointers and is not touched again.
    let waiters: Vec<_> = storage.iter_mut().map(|w| unsafe { Ptr::from_raw(w) }).collect();
    let (list, tail) = (WaitList::new(), Tail::new());
    let line = || Line(&list, &tail);
    let mut model = VecDeque::new();
    let mut random = 1u64;

    for _ in 0..100_000 {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
        let waiter = waiters[(random >> 40) as usize % waiters.len()];
        match random >> 62 {
            0 => assert!(line().pop() == model.pop_front()),
            1 => {
                line().unpark(waiter);
                model.retain(|&other| other != waiter);
            }
            _ if model.contains(&waiter) => {}
            _ => {
                line().park(Some(waiter));
                model.push_back(waiter);
            }
        }
        let linked = core::iter::successors(list.0.get(), |waiter| waiter.next.get());
        assert!(linked.eq(model.iter().copied()));
        assert!(tail.0.get() == model.back().copied());
        assert!(waiters.iter().all(|w| w.prev.get().is_some() == model.contains(w)));
    }
}
