//! Children, gates, groups, orphans, zombies and signals.
//!
//! After each step both sides run until nothing moves, so that a reply has one right value.

use std::time::Duration;

use pinfold_core::effect::{Answer, Effect, Exit, Fd, Launch, Lock, Open, Pid, Program, Signal};
use pinfold_core::time::Instant;
use pinfold_sim::world::disk::{Disk, Node};
use pinfold_sim::world::{Event, Object, Proc};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rustix::process::{self, WaitId, WaitIdOptions};

use super::pair::{Names, Pair, Verdict};

const SHELL: &str = "/bin/sh";
const SLEEP: &str = "exec sleep 600";
const FORK: &str = "sleep 600 & exec sleep 600";
const QUIT: &str = "exit 3";
/// The first descriptor, and the only one that is never closed.
const SIGNALS: usize = 0;
const FIXED_FDS: usize = 1;

#[derive(Clone, Debug)]
pub enum Op {
    /// With no script, the program does not exist.
    Spawn {
        script: Option<&'static str>,
        gated: bool,
        marked: bool,
        stdout: Option<Index>,
    },
    /// On whichever descriptor this is: a byte for a pipe, a lock for a file, a signal for a pidfd.
    Use(Index, Signal),
    Close(Index),
    Pin(Index),
    SignalGroup(Index, Signal),
    SignalSelf(Signal),
    Reap(Option<Index>),
    Inspect(Index),
    HasEnv(Index),
    TakeSignals,
    List,
    Pipe,
}

pub fn ops() -> impl Strategy<Value = Vec<Op>> {
    use Signal::{Child, Continue, Hangup, Interrupt, Kill, Term};
    let (one, flag) = (any::<Index>, any::<bool>);
    // A shell starts its background job with SIGINT ignored.
    let signal = || select(&[Term, Term, Kill, Continue, Hangup, Child][..]);
    let script = select(&[Some(SLEEP), Some(FORK), Some(QUIT), None][..]);
    let op = prop_oneof![
        4 => (script, flag(), flag(), prop::option::of(one()))
            .prop_map(|(script, gated, marked, stdout)| Op::Spawn { script, gated, marked, stdout }),
        6 => (one(), signal()).prop_map(|(fd, signal)| Op::Use(fd, signal)),
        2 => one().prop_map(Op::Close),
        3 => one().prop_map(Op::Pin),
        2 => (one(), signal()).prop_map(|(group, signal)| Op::SignalGroup(group, signal)),
        1 => select(&[Term, Interrupt, Hangup, Continue][..]).prop_map(Op::SignalSelf),
        4 => prop::option::of(one()).prop_map(Op::Reap),
        3 => one().prop_map(Op::Inspect),
        2 => one().prop_map(Op::HasEnv),
        3 => select(vec![Op::TakeSignals, Op::List, Op::Pipe]),
    ];
    prop::collection::vec(op, 1..40)
}

/// Signals go only to processes that it started and has not reaped, so to no stranger.
struct Family<'a> {
    pair: &'a mut Pair,
}

pub fn play(pair: &mut Pair, ops: &[Op]) -> Verdict {
    let disk = &mut pair.model.world.disk;
    let shell = disk.put(Disk::ROOT, SHELL, Node::file()).unwrap();
    disk[shell].executable = true;
    pair.both(|_| Effect::Supervise)?;
    // An earlier case's children have left their signal pending.
    pair.linux.perform(Effect::TakeSignals(pair.on_linux.fds[SIGNALS])).unwrap();
    pair.both(|_| Effect::OwnPid)?;
    let path = format!("{}/lock", pair.root);
    for _ in 0..2 {
        pair.both(|_| Effect::Open { at: Fd::ROOT, path: path.clone().into(), how: Open::Append })?;
    }
    let mut family = Family { pair };
    ops.iter().try_for_each(|op| {
        family.step(op)?;
        family.settle()?;
        let poll = |names: &Names| Effect::Wait { fds: names.fds.clone(), until: Some(Instant(0)) };
        family.pair.both(poll).map(drop)
    })
}

impl Family<'_> {
    fn both(&mut self, effect: impl Fn(&Names) -> Effect) -> Verdict {
        self.pair.both(effect).map(drop)
    }

    /// The name of a descendant that has not been reaped.
    fn present(&self, which: Index) -> Option<usize> {
        let Pair { in_model, model, .. } = &*self.pair;
        let is_present = |&slot: &usize| model.world.processes.find(in_model.pids[slot]).is_ok();
        let present: Vec<usize> = (1..in_model.pids.len()).filter(is_present).collect();
        (!present.is_empty()).then(|| *which.get(&present))
    }

    fn descriptor(&self, which: Index) -> Option<(usize, Object)> {
        let Pair { in_model, model, .. } = &*self.pair;
        let open = Some(in_model.fds.len() - FIXED_FDS).filter(|&open| open > 0)?;
        let slot = FIXED_FDS + which.index(open);
        Some((slot, model.world.object(model.me, in_model.fds[slot]).unwrap()))
    }

    fn on_present(&mut self, which: Index, effect: impl Fn(Pid) -> Effect) -> Verdict {
        self.present(which).map_or(Ok(()), |slot| self.both(|names| effect(names.pids[slot])))
    }

    fn step(&mut self, op: &Op) -> Verdict {
        match *op {
            Op::Spawn { script, gated, marked, stdout } => {
                self.spawn(script, gated, marked, stdout)
            }
            Op::Use(fd, signal) => self.descriptor(fd).map_or(Ok(()), |(slot, object)| {
                self.both(|names| match (object, names.fds[slot]) {
                    (Object::Pinned(_), pinned) => Effect::Signal { pinned, signal },
                    (Object::PipeWriter(_), fd) => Effect::Write { fd, data: vec![1] },
                    (Object::PipeReader(_), fd) => Effect::Read { fd, max: 9 },
                    (_, fd) => Effect::Lock { fd, how: Lock::Try },
                })
            }),
            Op::Close(fd) => (self.descriptor(fd))
                .map_or(Ok(()), |(slot, _)| self.both(|names| Effect::Close(names.fds[slot]))),
            Op::Pin(pid) => self.on_present(pid, Effect::Pin),
            Op::SignalGroup(pid, signal) => {
                self.on_present(pid, |group| Effect::SignalGroup { group, signal })
            }
            Op::SignalSelf(signal) => {
                self.both(|names| Effect::Pin(names.pids[0]))?;
                self.both(|names| Effect::Signal { pinned: *names.fds.last().unwrap(), signal })?;
                self.both(|names| Effect::Close(*names.fds.last().unwrap()))
            }
            Op::Reap(Some(pid)) => self.on_present(pid, |pid| Effect::Reap(Some(pid))),
            Op::Reap(None) => {
                // Which of several zombies comes first is not promised.
                let table = &self.pair.model.world.processes;
                let zombies = table.present().count() - table.alive().count();
                if zombies > 1 { Ok(()) } else { self.both(|_| Effect::Reap(None)) }
            }
            Op::Inspect(pid) => match &self.pair.in_model.pids[1..] {
                [] => Ok(()),
                _ => self.both(|names| Effect::Inspect(*pid.get(&names.pids[1..]))),
            },
            Op::HasEnv(pid) => {
                // Of a zombie, Linux says no or fails, by its version and by who asks.
                let Pair { in_model, model, .. } = &*self.pair;
                let table = &model.world.processes;
                let lives =
                    |&slot: &usize| table[table.find(in_model.pids[slot]).unwrap()].is_alive();
                self.present(pid).filter(lives).map_or(Ok(()), |slot| {
                    self.both(|names| Effect::HasEnv {
                        pid: names.pids[slot],
                        entry: "MARK=1".into(),
                    })
                })
            }
            Op::TakeSignals => self.both(|names| Effect::TakeSignals(names.fds[SIGNALS])),
            Op::List => self.both(|_| Effect::ListProcesses),
            Op::Pipe => self.both(|_| Effect::Pipe),
        }
    }

    fn spawn(
        &mut self,
        script: Option<&str>,
        gated: bool,
        marked: bool,
        stdout: Option<Index>,
    ) -> Verdict {
        let stdout = stdout.and_then(|fd| self.descriptor(fd)).map(|(slot, _)| slot);
        let gate = gated.then_some(self.pair.in_model.fds.len());
        if gated {
            self.both(|_| Effect::Pipe)?;
        }
        let path = script.map_or("/bin/no-such-program", |_| SHELL).to_owned();
        let args = vec!["-c".to_owned(), script.unwrap_or_default().to_owned()];
        let launch = Launch::new(Program::Command { path, args }, "/");
        let set = Vec::from_iter(marked.then(|| ("MARK".to_owned(), "1".to_owned())));
        self.both(|names| {
            let [stdout, gate] = [stdout, gate].map(|slot| slot.map(|slot| names.fds[slot]));
            Effect::Spawn(Box::new(Launch { stdout, gate, set: set.clone(), ..launch.clone() }))
        })?;
        gate.map_or(Ok(()), |gate| self.both(|names| Effect::Close(names.fds[gate])))
    }

    fn settle(&mut self) -> Verdict {
        self.await_stillness();
        self.pair.model.world.settle();
        for event in std::mem::take(&mut self.pair.model.world.events) {
            if let Event::Started(child) = event {
                self.act_out(child)?;
            }
        }
        Ok(())
    }

    /// Does in the model what the child's script has done on Linux.
    fn act_out(&mut self, child: Proc) -> Verdict {
        let Pair { model, in_model, on_linux, linux, .. } = &mut *self.pair;
        let Some((Program::Command { args, .. }, _)) = &model.world.processes[child].program else {
            unreachable!("only commands are spawned")
        };
        if args[1] == QUIT {
            model.world.exit(child, Exit::Code(3));
        } else if args[1] == FORK {
            let mut parent = model.world.processes[child].id.pid;
            in_model.pid(&mut parent);
            let real = children(linux, on_linux.pids[parent.0 as usize]).pop();
            on_linux.pids.push(real.ok_or("only in the model has the child forked")?);
            let forked = model.world.fork(child);
            in_model.pids.push(model.world.processes[forked].id.pid);
            self.await_stillness();
        }
        Ok(())
    }

    /// A wake-up marks its process runnable before the call that caused it returns.
    fn await_stillness(&self) {
        let pids = &self.pair.on_linux.pids[1..];
        let is_still = |pid: &Pid| {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            let state = stat.split_once(" (").map(|(_, rest)| rest);
            // The shell may sleep on its way to the program, but is asleep for good only as that.
            state.is_none_or(|s| s.contains(") Z ") || s.contains(") S ") && !s.starts_with("sh)"))
        };
        while !(pids.iter().all(is_still) && pids.iter().all(is_still)) {
            std::thread::sleep(Duration::from_micros(200));
        }
        // A zombie shows a moment before its SIGCHLD is sent, under a lock that this call takes.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let _ = process::waitid(WaitId::All, peek);
    }
}

fn children(linux: &mut pinfold::os::Os, parent: Pid) -> Vec<Pid> {
    let Ok(Answer::Pids(mut pids)) = linux.perform(Effect::ListProcesses) else { unreachable!() };
    pids.retain(|&pid| {
        matches!(linux.perform(Effect::Inspect(pid)), Ok(Answer::Process(it)) if it.parent == parent)
    });
    pids
}

/// Every descendant comes to this subreaper in the end, and is killed while it is an unreaped child.
impl Drop for Family<'_> {
    fn drop(&mut self) {
        let me = self.pair.on_linux.pids[0];
        while let strays @ [_, ..] = &children(&mut self.pair.linux, me)[..] {
            for stray in strays.iter().filter_map(|pid| process::Pid::from_raw(pid.0 as i32)) {
                process::kill_process(stray, process::Signal::KILL).unwrap();
                process::waitid(WaitId::Pid(stray), WaitIdOptions::EXITED).unwrap();
            }
        }
    }
}
