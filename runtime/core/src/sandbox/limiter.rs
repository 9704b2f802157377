//! How far a guest's memory and tables may grow.

use wasmtime::{ResourceLimiter, Result};

use super::guest::Guest;
use crate::task::{Fault, limits};

impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        now: usize,
        wanted: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        // The heap of a module's exceptions is a second memory, under the same cap.
        let desired = self.peak_memory.saturating_add(wanted.saturating_sub(now));
        // A trap and not a refusal, which a guest would turn into an anonymous abort.
        if desired > self.memory_cap {
            return Err(Fault::OutOfMemory { limit: self.memory_cap as u64 }.into());
        }
        if maximum.is_some_and(|maximum| wanted > maximum) {
            return Ok(false);
        }
        if let Some(session) = &mut self.call.session {
            session.make_room_for_guest(self.memory_cap, desired)?;
        }
        self.peak_memory = desired;
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> Result<()> {
        Err(Fault::trap(format_args!(
            "the system gave the task no more memory, although it is within its cap: raise `ulimit -d` ({})",
            error.root_cause()
        ))
        .into())
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        Ok(desired <= limits::TABLE_ELEMENTS)
    }
}
