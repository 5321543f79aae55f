//! Who starts, who is signalled, and who is still alive.

use pinfold_core::effect::{Exit, Fd, Identity, Program};
use pinfold_core::leg::MARK_VARIABLE;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{I16, I17, I18, I25, I27, I28, I30, Judge, Kin, RETRY, Truth};
use crate::round::scenario::default_grace_ms;
use crate::round::{project, records};
use crate::script::{Action, Frame};
use crate::trace::who;
use crate::violation::{Verdict, require};
use crate::world::disk::Disk;
use crate::world::{Proc, State, World};

/// A scan period, a keeper's time to end its own leg, and a second to spare.
const SWEEP_BOUND_MS: u64 = 1_000 + 12_000 + 1_000;

/// How long an agent may stay after its final frame.
const LINGER_MS: u64 = 5_000;

impl Judge<'_> {
    pub(super) fn on_fork(&mut self, world: &World, parent: Proc, child: Proc) -> Verdict {
        let process = &world.processes[child];
        let kin = match (self.kin(parent), process.name.role) {
            (Kin::Stranger, _) if process.is_pinfold => Kin::Client,
            (kin @ (Kin::Stranger | Kin::Leg(_) | Kin::Notifier), _) => kin,
            (_, "runner") => Kin::Runner,
            (_, "reaper") => Kin::Reaper,
            (_, "keeper") => {
                let is_its = |truth: &Truth| process.name.about.as_deref() == Some(truth.label());
                let unwanted =
                    || RETRY.broken(format!("{} keeps a leg that had delivered", process.name));
                Kin::Keeper(self.legs.iter().position(is_its).ok_or_else(unwanted)?)
            }
            (Kin::Keeper(index), _) => Kin::Leg(index),
            _ => Kin::Notifier,
        };
        assert_eq!(self.kin.len(), child.index(), "every fork is observed, in order");
        self.kin.push(kin);
        match (self.kin(parent), kin) {
            (_, Kin::Runner) => {
                require!(I27, self.scenario.flaw.is_none(), "a flawed manifest got a runner");
                self.runner = Some(child);
            }
            (parent, Kin::Reaper) => {
                self.reapers.push(child);
                self.has_handed_over |= parent == Kin::Runner;
                if let Kin::Keeper(index) = parent {
                    self.legs[index].owes_successor = false;
                }
            }
            (_, Kin::Keeper(index)) => {
                let (truth, name) = (&mut self.legs[index], &process.name);
                require!(
                    I18,
                    !self.told_to_stop.contains(&parent),
                    "{name} was started after a stop"
                );
                require!(I17, !self.harvest_began, "{name} was started after the harvest began");
                require!(I16, truth.keeper.is_none(), "{name} was started twice");
                (truth.keeper, truth.began_ms) = (Some(child), world.clock.elapsed_ms);
            }
            (Kin::Keeper(_), Kin::Leg(index)) => self.legs[index].leader = Some(child),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn on_start(&mut self, world: &World, proc: Proc) -> Verdict {
        let index = match self.kin(proc) {
            Kin::Leg(index) => index,
            Kin::Notifier => return self.on_notice(world, proc),
            _ => return Ok(()),
        };
        let (process, leg) = (&world.processes[proc], self.legs[index].leg);
        let (disk, label) = (&world.disk, &leg.label);
        require!(
            I16,
            !std::mem::replace(&mut self.legs[index].has_run, true),
            "leg {label} ran twice"
        );
        require!(
            I16,
            self.is_durably_recorded(disk, process.id),
            "leg {label} ran before its identity was durable"
        );
        require!(I17, !self.harvest_began, "leg {label} began to run after the harvest did");
        let Some((Program::Command { args, .. }, cwd)) = &process.program else {
            return Err(I16.broken(format!("leg {label} runs no command")));
        };
        let brief = match args.last().filter(|_| !leg.claude) {
            Some(script) => disk.find(Disk::ROOT, script),
            None => world.inode(proc, Fd::STDIN).ok(),
        };
        let brief = brief.and_then(|file| disk.contents(file)).map(|contents| contents.bytes());
        require!(I16, brief == Some(leg.brief().as_bytes()), "leg {label} got another brief");
        let (key, value) = project::VARIABLE;
        require!(
            I16,
            process.env.get(key) == (leg.agent && !leg.claude).then_some(value),
            "leg {label} got another environment"
        );
        require!(I16, *cwd == leg.cwd_path(), "leg {label} runs in {cwd}");
        Ok(())
    }

    fn is_durably_recorded(&self, disk: &Disk, leader: Identity) -> bool {
        #[derive(Deserialize)]
        struct Entry {
            started: Started,
        }
        #[derive(Deserialize)]
        struct Started {
            leader: Identity,
        }
        let journal = self.file(disk, records::JOURNAL).filter(|&file| disk.has_durable_path(file));
        let Some(journal) = journal.and_then(|file| disk.contents(file)) else { return false };
        let mut end = journal.size();
        journal.bytes().rsplit(|&byte| byte == b'\n').any(|line| {
            let range = end - line.len() as u64..end;
            end = range.start.saturating_sub(1);
            !line.is_empty()
                && journal.is_durable_at(range)
                && serde_json::from_slice::<(IgnoredAny, Entry)>(line)
                    .is_ok_and(|(_, entry)| entry.started.leader == leader)
        })
    }

    pub(super) fn on_exit(&mut self, world: &World, proc: Proc) -> Verdict {
        let process = &world.processes[proc];
        match (self.kin(proc), process.name.role) {
            (Kin::Leg(index), _) if self.legs[index].leader == Some(proc) => {
                let ended_freely = !self.has_cause_to_stop(world, index);
                let truth = &mut self.legs[index];
                truth.ended_freely = ended_freely;
                truth.owes_successor =
                    self.runner.is_some_and(|runner| !world.processes[runner].is_alive());
            }
            (Kin::Client, "submit" | "retry") => self.submitted = process.exit(),
            (Kin::Client, role @ ("wait" | "kill")) if process.exit() == Some(Exit::Code(0)) => {
                let has_ended =
                    self.complete(&world.disk).and(self.file(&world.disk, records::END)).is_some();
                require!(
                    I28,
                    has_ended || self.collected.is_some(),
                    "`{role}` returned before the run was terminal and complete"
                );
            }
            (Kin::Notifier, _) => self.on_notifier_exit(process.exit()),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn on_signal(&self, world: &World, by: Proc, to: Proc) -> Verdict {
        let index = match self.kin(to) {
            Kin::Stranger | Kin::Client => {
                return Err(I25.broken(format!("{} signalled {}", who(world, by), who(world, to))));
            }
            Kin::Leg(index) | Kin::Keeper(index) => index,
            Kin::Runner | Kin::Reaper | Kin::Notifier => return Ok(()),
        };
        let Truth { leader, has_run, .. } = self.legs[index];
        let is_withheld = leader == Some(to) && !has_run;
        let is_due = is_withheld
            || leader.is_some_and(|leader| !world.processes[leader].is_alive())
            || self.has_cause_to_stop(world, index);
        require!(I18, is_due, "{} signalled {} for no reason", who(world, by), who(world, to));
        Ok(())
    }

    fn has_cause_to_stop(&self, world: &World, index: usize) -> bool {
        let truth = &self.legs[index];
        let is_off = |proc: Proc| {
            self.told_to_stop.contains(&proc) || world.processes[proc].state != State::Running
        };
        self.runner.into_iter().chain(truth.keeper).any(is_off)
            || !self.kills.is_empty()
            || truth.is_overdue(world)
            || truth.is_too_loud()
            || truth
                .conclusion(world)
                .is_some_and(|(_, at_ms)| world.clock.elapsed_ms >= at_ms + LINGER_MS)
    }

    /// Nothing of the run may be alive, but `finalizer` and the reapers that wait their turn.
    pub(super) fn require_quiet(&mut self, world: &World, finalizer: Proc) -> Verdict {
        self.harvest_began = true;
        for proc in world.processes.alive().filter(|&proc| proc != finalizer) {
            let is_quiet = match self.kin(proc) {
                Kin::Runner | Kin::Keeper(_) => false,
                Kin::Leg(_) => self.waive_survivor(world, proc),
                _ => true,
            };
            require!(
                I17,
                is_quiet,
                "{} is alive while {} harvests",
                who(world, proc),
                who(world, finalizer)
            );
        }
        Ok(())
    }

    /// With its keeper and the runner both killed, a process is known only by its mark, its
    /// session or its relatives. If it has none of them, nothing can find it. If it has only a
    /// session whose leader is gone, nothing can tell it from a stranger.
    pub(super) fn waive_survivor(&mut self, world: &World, proc: Proc) -> bool {
        let Some(index) = self.leg_of(proc) else { return false };
        if self.is_findable(world, proc) {
            return false;
        }
        let truth = &mut self.legs[index];
        let was_killed = |proc: Proc| matches!(world.processes[proc].exit(), Some(Exit::Signal(_)));
        let by_fault = truth.keeper.is_some_and(|keeper| self.harmed.contains(&keeper));
        if !by_fault || !self.runner.into_iter().chain(truth.keeper).all(was_killed) {
            return false;
        }
        let session = truth.leader.map(|leader| world.processes[leader].id.pid);
        // Whoever has the leader's pid now can only lead a later session of that number.
        let is_reused =
            world.processes.present().any(|it| Some(world.processes[it].id.pid) == session);
        let is_ambiguous = Some(world.processes[proc].session) == session && !is_reused;
        (truth.has_escapee, truth.is_ambiguous) = (true, truth.is_ambiguous || is_ambiguous);
        self.waivers.insert(if is_ambiguous {
            "leaderless_session"
        } else {
            "untraceable_process"
        });
        true
    }

    pub(super) fn is_findable(&self, world: &World, proc: Proc) -> bool {
        let table = &world.processes;
        let Some(leader) = self.leg_of(proc).and_then(|index| self.legs[index].leader) else {
            return true;
        };
        let is_known = |other: Proc| {
            let process = &table[other];
            other == leader
                || process.is_alive()
                    && (process.is_pinfold || process.env.get(MARK_VARIABLE).is_some())
        };
        let session = table[leader].id.pid;
        let vouched =
            table.present().any(|other| table[other].session == session && is_known(other));
        let mut line = std::iter::once(proc).chain(table.ancestors(proc));
        line.any(|other| is_known(other) || vouched && table[other].session == session)
    }

    pub(super) fn on_kill_recorded(&mut self, world: &World, by: Proc) {
        let grace_ms =
            self.kills.iter().find(|kill| kill.0 == by).map_or(default_grace_ms(), |kill| kill.1);
        self.kill_due_ms =
            Some(world.clock.elapsed_ms.saturating_add(grace_ms).saturating_add(SWEEP_BOUND_MS));
    }

    /// The world has been as it is now since time last passed.
    pub(super) fn on_time(&mut self, world: &World) -> Verdict {
        let Some(due_ms) = self.kill_due_ms else { return Ok(()) };
        let (table, now_ms) = (&world.processes, world.clock.elapsed_ms);
        let holder = table.alive().find(|&proc| self.holds_claim(world, proc));
        let is_tended = match holder {
            Some(holder) => table[holder].can_step(),
            None => self.reapers.iter().any(|&reaper| table[reaper].can_step()),
        };
        if !is_tended {
            // Whoever takes over starts the sweep afresh.
            self.kill_due_ms = Some(due_ms.max(now_ms + 2 * SWEEP_BOUND_MS));
        } else if now_ms > due_ms {
            let survivor = table
                .alive()
                .find(|&proc| self.leg_of(proc).is_some() && self.is_findable(world, proc));
            let survivor = survivor.map(|proc| who(world, proc));
            require!(I30, survivor.is_none(), "{} outlives the kill", survivor.unwrap_or_default());
        }
        Ok(())
    }
}

impl Truth<'_> {
    pub(super) fn conclusion(&self, world: &World) -> Option<(Frame, u64)> {
        world.processes[self.leader.filter(|_| self.leg.claude)?].concluded
    }

    pub(super) fn is_too_loud(&self) -> bool {
        printed(&self.leg.script) > project::LOG_LIMIT_BYTES
    }

    pub(super) fn is_overdue(&self, world: &World) -> bool {
        world.clock.elapsed_ms >= self.began_ms + self.leg.timeout_s * 1000
    }
}

fn printed(script: &[Action]) -> u64 {
    let bytes = |action: &Action| match action {
        Action::Print(bytes) => *bytes,
        Action::Conclude(frame) => frame.line().len() as u64,
        Action::Fork(script) => printed(script),
        _ => 0,
    };
    script.iter().map(bytes).sum()
}
