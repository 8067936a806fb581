//! The reactor, the fibers and the loop, on a scripted driver. No descriptor here is open, so any
//! I/O that went around the driver would fail, and hours pass without a real wait.

use core::cell::RefCell;
use core::ffi::c_int;
use core::ptr::null_mut;

use super::Sched;
use super::options;
use crate::ptr::Ptr;
use crate::sched::calls::request::Target;
use crate::sched::driver::descriptor::register;
use crate::sched::driver::scripted::{Completion, Scripted};
use crate::sched::driver::{AnyDriver, Kind, Operation};
use crate::sched::fiber::{Body, Call, Spawn};
use crate::sched::sys::{Errno, Result};
use crate::sched::timer::XCO_FOREVER;
use crate::task::Task;

const HOUR: u64 = 3_600_000_000_000;

/// What each read gave and when, in the order in which they ended, and the driver's log.
#[derive(Default)]
struct Outcome {
    reads: Vec<(usize, u64, Result<usize>)>,
    log: Vec<String>,
}

std::thread_local! {
    /// The descriptor and the deadline of each reader.
    static READERS: RefCell<Vec<(c_int, u64)>> = RefCell::default();
    static OUTCOME: RefCell<Outcome> = RefCell::default();
}

extern "C" fn reader(_: Ptr<Task>, index: usize) -> usize {
    let (fd, deadline) = READERS.with_borrow(|readers| readers[index]);
    let read = Operation::Read { buffer: null_mut(), length: 0 };
    // SAFETY: the buffer is empty.
    let result = unsafe { Target::new(fd).perform(read, deadline) };
    let now = Sched::running().unwrap().executor.now();
    OUTCOME.with_borrow_mut(|outcome| outcome.reads.push((index, now, result)));
    0
}

/// Runs one fiber for each reader. Tests share a process, so each has descriptors of its own.
fn run(readers: &[(c_int, u64)], driver: Scripted) -> Outcome {
    // SAFETY: null stands for the defaults.
    let options = unsafe { options::read(core::ptr::null()) }.unwrap();
    let sched = Sched::with_driver(AnyDriver::Scripted(driver), &options).unwrap();
    READERS.set(readers.to_vec());
    for (arg, &(fd, _)) in readers.iter().enumerate() {
        register(fd, Kind::Socket);
        // SAFETY: `reader` takes an index into `READERS`.
        let call = unsafe { Call::new(Body::Cotask(Some(reader)), arg, None) };
        sched.executor().spawn(&Spawn::new(call)).unwrap();
    }
    assert_eq!(sched.run(XCO_FOREVER), Ok(()));
    let AnyDriver::Scripted(driver) = &sched.reactor.driver else { unreachable!() };
    Outcome { log: driver.log.take(), ..OUTCOME.take() }
}

fn at(time: u64, fd: c_int, result: Result<usize>) -> Completion {
    Completion { time, fd, result }
}

#[test]
fn a_completion_ends_the_call_at_the_drivers_time() {
    let script = [at(HOUR, 9001, Ok(5)), at(2 * HOUR, 9000, Err(Errno::PIPE))];
    let outcome = run(&[(9000, XCO_FOREVER), (9001, XCO_FOREVER)], Scripted::new(&script));
    assert_eq!(outcome.reads, [(1, HOUR, Ok(5)), (0, 2 * HOUR, Err(Errno::PIPE))]);
}

#[test]
fn the_driver_has_one_read_of_a_descriptor_at_a_time() {
    let script = [at(10, 9010, Ok(1)), at(20, 9010, Ok(2))];
    let outcome = run(&[(9010, XCO_FOREVER); 2], Scripted::new(&script));
    assert_eq!(outcome.log, ["0: submit reading fd 9010", "10: submit reading fd 9010"]);
    assert_eq!(outcome.reads, [(0, 10, Ok(1)), (1, 20, Ok(2))]);
}

#[test]
fn a_deadline_takes_the_request_back_and_lets_the_next_go() {
    let outcome = run(&[(9020, 10), (9020, XCO_FOREVER)], Scripted::new(&[at(30, 9020, Ok(3))]));
    let calls = ["0: submit", "10: cancel", "10: submit"].map(|it| format!("{it} reading fd 9020"));
    assert_eq!(outcome.log, calls);
    assert_eq!(outcome.reads, [(0, 10, Err(Errno::TIMEDOUT)), (1, 30, Ok(3))]);
}

#[test]
fn a_request_that_is_behind_another_times_out_without_the_driver() {
    let outcome = run(&[(9030, XCO_FOREVER), (9030, 10)], Scripted::new(&[at(30, 9030, Ok(3))]));
    assert_eq!(outcome.log, ["0: submit reading fd 9030"]);
    assert_eq!(outcome.reads, [(1, 10, Err(Errno::TIMEDOUT)), (0, 30, Ok(3))]);
}

#[test]
fn a_call_outlasts_its_deadline_until_the_driver_lets_go() {
    let driver = Scripted::new(&[at(40, 9040, Err(Errno::CANCELED)), at(50, 9041, Ok(7))]);
    driver.cancels_late.set(true);
    let outcome = run(&[(9040, 10), (9041, 10)], driver);
    assert_eq!(outcome.reads, [(0, 40, Err(Errno::TIMEDOUT)), (1, 50, Ok(7))]);
}

#[test]
fn a_past_deadline_gets_one_attempt_and_no_submission() {
    let outcome = run(&[(9050, 0)], Scripted::default());
    assert_eq!(outcome.log, ["0: attempt reading fd 9050"]);
    assert_eq!(outcome.reads, [(0, 0, Err(Errno::TIMEDOUT))]);
}
