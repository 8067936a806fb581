//! Which ready waker runs next: the oldest, or with a seed, any.

use core::cell::{Cell, RefCell};

use crate::ptr::Ptr;
use crate::runtime::ready::{Fifo, Order};
use crate::runtime::{Runtime, Waker};
use crate::sched::seam;
use crate::sched::sys::Result;
use crate::wait::Waiter;

/// Reading the clock costs as much as several steps. So the number of steps from one reading to
/// the next, the *stride*, doubles for as long as the last one took little time.
pub(crate) fn next_stride(stride: isize, time_taken: u64) -> isize {
    const LONGEST: isize = 64;
    const QUICK: u64 = 25_000;
    if time_taken < QUICK { LONGEST.min(stride * 2) } else { 1 }
}

/// The rest of the queue gets a turn after this many fibers have been spawned to run at once, or
/// after as many as the queue is long, so that walking it costs little for each.
pub(super) const FEWEST_AT_ONCE: usize = 32;

/// How a long pass keeps an eye on the timers.
pub(super) struct TimerCheck {
    /// The clock is read once the budget has fallen to this.
    pub(super) at_budget: Cell<isize>,
    pub(super) stride: Cell<isize>,
    pub(super) last_reading: Cell<u64>,
}

pub(crate) struct RunOrder {
    pub(crate) fifo: Fifo,
    /// How many more steps may be taken before the loop consults the clock and the kernel. The
    /// loop waits for the end of the pass, so it can go below zero.
    pub(crate) budget: Cell<isize>,
    pub(super) watch: TimerCheck,
    /// How many more fibers may run at once before the rest of the queue gets a turn.
    pub(super) spawns_left: Cell<usize>,
    shuffle: Option<Shuffle>,
}

/// A pass takes as many steps as there were wakers at its start, but picks among all that are
/// ready at each. For that they move into an array, and those left over move back at the end.
struct Shuffle {
    state: Cell<u64>,
    candidates: RefCell<Vec<Ptr<Waker>>>,
    steps_left: Cell<usize>,
}

impl RunOrder {
    pub(crate) fn new(seed: u64) -> Self {
        // A simulation picks by its own seed, from the same array.
        let is_shuffled = seed != 0 || seam::is_simulated();
        let shuffle = is_shuffled.then(|| Shuffle {
            state: Cell::new(seed),
            candidates: RefCell::default(),
            steps_left: Cell::new(0),
        });
        let watch = TimerCheck {
            at_budget: Cell::new(0),
            stride: Cell::new(1),
            last_reading: Cell::new(0),
        };
        let spawns_left = Cell::new(FEWEST_AT_ONCE);
        Self { fifo: Fifo::default(), budget: Cell::new(0), watch, spawns_left, shuffle }
    }

    pub(crate) fn is_fifo(&self) -> bool {
        self.shuffle.is_none()
    }

    /// Sees to it that picking among this many fibers, and a few machines, allocates nothing.
    pub(crate) fn make_room(&self, fibers: usize) -> Result<()> {
        self.shuffle.as_ref().map_or(Ok(()), |shuffle| shuffle.make_room(fibers + 64))
    }

    /// Whether the program gave no seed. In a simulation there is a shuffle all the same.
    pub(crate) fn is_unseeded(&self) -> bool {
        self.shuffle.as_ref().is_none_or(|shuffle| seam::is_simulated() && shuffle.state.get() == 0)
    }

    /// Which of `count` equal choices to take: the first, or with a seed, any.
    pub(crate) fn pick(&self, count: usize) -> usize {
        self.shuffle.as_ref().map_or(0, |shuffle| shuffle.random_below(count))
    }

    /// Shows `visit` all that is ready: the runtime's queue, and what a shuffle has taken from
    /// that.
    pub(crate) fn visit_ready(&self, runtime: &Runtime, mut visit: impl FnMut(Ptr<Waiter>)) {
        core::iter::successors(runtime.head.get(), |entry| entry.next.get()).for_each(&mut visit);
        if let Some(shuffle) = &self.shuffle {
            shuffle.candidates.borrow().iter().for_each(|&waker| visit(field!(waker, base)));
        }
    }

    /// Ends the pass after the current step, and sends control back to the loop.
    pub(crate) fn cut_short(&self) {
        self.budget.set(0);
        self.fifo.last.set(None);
        self.shuffle.iter().for_each(|shuffle| shuffle.steps_left.set(0));
    }

    pub(crate) fn count_step(&self) {
        self.budget.set(self.budget.get() - 1);
    }
}

impl Order for Ptr<RunOrder> {
    /// A thread that posts without pause must not starve the fibers.
    const INBOX_LIMIT: usize = 1024;

    fn begin(self, runtime: &Runtime) {
        match &self.shuffle {
            None => self.fifo.begin(runtime),
            Some(shuffle) => shuffle.steps_left.set(shuffle.gather(runtime)),
        }
    }

    fn next(self, runtime: &Runtime) -> Option<Ptr<Waker>> {
        self.count_step();
        match &self.shuffle {
            None => self.fifo.next(runtime),
            Some(shuffle) => shuffle.next(runtime),
        }
    }
}

impl Shuffle {
    #[cold]
    fn make_room(&self, wakers: usize) -> Result<()> {
        let mut candidates = self.candidates.borrow_mut();
        let more = wakers.saturating_sub(candidates.len());
        Ok(candidates.try_reserve(more)?)
    }

    /// Returns the number of candidates. Wakers for which there is no memory wait in the queue.
    fn gather(&self, runtime: &Runtime) -> usize {
        let mut candidates = self.candidates.borrow_mut();
        while let Some(first) = runtime.head.get()
            && candidates.try_reserve(1).is_ok()
        {
            candidates.push(runtime.take(first));
        }
        candidates.len()
    }

    fn next(&self, runtime: &Runtime) -> Option<Ptr<Waker>> {
        if seam::is_simulated() {
            self.gather(runtime);
            if let Some(steps_left) = self.steps_left.get().checked_sub(1) {
                self.steps_left.set(steps_left);
                return seam::next_turn(&self.candidates);
            }
        }
        let Some(steps_left) = self.steps_left.get().checked_sub(1) else {
            for waker in self.candidates.borrow_mut().drain(..) {
                runtime.enqueue(field!(waker, base));
            }
            return None;
        };
        self.steps_left.set(steps_left);
        let index = self.random_below(self.gather(runtime));
        Some(self.candidates.borrow_mut().swap_remove(index))
    }

    /// SplitMix64, which is well mixed from the first draw even for seeds 1, 2, 3.
    fn random_below(&self, bound: usize) -> usize {
        let mut bits = self.state.get().wrapping_add(0x9E37_79B9_7F4A_7C15);
        self.state.set(bits);
        bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((u128::from(bits ^ bits >> 31) * bound as u128) >> 64) as usize
    }
}
