//! Samples a running guest's stack, from another thread.
//!
//! A guest in its own code is interrupted as for a stop. One in a host call is left alone, and the
//! samples that fall due there are given to its stack when the call returns.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;
use wasmtime::{AsContext, CallHook, Module, WasmBacktrace};

use super::backtrace::{function_name, is_machinery};
use crate::os::interrupt::{Sample, Stack};
use crate::task::{Profile, Stop, limits};

/// The time between samples. It is no round number, which a guest's own rhythm might keep step with.
const INTERVAL: Duration = Duration::from_micros(2017);
/// What stands in a stack for a call of the host.
const HOST_CALL: u32 = Sample::RUNTIME - 1;

pub(super) struct Profiler {
    pub(super) sample: Sample,
    by_signal: bool,
    is_in_host: AtomicBool,
    /// The samples that the guest's thread has yet to take: in host calls, and at its next epoch check.
    due_in_host: AtomicU64,
    due_in_guest: AtomicU64,
    counts: Mutex<HashMap<Stack, u64>>,
}

impl Profiler {
    pub(super) fn new(by_signal: bool) -> Self {
        Self {
            sample: Sample::new(),
            by_signal,
            is_in_host: AtomicBool::new(false),
            due_in_host: AtomicU64::new(0),
            due_in_guest: AtomicU64::new(0),
            counts: Mutex::default(),
        }
    }

    /// Takes samples while `guest` runs on this thread.
    pub(super) fn watch<R>(&self, stop: &Stop, guest: impl FnOnce() -> R) -> io::Result<R> {
        thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            thread::Builder::new().name("wasmpi-profiler".into()).spawn_scoped(
                scope,
                move || {
                    while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                        self.tick(stop);
                    }
                },
            )?;
            Ok(guest())
        })
    }

    fn tick(&self, stop: &Stop) {
        if let Some(stack) = self.sample.take_and_renew() {
            self.count(stack, 1);
        }
        if self.is_in_host.load(Ordering::Relaxed) {
            self.due_in_host.fetch_add(1, Ordering::Relaxed);
        } else {
            self.due_in_guest.fetch_add((!self.by_signal).into(), Ordering::Relaxed);
            stop.interrupt();
        }
    }

    pub(super) fn note_call(&self, store: impl AsContext, hook: CallHook) {
        self.is_in_host.store(hook.entering_host(), Ordering::Relaxed);
        if matches!(hook, CallHook::ReturningFromHost) {
            self.take_due(&self.due_in_host, store, Some(HOST_CALL));
        }
    }

    pub(super) fn note_epoch(&self, store: impl AsContext) {
        self.take_due(&self.due_in_guest, store, None);
    }

    fn take_due(&self, due: &AtomicU64, store: impl AsContext, innermost: Option<u32>) {
        if due.load(Ordering::Relaxed) > 0 {
            let trace = WasmBacktrace::capture(store);
            let functions = trace.frames().iter().map(|frame| frame.func_index());
            let mut stack: Stack = innermost.into_iter().chain(functions).collect();
            stack.dedup();
            self.count(stack, due.swap(0, Ordering::Relaxed));
        }
    }

    fn count(&self, mut stack: Stack, samples: u64) {
        let mut counts = self.counts.lock();
        if counts.len() >= limits::PROFILE_STACKS && !counts.contains_key(&stack) {
            stack.truncate(1);
        }
        *counts.entry(stack).or_default() += samples;
    }

    /// What has been counted, by the names of this module's functions.
    pub(super) fn profile(&self, module: &Module) -> Profile {
        let known: HashMap<_, _> = module.functions().map(|f| (f.index.as_u32(), f.name)).collect();
        let has_names = known.values().any(Option::is_some);
        let mut profile = Profile::default();
        let mut positions = HashMap::new();
        for (stack, count) in self.counts.lock().iter() {
            let position_of = |function: &u32| {
                *positions.entry(*function).or_insert_with(|| {
                    profile.names.push(match *function {
                        HOST_CALL => "[host call]".into(),
                        Sample::RUNTIME => "[runtime]".into(),
                        index => function_name(index, known.get(&index).and_then(Option::as_deref)),
                    });
                    profile.names.len() as u32 - 1
                })
            };
            // Where others have names, one without is ours.
            let is_shown =
                |function: &&u32| !has_names || known.get(function).is_none_or(Option::is_some);
            let mut stack: Vec<_> = stack.iter().rev().filter(is_shown).map(position_of).collect();
            let first_own =
                stack.iter().position(|name| !is_machinery(&profile.names[*name as usize]));
            stack.drain(..first_own.unwrap_or(stack.len()));
            profile.stacks.push((stack, *count));
        }
        profile
    }
}
