//! Ends the pool in order on a signal.

#![expect(unsafe_code, reason = "it asks whether a signal is ignored")]

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use wasmpi_core::cluster::PoolConfig;
use wasmpi_core::driver::{CallHandle, Control, Pool};
use wasmpi_core::error::{Result, cannot_start};
use wasmpi_core::os::ending_signals::{ENDING_SIGNALS, WARNING_GRACE, WARNINGS};

/// How long after a signal the command exits even if it is stuck, as on a pipe that nobody reads.
const EXIT_LIMIT: Duration = Duration::from_secs(8);
const CANCEL_LIMIT: Duration = Duration::from_millis(500);

static RECEIVED: OnceLock<i32> = OnceLock::new();

static ONLY_TASK: OnceLock<CallHandle> = OnceLock::new();

/// Makes a signal stop this call before it ends the pool, so that what the call has printed is not
/// lost.
pub(crate) fn cancel_first(handle: &CallHandle) {
    ONLY_TASK.get_or_init(|| handle.clone());
}

pub(crate) fn received() -> Option<i32> {
    RECEIVED.get().copied()
}

/// A text such as `stopped by SIGTERM`, once a signal has come.
pub(crate) fn stopped_by() -> Option<String> {
    let (_, name) = ENDING_SIGNALS.iter().find(|(signal, _)| Some(*signal) == received())?;
    Some(format!("stopped by SIG{name}"))
}

pub(crate) fn exit_status(signal: i32) -> u8 {
    128 + signal as u8
}

/// Starts a pool that a signal aborts, which resolves everything pending as cancelled.
pub(crate) fn start_pool(config: PoolConfig) -> Result<Pool> {
    let watch =
        listen().map_err(|error| cannot_start(format_args!("cannot handle signals: {error}")))?;
    let starting = Pool::start(config)?;
    let control = starting.control().clone();
    std::thread::Builder::new().spawn(move || watch(control)).map_err(cannot_start)?;
    futures::executor::block_on(starting.ready())
}

/// Installs the handlers, before there is anything to clean up. The function that it gives takes
/// the pool to abort.
fn listen() -> io::Result<impl FnOnce(Control)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let mut streams = Vec::new();
    for (number, _) in ENDING_SIGNALS {
        // `nohup` is honoured. But a shell ignores SIGINT for every job in the background.
        if matches!(number, libc::SIGINT | libc::SIGTERM) || !is_ignored(number) {
            streams.push((number, signal(SignalKind::from_raw(number))?));
        }
    }
    // Handled, it makes a write past `ulimit -f` fail, and so leaves whole rows.
    let _stays_handled = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    drop(entered);
    Ok(move |pool: Control| {
        let arrivals = streams.iter_mut().map(|(number, stream)| {
            Box::pin(async {
                stream.recv().await;
                *number
            })
        });
        let (signal, ..) = runtime.block_on(futures::future::select_all(arrivals));
        if WARNINGS.contains(&signal) {
            let saved = until_checkpoints_are_saved(&pool);
            let _ = runtime.block_on(async { tokio::time::timeout(WARNING_GRACE, saved).await });
        }
        RECEIVED.get_or_init(|| signal);
        if let Some(task) = ONLY_TASK.get() {
            task.cancel();
            let ended = std::future::poll_fn(|context| task.poll(context).map(drop));
            let _ = runtime.block_on(async { tokio::time::timeout(CANCEL_LIMIT, ended).await });
        }
        pool.abort();
        std::thread::sleep(EXIT_LIMIT - CANCEL_LIMIT);
        std::process::exit(exit_status(signal).into());
    })
}

async fn until_checkpoints_are_saved(pool: &Control) {
    pool.ask_for_checkpoints();
    while pool.survey().await.awaits_checkpoints {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
