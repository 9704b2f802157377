//! The imports of `wasmpi_v1`, as `docs/guest-abi.md` specifies them.

use serde::Serialize;
use wasmpi_abi::IMPORT_MODULE;
use wasmtime::{Caller, Extern, Linker, Result};

use crate::os::{huge_pages, large_copy};
use crate::sandbox::guest::{Guest, Placement};
use crate::task::{Fault, limits};
use crate::text::units::{self, KIB, MIB};

pub(in crate::sandbox) type Host<'a> = Caller<'a, Guest>;

/// A guest's memory, in which every range is checked.
pub(in crate::sandbox) struct Memory<'a>(pub(in crate::sandbox) &'a mut [u8]);

impl Memory<'_> {
    pub(in crate::sandbox) fn range(&mut self, start: u32, len: u32) -> Result<&mut [u8], Fault> {
        self.0.get_mut(start as usize..start as usize + len as usize).ok_or_else(|| {
            Fault::trap(format_args!(
                "a host call was given {len} bytes at {start:#x}, outside the guest's memory"
            ))
        })
    }

    pub(in crate::sandbox) fn text(&mut self, start: u32, len: u32) -> Result<String, Fault> {
        let bytes = self.range(start, len)?;
        Ok(match bytes.get(..limits::MESSAGE_BYTES) {
            Some(kept) => format!("{}…", String::from_utf8_lossy(kept)),
            None => String::from_utf8_lossy(bytes).into_owned(),
        })
    }
}

pub(in crate::sandbox) fn split<'a>(
    host: &'a mut Host,
) -> Result<(Memory<'a>, &'a mut Guest), Fault> {
    let export = host.data().memory;
    let memory = host.get_module_export(&export).and_then(Extern::into_memory);
    let memory = memory.ok_or_else(|| Fault::trap("the export `memory` is not a memory"))?;
    let (bytes, guest) = memory.data_and_store_mut(host);
    Ok((Memory(bytes), guest))
}

pub(in crate::sandbox) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    linker
        .func_wrap(IMPORT_MODULE, "read_arguments", read_arguments)?
        .func_wrap(IMPORT_MODULE, "append_result", |mut host: Host, from, len| {
            append_result(&mut host, from, len)
        })?
        .func_wrap(IMPORT_MODULE, "set_result", set_result)?
        .func_wrap(IMPORT_MODULE, "fail", ends_with(Fault::Task))?
        .func_wrap(IMPORT_MODULE, "reject", ends_with(|why| Fault::BadInput(why.into())))?
        .func_wrap(IMPORT_MODULE, "panic", panic)?
        .func_wrap(IMPORT_MODULE, "rank", number(|place| place.rank))?
        .func_wrap(IMPORT_MODULE, "size", number(|place| place.size))?
        .func_wrap(IMPORT_MODULE, "local_rank", number(|place| place.local_rank))?
        .func_wrap(IMPORT_MODULE, "pool_rank", number(|place| place.pool_rank))?
        .func_wrap(IMPORT_MODULE, "processor_name", getter(processor_name))?
        .func_wrap(IMPORT_MODULE, "gpu_ids", getter(gpu_ids))?
        .func_wrap(IMPORT_MODULE, "gpus", getter(gpus))?;
    Ok(())
}

fn read_arguments(mut host: Host, to: u32, len: u32) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    let arguments = &guest.call.arguments;
    if guest.result.is_some() || !guest.result_so_far.is_empty() {
        return Err(Fault::trap("`read_arguments` comes after a part of the result").into());
    }
    if len as usize != arguments.size() {
        let message = format!("`read_arguments` asked for {len} bytes of {}", arguments.size());
        return Err(Fault::trap(message).into());
    }
    let mut room = memory.range(to, len)?;
    for part in arguments.parts() {
        let (filled, rest) = room.split_at_mut(part.len());
        large_copy::fill(filled, part);
        room = rest;
    }
    Ok(())
}

fn append_result(host: &mut Host, from: u32, len: u32) -> Result<()> {
    let (mut memory, guest) = split(host)?;
    let bytes = memory.range(from, len)?;
    let result = &mut guest.result_so_far;
    if guest.result.is_some() {
        return Err(Fault::trap("the result was given to `set_result` already").into());
    }
    // The arguments' buffer will do. A fresh one has to be zeroed, which takes as long as the copy.
    if result.capacity() < bytes.len()
        && (MIB..=guest.call.arguments.own.len()).contains(&bytes.len())
        && let Ok(mut spare) = std::mem::take(&mut guest.call.arguments).own.try_into_mut()
    {
        spare.clear();
        let earlier = std::mem::replace(result, spare.into());
        result.extend(earlier);
    }
    let total = result.len() + bytes.len();
    // One buffer could be appended for ever. Twice the cap is for integers, which grow as varints.
    if total > 2 * guest.memory_cap {
        return Err(Fault::OutOfMemory { limit: guest.memory_cap as u64 }.into());
    }
    // With room for a few more values after a large one, and otherwise doubling.
    let more = bytes.len().max(result.len()) + bytes.len() / KIB;
    if total > limits::VALUE_BYTES
        || (total > result.capacity() && huge_pages::reserve(result, more).is_err())
    {
        return Err(Fault::trap(format_args!(
            "a result may be at most 2 GiB, or what the node can hold, and this has {}",
            units::size(total)
        ))
        .into());
    }
    large_copy::extend(result, bytes);
    Ok(())
}

fn set_result(mut host: Host, from: u32, len: u32) -> Result<()> {
    append_result(&mut host, from, len)?;
    let guest = host.data_mut();
    guest.result = Some(std::mem::take(&mut guest.result_so_far));
    Ok(())
}

fn ends_with(fault: fn(String) -> Fault) -> impl Fn(Host, u32, u32) -> Result<()> {
    move |mut host, message, len| Err(fault(split(&mut host)?.0.text(message, len)?).into())
}

fn panic(mut host: Host, message: u32, len: u32, at: u32, at_len: u32) -> Result<()> {
    let (mut memory, _) = split(&mut host)?;
    let message = memory.text(message, len)?;
    let location = memory.text(at, at_len)?;
    Err(Fault::Panic { message, location, backtrace: Vec::new() }.into())
}

/// Where the guest runs. It traps while a signature is traced: a field's default must not depend on
/// the rank or host.
fn place(guest: &Guest) -> Result<&Placement, Fault> {
    let place = Some(&guest.call.place).filter(|place| place.size > 0);
    place.ok_or_else(|| Fault::trap("it asked where it runs before any task or rank exists"))
}

fn number(get: fn(&Placement) -> u32) -> impl Fn(Host) -> Result<u32> {
    move |host| Ok(get(place(host.data())?))
}

/// Makes an import that returns a value's length, and writes the value only if it fits.
fn getter(get: fn(&Placement) -> Result<Vec<u8>>) -> impl Fn(Host, u32, u32) -> Result<u32> {
    move |mut host, to, capacity| {
        let (mut memory, guest) = split(&mut host)?;
        let value = get(place(guest)?)?;
        if let Some(buffer) = memory.range(to, capacity)?.get_mut(..value.len()) {
            buffer.copy_from_slice(&value);
        }
        Ok(value.len() as u32)
    }
}

fn processor_name(place: &Placement) -> Result<Vec<u8>> {
    Ok(place.processor_name.as_bytes().to_vec())
}

fn gpu_ids(place: &Placement) -> Result<Vec<u8>> {
    list(place.devices.iter().map(|device| &device.id))
}

fn gpus(place: &Placement) -> Result<Vec<u8>> {
    list(place.devices.iter().filter_map(|device| device.details.as_ref()))
}

fn list(items: impl Iterator<Item: Serialize>) -> Result<Vec<u8>> {
    Ok(postcard::to_stdvec(&items.collect::<Vec<_>>())?)
}
