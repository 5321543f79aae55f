//! One typed method for each effect. Their contracts are on [`Effect`].

use std::ffi::OsString;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;

use super::machine::{Awaited, Mailbox};
use super::{
    Answer, Effect, Errno, Fd, HttpRequest, HttpResponse, Launch, Lock, Meta, Open, Pid, Process,
    Realm, Reaped, Reply, Signal,
};
use crate::gateway::{Grant, Metered};
use crate::leg::Assignment;
use crate::mark::Mark;
use crate::time::{Instant, Now};

type Result<T> = std::result::Result<T, Errno>;

/// A protocol's only way to reach the world.
pub struct Io {
    pub(super) mailbox: Rc<Mailbox>,
}

/// Asks for an effect and unpacks the one answer that it can have.
macro_rules! ask {
    ($io:ident, $effect:expr) => {
        ask!($io, $effect, Answer::Done => ())
    };
    ($io:ident, $effect:expr, $answer:pat => $value:expr) => {
        $io.ask($effect).await.map(|answer| match answer {
            $answer => $value,
            other => panic!("the world answered {other:?}, not {}", stringify!($answer)),
        })
    };
}

impl Io {
    pub(super) fn new(mailbox: Rc<Mailbox>) -> Io {
        Io { mailbox }
    }

    fn ask(&self, effect: Effect) -> impl Future<Output = Reply> {
        self.mailbox.post(effect)
    }

    /// Asks for independent effects all at once.
    pub async fn each(&self, effects: impl IntoIterator<Item = Effect>) -> Vec<Result<()>> {
        let pending: Vec<_> = effects.into_iter().map(|effect| self.ask(effect)).collect();
        let mut results = Vec::with_capacity(pending.len());
        for reply in pending {
            results.push(reply.await.map(drop));
        }
        results
    }

    /// The same, giving the first failure among them.
    pub async fn all(&self, effects: impl IntoIterator<Item = Effect>) -> Result<()> {
        self.each(effects).await.into_iter().collect()
    }

    /// Says that another protocol of this machine can go on, although no reply has come for it.
    pub(crate) fn poll_again(&self) {
        self.mailbox.wake(Awaited::CHANGE);
    }

    /// Waits for something that another protocol of this machine brings about, and then calls
    /// [`Io::poll_again`] for.
    pub(crate) async fn until(&self, mut holds: impl FnMut() -> bool) {
        poll_fn(|_| if holds() { Poll::Ready(()) } else { self.mailbox.pending(Awaited::CHANGE) })
            .await;
    }

    pub fn mark(&self, mark: Mark) {
        let mut marks = self.mailbox.marks.get();
        marks.insert(mark);
        self.mailbox.marks.set(marks);
    }

    /// Runs `body`, then closes `fd` whatever it returned.
    pub fn with<T>(&self, fd: Fd, body: impl Future<Output = T>) -> impl Future<Output = T> {
        // An `async fn` would hold `body` twice, and so double in size at each level.
        body.then(async move |output| {
            self.close(fd).await;
            output
        })
    }

    pub async fn now(&self) -> Now {
        ask!(self, Effect::Now, Answer::Time(now) => now).expect("the clock cannot fail")
    }

    pub async fn random(&self) -> u64 {
        ask!(self, Effect::Random, Answer::Number(n) => n).expect("the random source cannot fail")
    }

    pub async fn wait(&self, fds: Vec<Fd>, until: Option<Instant>) -> (Vec<Fd>, Now) {
        ask!(self, Effect::Wait { fds, until }, Answer::Ready { fds, now } => (fds, now))
            .expect("only open descriptors are waited for")
    }

    pub async fn is_ready(&self, fd: Fd) -> bool {
        !self.wait(vec![fd], Some(Instant(0))).await.0.is_empty()
    }

    pub async fn sleep(&self, span: Duration) -> Now {
        let until = self.now().await.instant + span;
        self.wait(Vec::new(), Some(until)).await.1
    }

    pub async fn open(&self, at: Fd, path: impl Into<OsString>, how: Open) -> Result<Fd> {
        ask!(self, Effect::Open { at, path: path.into(), how }, Answer::Fd(fd) => fd)
    }

    /// The descriptor is gone even if `close` fails, and write errors are learned from `sync`.
    pub async fn close(&self, fd: Fd) {
        let _ = self.ask(Effect::Close(fd)).await;
    }

    pub async fn close_all(&self, fds: impl IntoIterator<Item = Fd>) {
        let _ = self.all(fds.into_iter().map(Effect::Close)).await;
    }

    pub async fn stat(&self, at: Fd, path: impl Into<OsString>) -> Result<Meta> {
        ask!(self, Effect::Stat { at, path: path.into() }, Answer::Meta(meta) => meta)
    }

    pub async fn describe(&self, fd: Fd) -> Result<Meta> {
        ask!(self, Effect::Describe(fd), Answer::Meta(meta) => meta)
    }

    pub async fn can_run(&self, path: impl Into<OsString>) -> bool {
        ask!(self, Effect::CanRun { path: path.into() }, Answer::Flag(can) => can) == Ok(true)
    }

    pub async fn read(&self, fd: Fd, max: usize) -> Result<Vec<u8>> {
        ask!(self, Effect::Read { fd, max }, Answer::Bytes(bytes) => bytes)
    }

    /// A short write is not continued: in a shared journal another entry could land in the gap.
    pub async fn write(&self, fd: Fd, data: Vec<u8>) -> Result<()> {
        let wanted = data.len() as u64;
        let written = ask!(self, Effect::Write { fd, data }, Answer::Number(n) => n)?;
        if written == wanted { Ok(()) } else { Err(Errno::NO_SPACE) }
    }

    pub async fn copy(&self, from: Fd, to: Fd, max: u64) -> Result<u64> {
        ask!(self, Effect::Copy { from, to, max }, Answer::Number(n) => n)
    }

    pub async fn flush(&self, fd: Fd) {
        let _ = self.ask(Effect::Flush(fd)).await;
    }

    /// Not every file system can, so nothing may depend on it.
    pub async fn reserve(&self, fd: Fd, bytes: u64) {
        let _ = self.ask(Effect::Reserve { fd, bytes }).await;
    }

    pub async fn sync(&self, fd: Fd) -> Result<()> {
        ask!(self, Effect::Sync(fd))
    }

    pub async fn list(&self, dir: Fd, max: usize) -> Result<Vec<OsString>> {
        ask!(self, Effect::List { dir, max }, Answer::Names(names) => names)
    }

    pub async fn make_dir(&self, at: Fd, path: impl Into<OsString>) -> Result<()> {
        ask!(self, Effect::MakeDir { at, path: path.into() })
    }

    pub async fn rename(&self, at: Fd, from: &str, to: &str, replace: bool) -> Result<()> {
        ask!(self, Effect::Rename { at, from: from.into(), to: to.into(), replace })
    }

    pub async fn remove_file(&self, at: Fd, path: impl Into<OsString>) -> Result<()> {
        ask!(self, Effect::Remove { at, path: path.into(), dir: false })
    }

    pub async fn remove_dir(&self, at: Fd, path: impl Into<OsString>) -> Result<()> {
        ask!(self, Effect::Remove { at, path: path.into(), dir: true })
    }

    pub async fn allow_changes(&self, dir: Fd) -> Result<()> {
        ask!(self, Effect::AllowChanges(dir))
    }

    pub async fn lock(&self, fd: Fd, how: Lock) -> Result<()> {
        ask!(self, Effect::Lock { fd, how })
    }

    /// The read end, then the write end.
    pub async fn pipe(&self) -> Result<(Fd, Fd)> {
        ask!(self, Effect::Pipe, Answer::Pipe { read, write } => (read, write))
    }

    pub async fn http(&self, request: HttpRequest) -> std::result::Result<HttpResponse, String> {
        let asked = ask!(self, Effect::Http(Box::new(request)), Answer::Http(reply) => reply);
        asked.map_err(|errno| errno.to_string())?
    }

    pub async fn open_git_credential(&self) -> Result<Fd> {
        ask!(self, Effect::OpenGitCredential, Answer::Fd(fd) => fd)
    }

    pub async fn mint(&self, grant: Grant) -> Result<Fd> {
        ask!(self, Effect::Mint(Box::new(grant)), Answer::Fd(fd) => fd)
    }

    pub async fn revoke(&self, key: Fd) -> Metered {
        ask!(self, Effect::Revoke(key), Answer::Metered(metered) => metered)
            .expect("only a key that was minted is revoked")
    }

    pub async fn own_pid(&self) -> Pid {
        ask!(self, Effect::OwnPid, Answer::Pid(pid) => pid).expect("a process has a pid")
    }

    pub async fn realm(&self) -> Result<Realm> {
        ask!(self, Effect::Realm, Answer::Realm(realm) => realm)
    }

    pub async fn supervise(&self) -> Result<Fd> {
        ask!(self, Effect::Supervise, Answer::Fd(fd) => fd)
    }

    pub async fn take_signals(&self, signals: Fd) -> Vec<Signal> {
        ask!(self, Effect::TakeSignals(signals), Answer::Signals(taken) => taken)
            .expect("reading a signal descriptor cannot fail")
    }

    /// Drains the pending signals, and says whether any of them asked this process to stop.
    pub async fn told_to_stop(&self, signals: Fd) -> bool {
        self.take_signals(signals).await.iter().any(|&signal| signal != Signal::Child)
    }

    pub async fn spawn(&self, launch: Launch) -> Result<Pid> {
        ask!(self, Effect::Spawn(Box::new(launch)), Answer::Pid(pid) => pid)
    }

    pub async fn fork(&self, assignment: Assignment) -> Result<Pid> {
        ask!(self, Effect::Fork(Box::new(assignment)), Answer::Pid(pid) => pid)
    }

    pub async fn reap(&self, child: Option<Pid>) -> Reaped {
        ask!(self, Effect::Reap(child), Answer::Reaped(reaped) => reaped)
            .expect("having no children is an answer, and nothing else can go wrong")
    }

    pub async fn list_family(&self) -> Result<Vec<Pid>> {
        ask!(self, Effect::ListFamily, Answer::Pids(pids) => pids)
    }

    pub async fn list_processes(&self) -> Result<Vec<Pid>> {
        ask!(self, Effect::ListProcesses, Answer::Pids(pids) => pids)
    }

    pub async fn inspect(&self, pid: Pid) -> Result<Process> {
        ask!(self, Effect::Inspect(pid), Answer::Process(process) => process)
    }

    pub async fn has_env(&self, pid: Pid, entry: &str) -> Result<bool> {
        ask!(self, Effect::HasEnv { pid, entry: entry.to_owned() }, Answer::Flag(has) => has)
    }

    pub async fn pin(&self, pid: Pid) -> Result<Fd> {
        ask!(self, Effect::Pin(pid), Answer::Fd(fd) => fd)
    }

    pub async fn signal(&self, pinned: Fd, signal: Signal) -> Result<()> {
        ask!(self, Effect::Signal { pinned, signal })
    }

    pub async fn signal_group(&self, group: Pid, signal: Signal) -> Result<()> {
        ask!(self, Effect::SignalGroup { group, signal })
    }
}
