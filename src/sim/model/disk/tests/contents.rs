use super::super::contents::Contents;
use super::super::history::MAX_UNSYNCED;
use super::super::{Allocation, Body, Disk, EVERYTHING, Handle, SECTOR};
use super::{bytes_of, outcomes};
use crate::sim::model::Errno;
use crate::sim::model::Random;

/// The outcomes of changing a synced file. Both have one letter for each sector, and `0` for zeros.
fn sectors_after(synced: &str, change: impl Fn(&Disk)) -> Vec<String> {
    let prepare = |disk: &Disk| {
        disk.file("/f", &sectors(synced));
        disk.sync_everything();
        change(disk);
    };
    outcomes(prepare, |disk| bytes_of(&disk.node("/f")).chunks(512).map(letter).collect())
}

fn sectors(letters: &str) -> Vec<u8> {
    letters.bytes().flat_map(|letter| [letter; 512]).collect()
}

fn letter(sector: &[u8]) -> char {
    assert_eq!(sector, [sector[0]; 512], "a sector is torn");
    if sector[0] == 0 { '0' } else { sector[0] as char }
}

fn write(disk: &Disk, sector: u64, letters: &str) {
    disk.write(&disk.node("/f"), sector * 512, &sectors(letters)).unwrap();
}

#[test]
fn each_unsynced_sector_is_kept_or_lost_by_itself() {
    assert_eq!(sectors_after("ab", |disk| write(disk, 0, "xy")), ["ab", "ay", "xb", "xy"]);
}

#[test]
fn sector_may_hold_any_of_its_unsynced_versions() {
    let twice = |disk: &Disk| ["x", "y"].iter().for_each(|letter| write(disk, 0, letter));
    assert_eq!(sectors_after("a", twice), ["a", "x", "y"]);
}

#[test]
fn lost_sectors_beyond_the_old_length_read_as_zeros() {
    assert_eq!(sectors_after("a", |disk| write(disk, 1, "xy")), ["a", "a00", "a0y", "ax0", "axy"]);
}

#[test]
fn lost_truncation_leaves_the_bytes_as_they_were() {
    let cut = |disk: &Disk| disk.truncate(&disk.node("/f"), 512).unwrap();
    assert_eq!(sectors_after("abc", cut), ["a", "abc"]);
}

#[test]
fn synced_sectors_and_length_survive() {
    let change = |disk: &Disk| {
        write(disk, 0, "xy");
        disk.sync(&disk.node("/f")).unwrap();
    };
    assert_eq!(sectors_after("a", change), ["xy"]);
}

#[test]
fn sectors_of_a_lost_growth_do_not_come_back_with_a_later_one() {
    let prepare = |disk: &Disk| {
        disk.file("/f", b"a");
        disk.sync_everything();
        disk.write(&disk.node("/f"), 1, &[b'x'; 1000]).unwrap();
    };
    let regrown = |disk: &Disk| {
        let file = disk.node("/f");
        let lost = file.length() == 1;
        disk.truncate(&file, 1001).unwrap();
        lost.then(|| bytes_of(&file).contains(&b'x'))
    };
    assert_eq!(outcomes(prepare, regrown), [None, Some(false)]);
}

#[test]
fn later_sync_does_not_save_what_a_failed_one_dropped() {
    let mut contents = Contents::default();
    let mut bytes = [9; 3];
    contents.write(0, b"abc", 1).unwrap();
    contents.sync_some(EVERYTHING, || false);
    contents.sync(EVERYTHING);
    contents.sync(0..3);
    assert_eq!((contents.read(0, &mut bytes), &bytes), (3, b"abc"));
    contents.crash(false, || true);
    assert_eq!((contents.read(0, &mut bytes), bytes), (3, [0; 3]));
}

#[test]
fn program_that_never_syncs_leaves_a_bounded_list_of_changes() {
    let mut contents = Contents::default();
    (0..3 * MAX_UNSYNCED).for_each(|_| assert_eq!(contents.write(0, b"x", 1), Ok(1)));
    let mut changes = 0;
    contents.crash(false, || {
        changes += 1;
        false
    });
    assert!((MAX_UNSYNCED / 2..=MAX_UNSYNCED).contains(&changes));
    assert_eq!(contents.length(), 1);
}

#[test]
fn random_changes_match_a_vector_before_and_after_a_crash_that_keeps_them() {
    for random in (0..200).map(Random::new) {
        let (mut contents, mut expected) = (Contents::default(), Vec::new());
        for _ in 0..40 {
            let offset = random.below(3000) as usize;
            let mut bytes = vec![0; random.between(1, 1200) as usize];
            let end = offset + bytes.len();
            match random.below(10) {
                0 => {
                    contents.set_length(offset as u64);
                    expected.resize(offset, 0);
                }
                1 => {
                    contents.reserve(&(offset as u64..end as u64), 9).unwrap();
                    contents.grow(end as u64);
                    expected.resize(expected.len().max(end), 0);
                }
                2 => drop(contents.crash(false, || true)),
                3 => contents.sync(offset as u64..end as u64),
                4 => contents.history.save_before(random.below(contents.history.clock + 1)),
                5 => {
                    contents.clear(&(offset as u64..end as u64), random.one_in(2));
                    expected.iter_mut().take(end).skip(offset).for_each(|byte| *byte = 0);
                }
                _ => {
                    random.fill(&mut bytes);
                    contents.write(offset as u64, &bytes, 9).unwrap();
                    expected.resize(expected.len().max(end), 0);
                    expected[offset..end].copy_from_slice(&bytes);
                }
            }
            let mut actual = [0xff; 5000];
            let count = contents.read(0, &mut actual);
            assert_eq!(actual[..count], expected);
        }
    }
}

#[test]
fn full_disk_cuts_a_write_short_then_refuses_but_allows_overwriting() {
    let disk = Disk::new();
    disk.set_capacity(1024);
    let file = disk.file("/f", b"");
    assert_eq!(disk.write(&file, 0, &[1; 2000]), Ok(1024));
    assert_eq!(disk.write(&file, 1024, b"x"), Err(Errno(libc::ENOSPC)));
    assert_eq!(
        disk.allocate(&file, (0, 1025), Allocation::Reserve, true),
        Err(Errno(libc::ENOSPC))
    );
    assert_eq!(disk.write(&file, 0, &[2; 1024]), Ok(1024));
    assert_eq!(file.length(), 1024);
}

#[test]
fn removed_file_takes_space_until_it_is_closed() {
    let disk = Disk::new();
    disk.set_capacity(1024);
    let open = Handle::new(disk.file("/f", &[1; 1024]));
    disk.unlink(&disk.at("/f")).unwrap();
    assert_eq!(disk.free_bytes(), 0);
    drop(open);
    assert_eq!(disk.free_bytes(), 1024);
}

#[test]
fn space_and_links_are_counted_afresh_after_a_crash() {
    let prepare = |disk: &Disk| {
        disk.set_capacity(2048);
        let file = disk.file("/f", &[1; 512]);
        disk.link(&file, &disk.at("/g")).unwrap();
        disk.sync_everything();
        ["/f", "/g"].iter().for_each(|path| disk.unlink(&disk.at(path)).unwrap());
    };
    let count = |disk: &Disk| {
        let file = disk.at("/f").node.or(disk.at("/g").node);
        (file.map_or(0, |file| file.links()), disk.free_bytes())
    };
    assert_eq!(outcomes(prepare, count), [(0, 2048), (1, 1536), (2, 1536)]);
}

#[test]
fn synced_range_survives_whatever_else_is_lost() {
    for random in (0..2000).map(Random::new) {
        let mut contents = Contents::default();
        let any_range = || {
            let start = random.below(3000);
            start..start + random.between(1, 1200)
        };
        for letter in 1..12 {
            let range = any_range();
            match random.below(4) {
                0 => contents.set_length(range.start),
                1 => contents.sync(range),
                _ => _ = contents.write(range.start, &vec![letter; range.count()], 9),
            }
        }
        let range = any_range();
        let read = |contents: &Contents| {
            let mut bytes = vec![0; range.clone().count()];
            let count = contents.read(range.start, &mut bytes);
            bytes[..count].to_vec()
        };
        let before = read(&contents);
        contents.sync(range.clone());
        contents.crash(false, || random.one_in(2));
        assert_eq!(read(&contents), before);
        assert!(contents.history.is_empty() && contents.history.weight() == 0);
    }
}

#[test]
fn what_is_kept_for_a_crash_is_bounded_by_the_size_of_the_disk() {
    const SIZE: u64 = 8 << 20;
    let ways: [fn(&Disk, &[u8]); 4] = [
        |disk, bytes| _ = disk.write(&disk.node("/f"), 0, bytes),
        |disk, bytes| {
            disk.write(&disk.node("/f"), 0, bytes).unwrap();
            disk.truncate(&disk.node("/f"), 0).unwrap();
        },
        |disk, bytes| {
            disk.file("/g", bytes);
            disk.unlink(&disk.at("/g")).unwrap();
        },
        |disk, bytes| {
            disk.file("/g", bytes);
            disk.mv("/g", "/f");
        },
    ];
    for waste in ways {
        let (disk, mut most) = (Disk::new(), 0);
        disk.set_capacity(SIZE);
        disk.file("/f", b"");
        for _ in 0..20 {
            waste(&disk, &vec![1; 1 << 20]);
            most = most.max(disk.ledger.kept.get() * SECTOR);
        }
        assert!((SIZE / 2..=SIZE).contains(&most));
        disk.sync_everything();
        assert_eq!(disk.ledger.kept.get(), 0);
    }
}

#[test]
fn crash_visits_only_the_files_that_have_changed() {
    let disk = Disk::new();
    (0..100).for_each(|number| drop(disk.file(&format!("/{number}"), b"x")));
    disk.sync_everything();
    let file = disk.create(&disk.at("/f"), Body::file(), 0).unwrap();
    disk.write(&file, 0, b"x").unwrap();
    assert_eq!(disk.ledger.dirty_files().len(), 1);
    disk.crash(Some(&Random::new(0)), &mut Default::default());
    assert!(disk.ledger.dirty_files().is_empty());
}
