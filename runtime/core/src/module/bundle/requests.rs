//! How a bundle's manifest and a caller's options meet.

use std::path::Path;

use super::manifest::{Defaults, DirRequest, Manifest, Requests};
use crate::task::options::{DATA_FOLDER, Grants, Options, SandboxOptions};
use crate::text::message::{Mention, Message, message};

impl Manifest {
    /// Fills in the defaults, and refuses a bundle that asks for what was not given.
    pub(crate) fn complete(&self, given: &Options, has_data: bool) -> Result<Options, Message> {
        let unmet = self.requests.unmet_by(given);
        if !unmet.is_empty() {
            let why = "the bundle asks for what only its caller can give. If you trust it, add";
            return Err(unmet
                .into_iter()
                .fold(why.into(), |why, option| message![why, " ", option]));
        }
        refuse_clash_with_data(given.sandbox.grants.dirs.iter().map(|dir| &dir.guest), has_data)?;
        let Defaults { ranks, timeout, retries, seed } = self.defaults;
        let mut options = given.clone();
        options.ranks = given.ranks.or(ranks);
        options.retries = given.retries.or(retries);
        let sandbox = options.sandbox_mut();
        sandbox.timeout = sandbox.timeout.or(timeout);
        sandbox.seed = sandbox.seed.or(seed);
        options.check()?;
        Ok(options)
    }

    /// Records the options that were given, over those that the manifest held.
    pub fn record(&mut self, given: &Options, has_data: bool) -> Result<(), String> {
        let Self { defaults, requests } = self;
        // Every field is named, so that a new option does not compile until it is dealt with here.
        // Those that are passed over belong to the pool or to one run, and not to a bundle.
        let Options {
            ranks,
            retries,
            gpus,
            affinity,
            sandbox,
            cores_per_worker: _,
            cache: _,
            reuse: _,
            plugin_digests: _,
            output_listener: _,
            console: _,
            input_digests: _,
        } = given;
        let SandboxOptions {
            timeout,
            memory,
            seed,
            grants,
            checkpoint_every: _,
            fails_on_nan: _,
            is_profiled: _,
            streams_output: _,
            streams: _,
        } = &**sandbox;
        let Grants { env, dirs, gpu_kernels, plugins: _ } = grants;
        *defaults = Defaults {
            ranks: ranks.or(defaults.ranks),
            timeout: timeout.or(defaults.timeout),
            retries: retries.or(defaults.retries),
            seed: seed.or(defaults.seed),
        };
        requests.gpus = *gpus;
        requests.gpu_affinity =
            affinity.map(|affinity| affinity.to_string()).or(requests.gpu_affinity.take());
        requests.gpu_kernels |= gpu_kernels;
        requests.memory = memory.or(requests.memory);
        requests.env.extend(env.clone());
        requests.dirs.extend(dirs.iter().map(|dir| {
            (dir.guest.clone(), if dir.writable { DirRequest::Write } else { DirRequest::Read })
        }));
        refuse_clash_with_data(requests.dirs.keys(), has_data)
    }
}

impl Requests {
    /// The options that a caller has yet to give. A request is met by any value that the caller
    /// has chosen, as long as it grants enough.
    pub fn unmet_by(&self, given: &Options) -> Vec<Mention> {
        let Self { gpus, gpu_affinity, gpu_kernels, memory, env, dirs } = self;
        let grants = &given.sandbox.grants;
        let mut unmet = Vec::new();
        if given.gpus < *gpus {
            unmet.push(Mention::Gpus(Some(*gpus)));
        }
        if let (None, Some(affinity)) = (given.affinity, gpu_affinity) {
            unmet.push(Mention::GpuAffinity(affinity.clone()));
        }
        if *gpu_kernels && !grants.gpu_kernels {
            unmet.push(Mention::AllowGpuKernels);
        }
        if given.sandbox.memory.is_none() && memory.is_some() {
            unmet.push(Mention::Memory(*memory));
        }
        for (name, value) in env.iter().filter(|(name, _)| !grants.env.contains_key(*name)) {
            unmet.push(Mention::Env { name: name.clone(), value: value.clone() });
        }
        for (guest, request) in dirs {
            let writable = *request == DirRequest::Write;
            if !grants.dirs.iter().any(|dir| dir.is_named(guest) && (dir.writable || !writable)) {
                unmet.push(Mention::Dir { guest: guest.clone(), writable });
            }
        }
        unmet
    }
}

fn refuse_clash_with_data<'a>(
    mut granted: impl Iterator<Item = &'a String>,
    has_data: bool,
) -> Result<(), String> {
    match granted.find(|name| has_data && Path::new("/").join(name).starts_with(DATA_FOLDER)) {
        Some(name) => Err(format!(
            "the bundle's own data is at {DATA_FOLDER}: grant a folder under another name than {name}"
        )),
        None => Ok(()),
    }
}
