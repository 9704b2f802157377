//! `map --detach` on the folder's machine: takes in the files, checks the sweep, and submits its first job.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmpi_core::cluster::queue::{JobName, Listed, Queue};
use wasmpi_core::error::{Result, bad_input, cannot_start};
use wasmpi_core::os::cleanup_process::CleanupProcess;
use wasmpi_core::task::Digest;
use wasmpi_core::task::options::Options;
use wasmpi_core::text::shell::shell_words;

use super::chain;
use super::definition::{self, Definition, StoredFile};
use super::folder::{Folder, Run};
use super::replay;
use super::serve::Request;
use super::state::{Outcome, State};
use super::upload::Upload;
use crate::commands::map::Map;
use crate::files::{self, Replacement, cannot_write};
use crate::terminal::note;
use crate::{Failure, hints};

/// The waits before each look at why a new job is queued, until the scheduler gives a reason.
const LOOKS_FOR_REASON: [Duration; 3] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(2)];

/// The size from which a copy takes long enough to be interrupted.
const LARGE_FILE: u64 = 1 << 20;

/// Refuses what is wrong on any machine.
pub(super) fn check_flags(map: &Map) -> Result<()> {
    let config = map.pool.config();
    config.check().map_err(bad_input)?;
    match config.jobs.most_jobs() {
        1 => Ok(()),
        _ => Err(bad_input(
            "a detached sweep runs one job at a time: drop --max-jobs, and make the job larger with --job-arg",
        )),
    }
}

pub(super) fn start(
    request: &Request,
    words: &[String],
    command: Option<&[String]>,
    uploads: &[Upload],
    uploaded: &mut dyn Read,
) -> Result<(), Failure> {
    let map = definition::parse(words)?;
    if request.is_remote && map.call.cache().is_some_and(|cache| cache.starts_with("~")) {
        return Err(bad_input(
            "--cache: leave out ~/, since a relative path starts in the home folder",
        )
        .into());
    }
    let config = map.pool.config();
    let queue = Queue::new(&config)?;
    let is_new = !request.folder.exists();
    let folder = Folder::open_or_create(&request.folder)?;
    let mut added = Vec::new();
    let mut submit = || {
        let store = |upload| store(&folder, upload, uploaded, &mut added);
        let definition = Definition {
            words: words.into(),
            command: command.map(Into::into),
            files: uploads.iter().map(store).collect::<Result<_>>()?,
            cwd: std::env::current_dir().map_err(bad_input)?,
            pool_cwd: config.whole_cwd()?,
            output: output_of(&map, &folder, request.is_remote)?,
        };
        Start { request, folder: &folder, definition, queue: &queue }.submit()
    };
    submit().inspect_err(|_| {
        // A command that was quicker may have submitted the same files.
        let submitted = folder.find_latest_run().and_then(|run| run.definition().ok());
        let is_in_use = |path: &PathBuf| {
            submitted.iter().flat_map(|sweep| &sweep.files).any(|file| path.ends_with(&file.copy))
        };
        for file in added.into_iter().filter(|path| !is_in_use(path)) {
            let _ = fs::remove_file(&file).and_then(|()| fs::remove_dir(files::folder_of(&file)));
        }
        folder.remove_if_unused();
        if is_new {
            let _ = fs::remove_dir(&folder.path);
        }
    })
}

/// Copies the next file of the stream into the folder, and notes it in `added` unless it was there.
fn store(
    folder: &Folder,
    upload: &Upload,
    uploaded: &mut dyn Read,
    added: &mut Vec<PathBuf>,
) -> Result<StoredFile> {
    let Upload { named, bytes, is_essential } = upload;
    let mut copy = || {
        fs::create_dir_all(folder.files())?;
        let mut draft = files::draft_in(&folder.files())?;
        let _guard = (*bytes > LARGE_FILE).then(|| CleanupProcess::watch([draft.path()]));
        if io::copy(&mut uploaded.take(*bytes), &mut draft)? < *bytes {
            return Err(io::Error::other("it did not arrive whole"));
        }
        draft.as_file().sync_data()?;
        let digest = hex::encode(&Digest::of_file(draft.path())?.0[..16]);
        // With its own name, whose ending tells its format and which messages will give.
        let copy = Path::new(&digest).join(named.file_name().unwrap_or("module".as_ref()));
        let path = folder.files().join(&copy);
        added.extend((!path.exists()).then(|| path.clone()));
        fs::create_dir_all(files::folder_of(&path))?;
        draft.persist(path)?;
        Ok(copy)
    };
    let refuse = |error| {
        bad_input(format_args!(
            "cannot copy {} to {}: {error}",
            named.display(),
            folder.path.display()
        ))
    };
    Ok(StoredFile {
        named: named.clone(),
        copy: copy().map_err(refuse)?,
        is_essential: *is_essential,
    })
}

/// Where the output of `-o` goes, relative to the sweep's folder. A path on the user's own machine
/// means nothing on another, so there only its name is kept.
fn output_of(map: &Map, folder: &Folder, is_remote: bool) -> Result<Option<PathBuf>> {
    let output = match &map.output {
        path if path == Path::new("-") => return Ok(None),
        path if is_remote => path.file_name().unwrap_or_default().into(),
        path => std::path::absolute(path).map_err(|error| cannot_write(path, &error))?,
    };
    let whole = folder.path.join(&output);
    folder.protect_from(&whole)?;
    if whole.exists() && !whole.is_file() {
        let named = map.output.display();
        return Err(bad_input(format_args!("-o {named}: a job can write only a plain file")));
    }
    files::check_replaceable(&whole).map(|()| Some(output))
}

struct Start<'a> {
    request: &'a Request,
    folder: &'a Folder,
    definition: Definition,
    queue: &'a Queue,
}

impl Start<'_> {
    fn submit(&self) -> Result<(), Failure> {
        let previous = self.folder.find_latest_run();
        let news = previous.as_ref().map(|run| self.needs_no_job(run)).transpose()?.flatten();
        let output = self.definition.output.as_deref().unwrap_or(Path::new("-"));
        let mut lookup = self.definition.load(self.folder)?.for_lookup(output)?;
        let options = lookup.task.options().clone();
        lookup.sweep.warn(lookup.module.package(), &options);
        self.warn_of_folders(&options);
        previous.as_ref().and(hints::on_cache_hit(&options)).inspect(|caveat| note(caveat));
        if let Some(news) = news {
            note(news);
            self.advise();
            return Ok(());
        }
        let total = lookup.sweep.input.take_counter().and_then(|count| count());
        let must_read_rows = previous.is_some() || total.is_none();
        let done = if must_read_rows { replay::count_done(lookup, output)? } else { 0 };
        if let Some(lost @ 1..) = previous.as_ref().map(|run| run.state().done.saturating_sub(done))
        {
            note(format_args!(
                "note: {lost} row(s) that were done will run again. An option that results depend on has changed, or the cache has lost them"
            ));
        }
        let mut name = self.queue.new_name();
        let state = State { total, done, ..State::default() };
        let run = self.folder.add_run(previous.as_ref(), &self.definition, &name, &state)?;
        let id = self.submit_first_job(&run, &mut name).inspect_err(|_| {
            let _ = name.cancel(true);
            run.remove();
        })?;
        let rows = total.map(|total| format!(" for {total} row(s)")).unwrap_or_default();
        let resumed =
            if previous.is_some() { format!(", of which {done} are done") } else { String::new() };
        note(format_args!("job {id} is queued{rows}{resumed}"));
        if self.definition.queue_config()?.jobs.args.is_empty() {
            note(
                "note: without --job-arg a job has the site's default size, which is often one CPU. Slurm's is set by --job-arg=--ntasks=N",
            );
        }
        self.advise();
        Ok(())
    }

    /// Says why the earlier run leaves nothing to submit, if it does.
    fn needs_no_job(&self, run: &Run) -> Result<Option<&'static str>> {
        let earlier = run.definition()?;
        let folder = self.request.folder.display();
        if !earlier.is_same_sweep(&self.definition)? {
            let cache = shell_words(&[self.folder.cache().display().to_string()]);
            return Err(bad_input(format_args!(
                "{folder} holds a sweep of another module or of other rows: name a new folder. To use this one's results there, add --cache {cache}, and for another module --reuse"
            )));
        }
        if run.is_being_submitted() {
            return Err(bad_input(
                "another command is submitting this sweep: try again in a minute",
            ));
        }
        let is_unchanged = earlier.has_same_options(&self.definition)?;
        let name = run.job_name()?;
        let state = run.state();
        if state.outcome.is_none() && !run.is_cancelled() {
            let jobs = name.list().map_err(|why| {
                cannot_start(format_args!("cannot tell whether the sweep still runs: {why}"))
            })?;
            match jobs.iter().any(|job| job.is_alive() && job.hopeless().is_none()) {
                true if is_unchanged => return Ok(Some("the sweep is queued or running already")),
                true => {
                    return Err(bad_input(format_args!(
                        "the sweep is under way with other options, or from another folder: to change that, first run `wasmpi cancel {}`",
                        self.request.shown
                    )));
                }
                false => {}
            }
        }
        if is_unchanged
            && state.outcome == Some(Outcome::Finished)
            && state.failed == 0
            && self.is_whole(run)
        {
            return Ok(Some("the sweep has finished already"));
        }
        let _ = name.cancel(true);
        Ok(None)
    }

    /// Whether the cache still has every row. If so, the output is written again.
    fn is_whole(&self, run: &Run) -> bool {
        let output = self
            .folder
            .path
            .join(self.definition.output.as_deref().unwrap_or(Path::new("/dev/null")));
        let Ok((file, replacement)) = Replacement::begin(&output) else { return false };
        replay::write(run, file, &output).is_ok_and(|written| written.tally.interrupted == 0)
            && replacement.commit().is_ok()
    }

    fn submit_first_job(&self, run: &Run, name: &mut JobName) -> Result<String> {
        let id = chain::submit(self.queue, run, name, 1, None).map_err(cannot_start)?;
        run.set_job_name(name)?;
        run.mark_submitted();
        for wait in LOOKS_FOR_REASON {
            std::thread::sleep(wait);
            let jobs = name.list().unwrap_or_default();
            if let Some(why) = jobs.iter().find_map(Listed::hopeless) {
                return Err(cannot_start(why));
            }
            if !jobs.iter().any(Listed::is_unexplained) {
                break;
            }
        }
        Ok(id)
    }

    /// Neither is an error, since nodes have folders of their own and most tasks can be trusted.
    fn warn_of_folders(&self, options: &Options) {
        for dir in &options.sandbox.grants.dirs {
            let shown = dir.host.display();
            match dir.host.canonicalize() {
                Err(error) => note(format_args!(
                    "note: --dir {shown}: {error}. Every row will fail, unless the nodes have it"
                )),
                Ok(whole) if dir.writable && self.folder.path.starts_with(&whole) => {
                    note(format_args!(
                        "note: --dir {shown} lets tasks write to the sweep's folder, and so change what its jobs run"
                    ))
                }
                Ok(_) => {}
            }
        }
    }

    fn advise(&self) {
        let Request { shown, is_remote, .. } = self.request;
        let output = self.definition.output.as_ref().map(|output| output.display().to_string());
        note(format_args!("`wasmpi status {shown}` shows how far it is"));
        note(match output {
            Some(name) if *is_remote => format!(
                "it writes {name} in its folder, and `wasmpi results {shown} -o {} --wait` writes it here",
                shell_words(std::slice::from_ref(&name))
            ),
            Some(path) => format!("it writes {path} when it has finished"),
            None => format!("`wasmpi results {shown} --wait` prints its results"),
        });
    }
}
