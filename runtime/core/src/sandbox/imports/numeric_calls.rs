//! The imports `matrix_product` and `fft`.

use wasmpi_abi::IMPORT_MODULE;
use wasmtime::{Linker, Result};

use super::host_calls::{Host, split};
use crate::numerics::fft::Transform;
use crate::numerics::product::Product;
use crate::sandbox::guest::Guest;

pub(in crate::sandbox) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    linker.func_wrap(IMPORT_MODULE, "matrix_product", matrix_product)?.func_wrap(
        IMPORT_MODULE,
        "fft",
        fft,
    )?;
    Ok(())
}

fn matrix_product(mut host: Host, request: u32) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    let product = Product::from_abi(memory.range(request, Product::BYTES)?);
    Ok(product.compute(memory.0, &|| guest.stop.check())?)
}

fn fft(mut host: Host, kind: u32, signal: u32, points: u32, is_inverse: u32) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    let transform = Transform::new(kind, points, is_inverse != 0)?;
    let signal = memory.range(signal, transform.bytes())?;
    Ok(transform.compute(signal, &mut guest.fft_scratch, &|| guest.stop.check())?)
}
