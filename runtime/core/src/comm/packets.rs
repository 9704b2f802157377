//! Packets: messages that the guest matches itself, as its MPI library does.

use super::Session;
use super::mailbox::{Header, OVERHEAD, Packet};
use super::session::PIECE;
use super::waiting::Waiting;
use crate::task::Fault;
use crate::text::units;

/// The bytes of a packet that come before its body. What they mean is up to the guest.
pub(crate) const HEAD_BYTES: usize = 32;

impl Session {
    pub(crate) fn post_packet(
        &mut self,
        to: u32,
        head: &[u8; HEAD_BYTES],
        body: &[u8],
    ) -> Result<(), Fault> {
        self.check_rank(to, "sends to")?;
        if body.len() > PIECE {
            return Err(Fault::trap(format_args!("a packet may have {}", units::size(PIECE))));
        }
        self.make_room(body.len() + OVERHEAD)?;
        self.post(to, Header::Packet.frame(&[body, head]));
        Ok(())
    }

    /// Takes the packet that arrived first. If there is none, a `patient` call waits for a moment.
    pub(crate) fn next_packet(&mut self, patient: bool) -> Result<Option<Packet>, Fault> {
        let mut waiting = Waiting::default();
        loop {
            if let Some(packet) = self.mailbox.take_packet() {
                return Ok(Some(packet));
            }
            self.check_running()?;
            if patient && self.team_link.is_some() && waiting.is_brief() {
                self.wait(&mut waiting, |_| None);
            } else if !self.look() {
                return Ok(None);
            }
        }
    }

    /// Keeps a packet's body for [`take`](Self::take).
    pub(crate) fn hold(&mut self, body: Vec<u8>) {
        self.held = vec![body];
    }

    /// Waits until there is a packet from anyone. The guest will send nothing until one has come from
    /// one of `senders`, and `doing` says what it waits for.
    pub(crate) fn await_packet(&mut self, senders: &[u32], doing: &str) -> Result<(), Fault> {
        senders.iter().try_for_each(|sender| self.check_rank(*sender, "waits for"))?;
        let others = |this: &Self| -> Vec<u32> {
            senders.iter().copied().filter(|sender| this.may_send(*sender)).collect()
        };
        let mut waiting = Waiting::default();
        let mut ended = None;
        while !self.mailbox.has_packet() {
            self.check_running()?;
            let is_news = ended.replace(self.mailbox.ended) != Some(self.mailbox.ended);
            if is_news && others(self).is_empty() {
                // Not sooner: a rank that exits after a collective may leave others still in it.
                self.check_alive()?;
                let mut finished = senders.iter().filter(|sender| **sender != self.rank);
                let why = match (finished.next(), finished.next()) {
                    (None, _) => "only it could end that wait".into(),
                    (Some(only), None) => format!("rank {only} has finished"),
                    _ => "every rank that could end that wait has finished".into(),
                };
                return Err(Fault::Comm(format!("rank {} {doing}, but {why}", self.rank)));
            }
            self.wait(&mut waiting, |this| Some((doing.into(), others(this))));
        }
        Ok(())
    }

    /// Waits until what was sent to a rank no longer needs this one to move it. That rank takes
    /// frames in whenever it waits, so this cannot deadlock.
    pub(crate) fn flush(&mut self, to: u32) -> Result<(), Fault> {
        self.check_rank(to, "sends to")?;
        let mut waiting = Waiting::default();
        while self.transport().is_some_and(|transport| transport.is_sending_to(to)) {
            self.check_running()?;
            self.wait(&mut waiting, |_| None);
        }
        Ok(())
    }
}
