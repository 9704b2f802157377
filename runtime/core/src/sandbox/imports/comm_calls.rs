//! The `comm_*` imports: they check a guest's arguments and hand its memory to the session.

use serde::de::DeserializeOwned;
use wasmpi_abi::{ANY, IMPORT_MODULE, Number, Pattern};
use wasmtime::{Linker, Result};

use super::host_calls::{Host, Memory, split};
use crate::comm::{HEAD_BYTES, Reduction, Session};
use crate::sandbox::guest::Guest;
use crate::task::{Fault, limits};

pub(in crate::sandbox) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    linker
        .func_wrap(IMPORT_MODULE, "comm_barrier", |mut host: Host| {
            call(&mut host, |_, session| session.barrier())
        })?
        .func_wrap(IMPORT_MODULE, "comm_fail", fail)?
        .func_wrap(IMPORT_MODULE, "comm_send", send)?
        .func_wrap(IMPORT_MODULE, "comm_receive", receive)?
        .func_wrap(IMPORT_MODULE, "comm_take", take)?
        .func_wrap(IMPORT_MODULE, "comm_broadcast", broadcast)?
        .func_wrap(IMPORT_MODULE, "comm_reduce", reduce)?
        .func_wrap(IMPORT_MODULE, "comm_exchange", exchange)?
        .func_wrap(IMPORT_MODULE, "comm_among", among)?
        .func_wrap(IMPORT_MODULE, "comm_try_receive", try_receive)?
        .func_wrap(IMPORT_MODULE, "comm_post", post)?
        .func_wrap(IMPORT_MODULE, "comm_next", next)?
        .func_wrap(IMPORT_MODULE, "comm_await", await_packet)?
        .func_wrap(IMPORT_MODULE, "comm_flush", |mut host: Host, to| {
            call(&mut host, |_, session| session.flush(to))
        })?;
    Ok(())
}

pub(super) fn call<T>(
    host: &mut Host,
    body: impl FnOnce(&mut Memory, &mut Session) -> Result<T, Fault>,
) -> Result<T> {
    let (mut memory, guest) = split(host)?;
    let session = guest
        .call
        .session
        .get_or_insert_with(|| Box::new(Session::new(0, 1, None, guest.stop.clone())));
    session.set_budget(guest.memory_cap, memory.0.len());
    let value = body(&mut memory, session)?;
    session.check_room()?;
    Ok(value)
}

pub(super) fn unless_any(number: u32) -> Option<u32> {
    (number != ANY).then_some(number)
}

pub(super) fn label(memory: &mut Memory, start: u32, len: u32) -> Result<Vec<u8>, Fault> {
    match memory.range(start, len)? {
        label if label.len() <= limits::LABEL_BYTES => Ok(label.to_vec()),
        _ => Err(Fault::trap(format_args!(
            "a type's name may have at most {} bytes",
            limits::LABEL_BYTES
        ))),
    }
}

/// A variant of one of the ABI's enums, by its number.
fn code<T: DeserializeOwned>(number: u32, what: &str) -> Result<T, Fault> {
    let variant = u8::try_from(number).ok().and_then(|byte| postcard::from_bytes(&[byte]).ok());
    variant.ok_or_else(|| Fault::trap(format_args!("{number} is not {what}")))
}

fn fail(mut host: Host, message: u32, len: u32) -> Result<()> {
    call(&mut host, |memory, session| Err(session.misuse(memory.text(message, len)?)))
}

fn send(
    mut host: Host,
    to: u32,
    tag: u32,
    name: u32,
    name_len: u32,
    from: u32,
    len: u32,
) -> Result<()> {
    call(&mut host, |memory, session| {
        let label = label(memory, name, name_len)?;
        session.send(to, unless_any(tag), &label, memory.range(from, len)?)
    })
}

fn receive(
    mut host: Host,
    from: u32,
    tag: u32,
    name: u32,
    name_len: u32,
    capacity: u32,
    status: u32,
) -> Result<()> {
    call(&mut host, |memory, session| {
        let label = label(memory, name, name_len)?;
        let status = memory.range(status, 12)?;
        let received = session.receive(unless_any(from), unless_any(tag), &label, capacity)?;
        status.copy_from_slice(bytemuck::bytes_of(&received));
        Ok(())
    })
}

fn try_receive(
    mut host: Host,
    from: u32,
    tag: u32,
    name: u32,
    name_len: u32,
    capacity: u32,
    status: u32,
) -> Result<u32> {
    call(&mut host, |memory, session| {
        let label = label(memory, name, name_len)?;
        let status = memory.range(status, 12)?;
        let found = session.try_receive(unless_any(from), unless_any(tag), &label, capacity)?;
        Ok(found
            .inspect(|found| status.copy_from_slice(bytemuck::bytes_of(found)))
            .is_some()
            .into())
    })
}

fn post(mut host: Host, to: u32, head: u32, body: u32, len: u32) -> Result<()> {
    call(&mut host, |memory, session| {
        let head = bytemuck::pod_read_unaligned(memory.range(head, HEAD_BYTES as u32)?);
        session.post_packet(to, &head, memory.range(body, len)?)
    })
}

fn next(mut host: Host, patient: u32, to: u32, capacity: u32) -> Result<u32> {
    const BEFORE_BODY: usize = 8 + HEAD_BYTES;
    call(&mut host, |memory, session| {
        let room = memory.range(to, capacity.saturating_add(BEFORE_BODY as u32))?;
        let Some(packet) = session.next_packet(patient != 0)? else { return Ok(0) };
        room[..8].copy_from_slice(bytemuck::bytes_of(&[packet.from, packet.body.len() as u32]));
        room[8..BEFORE_BODY].copy_from_slice(&packet.head);
        match room[BEFORE_BODY..].get_mut(..packet.body.len()) {
            Some(body) => body.copy_from_slice(&packet.body),
            None => session.hold(packet.body),
        }
        Ok(1)
    })
}

fn await_packet(mut host: Host, senders: u32, count: u32, doing: u32, len: u32) -> Result<()> {
    let size = host.data().call.place.size;
    call(&mut host, |memory, session| {
        session.await_packet(&ranks(memory, senders, count, size)?, &memory.text(doing, len)?)
    })
}

fn among(mut host: Host, members: u32, count: u32, context: u64) -> Result<()> {
    let size = host.data().call.place.size;
    call(&mut host, |memory, session| {
        session.choose_group(ranks(memory, members, count, size)?, context)
    })
}

/// A list of ranks of a task that has `size`.
fn ranks(memory: &mut Memory, start: u32, count: u32, size: u32) -> Result<Vec<u32>, Fault> {
    if count > size {
        return Err(Fault::trap(format_args!("a list has {count} of a task's {size} ranks")));
    }
    Ok(bytemuck::pod_collect_to_vec(memory.range(start, 4 * count)?))
}

fn take(mut host: Host, to: u32, len: u32) -> Result<()> {
    call(&mut host, |memory, session| session.take(memory.range(to, len)?))
}

fn broadcast(
    mut host: Host,
    root: u32,
    name: u32,
    name_len: u32,
    data: u32,
    len: u32,
) -> Result<()> {
    call(&mut host, |memory, session| {
        let label = label(memory, name, name_len)?;
        session.broadcast(root, &label, memory.range(data, len)?)
    })
}

fn reduce(mut host: Host, root: u32, op: u32, kind: u32, data: u32, len: u32) -> Result<()> {
    call(&mut host, |memory, session| {
        let numbers = memory.range(data, len)?;
        let number = code::<Number>(kind, "a kind of number")?;
        if number.width() > 8 || !((data | len) as usize).is_multiple_of(number.width()) {
            return Err(Fault::trap("a reduction takes whole, aligned numbers of up to 64 bits"));
        }
        session.reduce(
            unless_any(root),
            Reduction { op: code(op, "a reduction")?, number },
            numbers,
        )
    })
}

fn exchange(
    mut host: Host,
    pattern: u32,
    root: u32,
    name: u32,
    name_len: u32,
    parts: u32,
    lens_at: u32,
) -> Result<u32> {
    call(&mut host, |memory, session| {
        let lens_bytes = 4 * session.place_in_next_group().1;
        let label = label(memory, name, name_len)?;
        let mut lens: Vec<u32> = bytemuck::pod_collect_to_vec(memory.range(lens_at, lens_bytes)?);
        let pattern: Pattern = code(pattern, "a pattern of exchange")?;
        lens.truncate(session.parts_given(pattern, root));
        let total = lens.iter().try_fold(0u32, |total, len| total.checked_add(*len));
        let total = total.ok_or_else(|| {
            Fault::trap("the parts of an exchange have more bytes than any memory")
        })?;
        let taken = session.exchange(pattern, root, &label, memory.range(parts, total)?, &lens)?;
        memory.range(lens_at, lens_bytes)?.copy_from_slice(bytemuck::cast_slice(&taken));
        Ok(taken.iter().sum())
    })
}
