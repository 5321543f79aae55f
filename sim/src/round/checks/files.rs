//! What pinfold reads, writes, links and unlinks.

use pinfold_core::leg::scratch::{IGNORE_FILE, IGNORE_RULES};

use super::{I23, I24, I25, I27, Judge, Kin, Truth, name_of};
use crate::outside;
use crate::round::project::CAPS;
use crate::round::records::{self, LegRecord};
use crate::trace::who;
use crate::violation::{Verdict, require};
use crate::world::disk::{Contents, Disk, Ino};
use crate::world::{Proc, World};

/// A scratch as a harvest found it.
#[derive(Default)]
pub(super) struct Snapshot {
    /// The regular files with one name, in order of path.
    pub files: Vec<Eligible>,
    /// Whether a harvest could have no complaint about it.
    pub is_plain: bool,
}

pub(super) struct Eligible {
    pub path: Vec<u8>,
    pub ino: Ino,
    pub contents: Contents,
}

impl Snapshot {
    pub fn of(disk: &Disk, scratch: Ino) -> Snapshot {
        let mut snapshot = Snapshot { files: Vec::new(), is_plain: true };
        let mut entries = 0;
        snapshot.add(disk, scratch, b"", &mut entries);
        snapshot.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let bytes: u64 = snapshot.files.iter().map(|file| file.contents.size()).sum();
        snapshot.is_plain &=
            entries <= CAPS.entries && snapshot.files.len() <= CAPS.files && bytes <= CAPS.bytes;
        snapshot
    }

    fn add(&mut self, disk: &Disk, dir: Ino, prefix: &[u8], entries: &mut usize) {
        for &(ref name, ino) in disk.entries(dir) {
            let (path, contents) = ([prefix, name].concat(), disk.contents(ino));
            if path == IGNORE_FILE.as_bytes()
                && contents.is_some_and(|own| own.bytes() == IGNORE_RULES)
            {
                continue;
            }
            *entries += 1;
            self.is_plain &= path.len() <= CAPS.path_bytes;
            if disk.is_dir(ino) {
                self.is_plain &= prefix.iter().filter(|&&byte| byte == b'/').count() < CAPS.depth;
                self.add(disk, ino, &[&path, &b"/"[..]].concat(), entries);
            } else if let Some(contents) = contents.filter(|_| disk[ino].links == 1) {
                self.is_plain &= !disk[ino].restricted;
                self.files.push(Eligible { path, ino, contents: contents.clone() });
            }
        }
    }
}

impl Judge<'_> {
    pub fn is_exposed(&self, disk: &Disk, ino: Ino) -> bool {
        self.harvest_began && self.scratch_of(disk, ino).is_some()
    }

    fn scratch_of(&self, disk: &Disk, ino: Ino) -> Option<usize> {
        self.legs.iter().position(|truth| truth.scratch.is_some_and(|dir| disk.is_within(ino, dir)))
    }

    pub(super) fn on_read(&mut self, world: &World, by: Proc, ino: Ino) -> Verdict {
        let disk = &world.disk;
        if disk.is_within(ino, self.state) || disk.is_within(ino, self.project) {
            return Ok(());
        }
        self.on_scratch_access(world, by, ino, "read")
    }

    pub(super) fn on_write(&mut self, world: &World, by: Proc, ino: Ino) -> Verdict {
        let disk = &world.disk;
        if !disk.is_within(ino, self.state) {
            return self.on_scratch_access(world, by, ino, "changed");
        }
        if self.file(disk, records::ARTIFACTS).is_some_and(|dir| disk.is_within(ino, dir)) {
            let size = disk.meta(ino).size;
            require!(I27, size <= CAPS.bytes, "{size} bytes of {} were copied", name_of(disk, ino));
        }
        Ok(())
    }

    /// Outside its own state, pinfold has business only in a scratch.
    fn on_scratch_access(&mut self, world: &World, by: Proc, ino: Ino, deed: &str) -> Verdict {
        let disk = &world.disk;
        let Some(index) = self.scratch_of(disk, ino) else {
            // What a leg moves away while pinfold has it open is still the leg's.
            require!(
                I25,
                outside::is_discarded(disk, ino),
                "{} {deed} {}",
                who(world, by),
                name_of(disk, ino)
            );
            return Ok(());
        };
        if self.kin(by) == Kin::Keeper(index) {
            return Ok(());
        }
        self.require_claim(world, by, ino)?;
        self.require_quiet(world, by)?;
        self.legs[index].take_snapshot(disk);
        Ok(())
    }

    pub(super) fn on_link(
        &mut self,
        world: &World,
        by: Proc,
        dir: Ino,
        ino: Ino,
        replaced: Option<Ino>,
    ) -> Verdict {
        let (disk, name) = (&world.disk, &*world.disk[ino].name);
        require!(
            I27,
            self.scenario.flaw.is_none(),
            "a flawed manifest left {}",
            name_of(disk, ino)
        );
        if !disk.is_within(dir, self.state) {
            return match self.kin(by) {
                Kin::Keeper(_) if name == records::SCRATCH_PARENT.as_bytes() => Ok(()),
                Kin::Keeper(index)
                    if self.legs[index].scratch.is_none() && !outside::contains(disk, dir) =>
                {
                    self.legs[index].scratch = Some(ino);
                    Ok(())
                }
                _ => self.on_scratch_access(world, by, dir, "created a file in"),
            };
        }
        if *disk[dir].name == *b"runs" {
            self.run = Some(ino);
            return Ok(());
        }
        if Some(ino) == self.run {
            return self.on_collect(world, ino);
        }
        let Some(run) = self.run_dir(disk).filter(|&run| disk.is_within(dir, run)) else {
            return Ok(());
        };
        if let Some(old) = replaced {
            self.on_replace(disk, dir, old, ino)?;
        }
        match str::from_utf8(name).unwrap_or_default() {
            _ if dir != run => self.on_link_below_run(world, by, dir, ino),
            records::SUMMARY => {
                self.require_claim(world, by, ino)?;
                self.require_quiet(world, by)?;
                self.on_complete(world, ino)
            }
            records::END => {
                let is_complete = self.complete(disk).is_some_and(|file| disk.is_durable(file));
                require!(
                    I24,
                    is_complete,
                    "the run became terminal before it was durably complete"
                );
                self.require_claim(world, by, ino)?;
                if replaced.is_some() { Ok(()) } else { self.check_end(disk, ino) }
            }
            records::NOTICE => self.require_claim(world, by, ino),
            records::KILL => {
                self.on_kill_recorded(world, by);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn on_link_below_run(&self, world: &World, by: Proc, dir: Ino, ino: Ino) -> Verdict {
        let disk = &world.disk;
        let is_copy =
            self.file(disk, records::ARTIFACTS).is_some_and(|top| disk.is_within(dir, top));
        if is_copy {
            require!(
                I23,
                self.complete(disk).is_none(),
                "{} was added to a complete round",
                name_of(disk, ino)
            );
        }
        let is_keeper = matches!(self.kin(by), Kin::Keeper(_));
        if is_copy || !is_keeper { self.require_claim(world, by, ino) } else { Ok(()) }
    }

    fn on_replace(&self, disk: &Disk, dir: Ino, old: Ino, new: Ino) -> Verdict {
        let may_replace = match str::from_utf8(&disk[new].name).unwrap_or_default() {
            _ if Some(dir) == self.file(disk, records::LEGS) => {
                disk.contents(old) == disk.contents(new)
                    || records::parse::<LegRecord>(disk, old).is_none()
            }
            records::SUMMARY => !self.completions.contains(&old),
            records::END => disk.contents(old) == disk.contents(new),
            records::CLAIM => false,
            _ => true,
        };
        require!(I23, may_replace, "{} was final, and was written again", name_of(disk, new));
        Ok(())
    }

    pub(super) fn on_unlink(&mut self, world: &World, by: Proc, dir: Ino, ino: Ino) -> Verdict {
        let (disk, name) = (&world.disk, &*world.disk[ino].name);
        if disk.is_within(dir, self.state) {
            let is_kept = self.run_dir(disk).is_some_and(|run| disk.is_within(dir, run))
                && disk[ino].links == 0
                && !name.ends_with(b".tmp");
            let is_copy =
                self.file(disk, records::ARTIFACTS).is_some_and(|top| disk.is_within(dir, top));
            let is_allowed =
                !is_kept || is_copy && self.holds_claim(world, by) && self.complete(disk).is_none();
            require!(I23, is_allowed, "{} removed {}", who(world, by), name_of(disk, ino));
            return Ok(());
        }
        if name == records::SCRATCH_PARENT.as_bytes() && disk.is_dir(ino) {
            return Ok(());
        }
        let is_root = self.legs.iter().any(|truth| truth.scratch == Some(ino));
        self.on_scratch_access(
            world,
            by,
            if is_root { ino } else { dir },
            "removed something from",
        )?;
        if let Some(index) = self.scratch_of(disk, dir) {
            self.legs[index].removed.push(ino);
        }
        Ok(())
    }

    fn require_claim(&self, world: &World, by: Proc, ino: Ino) -> Verdict {
        let name = name_of(&world.disk, ino);
        require!(
            I23,
            self.holds_claim(world, by),
            "{} touched {name} without the claim",
            who(world, by)
        );
        Ok(())
    }
}

impl Truth<'_> {
    /// Once pinfold has removed anything, what is left no longer shows what was owed.
    pub(super) fn take_snapshot(&mut self, disk: &Disk) {
        if !std::mem::replace(&mut self.is_snapshot_current, true) && self.removed.is_empty() {
            let scratch = self
                .scratch
                .filter(|&dir| disk[dir].links > 0 && !outside::is_discarded(disk, dir));
            self.snapshots.push(scratch.map(|dir| Snapshot::of(disk, dir)).unwrap_or_default());
        }
    }
}
