//! The keywords of a pool and of a task.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};
use wasmpi_core::cluster::{JobConfig, Launcher, PoolConfig};
use wasmpi_core::driver::Pool;
use wasmpi_core::task::options::{DirGrant, GpuAffinity, OldModule, Options, SandboxOptions};
use wasmpi_core::text::units::{parse_duration, parse_size};
use wasmpi_core::value::listed;

use crate::errors;

const LAUNCHERS: [Launcher; 5] =
    [Launcher::Auto, Launcher::Embedded, Launcher::Mpiexec, Launcher::Srun, Launcher::Flux];
const AFFINITIES: [GpuAffinity; 3] = [GpuAffinity::PerTask, GpuAffinity::On, GpuAffinity::Off];

pub(crate) fn of_pool(keywords: &Bound<PyDict>) -> PyResult<PoolConfig> {
    let mut given = Keywords { dict: keywords, known: Vec::new() };
    let default = PoolConfig::default();
    let config = PoolConfig {
        launcher: given.get("launcher", one_of(LAUNCHERS))?.unwrap_or_default(),
        launcher_args: given.get("launcher_arg", words)?.unwrap_or_default(),
        listen: given.get("listen", typed("a string"))?,
        workers: given.get("max_workers", whole_number)?,
        cores_per_worker: given
            .get("cores_per_worker", whole_number)?
            .unwrap_or(default.cores_per_worker),
        threads_per_core: given.get("threads_per_core", whole_number)?,
        gpus_per_worker: given
            .get("gpus_per_worker", whole_number)?
            .unwrap_or(default.gpus_per_worker),
        tasks_per_gpu: given.get("tasks_per_gpu", whole_number)?.unwrap_or(default.tasks_per_gpu),
        max_gpus_per_node: given.get("max_gpus_per_node", whole_number)?,
        gpu_min_free: given.get("gpu_min_free", size)?,
        plugins: given.get("plugin", paths)?.unwrap_or_default(),
        oversubscribe: given.get("oversubscribe", switch)?.unwrap_or_default(),
        cwd: given.get("cwd", typed("a path"))?,
        start_timeout: given.get("start_timeout", time)?.unwrap_or(default.start_timeout),
        heartbeat_timeout: given
            .get("heartbeat_timeout", time)?
            .unwrap_or(default.heartbeat_timeout),
        jobs: JobConfig {
            time: given.get("job_time", time)?,
            args: given.get("job_arg", texts)?.unwrap_or_default(),
            setup: given.get("job_setup", texts)?.unwrap_or_default(),
            max_jobs: given.get("max_jobs", whole_number)?,
            idle_timeout: given.get("idle_timeout", time)?,
        },
        is_for_cache_alone: false,
    };
    given.refuse_others().map(|()| config)
}

/// A task's options, and whether its result is gathered.
pub(crate) fn of_task(keywords: &Bound<PyDict>, pool: &Pool) -> PyResult<(Options, bool)> {
    let mut given = Keywords { dict: keywords, known: Vec::new() };
    let mut options = Options::clone(pool.default_options());
    // Every field is named, so that a new option does not compile until it has a keyword or needs none.
    let Options {
        ranks,
        gpus,
        affinity,
        retries,
        reuse,
        cache: _,
        sandbox: _,
        cores_per_worker: _,
        plugin_digests: _,
        output_listener: _,
        console: _,
        input_digests: _,
    } = &mut options;
    *ranks = given.get("ranks", whole_number)?;
    *gpus = given.get("gpus", whole_number)?.unwrap_or(*gpus);
    *affinity = given.get("gpu_affinity", one_of(AFFINITIES))?;
    *retries = given.get("retries", whole_number)?;
    reuse.extend(given.get("reuse", paths)?.into_iter().flatten().map(OldModule::named));
    if let Some(folder) = given.get("cache", typed::<PathBuf>("a path"))? {
        options.set_cache(&folder);
    }
    let SandboxOptions {
        timeout,
        memory,
        seed,
        checkpoint_every,
        fails_on_nan,
        grants,
        is_profiled: _,
        streams_output: _,
        streams: _,
    } = options.sandbox_mut();
    *timeout = given.get("timeout", time)?;
    *memory = given.get("memory", size)?;
    *seed = given.get("seed", whole_number)?;
    *checkpoint_every = given.get("checkpoint_every", time)?;
    *fails_on_nan = given.get("fail_on_nan", switch)?.unwrap_or_default();
    grants.gpu_kernels = given.get("allow_gpu_kernels", switch)?.unwrap_or_default();
    let variables = typed::<BTreeMap<String, String>>("a dict of strings");
    grants.env = given.get("env", variables)?.unwrap_or_default();
    for dir in given.get("dirs", dirs)?.unwrap_or_default() {
        grants.dirs.push(DirGrant { host: pool.info_at_start().cwd.join(&dir.host), ..dir });
    }
    let gather = given.get("gather", switch)?.unwrap_or_default();
    given.refuse_others().map(|()| (options, gather))
}

struct Keywords<'a, 'py> {
    dict: &'a Bound<'py, PyDict>,
    /// Those that have been asked for.
    known: Vec<&'static str>,
}

impl Keywords<'_, '_> {
    /// A keyword's value, unless it is absent or `None`.
    fn get<T>(
        &mut self,
        name: &'static str,
        read: impl Fn(&Bound<PyAny>) -> Result<T, String>,
    ) -> PyResult<Option<T>> {
        self.known.push(name);
        let Some(value) = self.dict.get_item(name)?.filter(|value| !value.is_none()) else {
            return Ok(None);
        };
        let refuse = |why| errors::bad_input(value.py(), format_args!("{name}={value:?}: {why}"));
        read(&value).map(Some).map_err(refuse)
    }

    fn refuse_others(&self) -> PyResult<()> {
        let mut names = self.dict.keys().into_iter().map(|name| name.to_string());
        match names.find(|name| !self.known.contains(&name.as_str())) {
            Some(name) => Err(PyTypeError::new_err(format!(
                "there is no option `{name}`; there are {}",
                listed(self.known.iter().copied())
            ))),
            None => Ok(()),
        }
    }
}

fn typed<T: for<'py> FromPyObjectOwned<'py>>(
    wanted: &'static str,
) -> impl Fn(&Bound<PyAny>) -> Result<T, String> {
    move |value| value.extract().map_err(|_| format!("give {wanted}"))
}

fn switch(value: &Bound<PyAny>) -> Result<bool, String> {
    typed("True or False")(value)
}

/// Python takes `True` for 1, but whoever writes `timeout=True` does not mean that.
fn number<T: for<'py> FromPyObjectOwned<'py>>(value: &Bound<PyAny>) -> Option<T> {
    value.extract().ok().filter(|_| !value.is_instance_of::<PyBool>())
}

fn whole_number<T: for<'py> FromPyObjectOwned<'py>>(value: &Bound<PyAny>) -> Result<T, String> {
    number(value).ok_or_else(|| format!("give an int from 0 to 2**{} - 1", 8 * size_of::<T>()))
}

fn time(value: &Bound<PyAny>) -> Result<Duration, String> {
    if let Ok(text) = value.extract::<&str>() {
        return parse_duration(text);
    }
    let seconds = number(value).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| value.extract().ok());
    time.ok_or_else(|| "give seconds or a timedelta, finite and not negative".into())
}

fn size(value: &Bound<PyAny>) -> Result<u64, String> {
    match value.extract::<&str>() {
        Ok(text) => parse_size(text),
        Err(_) => {
            number(value).ok_or_else(|| r#"give bytes as an int, or text such as "2G""#.into())
        }
    }
}

/// A list of strings or paths, or one alone.
fn paths(value: &Bound<PyAny>) -> Result<Vec<PathBuf>, String> {
    value.extract().map(|one| vec![one]).or_else(|_: PyErr| typed("a list of strings")(value))
}

/// A list of strings, or one alone.
fn texts(value: &Bound<PyAny>) -> Result<Vec<String>, String> {
    value.extract().map(|one| vec![one]).or_else(|_: PyErr| typed("a list of strings")(value))
}

fn words(value: &Bound<PyAny>) -> Result<Vec<OsString>, String> {
    Ok(paths(value)?.into_iter().map(Into::into).collect())
}

fn dirs(value: &Bound<PyAny>) -> Result<Vec<DirGrant>, String> {
    let parse = |path: &PathBuf| DirGrant::parse(path.to_str().ok_or("give names in UTF-8")?);
    paths(value)?.iter().map(parse).collect()
}

fn one_of<T: Copy + Display, const N: usize>(
    choices: [T; N],
) -> impl Fn(&Bound<PyAny>) -> Result<T, String> {
    move |value| {
        let names = choices.map(|choice| choice.to_string());
        let position = names.iter().position(|name| value.eq(name).unwrap_or(false));
        let refuse = || format!("give one of {}", listed(names.iter().map(String::as_str)));
        position.map(|position| choices[position]).ok_or_else(refuse)
    }
}
