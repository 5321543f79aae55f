//! The person at the terminal. Each command is core's own client protocol in a new process.

use std::time::Duration;

use pinfold_core::Result;
use pinfold_core::effect::Io;
use pinfold_core::round::load::Caller;
use pinfold_core::round::{self, Effort, Home, Options, Run, gc, read};

use super::checks::Judge;
use super::scenario::Command;
use super::{Scenario, project, records};
use crate::executor::{Executor, Hazard};
use crate::trace::Trace;
use crate::world::Name;
use crate::world::disk::Disk;

const FOREIGN_END: &[u8] = br#"{"status": "killed", "outcome": "cancelled"}"#;

fn home() -> Home {
    Home { path: project::HOME.to_owned() }
}

fn caller() -> Caller {
    Caller { cwd: project::DIR.to_owned(), search_path: "/bin".to_owned(), ..Caller::default() }
}

pub fn submit(executor: &mut Executor, scenario: &Scenario) {
    let options = Options {
        run_id: None,
        owner: None,
        env_file: None,
        max_concurrent: scenario.max_concurrent.map_or(scenario.legs.len(), usize::from),
        stagger: Duration::from_millis(scenario.stagger_ms),
        notify: scenario.notifier.iter().map(|_| project::NOTIFIER.to_owned()).collect(),
        caps: project::CAPS,
        log_limit_bytes: project::LOG_LIMIT_BYTES,
    };
    executor.start(Name::new("submit"), async move |io| {
        round::submit(io, &home(), &caller(), project::MANIFEST, &options).await?.close(io).await;
        Ok(())
    });
}

pub fn retry(executor: &mut Executor) {
    executor.note(Trace::OPERATOR, || "retry".to_owned());
    executor.tally.count(Hazard::Behaviour("operator_retries"));
    executor.start(Name::new("retry"), async |io| {
        let again = async |old: &mut Run| round::retry(io, &home(), &caller(), old, Ok).await;
        home().find(io, "last").await?.using(io, again).await?.close(io).await;
        Ok(())
    });
}

pub fn run(executor: &mut Executor, judge: &mut Judge, command: Command, grace_ms: u64) {
    let (role, hazard) = match command {
        Command::Kill => ("kill", "operator_kills"),
        Command::Wait => ("wait", "operator_reads"),
        Command::Status => ("status", "operator_reads"),
        Command::Output => ("output", "operator_reads"),
        Command::Reap => ("reap", "operator_reaps"),
        Command::ForeignEnd => ("foreign_end", "foreign_end"),
        Command::EditBriefs => ("edit_briefs", "briefs_edited"),
        Command::Gc => ("gc", "operator_collects"),
    };
    executor.note(Trace::OPERATOR, || role.to_owned());
    executor.tally.count(Hazard::Behaviour(hazard));
    let disk = &mut executor.world.disk;
    match (command, judge.run_dir(disk)) {
        (Command::ForeignEnd, Some(dir)) => drop(disk.put_file(dir, records::END, FOREIGN_END)),
        (Command::EditBriefs, Some(_)) => {
            let files = disk.find(Disk::ROOT, project::DIR).map(|dir| disk.leaves(dir));
            for (_, file) in files.into_iter().flatten() {
                let _ = disk.append(file, b"edited", 0);
            }
        }
        (Command::ForeignEnd | Command::EditBriefs, None) => {}
        (Command::Gc, _) => {
            let policy = gc::Policy { older_than: Duration::ZERO, dry_run: false };
            executor.start(Name::new(role), async move |io| {
                gc::collect(io, &home(), policy).await.map(drop)
            });
        }
        (_, run) => {
            let grace = Duration::from_millis(grace_ms);
            // After a jump of the clock, a retry's id can sort before the old run's.
            let name =
                run.map_or("last".to_owned(), |run| disk[run].name.escape_ascii().to_string());
            let proc = executor.start(Name::new(role), async move |io| {
                let run = home().find(io, &name).await?;
                run.using(io, async |run| client(io, run, command, grace).await).await
            });
            if command == Command::Kill {
                judge.expect_kill(proc, grace_ms);
            }
        }
    }
}

async fn client(io: &Io, run: &mut Run, command: Command, grace: Duration) -> Result<()> {
    match command {
        Command::Kill => round::kill(io, run, grace).await,
        Command::Wait => round::wait(io, run, None, None).await.map(drop),
        Command::Status => read::status(io, run).await.map(drop),
        Command::Output => read::output(io, run).await.map(drop),
        _ => round::tend(io, run, Effort::Utmost).await.map(drop),
    }
}
