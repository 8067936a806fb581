//! What a library sees once its fiber is cancelled, or a pushed deadline has passed.
//!
//! It knows nothing of either, so it has to be stopped by results that it expects of a kernel. Its
//! connections seem to have been reset, which makes it drop them and not use them again with a
//! reply still on its way. The sockets are not touched: the fiber only *marks* them, by numbers
//! that the caller supplies. And since a library may retry whatever fails, the failures are paced.

use core::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};

use super::call::{Call, Waited};
use super::errno::{Errno, Result};
use super::scheduler::{FOREVER, Interruption};

pub(crate) const RESET: Errno = Errno(libc::ECONNRESET);

const FIRST_PAUSE: u64 = 1_000_000;
const LONGEST_PAUSE: u64 = 50_000_000;
/// A fiber whose calls are still failing this long after the first is named on stderr.
const PATIENCE: u64 = 1_000_000_000;
/// How many transfers on connections still succeed. That lets a library say goodbye.
const LAST_TRANSFERS: u32 = 64;
/// How many calls on a marked connection fail with no pause, so that closing many is quick.
const QUICK_RESETS: u32 = 8;

/// What has happened since one cancel, or since one deadline passed.
#[derive(Clone, Copy, Default)]
struct Episode {
    /// As in `Interruption`.
    identity: u64,
    /// The longest that the next call waits. While it is 0, that call fails at once.
    pause: u64,
    /// When the first call failed, or `FOREVER` once the fiber has been named.
    began: Option<u64>,
    transfers: u32,
}

struct Mark {
    /// That of the interruption which made it.
    identity: u64,
    resets: u32,
}

type Marks = HashMap<u64, Mark, BuildHasherDefault<DefaultHasher>>;

#[derive(Default)]
pub(super) struct Interrupted {
    episode: Cell<Option<Episode>>,
    /// When the call in progress is to fail, or 0 if it has not paused yet. Some calls wait many
    /// times.
    call_ends: Cell<u64>,
    marks: RefCell<Marks>,
}

impl Interrupted {
    #[inline]
    pub(super) fn begin_call(&self) {
        self.call_ends.set(0);
    }

    /// For a deadline that has been popped.
    #[inline]
    pub(super) fn forget(&self, identity: u64) {
        if self.episode.get().is_some() {
            self.episode.update(|episode| episode.filter(|it| it.identity != identity));
        }
        if self.has_marks() {
            self.marks.borrow_mut().retain(|_, mark| mark.identity != identity);
        }
    }

    #[inline]
    pub(super) fn has_marks(&self) -> bool {
        !self.marks.borrow().is_empty()
    }

    #[inline]
    pub(super) fn owns_memory(&self) -> bool {
        self.marks.borrow().capacity() > 0
    }

    pub(super) fn free_memory(&self) {
        self.marks.take();
    }

    fn update<R>(&self, interruption: Interruption, change: impl FnOnce(&mut Episode) -> R) -> R {
        let identity = interruption.identity;
        let current = self.episode.get().filter(|episode| episode.identity == identity);
        let mut episode = current.unwrap_or(Episode { identity, ..Episode::default() });
        let result = change(&mut episode);
        self.episode.set(Some(episode));
        result
    }
}

impl Call {
    /// The rest of `wait`, once `block` has been refused or cut short.
    #[cold]
    pub(super) fn wait_interrupted(
        self,
        interruption: Interruption,
        deadline: u64,
        block: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<Waited> {
        let caller = self.caller;
        let state = &caller.state().interrupted;
        let pause = state.update(interruption, |episode| episode.pause);
        if pause == 0 {
            caller.yield_now();
        } else {
            if state.call_ends.get() == 0 {
                state.call_ends.set(self.deadline(pause));
            }
            let end = state.call_ends.get();
            match caller.shielded(|| block(end.min(deadline))) {
                Err(Errno::TIMEDOUT) if deadline <= end => {
                    self.name_if_overdue(interruption);
                    return Ok(Waited::Expired);
                }
                Err(Errno::TIMEDOUT) => {}
                result => return result.map(|()| Waited::Ready),
            }
        }

        state.call_ends.set(0);
        state.update(interruption, |episode| {
            episode.pause = (2 * episode.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        });
        self.name_if_overdue(interruption);
        Err(interruption.error)
    }

    fn name_if_overdue(self, interruption: Interruption) {
        let now = self.caller.now();
        let is_overdue = self.caller.state().interrupted.update(interruption, |episode| {
            let is_overdue = now.saturating_sub(*episode.began.get_or_insert(now)) >= PATIENCE;
            episode.began = if is_overdue { Some(FOREVER) } else { episode.began };
            is_overdue
        });
        if is_overdue {
            let cause = match interruption.error {
                Errno::CANCELED => "was cancelled",
                _ => "passed its deadline",
            };
            let line = format_args!("{cause} over a second ago, and still retries its calls");
            self.caller.report(line, |_| true);
        }
    }

    /// Lets the next call fail at once, since this one had no room to report every connection.
    pub(crate) fn skip_next_pause(self, interruption: Interruption) {
        self.caller.state().interrupted.update(interruption, |episode| episode.pause = 0);
    }

    /// Marks a connection as reset. Gives false if it was marked already. If there is no memory for
    /// the mark, calls on the connection go on as before.
    pub(crate) fn mark(self, interruption: Interruption, connection: u64) -> bool {
        let mut marks = self.caller.state().interrupted.marks.borrow_mut();
        let mark = Mark { identity: interruption.identity, resets: 0 };
        !marks.contains_key(&connection)
            && marks.try_reserve(1).is_ok()
            && marks.insert(connection, mark).is_none()
    }

    /// `connection` gives the number of the call's descriptor, if that is a connection.
    #[inline]
    pub(crate) fn is_marked(self, connection: impl FnOnce() -> Option<u64>) -> bool {
        let state = &self.caller.state().interrupted;
        state.has_marks()
            && self.caller.interruption().is_some()
            && connection().is_some_and(|it| state.marks.borrow().contains_key(&it))
    }

    /// Makes a call that moves bytes, and may be on a connection.
    #[inline(always)]
    pub(crate) fn transfer<T>(
        self,
        connection: impl Fn() -> Option<u64>,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(interruption) = self.caller.interruption() {
            self.count_transfer(interruption, connection())?;
        }
        match body() {
            Err(Errno::AGAIN) if self.is_marked(&connection) => Err(self.reset(connection())),
            result => result,
        }
    }

    /// A download that never has to wait must end too.
    #[cold]
    fn count_transfer(self, interruption: Interruption, connection: Option<u64>) -> Result<()> {
        let Some(number) = connection else { return Ok(()) };
        let is_allowed = self.caller.state().interrupted.update(interruption, |episode| {
            episode.transfers = episode.transfers.saturating_add(1);
            episode.transfers <= LAST_TRANSFERS
        });
        if is_allowed {
            return Ok(());
        }
        self.mark(interruption, number);
        self.caller.note_failure();
        Err(self.reset(connection))
    }

    /// The error for a call on a marked connection.
    #[cold]
    pub(super) fn reset(self, connection: Option<u64>) -> Errno {
        let state = &self.caller.state().interrupted;
        let resets = connection.and_then(|number| {
            let mut marks = state.marks.borrow_mut();
            let mark = marks.get_mut(&number)?;
            mark.resets = mark.resets.saturating_add(1);
            Some(mark.resets)
        });
        if let Some(interruption) =
            self.caller.interruption().filter(|_| resets > Some(QUICK_RESETS))
        {
            let mut sleep = |until| self.caller.sleep_until(until);
            let _ = self.wait_interrupted(interruption, FOREVER, &mut sleep);
        }
        RESET
    }
}
