//! The property of a checkpoint's file.

use arbitrary::{Result, Unstructured};

use super::file;
use crate::cache::Label;
use crate::task::Digest;
use crate::task::checkpoint::{Checkpoint, Part};
use crate::testing::{damage, some};

/// A file gives what was saved or nothing, however it is damaged, and nothing to another call.
pub(crate) fn checkpoints(u: &mut Unstructured) -> Result<()> {
    let part = |u: &mut Unstructured| {
        Ok(Part { state: some(u, 40, |u| u.arbitrary())?.into(), random_words: u.arbitrary()? })
    };
    let saved = Checkpoint { type_name: some(u, 9, |u| u.arbitrary())?, parts: some(u, 4, part)? };
    let key = Digest([1; 32]);
    let mut bytes = Vec::new();
    file::write(&mut bytes, key, Label::now(key, "task"), &saved).unwrap();
    assert_eq!(file::parse(bytes.clone().into(), key).as_ref(), Ok(&saved));
    assert!(file::parse(bytes.clone().into(), Digest([2; 32])).is_err());
    let damaged = damage(&bytes, u)?;
    assert_eq!(file::parse(damaged.clone().into(), key).is_ok(), damaged == bytes);
    Ok(())
}

#[test]
fn checkpoints_on_seeded_inputs() {
    crate::testing::check_seeded(checkpoints, 2000);
}
