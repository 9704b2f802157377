//! Another task's result as an argument.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::Encoder;
use crate::value::fit::{self, Fit};
use crate::value::mismatch::Mismatch;
use crate::value::number::NumberLayout;
use crate::value::{Schema, decode};

/// The newtype name that wraps a position among a call's [`FutureValue`]s.
pub(crate) const INPUT_MARKER: &str = "$wasmpi::Input";

/// What is known of a future that is an argument.
pub enum FutureValue {
    /// The input has no value yet. Its type is checked as soon as it is known, and nothing is
    /// written.
    Pending(Option<Arc<Schema>>),
    /// The input's signature and its value.
    Done(Arc<Schema>, Bytes),
    /// The input has failed.
    Failed,
}

impl FutureValue {
    pub(super) fn write(&self, to: Encoder) -> Result<(), Mismatch> {
        to.out.gaps += usize::from(!matches!(self, Self::Done(..)));
        let (schema, bytes) = match self {
            Self::Failed => return Err(Mismatch::new("it failed")),
            Self::Pending(None) => return Ok(()),
            Self::Pending(Some(schema)) => (schema, None),
            Self::Done(schema, bytes) => (schema, Some(bytes)),
        };
        let fit = fit::of_result(schema, to.schema, to.ty);
        if fit == Fit::Never {
            let name = schema.name();
            let given = schema.spell(schema.result());
            return Err(to.expected(format_args!(
                "the result of `{name}`, which is {given} and does not fit"
            )));
        }
        match bytes {
            Some(bytes) if fit == Fit::SameBytes && to.layout == NumberLayout::Postcard => {
                decode::decode_result::<IgnoredAny>(schema, bytes).map_err(Mismatch::new)?;
                to.out.bytes.extend_from_slice(bytes);
                Ok(())
            }
            Some(bytes) => decode::transcode(
                schema,
                schema.result(),
                bytes,
                false,
                Encoder { dynamic: true, ..to },
            ),
            None => Ok(()),
        }
    }
}
