//! Keeps a flight recording on disk. It never syncs, and no failure of it reaches the protocol.
//!
//! The start is kept, since a replay needs it. Past its limit, the latest steps take turns in two
//! smaller files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use pinfold_core::effect::Effect;
use pinfold_core::flight::{self, Censor, Line, Subject};

use super::observer::{self, Moment, Observer};

const START_BYTES: usize = 4 << 20;
const KEEPER_START_BYTES: usize = 1 << 20;
const LATEST_BYTES: usize = 256 << 10;
/// A kill can cost the recording this many effects, none of which changed a name or a process.
const MAX_UNWRITTEN_EFFECTS: usize = 32;
/// Of the lives of a project's driver. A run's recordings go when the run does.
const DRIVER_FILES: usize = 16;

/// The [`Watch`](super::Watch) of the `pinfold` command.
pub fn record(subject: Option<&Subject>) -> Observer {
    let is_off = std::env::var_os("PINFOLD_FLIGHT").is_some_and(|value| value == "off");
    let Some(subject) = subject.filter(|_| !is_off) else { return observer::nobody(None) };
    let mut recorder = Some(Recorder::new(subject));
    Box::new(move |moment| drop(recorder.take_if(|recorder| recorder.note(moment).is_err())))
}

struct Recorder {
    censor: Censor,
    is_driver: bool,
    path: PathBuf,
    file: Option<File>,
    unwritten: Vec<u8>,
    unwritten_effects: usize,
    written: usize,
    limit: usize,
    /// Where the protocol first started over, while the start is still being written.
    loop_start: Option<usize>,
}

impl Recorder {
    fn new(subject: &Subject) -> Recorder {
        let dir = Path::new(subject.home()).join(flight::DIR);
        let is_driver = matches!(subject, Subject::Driver { .. });
        if is_driver {
            let _ = prune(&dir);
        }
        let (at, pid) = (super::clock::now().wall.strftime("%Y%m%dT%H%M%S"), std::process::id());
        let is_keeper = matches!(subject, Subject::Keeper(_));
        Recorder {
            censor: Censor::new(subject.clone()),
            is_driver,
            path: dir.join(format!("{at}-{subject}-{pid}.flight")),
            file: None,
            unwritten: format!("{}\n", subject.header()).into(),
            unwritten_effects: 0,
            written: 0,
            limit: if is_keeper { KEEPER_START_BYTES } else { START_BYTES },
            loop_start: None,
        }
    }

    fn note(&mut self, moment: Moment<'_>) -> io::Result<()> {
        let (line, is_urgent) = match moment {
            Moment::Asked(effect) => {
                if self.censor.starts_over(effect) {
                    self.forget_idle_turns()?;
                }
                self.unwritten_effects += 1;
                (self.censor.asked(effect), is_momentous(effect))
            }
            Moment::Answered(number, reply) => (self.censor.answered(number, reply), false),
            Moment::Blocked => (Line::Blocked, true),
            Moment::Done => (Line::Done, true),
        };
        writeln!(self.unwritten, "{line}")?;
        let is_full = self.unwritten.len() > LATEST_BYTES / 4;
        if self.is_driver && !alters_state(moment) {
            self.hold_back();
        } else if self.is_driver
            || is_urgent
            || is_full
            || self.unwritten_effects >= MAX_UNWRITTEN_EFFECTS
        {
            self.write_out()?;
        }
        Ok(())
    }

    /// An idle driver leaves the disk alone, so its polls wait here for its next piece of work.
    fn hold_back(&mut self) {
        if self.unwritten.len() > 2 * LATEST_BYTES {
            self.unwritten.drain(..self.unwritten.len() - LATEST_BYTES);
            // After a gap, nothing more belongs in the same file.
            self.written = self.limit;
        }
    }

    /// So that a reaper which has stood by for hours still has room for its work.
    fn forget_idle_turns(&mut self) -> io::Result<()> {
        if self.limit == LATEST_BYTES {
            return Ok(());
        }
        let start = *self.loop_start.get_or_insert(self.written + self.unwritten.len());
        if let Some(file) = self.file.as_ref().filter(|_| self.written > start + LATEST_BYTES) {
            file.set_len(start as u64)?;
            self.unwritten.clear();
            self.written = start;
        }
        Ok(())
    }

    fn write_out(&mut self) -> io::Result<()> {
        if self.file.is_none() {
            match create(&self.path) {
                // A run's directory is not there until its submit has finished.
                Err(_) if self.unwritten.len() < LATEST_BYTES => return Ok(()),
                created => self.file = Some(created?),
            }
        }
        if self.written + self.unwritten.len() > self.limit {
            let latest = self.path.with_extension("latest");
            let _ = fs::rename(&latest, self.path.with_extension("earlier"));
            (self.file, self.written, self.limit) = (Some(create(&latest)?), 0, LATEST_BYTES);
            self.unwritten.drain(..self.unwritten.len().saturating_sub(LATEST_BYTES));
        }
        self.file.iter().try_for_each(|mut file| file.write_all(&self.unwritten))?;
        self.written += self.unwritten.len();
        self.unwritten.clear();
        self.unwritten_effects = 0;
        Ok(())
    }
}

/// These are on record before they happen. So are syncs, removals and waits, by way of `Blocked`.
fn is_momentous(effect: &Effect) -> bool {
    matches!(
        effect,
        Effect::Rename { .. }
            | Effect::Lock { .. }
            | Effect::Spawn(_)
            | Effect::Fork(_)
            | Effect::Signal { .. }
            | Effect::SignalGroup { .. }
    )
}

fn alters_state(moment: Moment<'_>) -> bool {
    use Effect::{Remove, Rename, Signal, SignalGroup, Sync};
    matches!(
        moment,
        Moment::Done
            | Moment::Asked(
                Sync(_) | Rename { .. } | Remove { .. } | Signal { .. } | SignalGroup { .. }
            )
    )
}

/// Makes no directory but its own, so that a run which has been deleted stays so.
fn create(path: &Path) -> io::Result<File> {
    let open = || File::options().append(true).create_new(true).mode(0o600).open(path);
    open().or_else(|_| {
        let _ = path.parent().map(|dir| DirBuilder::new().mode(0o700).create(dir));
        open()
    })
}

fn prune(dir: &Path) -> io::Result<()> {
    let mut paths: Vec<PathBuf> = fs::read_dir(dir)?.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.iter().rev().skip(DRIVER_FILES).try_for_each(fs::remove_file)
}

#[cfg(test)]
mod tests {
    use pinfold_core::effect::{Answer, Errno, Fd, Open};
    use pinfold_core::flight::Recording;
    use pinfold_core::role::Role;

    use super::*;

    /// The files that are left by many looks at a run, in order of name.
    fn after_many_looks(role: fn(String) -> Role) -> Vec<Vec<u8>> {
        let dir = tempfile::tempdir().unwrap();
        let mut observer = record(Some(&Subject::Role(role(dir.path().display().to_string()))));
        let look = Effect::Open { at: Fd::ROOT, path: dir.path().into(), how: Open::Dir };
        for number in 0..70_000 {
            observer(Moment::Asked(&look));
            observer(Moment::Answered(number, &Err::<Answer, _>(Errno::IO)));
        }
        observer(Moment::Done);
        let files = fs::read_dir(dir.path().join(flight::DIR)).unwrap();
        let mut paths: Vec<PathBuf> = files.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.iter().map(|path| fs::read(path).unwrap()).collect()
    }

    #[test]
    fn a_long_life_keeps_its_start_and_its_end_within_the_limits() {
        let [earlier, start, latest] =
            after_many_looks(|run_dir| Role::Runner { run_dir }).try_into().unwrap();
        assert!(start.len() <= START_BYTES && earlier.len().max(latest.len()) <= LATEST_BYTES);
        assert!(Recording::parse(&start).is_ok() && latest.ends_with(b"\ndone\n"));
    }

    #[test]
    fn a_reaper_that_idles_for_long_is_still_recorded_to_its_end() {
        let [only] = after_many_looks(|run_dir| Role::Reaper { run_dir }).try_into().unwrap();
        let lines = Recording::parse(&only).unwrap().lines;
        assert!(matches!(
            lines[..],
            [Line::Asked(_), Line::Answered { back: 0, .. }, .., Line::Done]
        ));
    }
}
