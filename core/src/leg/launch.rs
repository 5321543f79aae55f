//! Starts a leg's process behind a gate, so that it can be recorded before it runs anything.

use super::capture::Capture;
use super::site::{self, Stream};
use super::vetting::Vetting;
use super::{ARTIFACTS_VARIABLE, Assignment, BriefAs, LABEL_VARIABLE, MARK_VARIABLE, RUN_VARIABLE};
use crate::effect::{Errno, Fd, Io, Launch, Open, Pid, Program};

/// A process that has not run its program yet, and exits if its gate closes unopened.
pub struct Gated {
    pub pid: Pid,
    gate: Fd,
}

impl Gated {
    pub async fn release(self, io: &Io) {
        // If the write fails the child is dead already, and is reaped like any other.
        let _ = io.with(self.gate, io.write(self.gate, vec![1])).await;
    }

    pub async fn withhold(self, io: &Io) {
        io.close(self.gate).await;
    }
}

pub async fn spawn_gated<'a>(
    io: &Io,
    site: Fd,
    assignment: &'a Assignment,
    capture: &mut Capture<'a>,
) -> Result<Gated, Errno> {
    let (gate_read, gate) = io.pipe().await?;
    let mut launch = describe(assignment);
    launch.gate = Some(gate_read);
    let spawned = async {
        connect(io, site, assignment, capture, &mut launch).await?;
        io.spawn(launch.clone()).await
    }
    .await;
    let lent = [launch.gate, launch.env_file, launch.stdin, launch.stdout, launch.stderr];
    io.close_all(lent.into_iter().flatten().chain(spawned.is_err().then_some(gate))).await;
    Ok(Gated { pid: spawned?, gate })
}

fn describe(assignment: &Assignment) -> Launch {
    let spec = &assignment.spec;
    let program = Program::Command { path: spec.program.clone(), args: spec.args.clone() };
    let cwd = spec.confinement.as_ref().map_or(&spec.cwd, |confinement| &confinement.workdir);
    let mut launch = Launch::new(program, cwd);
    let mut ours = vec![
        ("PWD", cwd.clone()),
        (RUN_VARIABLE, assignment.run_id.clone()),
        (LABEL_VARIABLE, spec.label.to_string()),
        (ARTIFACTS_VARIABLE, assignment.scratch().path()),
        (MARK_VARIABLE, assignment.mark.clone()),
    ];
    if let Some(confinement) = &spec.confinement {
        launch.only = Some(confinement.inherits.clone());
        // Claude Code lists a PWD that leads through a symlink as one more directory in its reach.
        ours.retain(|&(key, _)| key != ARTIFACTS_VARIABLE && key != "PWD");
    } else if let Some(cli) = spec.cli {
        cli.prepare(&mut launch, spec, &assignment.scratch().path());
    }
    launch.set.extend(spec.variables.clone());
    launch.set.extend(ours.into_iter().map(|(key, value)| (key.to_owned(), value)));
    launch
}

async fn connect<'a>(
    io: &Io,
    site: Fd,
    assignment: &'a Assignment,
    capture: &mut Capture<'a>,
    launch: &mut Launch,
) -> Result<(), Errno> {
    let (spec, label) = (&assignment.spec, &assignment.spec.label);
    if let Some(confinement) = &spec.confinement {
        let (vetting, stdin) = Vetting::begin(io, site, label, &confinement.surface).await?;
        (capture.vetting, launch.stdin) = (Some(vetting), Some(stdin));
    } else if spec.brief_as == BriefAs::Stdin {
        launch.stdin = Some(io.open(site, site::brief(label), Open::Read).await?);
    } else if let Program::Command { args, .. } = &mut launch.program {
        let script = match io.stat(site, site::cleaned_script(label)).await {
            Err(Errno::NOT_FOUND) => site::brief(label),
            found => found.map(|_| site::cleaned_script(label))?,
        };
        args.push(path!("{}/{script}", assignment.site));
    }
    if !spec.env_keys.is_empty() {
        launch.env_file = Some(io.open(site, site::env(label), Open::Read).await?);
    }
    launch.stdout = Some(capture.tap(io, Stream::Stdout).await?);
    launch.stderr = Some(capture.tap(io, Stream::Stderr).await?);
    Ok(())
}
