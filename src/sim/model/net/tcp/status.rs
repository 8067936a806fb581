//! What `TCP_INFO` shows.

use super::connection::{Finish, State};
use super::flow::SEGMENT;
use super::{End, TcpSocket};
use crate::sim::model::clock::{MICROSECOND, MILLISECOND};

/// The size of Linux's `struct tcp_info` in version 5.4, and the offsets of the fields that are
/// modelled. The others are 0.
const SIZE: usize = 232;
const TIMEOUT: usize = 8;
const SEND_MSS: usize = 16;
const RECEIVE_MSS: usize = 20;
const UNACKED: usize = 24;
const SACKED: usize = 28;
const LAST_DATA_RECEIVED: usize = 52;
const PATH_MTU: usize = 60;
const ROUND_TRIP: usize = 68;
const CONGESTION_WINDOW: usize = 80;
const NOT_SENT: usize = 144;

/// TCP's states, as Linux numbers them.
enum Shown {
    Established = 1,
    SynSent = 2,
    FinWait1 = 4,
    FinWait2 = 5,
    Close = 7,
    CloseWait = 8,
    LastAck = 9,
    Listen = 10,
    Closing = 11,
}

impl End {
    fn shown_state(&self) -> Shown {
        let is_finishing = self.finish.get() != Finish::No;
        match (self.state.get(), is_finishing, self.has_heard_finish.get()) {
            (State::Idle | State::Over, ..) => Shown::Close,
            (State::Connecting, ..) => Shown::SynSent,
            (_, false, false) => Shown::Established,
            (_, false, true) => Shown::CloseWait,
            (_, true, false) if self.peer().has_heard_finish.get() => Shown::FinWait2,
            (_, true, false) => Shown::FinWait1,
            (_, true, true) if self.finishes_first.get() => Shown::Closing,
            (_, true, true) => Shown::LastAck,
        }
    }
}

impl TcpSocket {
    pub(super) fn info(&self) -> Vec<u8> {
        let (end, mut info) = (self.end(), vec![0; SIZE]);
        let mut put = |at: usize, number: u64| {
            info[at..][..4].copy_from_slice(&u32::try_from(number).unwrap_or(!0).to_le_bytes());
        };
        if let Some(backlog) = &*self.backlog.borrow() {
            put(0, Shown::Listen as u64);
            put(UNACKED, backlog.queue.len() as u64);
            put(SACKED, backlog.limit() as u64 - 1);
            return info;
        }
        put(0, end.shown_state() as u64);
        put(SEND_MSS, SEGMENT as u64);
        put(RECEIVE_MSS, SEGMENT as u64);
        put(CONGESTION_WINDOW, 10);
        if end.state.get() == State::Connected {
            let run = &self.machine.run;
            let round_trip = run.links.usual_round_trip(&self.machine, &end.peer_host());
            put(ROUND_TRIP, (round_trip / MICROSECOND).max(1));
            put(TIMEOUT, round_trip.saturating_add(200 * MILLISECOND) / MICROSECOND);
            put(PATH_MTU, 1500);
            put(UNACKED, (end.undelivered() - end.unsent()).div_ceil(SEGMENT) as u64);
            put(NOT_SENT, end.unsent() as u64);
            put(LAST_DATA_RECEIVED, (run.now() - end.timers.last_heard.get()) / MILLISECOND);
        }
        info
    }
}
