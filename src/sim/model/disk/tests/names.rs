use super::super::{Disk, Follow, Rename};
use super::outcomes;
use crate::sim::model::Random;

/// The listings that a crash can leave after `change`, on a disk that had only `/a` with `old`.
fn listings_after(change: impl Fn(&Disk)) -> Vec<String> {
    let prepare = |disk: &Disk| {
        disk.file("/a", b"old");
        disk.sync_everything();
        change(disk);
    };
    outcomes(prepare, Disk::listing)
}

#[test]
fn syncing_a_file_does_not_save_its_name() {
    assert_eq!(listings_after(|disk| drop(disk.file("/b", b"new"))), ["/a=old", "/a=old /b=new"]);
}

#[test]
fn removal_is_undone_unless_the_directory_is_synced() {
    assert_eq!(listings_after(|disk| disk.unlink(&disk.at("/a")).unwrap()), ["", "/a=old"]);
}

#[test]
fn rename_leaves_the_old_file_or_the_new_one() {
    let replace = |disk: &Disk| {
        disk.file("/b", b"new");
        disk.mv("/b", "/a");
    };
    assert_eq!(listings_after(replace), ["/a=new", "/a=old", "/a=old /b=new"]);
}

#[test]
fn sync_of_a_directory_saves_its_names_and_no_others() {
    let change = |disk: &Disk| {
        disk.file("/tmp/x", b"x");
        disk.mv("/a", "/b");
        disk.sync(disk.root()).unwrap();
    };
    assert_eq!(listings_after(change), ["/b=old", "/b=old /tmp/x=x"]);
}

#[test]
fn file_goes_with_a_directory_whose_own_name_was_not_synced() {
    let change = |disk: &Disk| {
        disk.mkdir("/d");
        disk.file("/d/x", b"x");
        disk.sync(&disk.node("/d")).unwrap();
    };
    assert_eq!(listings_after(change), ["/a=old", "/a=old /d/x=x"]);
}

#[test]
fn reusing_a_name_builds_on_the_rename_that_freed_it() {
    let rotate = |disk: &Disk| {
        disk.mv("/a", "/b");
        disk.file("/a", b"new");
    };
    assert_eq!(listings_after(rotate), ["/a=new /b=old", "/a=old", "/b=old"]);
}

#[test]
fn move_between_directories_is_saved_by_a_sync_of_either() {
    for synced in ["/", "/tmp"] {
        let change = |disk: &Disk| {
            disk.mv("/a", "/tmp/a");
            disk.sync(&disk.node(synced)).unwrap();
        };
        assert_eq!(listings_after(change), ["/tmp/a=old"]);
    }
}

#[test]
fn random_moves_never_lose_or_double_a_synced_file() {
    let mut moves = 0;
    for random in (0..2000).map(Random::new) {
        let disk = Disk::new();
        disk.file("/a", b"old");
        disk.sync_everything();
        let any_place = || {
            let name = |_| ["/a", "/b", "/c"][random.below(3) as usize];
            let path: String = (0..random.between(1, 2)).map(name).collect();
            disk.find(disk.root(), path.as_bytes(), Follow::No)
        };
        for _ in 0..60 {
            let (Ok(one), Ok(other)) = (any_place(), any_place()) else { continue };
            let done = match random.below(14) {
                0..3 => disk.create(&one, super::Body::directory(), 0).map(drop),
                3..5 => disk.remove_directory(&one),
                5 => one.existing().and_then(|node| disk.sync(node)),
                6 => disk.rename(&one, &other, Rename::Exchange),
                7 => disk
                    .create(&one, super::Body::file(), 0)
                    .and_then(|file| disk.write(&file, 0, b"x"))
                    .map(drop),
                8 if one.node.as_ref().is_some_and(|node| node.length() == 1) => disk.unlink(&one),
                _ if other.node.as_ref().is_some_and(|node| node.length() == 3) => continue,
                _ => disk.rename(&one, &other, Rename::Replace),
            };
            moves += usize::from(done.is_ok());
        }
        disk.crash(Some(&random), &mut Default::default());
        assert_eq!(disk.listing().matches("=old").count(), 1);
        let mut sectors = 0;
        disk.for_each_node(|node| {
            let below = node.entries().into_iter().filter(|(_, child)| child.is_directory());
            let below =
                below.inspect(|(_, child)| assert_eq!(child.parent().unwrap().number, node.number));
            assert_eq!(
                node.links(),
                if node.is_directory() { 2 + below.count() as u32 } else { 1 }
            );
            sectors += node.sectors();
        });
        assert_eq!((disk.ledger.used.get(), disk.ledger.kept.get()), (sectors, 0));
    }
    assert!(moves > 10_000);
}

#[test]
fn every_boot_has_a_new_device_number() {
    let disks = [Disk::new(), Disk::new()];
    let boot = |index: usize| {
        disks[index].boot();
        disks[index].device()
    };
    assert!([0, 1, 0].map(boot).is_sorted_by(|one, next| one < next));
}
