//! Finds the earlier modules whose results a call may take, and checks that those fit.

use std::path::Path;

use super::PreparedTask;
use crate::cache;
use crate::error::{Result, bad_input};
use crate::module::Package;
use crate::task::Digest;
use crate::task::options::{Identity, OldModule, Options};
use crate::text::message::{Mention, message};
use crate::text::notice;
use crate::value::Schema;

/// Learns what each of the options' old modules is, the first time. It reads files.
pub(super) fn identify_old_modules(options: &Options) -> Result<()> {
    for old in &options.reuse {
        let Some(cache) = &options.cache else {
            return Err(bad_input(message![
                Mention::Reuse,
                " needs the ",
                Mention::Cache,
                " that holds the results"
            ]));
        };
        if let Err(why) = old.identity.get_or_init(|| identify(&old.name, cache)) {
            return Err(bad_input(message![Mention::Reuse, ": ", why]));
        }
    }
    Ok(())
}

fn identify(name: &Path, cache: &Path) -> Result<Identity, String> {
    let Some(start) = cache::digest_named(name) else {
        let Package { digest, tasks, .. } = Package::load(name).map_err(|error| {
            format!(
                "{error}. Give the earlier module's file, or its digest from `wasmpi cache list`"
            )
        })?;
        return Ok(Identity {
            digest,
            tasks: tasks.iter().map(|task| task.signature().clone()).collect(),
        });
    };
    let found = cache::modules::find(cache, &start)
        .map_err(|error| cache::failure(cache, &error).to_string())?;
    found.ok_or_else(|| {
        format!(
            "{} does not know the module {}. Take its digest from `wasmpi cache list`, or give its \
             file if an earlier wasmpi has filled the cache",
            cache.display(),
            name.display()
        )
    })
}

impl PreparedTask {
    /// The digests of the old modules that have this task, with the same types.
    pub(super) fn reusable_modules(&self) -> impl Iterator<Item = Digest> {
        self.options.reuse.iter().filter_map(|old| {
            let identity = old.identity.get()?.as_ref().ok()?;
            let mut fits = old.fits.lock();
            let fits = fits.entry((self.module.digest(), self.position));
            fits.or_insert_with(|| self.can_reuse(old, identity)).then_some(identity.digest)
        })
    }

    /// Whether an old module's results fit this task. If not, the user is told why.
    fn can_reuse(&self, old: &OldModule, identity: &Identity) -> bool {
        let own = &self.module.tasks()[self.position as usize];
        let earlier = identity.tasks.iter().find(|task| task.name == own.name());
        let why = match earlier.and_then(|task| Schema::new(task.clone()).ok()) {
            _ if identity.digest == self.module.digest() => {
                "it is the module that runs now. After a rebuild, give the earlier digest from \
                 `wasmpi cache list`"
                    .into()
            }
            None => format!("it has no task `{}`", own.name()),
            Some(earlier) if earlier.has_types_of(own) => return true,
            Some(earlier) => format!("the types of its {earlier} are not those of {own}"),
        };
        notice::give(format_args!("nothing is reused from {}: {why}", old.name.display()));
        false
    }
}
