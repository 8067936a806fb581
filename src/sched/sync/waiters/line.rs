//! One bucket of the table, and the lines of waiters in it.
//!
//! The waiters for one key form a *line*, oldest first. Nothing is allocated: the first waiter of a
//! line holds the others, and is a node of the bucket's tree. That is a digital search tree, in
//! which each bit of a key's hash chooses a child, so it stays shallow with no balancing.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::ptr::{Link, Ptr};
use crate::sched::sys::SpinLock;
use crate::sched::util::{Callback, List};
use crate::wait::chained;

/// No two keys have the same hash. Its top bits choose the bucket.
#[inline(always)]
pub(super) fn hash(key: usize) -> u64 {
    (key as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

pub(super) const BUCKET_BITS: u32 = 8;

#[repr(align(64))]
pub(super) struct Bucket {
    pub(super) root: SpinLock<Link<Waiter>>,
    /// How many waiters there are, and how many of them are starving. Both change only under the
    /// lock, and are read without it.
    pub(super) waiting: AtomicUsize,
    pub(super) starving: AtomicUsize,
}

/// # Invariants
/// A waiter stays in place while it is in line, and from when it is woken until `notify` has been
/// called. The bucket's lock guards all its cells.
pub(crate) struct Waiter {
    pub(super) key: usize,
    /// Lets whoever wakes choose among the waiters of a line.
    tag: u32,
    notify: Callback<Waiter>,
    pub(super) is_in_line: Cell<bool>,
    pub(super) is_woken: Cell<bool>,
    is_starving: Cell<bool>,
    /// How often it has been woken, or has paused, and found the lock taken.
    pub(super) tries: Cell<u32>,

    // These are for `overtake`.
    /// Stands for the scheduler or the plain thread that runs it.
    pub(super) runner: Cell<usize>,
    /// Whether one that has another runner may be ahead of it. Only its owner uses this.
    pub(super) must_look: Cell<bool>,
    /// Whether its last sleep ended only so that it could look. Only its owner uses this.
    pub(super) is_looking: Cell<bool>,
    /// When another waiter first saw that it has not responded to being woken.
    pub(super) late_since: Cell<Option<u64>>,
    pub(super) was_overtaken: Cell<bool>,
    pub(super) times_overtaken: Cell<u32>,

    next_to_notify: Link<Waiter>,
    next: Link<Waiter>,
    prev: Link<Waiter>,

    // The rest is used only in the first waiter of a line.
    others: List<Waiter>,
    length: Cell<usize>,
    /// Whether waiters with different runners have been in the line.
    is_mixed: Cell<bool>,
    children: [Link<Waiter>; 2],
}

chained!(Waiter);

impl Waiter {
    /// # Safety
    /// `notify` accepts the waiter where it will lie, on any thread.
    pub(crate) unsafe fn new(key: usize, tag: u32, notify: Callback<Self>) -> Self {
        Self {
            key,
            tag,
            notify,
            is_in_line: Cell::new(false),
            is_woken: Cell::new(false),
            is_starving: Cell::new(false),
            tries: Cell::new(0),
            runner: Cell::new(0),
            must_look: Cell::new(false),
            is_looking: Cell::new(false),
            late_since: Cell::new(None),
            was_overtaken: Cell::new(false),
            times_overtaken: Cell::new(0),
            next_to_notify: Cell::new(None),
            next: Cell::new(None),
            prev: Cell::new(None),
            others: List::new(),
            length: Cell::new(1),
            is_mixed: Cell::new(false),
            children: Default::default(),
        }
    }
}

impl Ptr<Waiter> {
    fn child(self, side: usize) -> Ptr<Link<Waiter>> {
        // SAFETY: the link lies in the waiter.
        unsafe { Ptr::from_raw(field!(self, children).as_raw().cast::<Link<Waiter>>().add(side)) }
    }

    /// Takes a leaf out of the tree below this node. Its hash fits this node's place too.
    fn take_leaf(self) -> Option<Self> {
        let any_child =
            |node: Self| (0..2).map(|side| node.child(side)).find(|it| it.get().is_some());
        core::iter::successors(any_child(self), |link| any_child(link.get()?)).last()?.take()
    }
}

/// The line for one key, while its bucket is locked.
pub(crate) struct Line<'a> {
    bucket: &'a Bucket,
    root: Ptr<Link<Waiter>>,
    key: usize,
    /// Where the first waiter hangs in the tree, or would.
    link: Cell<Ptr<Link<Waiter>>>,
    /// The waiters that have been woken, to be told once the bucket is unlocked.
    first_woken: Link<Waiter>,
    last_woken: Link<Waiter>,
}

/// Waiters that have been woken, and have yet to be told.
#[must_use]
pub(super) struct Woken(Option<Ptr<Waiter>>);

impl Woken {
    /// Each waiter's `notify` is given `value`.
    pub(super) fn notify(mut self, value: usize) {
        while let Some(waiter) = self.0 {
            self.0 = waiter.next_to_notify.take();
            let notify = waiter.notify;
            // SAFETY: the contract of `Waiter::new`.
            unsafe { notify(waiter, value) };
        }
    }
}

impl Bucket {
    /// Runs `body`, which must not block, with the bucket locked.
    pub(super) fn with_line<R>(&self, key: usize, body: impl FnOnce(&Line) -> R) -> (R, Woken) {
        let guard = self.root.lock();
        // SAFETY: a link changes only through its cell, and the line goes before the guard does.
        let root = unsafe { Ptr::from_raw((&raw const *guard).cast_mut()) };
        let (link, (first_woken, last_woken)) = (Cell::new(root), Default::default());
        let line = Line { bucket: self, root, key, link, first_woken, last_woken };
        line.find();
        (body(&line), Woken(line.first_woken.get()))
    }

    /// Wakes every waiter, and leaves each in its line.
    pub(super) fn wake_all(&self) -> Woken {
        fn visit(line: &Line, node: Option<Ptr<Waiter>>) {
            let Some(first) = node else { return };
            core::iter::once(first).chain(first.others.iter()).for_each(|it| line.wake(it));
            first.children.iter().for_each(|child| visit(line, child.get()));
        }
        self.with_line(0, |line| visit(line, line.root.get())).1
    }
}

fn add(count: &AtomicUsize, change: isize) {
    count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
}

impl Line<'_> {
    fn find(&self) {
        let (mut link, mut path) = (self.root, hash(self.key).rotate_left(BUCKET_BITS));
        while let Some(node) = link.get().filter(|node| node.key != self.key) {
            path = path.rotate_left(1);
            link = node.child(path as usize & 1);
        }
        self.link.set(link);
    }

    pub(super) fn first(&self) -> Option<Ptr<Waiter>> {
        self.link.get().get()
    }

    pub(crate) fn length(&self) -> usize {
        self.first().map_or(0, |first| first.length.get())
    }

    /// Whether the first waiter has been passed over for so long that newcomers must stand back.
    pub(crate) fn is_starving(&self) -> bool {
        self.first().is_some_and(|first| first.is_starving.get())
    }

    /// For a waiter that has found the lock taken, and is about to sleep again.
    pub(super) fn put_to_sleep(&self, waiter: Ptr<Waiter>) {
        waiter.is_woken.set(false);
        waiter.late_since.set(None);
        waiter.times_overtaken.update(|times| times + u32::from(waiter.was_overtaken.take()));
        waiter.must_look.set(self.first().is_some_and(|it| it != waiter && it.is_mixed.get()));
    }

    pub(super) fn set_starving(&self, waiter: Ptr<Waiter>, is_starving: bool) {
        if waiter.is_starving.replace(is_starving) != is_starving {
            add(&self.bucket.starving, if is_starving { 1 } else { -1 });
        }
    }

    pub(crate) fn push(&self, waiter: Ptr<Waiter>) {
        waiter.is_in_line.set(true);
        add(&self.bucket.waiting, 1);
        match self.first() {
            Some(first) => {
                first.others.push(waiter);
                first.length.update(|length| length + 1);
                first.is_mixed.update(|is_mixed| is_mixed || first.runner != waiter.runner);
            }
            None => {
                waiter.length.set(1);
                waiter.is_mixed.set(false);
                self.link.get().set(Some(waiter));
            }
        }
    }

    /// The waiter is in this line.
    pub(crate) fn remove(&self, waiter: Ptr<Waiter>) {
        let Some(first) = self.first() else { return };
        waiter.is_in_line.set(false);
        self.set_starving(waiter, false);
        add(&self.bucket.waiting, -1);
        first.length.update(|length| length - 1);
        if waiter != first {
            return first.others.remove(waiter);
        }
        let second = first.others.pop().inspect(|second| {
            second.others.swap(&first.others);
            second.length.set(first.length.get());
            second.is_mixed.set(first.is_mixed.get());
        });
        let heir = second.or_else(|| first.take_leaf());
        heir.inspect(|heir| (0..2).for_each(|side| heir.child(side).set(first.child(side).take())));
        self.link.get().set(heir);
        self.find();
    }

    fn wake(&self, waiter: Ptr<Waiter>) {
        if !waiter.is_woken.replace(true) {
            match self.last_woken.replace(Some(waiter)) {
                Some(last) => last.next_to_notify.set(Some(waiter)),
                None => self.first_woken.set(Some(waiter)),
            }
        }
    }

    /// Wakes the first waiter, which keeps its place. Until it has looked at what it waits for,
    /// this does nothing more, so waiters are woken one at a time.
    pub(crate) fn wake_first(&self) {
        self.first().inspect(|&first| self.wake(first));
    }

    /// Wakes the oldest waiters, up to that many, which keep their places.
    pub(crate) fn wake_oldest(&self, most: usize) {
        let all = core::iter::successors(self.first(), |&waiter| self.after(waiter));
        all.take(most).for_each(|waiter| self.wake(waiter));
    }

    fn after(&self, waiter: Ptr<Waiter>) -> Option<Ptr<Waiter>> {
        if Some(waiter) == self.first() { waiter.others.first() } else { waiter.next.get() }
    }

    /// Moves the waiters of one runner behind all others. They are woken, since they now have to
    /// look ahead themselves, and so is whoever has become first.
    pub(super) fn send_to_back(&self, runner: usize) {
        let mut next = self.first();
        for _ in 0..self.length() {
            let Some(waiter) = next else { break };
            next = self.after(waiter);
            if waiter.runner.get() == runner {
                self.remove(waiter);
                self.push(waiter);
                self.wake(waiter);
                waiter.late_since.set(None);
            }
        }
        self.wake_first();
    }

    /// Shows `choose` the tag of one waiter after another, until it gives `None`. Each for which it
    /// gives true leaves the line and is woken. Returns how many those were.
    pub(crate) fn release(&self, mut choose: impl FnMut(u32) -> Option<bool>) -> usize {
        let (mut next, mut count) = (self.first(), 0);
        while let Some(waiter) = next
            && let Some(is_chosen) = choose(waiter.tag)
        {
            next = self.after(waiter);
            if is_chosen {
                self.remove(waiter);
                self.wake(waiter);
                count += 1;
            }
        }
        count
    }

    /// Releases the oldest waiters, up to that many.
    pub(crate) fn release_oldest(&self, most: usize) -> usize {
        let mut left = 0..most;
        self.release(|_| left.next().map(|_| true))
    }
}
