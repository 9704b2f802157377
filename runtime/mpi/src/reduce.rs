//! MPI's reductions, in place, with wasmpi's meaning.
//!
//! MPI leaves overflow and NaN undefined, and implementations differ: vectorised sums of small
//! integers may saturate. So its own operations are used for sums and products of 32 and 64
//! bits, and ours for the rest.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator};
use wasmpi::__private::{Op, Reduction};

unsafe extern "C" {
    static wasmpi_in_place: *const c_void;
}

thread_local! {
    /// What `fold` is to do. MPI passes it no context, and calls it on the calling thread.
    static CURRENT: Cell<Option<Reduction>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(crate) struct Reducer {
    ours: ffi::MPI_Op,
}

impl Reducer {
    pub(crate) fn new() -> Self {
        let mut ours = MaybeUninit::uninit();
        // SAFETY: `fold` has the type that MPI asks for, and every reduction of ours commutes.
        unsafe {
            ffi::MPI_Op_create(Some(fold), 1, ours.as_mut_ptr());
            Self { ours: ours.assume_init() }
        }
    }

    pub(crate) fn reduce(
        self,
        ranks: &SimpleCommunicator,
        root: Option<u32>,
        reduction: Reduction,
        numbers: &mut [u8],
    ) {
        CURRENT.set(Some(reduction));
        let width = reduction.number.width();
        let (count, buffer) = ((numbers.len() / width) as c_int, numbers.as_mut_ptr().cast());
        // SAFETY: the buffer holds `count` aligned numbers of the type named, and every rank is
        // making this same call. Unsigned types wrap, to the same bits as signed ones would.
        unsafe {
            let ty = match (reduction.number.is_float(), width) {
                (true, 4) => ffi::RSMPI_FLOAT,
                (true, _) => ffi::RSMPI_DOUBLE,
                (false, 1) => ffi::RSMPI_UINT8_T,
                (false, 2) => ffi::RSMPI_UINT16_T,
                (false, 4) => ffi::RSMPI_UINT32_T,
                (false, _) => ffi::RSMPI_UINT64_T,
            };
            let op = match reduction.op {
                Op::Sum if width >= 4 => ffi::RSMPI_SUM,
                Op::Product if width >= 4 => ffi::RSMPI_PROD,
                _ => self.ours,
            };
            let (in_place, all) = (wasmpi_in_place, ranks.as_raw());
            match root.map(|root| root as c_int) {
                None => ffi::MPI_Allreduce(in_place, buffer, count, ty, op, all),
                Some(root) if root == ranks.rank() => {
                    ffi::MPI_Reduce(in_place, buffer, count, ty, op, root, all)
                }
                Some(root) => ffi::MPI_Reduce(buffer, ptr::null_mut(), count, ty, op, root, all),
            };
        }
    }
}

unsafe extern "C" fn fold(
    other: *mut c_void,
    into: *mut c_void,
    count: *mut c_int,
    _: *mut ffi::MPI_Datatype,
) {
    let Some(reduction) = CURRENT.get() else { return };
    // SAFETY: MPI passes two separate buffers of `count` elements of the type that it was given.
    unsafe {
        let len = *count as usize * reduction.number.width();
        if len > 0 {
            reduction.fold(
                slice::from_raw_parts_mut(into.cast(), len),
                slice::from_raw_parts(other.cast(), len),
            );
        }
    }
}
