//! The properties of frames.

use std::io;

use arbitrary::{Result, Unstructured};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{FrameReader, FrameWriter, LARGE};
use crate::task::{Digest, Fault};
use crate::testing::{damage, some, text};
use crate::wire::protocol::{Finished, Greeting, Run, ToDriver, ToRank};

/// Frames survive any split of the stream, and no stream makes a reader panic.
pub(crate) fn frames(u: &mut Unstructured) -> Result<()> {
    let sent = some(u, 4, |u| {
        let len = *u.choose(&[0, 1, 5, 300, LARGE - 1, LARGE, 2 * LARGE + 1])?;
        Ok((text(u)?, Bytes::from(vec![u.arbitrary()?; len])))
    })?;
    let mut outbox = FrameWriter::default();
    sent.iter().for_each(|(message, payload)| outbox.push(message, payload));
    let pieces = [u.int_in_range(1..=9)?, u.int_in_range(1..=9)?, u.int_in_range(500..=3 * LARGE)?];
    assert_eq!(receive::<String>(&drain(&mut outbox), &pieces).unwrap(), sent);

    let id = u.arbitrary()?;
    let module = Digest([7; 32]);
    let payload = Bytes::from_static(b"abc");
    if u.arbitrary()? {
        let run = Run {
            id,
            module,
            task: 0,
            sandbox: Default::default(),
            devices: vec![Default::default()],
            team: None,
        };
        outbox.push(&ToRank::Run(run), &payload);
    } else {
        let fault = Some(Box::new(Fault::trap(text(u)?)));
        outbox.push(&ToDriver::Finished(Finished { id, fault, ..Finished::default() }), &payload);
    }
    let stream = damage(&drain(&mut outbox), u)?;
    let _ = receive::<ToRank>(&stream, &[stream.len().max(1)]);
    let _ = receive::<Greeting>(&stream, &[stream.len().max(1)]);
    let _ = receive::<ToDriver>(&stream, &[stream.len().max(1)]);
    Ok(())
}

fn drain(outbox: &mut FrameWriter) -> Vec<u8> {
    std::iter::from_fn(|| outbox.pop()).collect::<Vec<_>>().concat()
}

fn receive<M: DeserializeOwned>(
    mut stream: &[u8],
    pieces: &[usize],
) -> io::Result<Vec<(M, Bytes)>> {
    let mut inbox = FrameReader::default();
    let mut received = Vec::new();
    for piece in pieces.iter().cycle() {
        let Some(bytes @ [_, ..]) = stream.split_off(..stream.len().min(*piece)) else { break };
        inbox.space()?.extend_from_slice(bytes);
        while let Some(frame) = inbox.next()? {
            received.push(frame);
        }
    }
    Ok(received)
}

#[test]
fn frames_on_seeded_inputs() {
    crate::testing::check_seeded(frames, 2000);
}
