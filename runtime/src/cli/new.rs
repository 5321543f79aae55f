//! `pinfold new`: from briefs to a manifest that is known to load.

use std::io::Write;
use std::path::Path;

use pinfold_core::effect::Io;
use pinfold_core::round::load::{self, Choice, draft};
use pinfold_core::round::{self, Options};
use pinfold_core::{Error, ErrorKind, Result};
use serde::Serialize;

use super::args::New;
use super::live;
use super::report::{Format, Report};
use super::worktrees::{Worktree, Worktrees};
use crate::session::{self, absolute};
use crate::text::{count, inert};

/// Stands in for the name of a manifest that is not saved.
const UNSAVED: &str = "(pinfold new)";

#[derive(Serialize)]
struct Drafted {
    /// Where it was saved, if it was.
    manifest: Option<String>,
    text: String,
    worktrees: Vec<Worktree>,
}

pub async fn new(io: &Io, args: &New, format: Format) -> Result<Report> {
    if args.pace.is_given() && !args.run {
        return Err(Error::invalid(
            "--max-concurrent, --stagger and --notify are not saved in a manifest",
        )
        .hint("add --run, or give them to `pinfold run`"));
    }
    let (caller, options) = (session::caller()?, args.pace.over(Options::default())?);
    let manifest = args.output.as_deref().map(absolute).transpose()?;
    let path = manifest.clone().map_or_else(|| absolute(Path::new(UNSAVED)), Ok)?;
    let load = async |legs: &[draft::Leg]| {
        let text = draft_text(args, legs);
        let loaded = load::load_source(io, &caller, &path, text.clone().into_bytes()).await;
        Ok((text, loaded.map_err(|error| without_place(error, &path))?))
    };
    let mut legs = draft_legs(args)?;
    let mut worktrees = None;
    if args.worktrees {
        // A mistake in a brief or a model is found before anything is checked out.
        load(&legs).await?;
        worktrees = Some(move_to_worktrees(io, &mut legs).await?);
    }
    let undo = || worktrees.iter().for_each(Worktrees::undo);
    let announce = || worktrees.iter().for_each(Worktrees::announce);
    let (text, loaded) = load(&legs).await.inspect_err(|_: &Error| undo())?;
    if let Some(manifest) = &manifest {
        save(manifest, &text, args.force).inspect_err(|_| undo())?;
    }
    if args.run {
        let start = async {
            let run = round::submit_loaded(io, &session::home()?, &caller, loaded, &options).await;
            // A manifest that was saved needs its worktrees.
            if run.is_ok() || manifest.is_some() {
                announce()
            } else {
                undo()
            }
            run
        };
        return live::run(io, start, format).await;
    }
    announce();
    let worktrees = worktrees.map(|made| made.trees).unwrap_or_default();
    Ok(format.report(&Drafted { manifest, text, worktrees }, |drafted| match &drafted.manifest {
        None => drafted.text.lines().map(inert).collect(),
        Some(path) => {
            let (legs, path) = (count(loaded.legs.len(), "leg"), inert(path));
            let quoted = shlex::try_quote(&path).unwrap_or_default();
            vec![format!("Wrote {legs}. To start them: pinfold run {quoted}")]
        }
    }))
}

fn draft_legs(args: &New) -> Result<Vec<draft::Leg>> {
    let cwd = absolute(args.cwd.as_deref().unwrap_or(Path::new(".")))?;
    let leg = |brief: &Path| Ok(draft::Leg { brief: absolute(brief)?, cwd: cwd.clone() });
    args.briefs.iter().map(|brief| leg(brief)).collect()
}

async fn move_to_worktrees(io: &Io, legs: &mut [draft::Leg]) -> Result<Worktrees> {
    let labels = draft::labels(legs.iter().map(|leg| leg.brief.as_str()));
    let worktrees = Worktrees::plan(&session::home()?, labels)?;
    worktrees.create(io).await?;
    for (leg, tree) in legs.iter_mut().zip(&worktrees.trees) {
        leg.cwd.clone_from(&tree.path);
    }
    Ok(worktrees)
}

fn draft_text(args: &New, legs: &[draft::Leg]) -> String {
    let choice = args.model.clone().map(Choice::Model).or(args.agent.clone().map(Choice::Agent));
    draft::manifest(legs, &choice.expect("clap requires one"), args.timeout)
}

/// A line of a file that was never written would help nobody.
fn without_place(mut error: Error, path: &str) -> Error {
    if error.detail.file.take_if(|file| file == path).is_some() {
        let key = error.detail.key.take().map(|key| format!(": {key}")).unwrap_or_default();
        let place = format!(":{}{key}: ", error.detail.line.take().unwrap_or_default());
        if let Some((_, problem)) = error.message.split_once(&place) {
            error.message = problem.to_owned();
        }
    }
    error
}

fn save(path: &str, text: &str, force: bool) -> Result<()> {
    if std::fs::read(path).is_ok_and(|saved| saved == text.as_bytes()) {
        return Ok(());
    }
    let file = std::fs::File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .create_new(!force)
        .open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Error::new(ErrorKind::Conflict, format!("{path} exists"))
                .hint("choose another name, or add --force to replace it")
        }
        _ => Error::unavailable(format!("cannot write {path}: {error}")),
    })
}
