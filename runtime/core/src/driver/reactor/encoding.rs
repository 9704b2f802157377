//! A deferred call on its way to being encoded, here or on another thread, and what comes of that.

use std::sync::{Arc, Weak};

use crate::driver::EncodedCall;
use crate::driver::call::DeferredCall;
use crate::error::Result;
use crate::task::TaskId;

pub(in crate::driver) struct PendingEncoding {
    id: TaskId,
    /// The call, unless it has ended meanwhile.
    call: Weak<DeferredCall>,
    is_trial: bool,
}

pub(in crate::driver) struct Encoded {
    pub(super) id: TaskId,
    pub(super) call: Result<EncodedCall>,
    /// True if some inputs were still to come, so that only their types have been checked.
    pub(super) is_trial: bool,
}

impl PendingEncoding {
    pub(super) fn new(id: TaskId, call: &Arc<DeferredCall>, is_trial: bool) -> Self {
        Self { id, call: Arc::downgrade(call), is_trial }
    }

    /// Encodes the call, unless it has ended or its module is still loading.
    pub(in crate::driver) fn run(self) -> Option<Encoded> {
        let Self { id, call, is_trial } = self;
        Some(Encoded { id, call: call.upgrade()?.encode()?, is_trial })
    }
}
