//! Giving up on a connection: keep-alive, `TCP_USER_TIMEOUT` and `TCP_SYNCNT`.
//!
//! A probe that is sure to be answered changes nothing, so an end sets a timer only while something
//! is wrong. An idle connection thus costs nothing, and does not hide a deadlock.

use core::cell::Cell;

use libc::{IPPROTO_TCP, SOL_SOCKET};

use super::connection::State;
use super::wire::Segment;
use super::{End, WeakEnd};
use crate::sched::sys::Errno;
use crate::sim::model::clock::{FOREVER, MILLISECOND, SECOND};
use crate::sim::model::net::Options;

/// How long Linux sends data again. Meanwhile it sends no keep-alive probes.
const RETRANSMISSIONS: u64 = 924_600 * MILLISECOND;
const LONGEST_BACKOFF: u64 = 120 * SECOND;

#[derive(Clone, Copy)]
struct KeepAlive {
    idle: u64,
    interval: u64,
    probes: u64,
}

#[derive(Clone, Copy)]
struct Limits {
    keep_alive: Option<KeepAlive>,
    user: Option<u64>,
    connect: Option<u64>,
}

#[derive(Default)]
pub(super) struct Timers {
    /// `None` if the end never gives up.
    limits: Cell<Option<Limits>>,
    pub last_heard: Cell<u64>,
    /// Since when it has had something to send that does not get through.
    stuck_since: Cell<Option<u64>>,
    /// When the next keep-alive probe is due, while those go unanswered.
    next_probe: Cell<Option<u64>>,
    /// When its earliest timer rings.
    alarm: Cell<Option<u64>>,
    awaits_cut: Cell<bool>,
}

impl Timers {
    /// The other end's window has had room.
    #[inline]
    pub fn note_progress(&self, is_heard: impl FnOnce() -> bool) {
        if self.stuck_since.get().is_some() && is_heard() {
            self.stuck_since.set(None);
        }
    }
}

impl WeakEnd {
    pub fn notice_cut(self) {
        if let Some(end) = self.upgrade() {
            end.timers.awaits_cut.set(false);
            end.supervise();
        }
    }
}

impl End {
    /// Calls `action` after the delay, unless both ends are gone by then.
    pub(super) fn later(&self, delay: u64, action: fn(&Self)) {
        let this = self.downgrade();
        self.host().run.call_after(delay, move || _ = this.upgrade().inspect(action));
    }

    pub(super) fn tune_timers(&self, options: &Options) {
        let number = |name| options.number(IPPROTO_TCP, name) as u64;
        let chosen = |name| options.chosen(IPPROTO_TCP, name).map(|it| it as u64);
        let keep_alive = options.is_on(SOL_SOCKET, libc::SO_KEEPALIVE).then(|| KeepAlive {
            idle: number(libc::TCP_KEEPIDLE) * SECOND,
            interval: number(libc::TCP_KEEPINTVL) * SECOND,
            probes: number(libc::TCP_KEEPCNT),
        });
        let user = chosen(libc::TCP_USER_TIMEOUT).map(|it| it * MILLISECOND);
        let backoff = |round: u64| (SECOND << round.min(7)).min(LONGEST_BACKOFF);
        let connect = user.or(chosen(libc::TCP_SYNCNT).map(|it| (0..=it).map(backoff).sum()));
        let has_any = keep_alive.is_some() || connect.is_some();
        self.timers.limits.set(has_any.then_some(Limits { keep_alive, user, connect }));
        self.timers.next_probe.set(None);
        self.supervise();
    }

    /// Whether a segment would get there, and its answer back.
    pub(super) fn has_path(&self) -> bool {
        let (here, there) = (self.host(), self.peer_host());
        let links = &here.run.links;
        self.is_local() || (links.is_open(&here, &there) && links.is_open(&there, &here))
    }

    /// Looks at what may have gone wrong, and sets a timer or gives up.
    #[inline]
    pub(super) fn supervise(&self) {
        if let Some(limits) = self.timers.limits.get().filter(|_| self.is_open()) {
            self.enforce(limits);
        }
    }

    fn enforce(&self, limits: Limits) {
        let (timers, host, has_path) = (&self.timers, self.host(), self.has_path());
        let (now, is_connecting) = (host.run.now(), self.state.get() == State::Connecting);
        if !self.is_local() && !timers.awaits_cut.replace(true) {
            host.run.links.tell_of_next_cut(self.downgrade());
        }
        let is_unanswered = timers.stuck_since.get().is_some() || !self.peer().wire.is_empty();
        let is_stuck = is_connecting || self.is_held_back() || (!has_path && is_unanswered);
        timers.stuck_since.update(|since| is_stuck.then(|| since.unwrap_or(now)));
        let due = match (timers.stuck_since.get(), limits.keep_alive) {
            (Some(since), _) => {
                let default = limits.keep_alive.filter(|_| !has_path).map(|_| RETRANSMISSIONS);
                let limit = if is_connecting { limits.connect } else { limits.user.or(default) };
                timers.next_probe.set(None);
                limit.map_or(FOREVER, |limit| since.saturating_add(limit))
            }
            (None, Some(keep_alive)) => self.probe(keep_alive, limits.user, now),
            (None, None) => FOREVER,
        };
        if due <= now {
            self.fail(Errno(libc::ETIMEDOUT));
            self.withdraw();
            self.other().push();
        } else if due < timers.alarm.get().filter(|&it| it > now).unwrap_or(FOREVER) {
            timers.alarm.set(Some(due));
            self.later(due - now, Self::supervise);
        }
    }

    /// Sends a keep-alive probe if one is due. Returns when to look again, which is now if the
    /// probes have run out.
    fn probe(&self, rule: KeepAlive, user_timeout: Option<u64>, now: u64) -> u64 {
        let Timers { last_heard, next_probe, .. } = &self.timers;
        let has_path = self.has_path();
        if has_path && self.peer().is_open() {
            next_probe.set(None);
            return FOREVER;
        }
        if next_probe.get().is_none() {
            // Until now, every probe would have been answered.
            last_heard.update(|it| now - (now - it) % rule.idle);
        }
        let first = last_heard.get() + rule.idle;
        let mut due = next_probe.get().unwrap_or(first).max(first);
        if due <= now {
            let usual = rule.idle + rule.probes * rule.interval;
            if due > first && due - last_heard.get() >= user_timeout.unwrap_or(usual) {
                return now;
            } else if has_path {
                self.send(Segment::Data(0));
            }
            due += rule.interval;
        }
        next_probe.set(Some(due));
        due
    }
}
