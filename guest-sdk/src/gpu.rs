//! CUDA on the GPUs that a task was given.
//!
//! These functions return plain values: any failure ends the task with a `gpu` error. All that a
//! task holds on a GPU is freed when it ends. Outside a sandbox there is no GPU, and they panic.
//!
//! ```no_run
//! use wasmpi_guest::gpu::{Device, Shape};
//! # let ptx = "";
//!
//! let device = Device::new(0);
//! let numbers = device.upload(&[1.0f32, 2.0, 3.0]);
//! device.load(ptx).launch("scale", Shape::covering(3, 256), &[3u32.into(), 2.0f32.into(), (&numbers).into()]);
//! assert_eq!(numbers.to_vec(), [2.0, 4.0, 6.0]);
//! ```

use std::marker::PhantomData;

use wasmpi_abi::{Element, Number};

use crate::sys::native_calls as sys;

/// One of this rank's GPUs.
#[derive(Clone, Copy, Debug)]
pub struct Device(u32);

impl Device {
    /// The GPU at this position in [`host::gpu_ids`](crate::host::gpu_ids).
    pub fn new(index: u32) -> Self {
        Self(index)
    }

    /// A buffer of `len` zeroes. It may be larger than the guest's own memory.
    pub fn allocate<T: Element>(self, len: u64) -> Buffer<T> {
        Buffer { handle: sys::allocate(self.0, bytes::<T>(len)), len, element: PhantomData }
    }

    /// A buffer that holds a copy of `numbers`.
    pub fn upload<T: Element>(self, numbers: &[T]) -> Buffer<T> {
        let buffer = self.allocate(numbers.len() as u64);
        buffer.write(0, numbers);
        buffer
    }

    /// Loads PTX or a cubin. The caller has to allow that, since kernels run outside the sandbox.
    pub fn load(self, image: impl AsRef<[u8]>) -> Kernels {
        Kernels(sys::load(self.0, image.as_ref()))
    }

    /// Waits for every kernel that was launched on it. Reading a buffer does so too.
    pub fn synchronize(self) {
        sys::synchronize(self.0);
    }
}

fn bytes<T>(elements: u64) -> u64 {
    elements.saturating_mul(size_of::<T>() as u64)
}

/// Numbers in a GPU's memory.
#[derive(Debug)]
pub struct Buffer<T> {
    handle: u32,
    len: u64,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    /// Copies `numbers` in, starting at the element `offset`.
    pub fn write(&self, offset: u64, numbers: &[T]) {
        sys::write(self.handle, bytes::<T>(offset), bytemuck::cast_slice(numbers));
    }

    /// Fills `numbers`, starting from the element `offset`.
    pub fn read(&self, offset: u64, numbers: &mut [T]) {
        sys::read(self.handle, bytes::<T>(offset), bytemuck::cast_slice_mut(numbers));
    }

    /// Copies all of it out.
    pub fn to_vec(&self) -> Vec<T> {
        let mut numbers = vec![T::zeroed(); self.len.try_into().unwrap_or(usize::MAX)];
        self.read(0, &mut numbers);
        numbers
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        sys::free(self.handle);
    }
}

/// The kernels of one PTX file or cubin.
#[derive(Debug)]
pub struct Kernels(u32);

impl Kernels {
    /// Starts a kernel and returns. The arguments must have the types of its parameters.
    pub fn launch(&self, name: &str, shape: Shape, arguments: &[Argument]) {
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes } = shape;
        let arguments: Vec<_> = arguments.iter().map(|argument| argument.0).collect();
        sys::launch(self.0, name, &[gx, gy, gz, bx, by, bz, shared_bytes], &arguments);
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        sys::free(self.0);
    }
}

/// How many threads run a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads in a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Shape {
    /// A shape without dynamic shared memory.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, shared_bytes: 0 }
    }

    /// A shape of at least `threads` threads along x, in blocks of `block`.
    pub fn covering(threads: u32, block: u32) -> Self {
        Self::new([threads.div_ceil(block).max(1), 1, 1], [block, 1, 1])
    }
}

/// An argument of a kernel, made with `into()` from a number or a `&Buffer`.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a>([u64; 2], PhantomData<&'a ()>);

impl<T: Element> From<T> for Argument<'_> {
    fn from(number: T) -> Self {
        let mut bits = [0; 8];
        bits[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&number));
        let bits = u64::from_le_bytes(bits);
        let unused = 64 - 8 * size_of::<T>();
        let kind_and_value = match T::NUMBER {
            Number::F32 => [3, bits],
            Number::F64 => [4, bits],
            Number::I8 | Number::I16 | Number::I32 => {
                [2, ((bits << unused) as i64 >> unused) as u64]
            }
            _ => [2, bits],
        };
        Self(kind_and_value, PhantomData)
    }
}

impl<'a, T> From<&'a Buffer<T>> for Argument<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self([1, buffer.handle.into()], PhantomData)
    }
}
