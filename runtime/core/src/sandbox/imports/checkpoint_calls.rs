//! The `checkpoint_*` imports. Outside a pool nothing is ever due, and nothing is kept.

use std::time::Instant;

use bytes::Bytes;
use wasmpi_abi::{ANY, IMPORT_MODULE};
use wasmtime::{Linker, Result};

use super::comm_calls::{self, label, unless_any};
use super::host_calls::{Host, split};
use crate::sandbox::guest::Guest;
use crate::task::checkpoint::{Part, Reply, Request};
use crate::task::{Fault, limits};
use crate::text::units;

/// How far a guest that uses checkpoints has come with them.
pub(in crate::sandbox) struct CheckpointUse {
    /// When it last saved, or else when it first asked about checkpoints.
    since: Instant,
    has_saved: bool,
    /// What `checkpoint_find` has left for `checkpoint_take`.
    found: Option<Part>,
}

pub(in crate::sandbox) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    linker
        .func_wrap(IMPORT_MODULE, "checkpoint_due", due)?
        .func_wrap(IMPORT_MODULE, "checkpoint_put", put)?
        .func_wrap(IMPORT_MODULE, "checkpoint_find", find)?
        .func_wrap(IMPORT_MODULE, "checkpoint_take", take)?;
    Ok(())
}

impl Guest {
    fn checkpoint_use(&mut self) -> &mut CheckpointUse {
        let first = || CheckpointUse { since: Instant::now(), has_saved: false, found: None };
        self.checkpoint_use.get_or_insert_with(|| Box::new(first()))
    }
}

fn due(mut host: Host) -> Result<u32> {
    let guest = host.data_mut();
    let waited = guest.checkpoint_use().since.elapsed();
    let access = guest.call.checkpoints.as_ref();
    let is_due =
        access.is_some_and(|access| waited >= access.interval || access.line.is_urgent(access.id));
    if guest.call.place.size <= 1 {
        return Ok(is_due.into());
    }
    comm_calls::call(&mut host, |_, session| session.agree_on_due(is_due)).map(u32::from)
}

fn put(mut host: Host, name: u32, name_len: u32, from: u32, len: u32) -> Result<()> {
    let (type_name, total) = comm_calls::call(&mut host, |memory, session| {
        let type_name = label(memory, name, name_len)?;
        memory.range(from, len)?;
        session.agree_to_save(&type_name, len).map(|total| (type_name, total))
    })?;
    if total > limits::CHECKPOINT_BYTES {
        return Err(Fault::Task(format!(
            "a checkpoint may take {} over all ranks, and this takes {}: leave out what can be computed again",
            units::size(limits::CHECKPOINT_BYTES),
            units::size(total)
        ))
        .into());
    }
    let (mut memory, guest) = split(&mut host)?;
    if let Some(access) = &guest.call.checkpoints {
        let random_words = guest.random.as_ref().map_or(0, |random| random.get_word_pos() as u64);
        let state = Bytes::copy_from_slice(memory.range(from, len)?);
        access.line.ask(access.id, Request::Save { type_name, random_words }, state)?;
    }
    *guest.checkpoint_use() = CheckpointUse { since: Instant::now(), has_saved: true, found: None };
    Ok(())
}

fn find(mut host: Host, name: u32, name_len: u32, len: u32) -> Result<u32> {
    let (mut memory, guest) = split(&mut host)?;
    let request =
        Request::Load { type_name: label(&mut memory, name, name_len)?, len: unless_any(len) };
    // Whether this run has saved depends on the time, and a result must not.
    let has_saved = guest.checkpoint_use().has_saved;
    let Some(access) = guest.call.checkpoints.as_ref().filter(|_| !has_saved) else {
        return Ok(ANY);
    };
    let found = match access.line.ask(access.id, request, Bytes::new())? {
        (Reply::Found { random_words }, state) => Some(Part { state, random_words }),
        _ => None,
    };
    let len = found.as_ref().map_or(ANY, |part| part.state.len() as u32);
    guest.checkpoint_use().found = found;
    Ok(len)
}

fn take(mut host: Host, to: u32, len: u32) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    let Some(Part { state, random_words }) = guest.checkpoint_use().found.take() else {
        return Err(Fault::trap("`checkpoint_take` follows no checkpoint that was found").into());
    };
    if state.len() != len as usize {
        let why = format!("it loads {len} bytes of a checkpoint, and has saved {}", state.len());
        return Err(Fault::Task(why).into());
    }
    memory.range(to, len)?.copy_from_slice(&state);
    if guest.call.seed.is_some() {
        guest.random()?.set_word_pos(random_words.into());
    }
    Ok(())
}
