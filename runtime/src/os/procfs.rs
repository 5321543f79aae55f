//! What `/proc` says about processes.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use pinfold_core::effect::{Identity, Open, Pid, Process, Realm};
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::process;

use super::files;

/// A `stat` line is about 300 bytes, and cannot reach this.
const STAT_BYTES: usize = 2048;

pub fn from_raw(pid: process::Pid) -> Pid {
    Pid(pid.as_raw_pid().unsigned_abs())
}

pub fn to_raw(pid: Pid) -> rustix::io::Result<process::Pid> {
    i32::try_from(pid.0).ok().and_then(process::Pid::from_raw).ok_or(Errno::SRCH)
}

pub fn realm() -> io::Result<Realm> {
    Ok(Realm {
        boot: std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned(),
        pid_namespace: std::fs::metadata("/proc/self/ns/pid")?.ino(),
    })
}

pub fn list() -> io::Result<Vec<Pid>> {
    let names = files::list(files::open(CWD, "/proc".as_ref(), Open::Dir)?.as_fd(), usize::MAX)?;
    Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok().map(Pid)).collect())
}

pub fn family() -> io::Result<Vec<Pid>> {
    // A kernel has these files only if it was built with CONFIG_PROC_CHILDREN.
    if !std::fs::exists("/proc/thread-self/children")? {
        return list();
    }
    let (mut family, mut next) = (vec![Pid(std::process::id())], 0);
    let mut seen = BTreeSet::new();
    while let Some(&parent) = family.get(next) {
        next += 1;
        // Each thread has its own children. What cannot be read has exited.
        for thread in
            std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten()
        {
            let children =
                std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            let children = children.split(' ').filter_map(|pid| pid.parse().ok());
            family.extend(children.filter(|&pid| seen.insert(pid)).map(Pid));
        }
    }
    Ok(family)
}

pub fn inspect(pid: Pid) -> rustix::io::Result<Process> {
    let file = files::open(CWD, format!("/proc/{pid}/stat").as_ref(), Open::Read)
        .map_err(|errno| if errno == Errno::NOENT { Errno::SRCH } else { errno })?;
    parse_stat(pid, &files::read(file.as_fd(), STAT_BYTES)?).ok_or(Errno::SRCH)
}

/// The fields are numbered as in proc_pid_stat(5). A process being torn down has no group or
/// session, shown as -1, and counts as gone.
fn parse_stat(pid: Pid, line: &[u8]) -> Option<Process> {
    // The name, field 2, may hold anything, parentheses included.
    let after_name = line.rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_whitespace().take(20).collect();
    let field = |number: usize| fields.get(number - 3).copied();
    let pid_in = |number| field(number)?.parse().ok().map(Pid);
    Some(Process {
        id: Identity { pid, started: field(22)?.parse().ok()? },
        parent: pid_in(4)?,
        group: pid_in(5)?,
        session: pid_in(6)?,
        // A main thread that exits before the others shows as a zombie while they run on.
        zombie: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
    })
}

pub fn has_env(pid: Pid, entry: &str) -> io::Result<bool> {
    let environment = std::fs::read(format!("/proc/{pid}/environ")).map_err(|error| {
        if error.kind() == io::ErrorKind::NotFound { Errno::SRCH.into() } else { error }
    })?;
    Ok(environment.split(|&byte| byte == 0).any(|found| found == entry.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(name: &str, state: &str, threads: u32) -> Process {
        let line =
            format!("9 ({name}) {state} 2 3 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 77 0\n");
        parse_stat(Pid(9), line.as_bytes()).unwrap()
    }

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let Process { id, parent, group, session, zombie } = stat("x) Z 1 1 1\n(", "S", 1);
        assert_eq!(
            (id.started, parent, group, session, zombie),
            (77, Pid(2), Pid(3), Pid(4), false)
        );
    }

    #[test]
    fn a_process_lives_while_any_of_its_threads_does() {
        assert!(stat("x", "Z", 1).zombie);
        assert!(!stat("x", "Z", 2).zombie);
    }
}
