//! A hostile tree that changes between the harvester's effects, on the model and on Linux.
//!
//! Each four bytes are one change: what, to which path, with which other, and before which effect.
//! A change whose last byte is 128 or more is made before the harvest.
#![no_main]

use std::collections::BTreeMap;
use std::path::Path;

use libfuzzer_sys::fuzz_target;
use pinfold::os::Os;
use pinfold_core::durable::{self, Batch};
use pinfold_core::effect::{Answer, Effect, Fd, FileKind, Io, Machine, Open, Step};
use pinfold_core::leg::harvest::{Caps, HarvestState, Receipt, harvest};
use pinfold_core::leg::quiesce::{self, Domain, Quiet};
use pinfold_core::leg::{Label, journal, process, site, tree};
use pinfold_fuzz::ground::{Ground, Model, Plant};

const SECRET: &[u8] = b"the victim's own words";
const NAMES: [&str; 4] = ["a", "b", "secret", ".gitignore"];
const CAPS: Caps =
    Caps { files: 5, bytes: 600, entries: 12, depth: 2, path_bytes: 24, listing_bytes: 120 };

type Change = [u8; 4];

struct Stage<'a, G> {
    ground: G,
    root: &'a str,
    /// Those still to come, each with the number of the effect that it precedes.
    changes: Vec<Change>,
    effects: usize,
    disturbed: bool,
}

/// Also checks that `protocol` closes what it opens.
fn run<G: Ground, T>(
    ground: &mut G,
    mut before_each: impl FnMut(&mut G),
    protocol: impl AsyncFnOnce(&Io) -> T,
) -> T {
    let (mut machine, mut open) = (Machine::new(protocol), 0);
    loop {
        match machine.poll_step() {
            Step::Perform(ticket, effect) => {
                before_each(ground);
                open -= i32::from(matches!(effect, Effect::Close(_)));
                let reply = ground.perform(effect);
                open += i32::from(matches!(reply, Ok(Answer::Fd(_))));
                machine.handle_reply(ticket, reply);
            }
            Step::Blocked => unreachable!("every effect is answered at once"),
            Step::Done(output) => {
                assert_eq!(open, 0, "descriptors leaked");
                return output;
            }
        }
    }
}

fn calmly<T>(ground: &mut impl Ground, protocol: impl AsyncFnOnce(&Io) -> T) -> T {
    run(ground, |_| {}, protocol)
}

async fn append(io: &Io, path: &str, data: &[u8]) {
    let file = io.open(Fd::ROOT, path, Open::Append).await.unwrap();
    io.with(file, io.write(file, data.to_vec())).await.unwrap();
}

/// A path in the scratch that passes through no link, so that no change touches the victim.
async fn choose_path(io: &Io, root: &str, choice: u8) -> Option<String> {
    let mut path = format!("{root}/scratch");
    for level in 0..=(choice >> 6).min(2) {
        let _ = io.make_dir(Fd::ROOT, &path).await;
        io.stat(Fd::ROOT, &path).await.ok().filter(|meta| meta.kind == FileKind::Dir)?;
        path = format!("{path}/{}", NAMES[usize::from(choice >> (2 * level) & 3)]);
    }
    Some(path)
}

fn change(ground: &mut impl Ground, root: &str, [what, path, other, _]: Change) {
    let planting = calmly(ground, async |io| {
        let (path, what) = (choose_path(io, root, path).await?, what % 10);
        let found = io.stat(Fd::ROOT, &path).await.ok();
        let is_plain = found.is_some_and(|meta| (meta.kind, meta.links) == (FileKind::File, 1));
        // Whatever has the name is moved out of the scratch, as a leg would swap it.
        if found.is_some() && (what > 0 || !is_plain) {
            let aside = format!("{root}/aside/{}", io.random().await);
            io.rename(Fd::ROOT, &path, &aside, false).await.unwrap();
        }
        let plant = match what {
            0 | 1 => {
                append(io, &path, &vec![other; other.into()]).await;
                return None;
            }
            2 => {
                let _ = io.make_dir(Fd::ROOT, &path).await;
                return None;
            }
            3 => {
                let from = choose_path(io, root, other).await?;
                let _ = io.rename(Fd::ROOT, &from, &path, true).await;
                return None;
            }
            4 => Plant::Symlink { target: format!("{root}/victim") },
            5 => Plant::Symlink { target: format!("{root}/victim/secret") },
            6 => Plant::HardLink { original: format!("{root}/victim/secret") },
            7 => Plant::HardLink { original: choose_path(io, root, other).await? },
            8 => Plant::Fifo,
            _ => return None,
        };
        Some((path, plant))
    });
    if let Some((path, plant)) = planting {
        let _ = ground.plant(&path, &plant);
    }
}

/// The regular files below `dir` that have at most `links` names.
async fn files(io: &Io, dir: &str, links: u64) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for name in durable::list_if_present(io, dir).await.unwrap() {
        let path = format!("{dir}/{}", name.display());
        let meta = io.stat(Fd::ROOT, &path).await.unwrap();
        if meta.kind == FileKind::File && meta.links <= links {
            let bytes = durable::read_file(io, Fd::ROOT, &path, usize::MAX).await.unwrap();
            found.insert(name.display().to_string(), bytes);
        } else if meta.kind == FileKind::Dir {
            let below = Box::pin(files(io, &path, links)).await.into_iter();
            found.extend(below.map(|(rest, bytes)| (format!("{}/{rest}", name.display()), bytes)));
        }
    }
    found
}

impl<G: Ground> Stage<'_, G> {
    fn files(&mut self, dir: &str, links: u64) -> BTreeMap<String, Vec<u8>> {
        calmly(&mut self.ground, async |io| files(io, &format!("{}/{dir}", self.root), links).await)
    }

    fn under_attack<T>(&mut self, protocol: impl AsyncFnOnce(&Io) -> T) -> T {
        let attack = |ground: &mut G| {
            self.effects += 1;
            for due in self.changes.extract_if(.., |due| usize::from(due[3]) == self.effects) {
                self.disturbed = true;
                change(ground, self.root, due);
            }
        };
        run(&mut self.ground, attack, protocol)
    }

    /// Gives the receipt, unless the tree changed while it was being made.
    fn play(mut self, quiet: &Quiet) -> Option<Receipt> {
        let root = self.root;
        calmly(&mut self.ground, async |io| {
            for dir in ["scratch", "copies", "victim", "aside"] {
                io.make_dir(Fd::ROOT, format!("{root}/{dir}")).await.unwrap();
            }
            append(io, &format!("{root}/victim/secret"), SECRET).await;
        });
        for at_once in self.changes.extract_if(.., |change| change[3] >= 128) {
            change(&mut self.ground, root, at_once);
        }
        let eligible = self.files("scratch", 1);
        let label = Label::try_from("leg".to_owned()).unwrap();
        let receipt = self.under_attack(async |io| {
            let open = async |dir| io.open(Fd::ROOT, format!("{root}/{dir}"), Open::Dir).await;
            let (from, to) = (open("scratch").await.unwrap(), open("copies").await.unwrap());
            let receipt = harvest(io, quiet, from, to, &label, &CAPS, Batch::default()).await;
            io.close_all([from, to]).await;
            receipt.expect("the destination is sound")
        });
        let (copies, disturbed) = (self.files("copies/leg", 1), self.disturbed);
        let listed: Vec<String> = copies.keys().map(|path| format!("leg/{path}")).collect();
        assert_eq!(receipt.artifacts, listed);
        assert_eq!(
            receipt.detail.bytes,
            copies.values().map(|bytes| bytes.len() as u64).sum::<u64>()
        );
        assert!(copies.len() <= CAPS.files && receipt.detail.bytes <= CAPS.bytes);
        assert!(copies.values().all(|bytes| !bytes.starts_with(&SECRET[..2])), "the victim leaked");
        if !disturbed && receipt.state != HarvestState::Failed {
            assert_eq!(copies, eligible);
        }
        let _ = self.under_attack(async |io| {
            let dir = io.open(Fd::ROOT, root, Open::Dir).await.unwrap();
            io.with(dir, tree::remove(io, dir, "scratch".as_ref(), CAPS.removal_bounds())).await
        });
        assert_eq!(self.files("victim", u64::MAX), [("secret".into(), SECRET.into())].into());
        (!disturbed).then_some(receipt)
    }
}

/// The proof comes from the model, so no real process is ever swept.
fn quiet() -> Quiet {
    calmly(&mut Model::new(Path::new("/site")), async |io| {
        append(io, &format!("/site/{}", site::JOURNAL), b"\n").await;
        let owner = process::identify_self(io).await.unwrap();
        let domain = Domain { owner, mark: "none", same_realm: true };
        let site = io.open(Fd::ROOT, "/site", Open::Dir).await.unwrap();
        io.with(site, quiesce::sweep(io, &mut journal::Reader::new(site), &domain)).await.unwrap()
    })
}

fn play(ground: impl Ground, root: &Path, bytes: &[u8]) -> Option<Receipt> {
    let (root, changes) = (root.to_str().unwrap(), bytes.as_chunks().0.iter().copied().take(48));
    Stage { ground, root, changes: changes.collect(), effects: 0, disturbed: false }.play(&quiet())
}

fuzz_target!(|bytes: &[u8]| {
    let dir = tempfile::tempdir().unwrap();
    let modelled = play(Model::new(dir.path()), dir.path(), bytes);
    assert_eq!(play(Os::new(), dir.path(), bytes), modelled);
});
