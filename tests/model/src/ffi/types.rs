//! The structs and enums of xco.h, whose layouts never change.

pub const MOST_INPUTS: usize = 4;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Block,
    DropNewest,
    DropOldest,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sent {
    Accepted,
    Blocked,
    Closed,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Received {
    Got,
    Empty,
    Closed,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OpStatus {
    Completed = 1,
    Cancelled,
}

#[repr(C)]
pub struct Waiter {
    pub next: *mut Waiter,
    pub prev: *mut Waiter,
    pub fire: usize,
    #[cfg(feature = "XCO_MT")]
    pub home: usize,
    #[cfg(feature = "XCO_MT")]
    pub value: usize,
}

#[repr(C)]
pub struct Event {
    pub vt: usize,
}

#[repr(C)]
pub struct Latch {
    pub base: Event,
    pub set: bool,
    pub value: usize,
    pub waiters: *mut Waiter,
}

#[repr(C)]
pub struct Countdown {
    pub done: Latch,
    pub remaining: usize,
}

#[repr(C)]
pub struct Notify {
    pub base: Event,
    pub head: *mut Waiter,
    pub tail: *mut Waiter,
}

#[repr(C)]
pub struct Broadcast {
    pub base: Event,
    pub has_value: bool,
    pub value: usize,
    pub waiters: *mut Waiter,
}

#[repr(C)]
pub struct Semaphore {
    pub acquire: Event,
    pub permits: usize,
    pub head: *mut Waiter,
    pub tail: *mut Waiter,
}

#[repr(C)]
pub struct Queue {
    pub recv: Event,
    pub buf: *mut usize,
    pub cap: usize,
    pub head: usize,
    pub len: usize,
    pub policy: Policy,
    pub send_head: *mut Waiter,
    pub send_tail: *mut Waiter,
    pub recv_head: *mut Waiter,
    pub recv_tail: *mut Waiter,
    pub closed: bool,
}

#[repr(C)]
pub struct QueueWithBuffer {
    pub queue: Queue,
    pub buffer: [usize; 4],
}

#[repr(C)]
pub struct SendWaiter {
    pub base: Waiter,
    pub rest_of_waker: [usize; 3],
    pub value: usize,
    pub delivered: bool,
}

#[repr(C)]
pub struct SendOp {
    pub qsw: SendWaiter,
    pub queue: *mut Queue,
    pub done: Latch,
}

#[repr(C)]
pub struct SelectInput {
    pub w: Waiter,
    pub src: *mut Event,
    pub parent: *mut Select,
    pub value: usize,
}

#[repr(C)]
pub struct Select {
    pub done: Latch,
    pub inputs: *mut SelectInput,
    pub n: usize,
    pub remaining: usize,
}

#[repr(C)]
pub struct SelectWithInputs {
    pub select: Select,
    pub inputs: [SelectInput; MOST_INPUTS],
    pub sources: [*mut Event; MOST_INPUTS],
}

#[repr(C)]
pub struct Heap {
    pub vt: usize,
    pub now: u64,
    pub root: *mut Timer,
}

#[repr(C)]
pub struct Timer {
    pub done: Latch,
    pub deadline: u64,
    pub src: *mut Heap,
    pub in_heap: bool,
    pub links: [*mut Timer; 3],
}

#[repr(C)]
pub struct Timeout {
    pub timer: Timer,
    pub cancel: Latch,
    pub bridge: Waiter,
}

#[repr(C)]
pub struct Ticker {
    pub timer: Timer,
    pub src: *mut Heap,
    pub period: u64,
    pub base: Event,
    pub waiters: *mut Waiter,
    pub bridge: Waiter,
}

#[repr(C)]
pub struct Task {
    pub mach: usize,
    pub done: Latch,
    pub cancel: Latch,
}

#[repr(C)]
pub struct Group {
    pub pending: Countdown,
    pub cancel: Latch,
    pub head: *mut GroupAttach,
    pub tail: *mut GroupAttach,
}

#[repr(C)]
pub struct GroupAttach {
    pub bridge: Waiter,
    pub task: *mut Task,
    pub group: *mut Group,
    pub next: *mut GroupAttach,
    pub prev: *mut GroupAttach,
}

#[repr(C)]
pub struct Runtime {
    pub ready: [*mut Waiter; 2],
    pub timers: *mut Heap,
    pub op_head: *mut Op,
    pub op_tail: *mut Op,
    pub op_epoch: u64,
    #[cfg(feature = "XCO_MT")]
    pub thread: usize,
}

#[repr(C)]
pub struct Op {
    pub done: Latch,
    pub next: *mut Op,
    pub prev: *mut Op,
    pub rt: *mut Runtime,
    pub epoch: u64,
    pub kind: u32,
    pub cancel_requested: bool,
}
