//! Which floats of a memory a matrix lies on.

use crate::task::Fault;

/// So many places, which are so many floats apart.
#[derive(Clone, Copy)]
struct Axis {
    count: usize,
    step: usize,
}

/// Runs of `width` floats, from `start` on along two axes. The inner has the smaller step.
pub(super) struct Footprint {
    start: usize,
    width: usize,
    inner: Axis,
    outer: Axis,
}

impl Footprint {
    /// That of a matrix that is not empty, unless it reaches outside a memory of `len` floats. Each
    /// axis is a count and a stride in floats.
    pub(super) fn within(
        len: usize,
        first: usize,
        width: usize,
        axes: [(usize, isize); 2],
    ) -> Option<Self> {
        let reaches = axes.map(|(count, stride)| (count as i128 - 1) * stride as i128);
        let start = first as i128 + reaches[0].min(0) + reaches[1].min(0);
        let end = (first + width) as i128 + reaches[0].max(0) + reaches[1].max(0);
        if start < 0 || end > len as i128 {
            return None;
        }
        let mut axes = axes.map(|(count, stride)| match (count, stride) {
            (1, _) | (_, 0) => Axis { count: 1, step: usize::MAX },
            _ => Axis { count, step: stride.unsigned_abs() },
        });
        axes.sort_by_key(|axis| axis.step);
        let [inner, outer] = axes;
        let start = start as usize;
        Some(match inner.step == width {
            true => Self {
                start,
                width: width * inner.count,
                inner: Axis { count: 1, step: usize::MAX },
                outer,
            },
            false => Self { start, width, inner, outer },
        })
    }

    /// The floats from the start of a line along the inner axis to its end.
    fn line(&self) -> usize {
        (self.inner.count - 1) * self.inner.step + self.width
    }

    fn end(&self) -> usize {
        self.start + (self.outer.count - 1) * self.outer.step + self.line()
    }

    /// Whether it has this many floats, in lines of which each ends before the next begins.
    pub(super) fn is_orderly(&self, floats: u128) -> bool {
        let runs = self.inner.count as u128 * self.outer.count as u128;
        runs * self.width as u128 == floats && self.outer.step >= self.line()
    }

    /// The first of its floats that is not before `from`. It has to be orderly.
    fn next(&self, from: usize) -> Option<usize> {
        let Self { start, width, inner, outer } = *self;
        let Some(offset) = from.checked_sub(start) else { return Some(start) };
        let line = (offset / outer.step).min(outer.count - 1);
        let line_start = start + line * outer.step;
        let run = ((from - line_start) / inner.step).min(inner.count - 1);
        let run_start = line_start + run * inner.step;
        if from < run_start + width {
            Some(from)
        } else if run + 1 < inner.count {
            Some(run_start + inner.step)
        } else {
            (line + 1 < outer.count).then(|| line_start + outer.step)
        }
    }

    /// Whether another has a float in common with this one, which has to be orderly. The blocks of
    /// one matrix interleave and have none, so their extents do not tell.
    pub(super) fn meets(
        &self,
        other: &Self,
        may_go_on: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        if other.start >= self.end() || self.start >= other.end() {
            return Ok(false);
        }
        for line in 0..other.outer.count {
            for run in 0..other.inner.count {
                may_go_on()?;
                let from = other.start + line * other.outer.step + run * other.inner.step;
                if self.next(from).is_some_and(|own| own < from + other.width) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
