use super::super::locks::{Lock, Locks, Owner};
use crate::sim::model::Random;

#[test]
fn random_locking_matches_a_table_of_bytes() {
    const OWNERS: [Owner; 3] = [Owner::Process, Owner::Description(1), Owner::Description(2)];
    let random = Random::new(1);
    let locks = Locks::default();
    // For each owner and byte: whether its lock is exclusive, if it has one.
    let mut table = [[None; 16]; 3];
    for _ in 0..20_000 {
        let (who, start) = (random.below(3) as usize, random.below(16));
        let (end, exclusive) = (random.between(start + 1, 16), random.chance(300_000));
        let range = start as usize..end as usize;
        if random.chance(400_000) {
            locks.unlock(OWNERS[who], start, end);
            table[who][range].fill(None);
            continue;
        }
        let others = (0..3).filter(|&other| other != who);
        let mut held = others.flat_map(|other| table[other][range.clone()].to_vec()).flatten();
        let free = !held.any(|theirs: bool| theirs || exclusive);
        assert_eq!(locks.try_lock(Lock { owner: OWNERS[who], start, end, exclusive }), free);
        if free {
            table[who][range].fill(Some(exclusive));
        }
    }
}

#[test]
fn touching_locks_of_one_kind_are_reported_as_one() {
    let locks = Locks::default();
    let lock = |start, end| Lock { owner: Owner::Process, start, end, exclusive: true };
    assert!([lock(0, 2), lock(4, 6), lock(2, 4)].into_iter().all(|each| locks.try_lock(each)));
    let wanted = Lock { owner: Owner::Description(1), ..lock(5, 9) };
    assert_eq!(locks.conflict(&wanted), Some(lock(0, 6)));
}
