//! MPI's reductions, in place, with wasmpi's meaning.
//!
//! MPI leaves overflow and NaN undefined, and implementations differ: vectorised sums of small
//! integers may saturate. So its own operations are used for sums and products of 32 and 64
//! bits, and ours for the rest.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{ptr, slice};

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator};
use wasmpi_abi::Op;
use wasmpi_core::comm::Reduction;

// SAFETY: `in_place.c` defines it with this type.
unsafe extern "C" {
    static wasmpi_in_place: *const c_void;
}

/// The reduction that `fold` is to do. MPI passes it no context, and may call it on a thread of its
/// own.
static CURRENT: Mutex<Option<Reduction>> = Mutex::new(None);

fn current() -> MutexGuard<'static, Option<Reduction>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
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
        *current() = Some(reduction);
        let width = reduction.number.width();
        // MPICH before 4.1.3 crashes in a reduction in place to any other root than 0.
        let is_later_root = root.is_some_and(|root| root > 0 && root as c_int == ranks.rank());
        let copy = is_later_root.then(|| bytemuck::pod_collect_to_vec::<u8, u64>(numbers));
        let count = (numbers.len() / width) as c_int;
        let buffer = numbers.as_mut_ptr().cast();
        // SAFETY: each buffer holds `count` aligned numbers of the type named, and every rank is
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
            let in_place = wasmpi_in_place;
            let all = ranks.as_raw();
            match root.map(|root| root as c_int) {
                None => ffi::MPI_Allreduce(in_place, buffer, count, ty, op, all),
                Some(root) if root == ranks.rank() => {
                    let given = copy.as_ref().map_or(in_place, |copy| copy.as_ptr().cast());
                    ffi::MPI_Reduce(given, buffer, count, ty, op, root, all)
                }
                Some(root) => ffi::MPI_Reduce(buffer, ptr::null_mut(), count, ty, op, root, all),
            };
        }
    }
}

/// The operation that MPI calls for the reductions that are ours.
///
/// # Safety
///
/// Only MPI calls it, within [`Reducer::reduce`].
unsafe extern "C" fn fold(
    other: *mut c_void,
    into: *mut c_void,
    count: *mut c_int,
    _: *mut ffi::MPI_Datatype,
) {
    let Some(reduction) = *current() else { return };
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
