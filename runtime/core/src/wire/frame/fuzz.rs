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
    let mut outgoing = FrameWriter::default();
    sent.iter().for_each(|(message, payload)| outgoing.push(message, payload));
    let pieces = [u.int_in_range(1..=9)?, u.int_in_range(1..=9)?, u.int_in_range(500..=3 * LARGE)?];
    assert_eq!(receive::<String>(&drain(&mut outgoing), &pieces).unwrap(), sent);

    let id = u.arbitrary()?;
    let module = Digest([7; 32]);
    let payload = Bytes::from_static(b"abc");
    if u.arbitrary()? {
        let run = Run {
            pool_rank: 3,
            id,
            module,
            task: 0,
            splices: vec![(1, 2)],
            sandbox: Default::default(),
            devices: vec![Default::default()],
            team: None,
        };
        outgoing.push(&ToRank::Run(run), &payload);
    } else {
        let fault = Some(Box::new(Fault::trap(text(u)?)));
        outgoing.push(&ToDriver::Finished(Finished { id, fault, ..Finished::default() }), &payload);
    }
    let stream = damage(&drain(&mut outgoing), u)?;
    let _ = receive::<ToRank>(&stream, &[stream.len().max(1)]);
    let _ = receive::<Greeting>(&stream, &[stream.len().max(1)]);
    let _ = receive::<ToDriver>(&stream, &[stream.len().max(1)]);
    Ok(())
}

fn drain(outgoing: &mut FrameWriter) -> Vec<u8> {
    std::iter::from_fn(|| outgoing.pop()).collect::<Vec<_>>().concat()
}

fn receive<M: DeserializeOwned>(
    mut stream: &[u8],
    pieces: &[usize],
) -> io::Result<Vec<(M, Bytes)>> {
    let mut incoming = FrameReader::default();
    let mut received = Vec::new();
    for piece in pieces.iter().cycle() {
        let Some(bytes @ [_, ..]) = stream.split_off(..stream.len().min(*piece)) else { break };
        incoming.space()?.extend_from_slice(bytes);
        while let Some(frame) = incoming.next()? {
            received.push(frame);
        }
    }
    Ok(received)
}

#[test]
fn frames_on_seeded_inputs() {
    crate::testing::check_seeded(frames, 2000);
}
