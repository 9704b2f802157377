//! The codes that the `comm_*` host calls take. Their order is their number: add at the end only.

use serde::{Deserialize, Serialize};

/// The wildcard. In place of a rank or a tag it means any, and in place of a root it means all.
pub const ANY: u32 = u32::MAX;

/// How a reduction combines numbers. Integers wrap, and a NaN in `Min` or `Max` gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Op {
    /// The sum.
    Sum,
    /// The product.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

/// An [`Op`] for the host to match on. It is exhaustive, so that a new operation does not compile
/// until the host computes it. It is no part of the ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum ExhaustiveOp {
    Sum,
    Product,
    Min,
    Max,
}

impl From<Op> for ExhaustiveOp {
    fn from(op: Op) -> Self {
        match op {
            Op::Sum => Self::Sum,
            Op::Product => Self::Product,
            Op::Min => Self::Min,
            Op::Max => Self::Max,
        }
    }
}

/// Who gives what to whom, in a collective on values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// The root gives one part to all.
    Broadcast,
    /// The root gives each its own part.
    Scatter,
    /// Each gives one part to the root.
    Gather,
    /// Each gives one part to all.
    AllGather,
    /// Each gives each its own part.
    AllToAll,
}

impl Pattern {
    /// How many parts a rank gives.
    pub fn parts_given(self, is_root: bool, size: u32) -> u32 {
        match self {
            Self::Broadcast | Self::Scatter if !is_root => 0,
            Self::Broadcast | Self::Gather | Self::AllGather => 1,
            Self::Scatter | Self::AllToAll => size,
        }
    }
}
