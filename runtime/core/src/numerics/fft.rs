//! Fourier transforms in place, of lengths that are over before a stop is due.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::LocalKey;

use bytemuck::Pod;
use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use super::Kind;
use crate::task::{Fault, limits};

const MAX_PLANS: usize = 32;
/// The [`weight`] of all plans of one precision, which allows the longest in both directions.
const MAX_WEIGHT: usize = 2 * limits::FFT_POINTS;

/// Plans, the one used last first. A planner of rustfft's would keep all that it has ever made.
type Plans<T> = RefCell<VecDeque<Arc<dyn Fft<T>>>>;

thread_local! {
    static SINGLE: Plans<f32> = RefCell::default();
    static DOUBLE: Plans<f64> = RefCell::default();
}

/// A guest's request for a transform.
pub(crate) struct Transform {
    kind: Kind,
    points: usize,
    direction: FftDirection,
}

/// What a length costs, in points of a power of two. Any other may be done by one four times as long.
fn weight(points: usize) -> usize {
    if points.is_power_of_two() { points } else { 4 * points }
}

impl Transform {
    pub(crate) fn new(kind: u32, points: u32, is_inverse: bool) -> Result<Self, Fault> {
        let (kind, points) = (Kind::from_abi(kind)?, points as usize);
        if !kind.is_complex {
            return Err(Fault::trap("`fft` takes complex numbers"));
        }
        if weight(points) > limits::FFT_POINTS {
            return Err(Fault::Task(format!(
                "the host's FFT takes up to {} points, or a power of two up to {}, and this has {points}: use a library in the task, such as rustfft",
                limits::FFT_POINTS / 4,
                limits::FFT_POINTS
            )));
        }
        let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        Ok(Self { kind, points, direction })
    }

    /// The size of its signal.
    pub(crate) fn bytes(&self) -> u32 {
        self.points as u32 * if self.kind.is_double { 16 } else { 8 }
    }

    /// Transforms a signal. `scratch` is the call's own, so no other call's numbers are in it.
    pub(crate) fn compute(
        &self,
        signal: &mut [u8],
        scratch: &mut Vec<f64>,
        may_go_on: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        match self.kind.is_double {
            _ if signal.is_empty() => Ok(()),
            true => self.compute_with(&DOUBLE, signal, scratch, may_go_on),
            false => self.compute_with(&SINGLE, signal, scratch, may_go_on),
        }
    }

    fn compute_with<T: FftNum + Pod>(
        &self,
        plans: &'static LocalKey<Plans<T>>,
        signal: &mut [u8],
        scratch: &mut Vec<f64>,
        may_go_on: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let signal = bytemuck::try_cast_slice_mut::<u8, Complex<T>>(signal);
        let signal = signal.map_err(|_| Fault::trap("the signal of an FFT is not aligned"))?;
        let plan = plans.with_borrow_mut(|plans| self.plan(plans));
        may_go_on()?;
        let words = plan.get_inplace_scratch_len() * size_of::<Complex<T>>() / size_of::<f64>();
        scratch.resize(words.max(scratch.len()), 0.0);
        plan.process_with_scratch(signal, bytemuck::cast_slice_mut(&mut scratch[..words]));
        Ok(())
    }

    fn plan<T: FftNum>(&self, plans: &mut VecDeque<Arc<dyn Fft<T>>>) -> Arc<dyn Fft<T>> {
        let fits = |plan: &Arc<dyn Fft<T>>| {
            plan.len() == self.points && plan.fft_direction() == self.direction
        };
        let kept = plans.iter().position(fits).and_then(|position| plans.remove(position));
        let plan = kept.unwrap_or_else(|| {
            let total = |plans: &VecDeque<Arc<dyn Fft<T>>>| {
                plans.iter().map(|plan| weight(plan.len())).sum::<usize>()
            };
            while plans.len() >= MAX_PLANS || total(plans) + weight(self.points) > MAX_WEIGHT {
                plans.pop_back();
            }
            FftPlanner::new().plan_fft(self.points, self.direction)
        });
        plans.push_front(plan.clone());
        plan
    }
}

#[test]
fn plans_are_bounded_in_number_and_in_weight() {
    let mut plans = VecDeque::<Arc<dyn Fft<f32>>>::new();
    let mut plan = |points| {
        Transform::new(2, points, false).unwrap().plan(&mut plans);
        plans.len()
    };
    assert_eq!((1..100).map(&mut plan).max(), Some(MAX_PLANS));
    assert_eq!([250_000, 256_000, 243_000].map(plan)[2], 2);
}
