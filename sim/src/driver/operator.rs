//! The people around the driver, and the supervisor that keeps one running.

use std::rc::Rc;
use std::time::Duration;

use pinfold_core::driver::{self, Audience, Mode, News, Project, Setting};
use pinfold_core::forge::Pull;
use pinfold_core::round::load::Caller;

use super::client::Client;
use super::git::SHARED_FILE;
use super::scenario::{Act, Deed};
use super::{Driver, director, project, records};
use crate::executor::{Executor, Hazard};
use crate::sabotage::Sabotage;
use crate::trace::Trace;
use crate::world::disk::Disk;
use crate::world::{Env, Name, Proc, World};

pub const DAMAGE: &[u8] = b"{\"format\": 1, \"num";
/// A driver that fails as it starts is not started again at once.
const MIN_LIFE_MS: u64 = 1_000;

struct Nobody;

impl Audience for Nobody {
    fn hear(&self, _news: News<'_>) {}
}

impl Driver<'_> {
    /// Starts a driver if none is running and the time has come.
    pub(super) fn supervise(&mut self, executor: &mut Executor) {
        let world = &mut executor.world;
        let now_ms = world.clock.elapsed_ms;
        if let Some((driver, started_ms)) = self.supervised {
            if world.processes[driver].is_alive() {
                return;
            }
            let gave_up =
                matches!(world.processes[driver].exit(), Some(pinfold_core::effect::Exit::Code(_)));
            let earliest_ms = if gave_up { started_ms + MIN_LIFE_MS } else { 0 };
            self.restart_ms = earliest_ms.max(now_ms + self.scenario.settings.restart_ms);
            self.supervised = None;
        }
        if now_ms < self.restart_ms {
            return;
        }
        if world.processes.alive().all(|proc| world.processes[proc].name.role != "driver") {
            for issue in std::mem::take(&mut self.to_damage) {
                let path = format!("{}/{}", project::issue_dir(issue), records::LEDGER);
                if world.disk.find(Disk::ROOT, &path).is_some_and(|it| world.disk.is_durable(it)) {
                    project::save(&mut world.disk, &path, DAMAGE);
                    self.judge.on_damage(issue);
                }
            }
        }
        self.supervised = Some((self.start_driver(executor), now_ms));
    }

    fn start_driver(&self, executor: &mut Executor) -> Proc {
        let is_hasty = self.sabotage == Some(Sabotage::NoWaitForLateWrites);
        let settle_time = Duration::from_millis(if is_hasty { 0 } else { project::SETTLE_MS });
        let client = Client { calls: Rc::clone(&self.calls), settle_time };
        let driver = executor.start(Name::new("driver"), async move |io| {
            let project = Project {
                root: project::ROOT.into(),
                state_dir: project::STATE.into(),
                evidence: project::EVIDENCE.into(),
            };
            let caller = Caller {
                cwd: project::ROOT.into(),
                search_path: "/bin".into(),
                ..Caller::default()
            };
            let (forge, repo) = (&client, &client);
            let setting =
                Setting { project: &project, caller: &caller, forge, repo, audience: &Nobody };
            driver::drive(io, &setting, Mode::Forever).await.map(drop)
        });
        if self.director.is_some() {
            executor.world.processes[driver].env = Env([project::REAL_KEY.into()].into());
        }
        driver
    }

    pub(super) fn act(&mut self, executor: &mut Executor, &Act { does, issue, .. }: &Act) {
        let now_ms = executor.world.clock.elapsed_ms;
        executor.note(Trace::OPERATOR, || format!("{does:?} on issue {issue}").to_lowercase());
        executor.tally.count(Hazard::Behaviour(hazard(does)));
        let before = self.forge[issue].labels.clone();
        let forge = &mut self.forge;
        match does {
            Deed::Drag(stage) | Deed::Intrude(stage) => {
                (forge[issue].labels, forge[issue].is_closed) = ([stage].into(), false);
                forge[issue].is_untrusted = matches!(does, Deed::Intrude(_));
            }
            Deed::Add(stage) => drop(forge[issue].labels.insert(stage)),
            Deed::Remove(stage) => drop(forge[issue].labels.remove(&stage)),
            Deed::Unlabel => forge[issue].labels.clear(),
            Deed::Close => forge[issue].is_closed = true,
            Deed::Correct => {
                let text = format!("correction {}", forge[issue].corrections.len() + 1);
                forge[issue].corrections.push(text);
            }
            Deed::MergePull => {
                let merged = forge.merge(issue, now_ms);
                forge[issue].is_closed |= merged;
            }
            Deed::ClosePull => {
                if let Some(pull) = forge[issue].open_pull() {
                    forge[issue].pulls[pull] = Pull::Closed;
                }
            }
            Deed::Push => {
                if let Some(tip) = forge[issue].branch {
                    let commit = forge.git.edit(tip, "pushed.txt");
                    forge.push(issue, commit, now_ms);
                }
            }
            Deed::MoveBase => forge.git.base = forge.git.edit(forge.git.base, SHARED_FILE),
            Deed::RaiseBudget => {
                self.settings.issue_runs = 100;
                self.save_settings(&mut executor.world.disk);
            }
            Deed::SecondDriver => drop(self.start_driver(executor)),
            Deed::DamageLedger => self.to_damage.push(issue),
            Deed::Director(deed) => self.act_on_director(&mut executor.world, deed, issue),
        }
        let (world, forge) = (&executor.world, &self.forge);
        self.director.iter_mut().for_each(|director| director.judge.on_change(world, forge));
        self.judge.on_deed(world, forge, issue, does, &before);
    }

    fn act_on_director(&mut self, world: &mut World, deed: director::Deed, issue: u64) {
        self.director
            .iter_mut()
            .for_each(|director| director.act(world, &mut self.forge, deed, issue));
        self.save_settings(&mut world.disk);
    }

    fn save_settings(&self, disk: &mut Disk) {
        let dials = self.director.as_ref().map(|director| director.judge.dials);
        project::save_settings(disk, &self.settings, dials);
    }
}

fn hazard(deed: Deed) -> &'static str {
    match deed {
        Deed::Drag(_) | Deed::Add(_) => "operator_drags",
        Deed::Remove(_) | Deed::Unlabel => "operator_removes",
        Deed::Intrude(_) => "outsider_labels",
        Deed::Close => "operator_closes",
        Deed::Correct => "operator_corrects",
        Deed::MergePull | Deed::ClosePull => "operator_ends_pull",
        Deed::Push | Deed::MoveBase => "operator_pushes",
        Deed::RaiseBudget => "settings_edited",
        Deed::SecondDriver => "second_driver",
        Deed::DamageLedger => "ledger_damaged",
        Deed::Director(deed) => deed.hazard(),
    }
}
