//! The director's way to the world: reads of the driver's state, and writes of its own.

use std::cell::RefCell;
use std::rc::Rc;

use super::store;
use crate::director::fence::Footing;
use crate::director::record::Record;
use crate::director::{Dials, Host, Live, Tidings, driver_id};
use crate::driver::ledger::Ledger;
use crate::driver::project::{self, Incarnation, News, Setting};
use crate::driver::state::{Stage, State};
use crate::driver::{book, prompt};
use crate::forge::{Checks, Forge, IssueNumber};
use crate::mark::Mark;
use crate::repo::{Repo, Sha, WorktreeState};
use crate::round::RunId;
use crate::sandbox::evidence::{self, Evidence};
use crate::sandbox::{self, Fault, Outcome, Sandbox, Session};
use crate::time::Timestamp;
use crate::{Error, Result, durable};

pub(super) struct Post<'a, F, R> {
    life: &'a Incarnation<'a>,
    setting: &'a Setting<'a, F, R>,
    /// The evidence that passed the fence at boot, and whether a session has since belied it.
    trusted: RefCell<Option<(Rc<Evidence>, Result<()>)>>,
}

impl<'a, F, R> Post<'a, F, R> {
    pub fn new(life: &'a Incarnation<'a>, setting: &'a Setting<'a, F, R>) -> Self {
        Post { life, setting, trusted: RefCell::default() }
    }

    async fn ledger(&self, issue: IssueNumber) -> Result<Ledger> {
        let ledger = book::read_ledger(self.life.io, self.life.project, issue).await?;
        ledger.ok_or_else(|| Error::unavailable("the issue has no ledger"))
    }
}

impl<F: Forge, R: Repo> Host for Post<'_, F, R> {
    async fn now(&self) -> Timestamp {
        self.life.io.now().await.wall
    }

    async fn new_spawn_id(&self) -> RunId {
        RunId::new(self.now().await, self.life.io.random().await)
    }

    /// A file that cannot be read or parsed may hold a kill switch that has just been thrown. One
    /// that the driver has turned down may still disarm a canary, but arms none.
    async fn dials(&self) -> Dials {
        let (Incarnation { io, project, .. }, in_force) = (self.life, self.life.config());
        let source = project.read_settings(io).await;
        let Ok(written) = source.and_then(|source| self.life.parse_settings(&source)) else {
            return Dials { enabled: false, ..in_force.dials.clone() };
        };
        let mut dials = written.dials.clone();
        dials
            .armed
            .retain(|it| written.forge == in_force.forge || in_force.dials.armed.contains(it));
        dials
    }

    fn is_stopping(&self) -> bool {
        self.life.stopping.get()
    }

    fn tell(&self, tidings: Tidings<'_>) {
        self.life.audience.hear(News::Director(tidings));
    }

    fn mark(&self, mark: Mark) {
        self.life.io.mark(mark);
    }

    async fn state(&self, issue: IssueNumber) -> Result<State> {
        Ok(self.ledger(issue).await?.state())
    }

    async fn look(&self, issue: IssueNumber) -> Result<Live> {
        let Incarnation { io, state_dir, .. } = *self.life;
        let ledger = self.ledger(issue).await?;
        let found = self.setting.forge.get(io, issue).await?.filter(|issue| issue.open);
        let prefix = &self.life.config().label_prefix;
        let stages = Stage::among(&found.map(|issue| issue.labels).unwrap_or_default(), prefix);
        let footing = Footing {
            driver_id: driver_id(&ledger),
            epoch: project::read_epoch(io, state_dir).await?.0,
            phase_attempt: ledger.spend.agent_runs.into(),
            label: Vec::from_iter(stages.iter().map(|stage| stage.label(prefix))).join(","),
            worktree: None,
        };
        // The issue's own turn waits for us, so it has not yet followed a person's label.
        let state =
            if stages == [Stage::Hitl].into() { Stage::Hitl.state() } else { ledger.shown_state() };
        Ok(Live { state, footing })
    }

    async fn measure(&self, issue: IssueNumber) -> Result<WorktreeState> {
        self.setting.repo.measure(self.life.io, issue).await
    }

    async fn plan(&self, ledger: &Ledger) -> Result<Option<String>> {
        prompt::read_plan(self.life.io, self.life.project, ledger).await
    }

    async fn diff(&self, issue: IssueNumber, worktree: &WorktreeState) -> Result<String> {
        let change = self.setting.repo.change(self.life.io, issue, &worktree.base, &worktree.head);
        Ok(change.await?.patch)
    }

    async fn ci_is_green(&self, ledger: &Ledger, head: &Sha) -> Result<bool> {
        Ok(match self.setting.forge.checks(self.life.io, head).await? {
            Checks::Green => true,
            Checks::None => ledger.work.checked.as_ref() == Some(head),
            Checks::Pending | Checks::Red(_) => false,
        })
    }

    fn check_command(&self) -> Option<String> {
        self.life.config().check.clone()
    }

    async fn check_sandbox(&self, dials: &Dials) -> Result<()> {
        let evidence = evidence::read(self.life.io, &self.life.project.evidence).await?;
        if let Some((_, verdict)) = self.trusted.borrow().as_ref().filter(|it| *it.0 == evidence) {
            return verdict.clone();
        }
        sandbox::preflight(self.life.io, self.setting.caller, &evidence, &dials.upstream).await?;
        let mut trusted = self.trusted.borrow_mut();
        trusted.take_if(|(known, _)| **known != evidence);
        trusted.get_or_insert((Rc::new(evidence), Ok(()))).1.clone()
    }

    async fn run(&self, issue: IssueNumber, dials: &Dials, session: Session) -> Result<Outcome> {
        let (evidence, _) = self.trusted.borrow().clone().expect("the sandbox has been checked");
        let home = self.life.project.director_home(issue);
        let Incarnation { io, me: owner, ref stopping, abort, .. } = *self.life;
        let (caller, upstream) = (self.setting.caller, &dials.upstream);
        let sandbox = Sandbox { io, caller, evidence: &evidence, upstream, owner, stopping, abort };
        let outcome = sandbox.run(&home, session).await?;
        if let Err(Fault::SandboxUnverified(why)) = &outcome.answer
            && let Some((known, verdict)) = &mut *self.trusted.borrow_mut()
            && *known == evidence
        {
            let problem = format!("Claude Code is not as the probe saw it: {why}");
            *verdict = Err(Error::unavailable(problem).hint("run `pinfold probe` again"));
        }
        Ok(outcome)
    }

    async fn lend(&self, spawn: &RunId, commit: &Sha) -> Result<String> {
        self.setting.repo.lend(self.life.io, spawn, commit).await
    }

    async fn patch(&self, spawn: &RunId, commit: &Sha) -> Result<Vec<u8>> {
        self.setting.repo.patch(self.life.io, spawn, commit).await
    }

    async fn settle(&self, issue: IssueNumber, spawn: &RunId) -> Result<bool> {
        let Incarnation { io, project, .. } = *self.life;
        let has_run = sandbox::settle(io, &project.director_home(issue), spawn).await?;
        self.setting.repo.take_back(io, spawn).await.map(|()| has_run)
    }

    async fn issues(&self) -> Result<Vec<IssueNumber>> {
        self.life.project.directed_issues(self.life.io).await
    }

    async fn load(&self, issue: IssueNumber) -> Result<Record> {
        store::read_record(self.life.io, self.life.project, issue).await
    }

    async fn save(&self, record: &Record) -> Result<()> {
        self.keep(record.number, store::RECORD, durable::encode_line(record)).await
    }

    async fn keep(&self, issue: IssueNumber, name: &str, artifact: Vec<u8>) -> Result<()> {
        self.life.check_fence().await?;
        store::publish(self.life.io, self.life.project, issue, name, artifact).await
    }
}
