//! The properties of what a detached sweep reads from the far side, from its folder and from its user.

use arbitrary::{Result, Unstructured};

use super::serve::Request;
use super::state::State;
use super::target::Target;
use super::{answer, definition};
use crate::testing::{damage, some, text};

/// An answer arrives whole among a shell's chatter or is known to be cut short, a host's name is never
/// an option or code, and no damage makes a reader panic.
pub(crate) fn detached(u: &mut Unstructured) -> Result<()> {
    let output: Vec<u8> = some(u, 60, |u| u.arbitrary())?;
    let mut sent = text(u)?.into_bytes();
    answer::send(&output[..], &mut sent).unwrap();
    let receive = |mut bytes: &[u8]| {
        let mut out = Vec::new();
        answer::find_start(&mut bytes).filter(|_| answer::receive(bytes, &mut out).unwrap())?;
        Some(out)
    };
    assert_eq!(receive(&[&sent, text(u)?.as_bytes()].concat()), Some(output));
    assert_eq!(receive(&sent[..u.choose_index(sent.len())?]), None);
    receive(&damage(&sent, u)?);

    let state = serde_json::to_string(&State::default()).unwrap();
    let words = "map m.wasm t in.csv --grid x=0..1:0.5 --timeout 1m --memory 1GiB --dir a::/b:rw \
                 --env A=b --job-time 2h --detach me@host:sweep";
    let damaged =
        damage(u.choose(&["me@[::1]:~/sweep", "host:a/b", &state, words])?.as_bytes(), u)?;
    let damaged = String::from_utf8_lossy(&damaged);
    if let Ok(Target { host: Some(host), .. }) = Target::parse(&damaged) {
        assert!(!host.starts_with('-') && !host.contains([' ', ';', '$', '`', '\'', '"', '/']));
    }
    let _ = (serde_json::from_str::<State>(&damaged), serde_json::from_str::<Request>(&damaged));
    let _ = definition::parse(&damaged.split(' ').map(Into::into).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn detached_on_seeded_inputs() {
    crate::testing::check_seeded(detached, 1000);
}
