//! Just enough of a file system to load from.

use std::collections::BTreeMap;

use crate::Result;
use crate::effect::{
    Answer, Effect, Errno, Fd, FileId, FileKind, Io, Machine, Meta, Open, Reply, Step,
};
use crate::round::load::{Caller, Loaded, load};

pub const MANIFEST: &str = "/p/rounds/m.yaml";

#[derive(Default)]
pub struct Disk {
    pub caller: Caller,
    pub effects: Vec<Effect>,
    inodes: Vec<(Meta, Vec<u8>)>,
    paths: BTreeMap<String, usize>,
    /// The inode and the offset.
    open: BTreeMap<Fd, (usize, usize)>,
}

impl Disk {
    /// Has a brief `/b` and a directory `/w`.
    pub fn new() -> Disk {
        let caller = Caller {
            cwd: "/here".into(),
            search_path: "/bin:/usr/bin".into(),
            config_dir: Some("/home/u/.config/pinfold".into()),
            has_artifacts_variable: false,
        };
        let mut disk = Disk { caller, ..Disk::default() };
        disk.file("/b", "echo hi\n");
        disk.file("/w", "").kind = FileKind::Dir;
        disk
    }

    pub fn file(&mut self, path: &str, bytes: impl Into<Vec<u8>>) -> &mut Meta {
        let (bytes, inode) = (bytes.into(), self.inodes.len());
        let id = FileId { device: 1, inode: inode as u64 };
        let size = bytes.len() as u64;
        self.inodes.push((
            Meta {
                id,
                kind: FileKind::File,
                links: 1,
                size,
                executable: false,
                changed_at: Default::default(),
                other_owner: None,
            },
            bytes,
        ));
        self.paths.insert(path.into(), inode);
        &mut self.inodes[inode].0
    }

    pub fn program(&mut self, path: &str) {
        self.file(path, "").executable = true;
    }

    pub fn link(&mut self, path: &str, target: &str) {
        self.paths.insert(path.into(), self.paths[target]);
    }

    /// Loads a manifest whose legs are these mappings, one to a line from line 3.
    pub fn load_legs(&mut self, legs: &[impl AsRef<str>]) -> Result<Loaded> {
        let mut text = "manifest_version: 1\nlegs:\n".to_owned();
        for (index, leg) in legs.iter().enumerate() {
            text += &format!("- {{label: l{index}, {}}}\n", leg.as_ref());
        }
        self.file(MANIFEST, text);
        self.load(MANIFEST)
    }

    pub fn load(&mut self, path: &str) -> Result<Loaded> {
        self.run(async |io, caller| load(io, caller, path).await)
    }

    pub fn run<T>(&mut self, protocol: impl AsyncFnOnce(&Io, &Caller) -> T) -> T {
        self.effects.clear();
        let caller = self.caller.clone();
        let mut machine = Machine::new(async |io| protocol(io, &caller).await);
        loop {
            match machine.poll_step() {
                Step::Perform(ticket, effect) => {
                    machine.handle_reply(ticket, self.answer(&effect));
                    self.effects.push(effect);
                }
                Step::Blocked => panic!("every effect has been answered"),
                Step::Done(output) => {
                    assert!(self.open.is_empty(), "a descriptor leaked");
                    return output;
                }
            }
        }
    }

    fn answer(&mut self, effect: &Effect) -> Reply {
        let find = |path: &std::ffi::OsString| self.paths.get(path.to_str().unwrap()).copied();
        Ok(match effect {
            Effect::Open { at: Fd::ROOT, path, how: how @ (Open::Read | Open::Dir) } => {
                let inode = find(path).ok_or(Errno::NOT_FOUND)?;
                if *how == Open::Dir && self.inodes[inode].0.kind != FileKind::Dir {
                    return Err(Errno::NOT_DIR);
                }
                let fd = Fd(self.effects.len() as i32);
                self.open.insert(fd, (inode, 0));
                Answer::Fd(fd)
            }
            Effect::Describe(fd) => Answer::Meta(self.inodes[self.open[fd].0].0),
            Effect::Read { fd, max } => {
                let (inode, offset) = self.open.get_mut(fd).unwrap();
                let (meta, bytes) = &self.inodes[*inode];
                assert_eq!(meta.kind, FileKind::File, "this read could block");
                let start = std::mem::replace(offset, bytes.len().min(*offset + max));
                Answer::Bytes(bytes[start..*offset].to_vec())
            }
            Effect::Close(fd) => self.open.remove(fd).map(|_| Answer::Done).unwrap(),
            Effect::CanRun { path } => {
                Answer::Flag(find(path).is_some_and(|inode| self.inodes[inode].0.executable))
            }
            other => panic!("loading only reads, but asked for {other:?}"),
        })
    }
}
