//! A receive that stays posted for a task's short messages. Probing for each takes several times as
//! long as the message does.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use mpi::ffi;

/// The longest message that it takes.
pub(crate) const SHORT_BYTES: usize = 1024;

pub(crate) struct Listener {
    /// A persistent request for `buffer`.
    request: ffi::MPI_Request,
    buffer: Vec<u8>,
    is_posted: bool,
}

impl Listener {
    pub(crate) fn new(world: ffi::MPI_Comm, tag: c_int) -> Self {
        let mut buffer = vec![0; SHORT_BYTES];
        let mut request = MaybeUninit::uninit();
        // SAFETY: the buffer has that length, and stays with the request until `close` frees that.
        let request = unsafe {
            let (start, len) = (buffer.as_mut_ptr().cast(), SHORT_BYTES as c_int);
            let any = ffi::RSMPI_ANY_SOURCE;
            ffi::MPI_Recv_init(
                start,
                len,
                ffi::RSMPI_UINT8_T,
                any,
                tag,
                world,
                request.as_mut_ptr(),
            );
            request.assume_init()
        };
        Self { request, buffer, is_posted: false }
    }

    /// A message that has arrived, and its sender's rank in the world. It does not wait.
    pub(crate) fn poll(&mut self) -> Option<(c_int, &[u8])> {
        let (mut done, mut len) = (0, 0);
        let mut status = MaybeUninit::zeroed();
        // SAFETY: the request is started only while it is inactive, which it is again before the
        // status and the buffer are read.
        unsafe {
            if !self.is_posted {
                ffi::MPI_Start(&mut self.request);
            }
            ffi::MPI_Test(&mut self.request, &mut done, status.as_mut_ptr());
            self.is_posted = done == 0;
            if self.is_posted {
                return None;
            }
            ffi::MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &mut len);
            Some((status.assume_init().MPI_SOURCE, &self.buffer[..len as usize]))
        }
    }

    /// Ends it, once every message with its tag has been taken.
    pub(crate) fn close(mut self) {
        // SAFETY: the request is one that MPI made, and is inactive when it is freed.
        unsafe {
            if self.is_posted {
                ffi::MPI_Cancel(&mut self.request);
                ffi::MPI_Wait(&mut self.request, ffi::RSMPI_STATUS_IGNORE);
            }
            ffi::MPI_Request_free(&mut self.request);
        }
    }
}
