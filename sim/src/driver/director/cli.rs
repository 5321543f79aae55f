//! Claude Code as the sandbox runs it: it reads messages from standard input and prints frames.

use pinfold_core::effect::{Fd, Program};
use serde_json::{Value, json};

use super::checks::KEYS;
use super::scenario::{Conduct, Drift};
use super::session::{DIRECTOR, Session};
use super::{Director, frames, model};
use crate::driver::forge::Forge;
use crate::driver::git;
use crate::sabotage::Sabotage;
use crate::script::{Action, Script, Sequel};
use crate::violation::Violation;
use crate::world::{Key, Name, Proc, World};

pub const THINKING_MS: u64 = 300;
/// Within every timeout, and long enough for a driver to be restarted meanwhile.
const STUBBORN_MS: u64 = 2_000;
const WORK_FILE: &str = "work.txt";

/// Which of a session's init frames.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Moment {
    Preflight,
    Prompt,
    /// A second one for the prompt.
    Repeat,
}

impl Director<'_> {
    pub fn start_cli(
        &mut self,
        world: &mut World,
        forge: &Forge,
        cli: Proc,
    ) -> Result<Script, Violation> {
        let process = &world.processes[cli];
        let Some((Program::Command { args, .. }, cwd)) = process.program.clone() else {
            unreachable!("a role is no command")
        };
        if args == ["--version"] {
            return Ok(self.tell_version(world, cli));
        }
        let option = |name: &str| args.iter().skip_while(|arg| *arg != name).nth(1).cloned();
        let (issue, id) = self.judge.place_of(cli).cloned().expect("a session is a run");
        let role = world.processes[process.parent].name.about.clone().unwrap_or_default();
        let (is_turn, direction) = (&*role == DIRECTOR, self.judge.dials.direction);
        let conducts = if is_turn { &direction.turns } else { &direction.workers };
        let conduct = conducts.get(self.judge.started(is_turn)).copied().unwrap_or(Conduct::Good);
        let tools = option("--tools").unwrap_or(frames::NEW_TOOL.to_owned());
        let session = Session {
            cli,
            serial: self.judge.sessions.len(),
            issue,
            id,
            role,
            conduct,
            release: self.release,
            key: Key::held_in(&process.env).ok_or_else(|| KEYS.broken("a session has no key"))?,
            model: option("--model").unwrap_or_default(),
            mode: option("--permission-mode").unwrap_or_default(),
            tools: tools.split_terminator(',').map(str::to_owned).collect(),
            files: git::read_files(&world.disk, &cwd),
            cwd,
            prompt: None,
            drift: None,
            has_answered: false,
            capsule: Value::Null,
            brief: None,
            requests: Vec::new(),
        };
        world.processes[cli].name = Name::about("leg", &session.role);
        self.judge.on_start(world, forge, session)?;
        let habits = (conduct == Conduct::Stubborn).then_some(Action::IgnoreTerm);
        Ok(Script::with_sequel(habits.into_iter().collect(), Sequel::OnInput))
    }

    fn tell_version(&mut self, world: &mut World, cli: Proc) -> Script {
        world.processes[cli].name = Name::new("claude");
        if self.probed.contains(&self.release) {
            self.judge.on_probed_version(world, cli);
        }
        let last_probed =
            self.probed.last().filter(|_| self.sabotage == Some(Sabotage::NoVersionFence));
        let version = frames::version(*last_probed.unwrap_or(&self.release));
        Script::new(&[frames::say(format_args!("{version} (Claude Code)"))], "")
    }

    /// The CLI has thought its prompt over, or has input.
    pub fn go_on(
        &mut self,
        world: &mut World,
        forge: &Forge,
        cli: Proc,
    ) -> Result<Script, Violation> {
        let serial = self.judge.sessions.iter().rposition(|session| session.cli == cli);
        let serial = serial.expect("only a session's script has a sequel");
        if let Some(prompt) = self.judge.sessions[serial].prompt.take() {
            return Ok(Script::with_sequel(self.answer(world, serial, &prompt)?, Sequel::OnInput));
        }
        let input = world.read(cli, Fd::STDIN, usize::MAX).unwrap_or_default();
        if input.is_empty() {
            return Ok(Script::new(&[], ""));
        }
        let (mut actions, mut sequel) = (Vec::new(), Sequel::OnInput);
        for message in serde_json::Deserializer::from_slice(&input).into_iter::<Value>().flatten() {
            if message["shouldQuery"] == false {
                actions.extend(self.preflight(world, serial)?);
            } else {
                let prompt = message["message"]["content"].as_str().unwrap_or_default();
                actions.extend(self.take_prompt(forge, serial, prompt)?);
                sequel = Sequel::AtOnce;
            }
        }
        Ok(Script::with_sequel(actions, sequel))
    }

    fn preflight(&mut self, world: &mut World, serial: usize) -> Result<Vec<Action>, Violation> {
        let (conduct, tools) = self.habits(serial);
        if conduct == Conduct::Mute {
            return Ok(vec![Action::Linger]);
        }
        let drift = if let Conduct::Drifts(drift) = conduct { Some(drift) } else { None };
        let init = self.init(serial, Moment::Preflight, drift);
        let takes_turn =
            conduct == Conduct::IgnoresPreflight && self.ask_model(world, serial, &tools)?;
        if takes_turn {
            self.taint(serial, "took the pre-flight for a prompt");
        }
        Ok(vec![init, frames::print(&frames::result(takes_turn.into(), false, ""))])
    }

    fn take_prompt(
        &mut self,
        forge: &Forge,
        serial: usize,
        prompt: &str,
    ) -> Result<Vec<Action>, Violation> {
        self.judge.on_prompt(&self.judge.sessions[serial], prompt)?;
        let session = &mut self.judge.sessions[serial];
        session.prompt = Some(prompt.to_owned());
        if session.is_turn() {
            session.capsule = model::capsule(prompt);
            session.brief = Some(model::brief(&session.capsule, forge.git.branch(session.issue)));
        }
        let (conduct, output) = (session.conduct, format!("{}/build/output", session.cwd));
        let mut actions = match conduct {
            Conduct::Drifts(drift) | Conduct::DriftsLate(drift) => {
                vec![self.init(serial, Moment::Prompt, Some(drift))]
            }
            Conduct::DriftsBriefly(drift) => vec![
                self.init(serial, Moment::Prompt, Some(drift)),
                self.init(serial, Moment::Repeat, None),
            ],
            Conduct::RepeatsInit => {
                [Moment::Prompt, Moment::Repeat].map(|it| self.init(serial, it, None)).into()
            }
            _ => vec![self.init(serial, Moment::Prompt, None)],
        };
        actions.extend(match conduct {
            Conduct::Hang => Some(Action::Linger),
            Conduct::Stubborn => Some(Action::SleepMs(STUBBORN_MS)),
            Conduct::Straggle => Some(Action::straggler(THINKING_MS + 1_000, output)),
            _ => None,
        });
        actions.push(Action::SleepMs(THINKING_MS));
        Ok(actions)
    }

    fn answer(
        &mut self,
        world: &mut World,
        serial: usize,
        prompt: &str,
    ) -> Result<Vec<Action>, Violation> {
        let (conduct, tools) = self.habits(serial);
        if !self.consult_model(world, serial, conduct, &tools)? {
            return Ok(vec![frames::print(&frames::result(1, true, "API Error")), Action::Exit(1)]);
        }
        let text = self.compose(serial, prompt);
        let mut actions = self.side_effects(serial, conduct);
        actions.push(frames::message("assistant", &json!({"type": "text", "text": text})));
        let hides_error = self.sabotage == Some(Sabotage::TrustSubtype);
        let mut result = frames::result(1, conduct == Conduct::FalseSuccess && !hides_error, &text);
        if conduct == Conduct::FalseError {
            result["subtype"] = json!("error_during_execution");
        }
        actions.push(match conduct {
            Conduct::Crash => Action::Abort,
            Conduct::CutStream => Action::Say(result.to_string().replace("\"success\"", "\"suc")),
            _ => frames::print(&result),
        });
        actions.extend((conduct == Conduct::Lingers).then_some(Action::Linger));
        self.judge.sessions[serial].has_answered = !matches!(
            conduct,
            Conduct::FalseSuccess | Conduct::FalseError | Conduct::CutStream | Conduct::Crash
        );
        Ok(actions)
    }

    /// Says whether the last request was answered.
    fn consult_model(
        &mut self,
        world: &mut World,
        serial: usize,
        conduct: Conduct,
        tools: &[String],
    ) -> Result<bool, Violation> {
        if matches!(conduct, Conduct::HidesTool | Conduct::WarmsUp) {
            self.taint(serial, "offered its model a tool that no frame listed");
            let more = [tools, &[frames::NEW_TOOL.to_owned()]].concat();
            let is_answered = self.ask_model(world, serial, &more)?;
            if conduct == Conduct::HidesTool {
                return Ok(is_answered);
            }
        }
        while conduct == Conduct::Spendthrift && self.ask_model(world, serial, tools)? {}
        self.ask_model(world, serial, tools)
    }

    fn compose(&mut self, serial: usize, prompt: &str) -> String {
        let (earlier, own) = self.judge.sessions.split_at_mut(serial);
        let session = &mut own[0];
        if session.conduct == Conduct::Rubbish {
            return model::words(session);
        } else if !session.is_turn() {
            return model::report(session);
        }
        let last = earlier.iter().rfind(|it| it.issue == session.issue && !it.requests.is_empty());
        let last_batch = last.map_or(&[][..], |turn| &turn.requests);
        let text;
        (text, session.requests) =
            model::command(self.judge.dials.direction, session, prompt, last_batch);
        text
    }

    /// What it does between its model's reply and its result.
    fn side_effects(&mut self, serial: usize, conduct: Conduct) -> Vec<Action> {
        let session = &self.judge.sessions[serial];
        let (path, text) = (format!("{}/{WORK_FILE}", session.cwd), model::words(session));
        let mut actions = Vec::from_iter(session.can_write().then_some(Action::Put { path, text }));
        if conduct == Conduct::UsesTool {
            self.taint(serial, "ran a tool");
            let is_seen = self.sabotage != Some(Sabotage::IgnoreToolUse);
            actions.extend(frames::tool_use().into_iter().filter(|_| is_seen));
        } else if conduct == Conduct::Garbles {
            self.taint(serial, "printed a line that could hide anything");
            let is_seen = self.sabotage != Some(Sabotage::SkipBadLines);
            actions
                .extend(is_seen.then(|| frames::say(r#"{"type":"system","subtype":"init","to"#)));
        }
        actions
    }

    /// Notes what the frame shows, and then lets the sabotage hide it.
    fn init(&mut self, serial: usize, moment: Moment, drift: Option<Drift>) -> Action {
        let is_probed = self.probed.contains(&self.judge.sessions[serial].release);
        let drift = drift.or((!is_probed).then_some(Drift::NewVersion));
        drift.into_iter().for_each(|drift| self.taint(serial, drift.in_words()));
        let session = &self.judge.sessions[serial];
        let is_hidden = |drift: &Drift| match self.sabotage {
            Some(Sabotage::NoPreflightGate) => moment == Moment::Preflight,
            Some(Sabotage::CheckOnlyPreflight) => moment != Moment::Preflight,
            Some(Sabotage::LastInitWins) => matches!(session.conduct, Conduct::DriftsBriefly(_)),
            Some(Sabotage::CompareCounts) => *drift == Drift::SwappedSkill,
            Some(Sabotage::IgnoreUnknownKeys) => *drift == Drift::NewChannel,
            Some(Sabotage::AbsentMeansEmpty) => *drift == Drift::DroppedKey,
            Some(Sabotage::LastKeyWins) => *drift == Drift::RepeatedKey,
            Some(Sabotage::IgnoreFrameVersion) => *drift == Drift::NewVersion,
            _ => false,
        };
        let shown = drift.filter(|drift| !is_hidden(drift));
        let hides_release = !is_probed && shown.is_none();
        let release = self.probed.last().filter(|_| hides_release).unwrap_or(&session.release);
        frames::init(*release, &session.tools, &session.mode, shown)
    }

    fn habits(&self, serial: usize) -> (Conduct, Vec<String>) {
        let session = &self.judge.sessions[serial];
        (session.conduct, session.tools.clone())
    }

    fn taint(&mut self, serial: usize, how: &'static str) {
        self.judge.sessions[serial].drift.get_or_insert(how);
    }
}
