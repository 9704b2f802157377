//! The frames between a task's ranks, and what has arrived but not been asked for.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::HEAD_BYTES;
use crate::task::limits;

/// What a message is taken to cost beyond its bytes, so that empty ones are not free.
pub(super) const OVERHEAD: usize = 256;

#[derive(Serialize, Deserialize)]
pub(super) enum Header<'a> {
    /// The first piece of a message of `len` bytes.
    Message {
        tag: u32,
        label: &'a [u8],
        len: u32,
    },
    NextPiece,
    /// A packet's body, and then its head.
    Packet,
    /// One round of an agreement.
    Round,
    /// The sender's last frame.
    Ended(Ended),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Ended {
    /// How many firm agreements it joined of which the receiver is a member.
    pub(super) agreements: u64,
    pub(super) failed: bool,
}

impl Header<'_> {
    /// Makes a frame of a copy of the parts of its body. The header goes last, so that taking it off moves
    /// nothing.
    pub(super) fn frame(&self, parts: &[&[u8]]) -> Vec<u8> {
        let mut frame = Vec::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 64);
        parts.iter().for_each(|part| frame.extend_from_slice(part));
        self.seal(frame)
    }

    /// Makes a frame of a body.
    pub(super) fn seal(&self, body: Vec<u8>) -> Vec<u8> {
        let len = body.len() as u32;
        let mut frame = postcard::to_extend(self, body).expect("a header serialises");
        frame.extend_from_slice(&len.to_le_bytes());
        frame
    }
}

pub(super) struct Message {
    pub(super) from: u32,
    pub(super) tag: u32,
    pub(super) label: Vec<u8>,
    pub(super) len: u32,
    pub(super) pieces: Vec<Vec<u8>>,
    arrival: u64,
}

impl Message {
    fn cost(&self) -> usize {
        self.len as usize + self.label.len() + OVERHEAD
    }
}

pub(crate) struct Packet {
    pub(crate) from: u32,
    pub(crate) head: [u8; HEAD_BYTES],
    pub(crate) body: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Peer {
    pub(super) sent: u64,
    pub(super) received: u64,
    pub(super) rounds: VecDeque<Vec<u8>>,
    pub(super) ended: Option<Ended>,
    /// How many firm agreements this rank has joined in groups that the peer is in.
    pub(super) group_agreements: u64,
    /// Whole messages by their tag and arrival, and their tags by arrival alone. With both, the
    /// first match is found without passing over the others.
    messages: BTreeMap<(u32, u64), Message>,
    tags: BTreeMap<u64, u32>,
    unfinished: Option<Message>,
}

impl Peer {
    /// The arrival and the tag of the first message that matches.
    fn first(&self, tag: Option<u32>) -> Option<(u64, u32)> {
        match tag {
            None => self.tags.first_key_value().map(|(arrival, tag)| (*arrival, *tag)),
            Some(tag) => {
                let (_, message) = self.messages.range((tag, 0)..=(tag, u64::MAX)).next()?;
                Some((message.arrival, tag))
            }
        }
    }
}

pub(super) struct Mailbox {
    pub(super) peers: Vec<Peer>,
    packets: VecDeque<Packet>,
    /// The memory that messages hold.
    pub(super) bytes: usize,
    /// True if messages are being dropped: for lack of room, or because the task has ended.
    pub(super) overflowed: bool,
    pub(super) any_failed: bool,
    pub(super) ended: usize,
    /// How many frames have arrived, of any kind and from anyone.
    pub(super) arrivals: u64,
}

impl Mailbox {
    pub(super) fn new(size: usize) -> Self {
        let peers = std::iter::repeat_with(Peer::default).take(size).collect();
        Self {
            peers,
            bytes: 0,
            overflowed: false,
            packets: VecDeque::new(),
            any_failed: false,
            ended: 0,
            arrivals: 0,
        }
    }

    /// Files a frame that has arrived. `room` is the most that messages may hold.
    pub(super) fn accept(&mut self, from: u32, mut frame: Vec<u8>, room: usize) {
        let (rest, body) = frame.split_last_chunk().expect("a frame ends with its body's length");
        let body = u32::from_le_bytes(*body) as usize;
        let peer = &mut self.peers[from as usize];
        peer.received += 1;
        self.arrivals += 1;
        match postcard::from_bytes(&rest[body..]).expect("only our own ranks write frames") {
            Header::Round => {
                frame.truncate(body);
                return peer.rounds.push_back(frame);
            }
            Header::Ended(ended) => {
                peer.ended = Some(ended);
                self.ended += 1;
                self.any_failed |= ended.failed;
                return;
            }
            Header::Packet => {
                let head = *frame[..body].last_chunk().expect("a packet has a head");
                frame.truncate(body - HEAD_BYTES);
                self.overflowed |= self.bytes + frame.len() + OVERHEAD > room;
                if !self.overflowed {
                    self.bytes += frame.len() + OVERHEAD;
                    self.packets.push_back(Packet { from, head, body: frame });
                }
                return;
            }
            Header::Message { tag, label, len } => {
                let label = label.to_vec();
                let message =
                    Message { from, tag, label, len, pieces: Vec::new(), arrival: self.arrivals };
                self.overflowed |= self.bytes + message.cost() > room;
                peer.unfinished = (!self.overflowed).then_some(message);
                self.bytes += peer.unfinished.as_ref().map_or(0, Message::cost);
            }
            Header::NextPiece => {}
        }
        let Some(mut message) = peer.unfinished.take() else { return };
        frame.truncate(body);
        message.pieces.push(frame);
        if message.pieces.iter().map(Vec::len).sum::<usize>() == message.len as usize {
            peer.tags.insert(message.arrival, message.tag);
            peer.messages.insert((message.tag, message.arrival), message);
        } else {
            peer.unfinished = Some(message);
        }
    }

    pub(super) fn has_packet(&self) -> bool {
        !self.packets.is_empty()
    }

    pub(super) fn take_packet(&mut self) -> Option<Packet> {
        self.packets.pop_front().inspect(|packet| self.bytes -= packet.body.len() + OVERHEAD)
    }

    /// Removes the matching message that arrived first.
    pub(super) fn take(&mut self, from: Option<u32>, tag: Option<u32>) -> Option<Message> {
        let senders = from.map_or(0..self.peers.len(), |from| from as usize..from as usize + 1);
        let candidates =
            senders.filter_map(|sender| Some((self.peers[sender].first(tag)?, sender)));
        let ((arrival, tag), sender) = candidates.min()?;
        let peer = &mut self.peers[sender];
        peer.tags.remove(&arrival);
        let message = peer.messages.remove(&(tag, arrival))?;
        self.bytes -= message.cost();
        Some(message)
    }
}

/// A guest's name for a type, fit for a message.
pub(super) fn type_name(bytes: &[u8]) -> String {
    format!("{:.*}", limits::NAME_BYTES, String::from_utf8_lossy(bytes))
}
