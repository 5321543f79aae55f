use std::collections::BTreeSet;

use pinfold_core::effect::{Exit, Launch, Open, Pid, Program, Reaped};

use super::disk::Node;
use super::*;

fn world() -> (World, Proc) {
    let mut world = World::default();
    let program = world.disk.put(Disk::ROOT, "/bin/sh", Node::file()).unwrap();
    world.disk[program].executable = true;
    world.disk.sync_all();
    let me = world.log_in(Name::new("test"));
    (world, me)
}

fn spawn(world: &mut World, by: Proc, gate: Option<Fd>) -> Proc {
    let program = Program::Command { path: "/bin/sh".into(), args: Vec::new() };
    world.spawn(by, &Launch { gate, ..Launch::new(program, "/") }).unwrap()
}

/// Every state in which a power loss can leave the file `/f`.
fn outcomes(history: impl Fn(&mut Disk)) -> BTreeSet<Option<Vec<u8>>> {
    let outcome = |seed| {
        let mut disk = Disk::default();
        history(&mut disk);
        disk.lose_power(&mut Choices::seeded(seed));
        disk.read(Disk::ROOT, "f").map(<[u8]>::to_vec)
    };
    (0..300).map(outcome).collect()
}

fn states(states: &[Option<&[u8]>]) -> BTreeSet<Option<Vec<u8>>> {
    states.iter().map(|state| state.map(<[u8]>::to_vec)).collect()
}

#[test]
fn a_name_and_its_bytes_are_synced_separately() {
    let only_file = outcomes(|disk| {
        let file = disk.put_file(Disk::ROOT, "f", b"ab").unwrap();
        disk.sync(file);
    });
    assert_eq!(only_file, states(&[None, Some(b"ab")]));
    let only_dir = outcomes(|disk| {
        disk.put_file(Disk::ROOT, "f", b"ab").unwrap();
        disk.sync(Disk::ROOT);
    });
    assert_eq!(only_dir, states(&[Some(b""), Some(b"a"), Some(b"ab"), Some(b"\0b")]));
}

#[test]
fn a_rename_leaves_the_old_file_or_the_new() {
    let replaced = outcomes(|disk| {
        disk.put_file(Disk::ROOT, "f", b"old").unwrap();
        disk.sync_all();
        let draft = disk.put_file(Disk::ROOT, "draft", b"new").unwrap();
        disk.sync(draft);
        let place = |name| disk.place(Disk::ROOT, name).unwrap();
        disk.rename(place(b"draft"), place(b"f"), true).unwrap();
    });
    assert_eq!(replaced, states(&[Some(b"old"), Some(b"new")]));
}

#[test]
fn a_second_sync_does_not_save_what_a_failed_one_dropped() {
    let resynced = outcomes(|disk| {
        let file = disk.put_file(Disk::ROOT, "f", b"a").unwrap();
        disk.fail_sync(file);
        disk.append(file, b"b", 0).unwrap();
        disk.sync_all();
        assert_eq!(disk.read(Disk::ROOT, "f").unwrap(), b"ab");
    });
    assert_eq!(resynced, states(&[Some(b"\0b")]));
}

#[test]
fn a_failed_sync_is_reported_once_to_each_description_that_was_open() {
    let (mut world, me) = world();
    let open = |world: &mut World| world.open(me, Fd::ROOT, b"/f", Open::Append).unwrap();
    let [failing, bystander] = [(); 2].map(|()| open(&mut world));
    assert_eq!(world.fail(me, &Effect::Sync(failing)), Some(Errno::IO));
    let later = open(&mut world);
    let syncs = [failing, later, bystander, bystander].map(|fd| world.sync(me, fd));
    assert_eq!(syncs, [Ok(()), Ok(()), Err(Errno::IO), Ok(())]);
}

#[test]
fn a_lock_lasts_until_the_last_copy_of_its_descriptor_is_closed() {
    let (mut world, me) = world();
    let [first, second] =
        [(); 2].map(|()| world.open(me, Fd::ROOT, b"/lock", Open::Append).unwrap());
    world.lock(me, first, Lock::Try).unwrap();
    let program = Program::Command { path: "/bin/sh".into(), args: Vec::new() };
    let child =
        world.spawn(me, &Launch { stdin: Some(first), ..Launch::new(program, "/") }).unwrap();
    world.close(me, first).unwrap();
    assert_eq!(world.lock(me, second, Lock::Try), Err(Errno::WOULD_BLOCK));
    world.exit(child, Exit::Code(0));
    assert_eq!(world.lock(me, second, Lock::Try), Ok(()));
}

#[test]
fn a_gated_child_runs_only_after_a_byte_and_dies_with_its_parent() {
    let (mut world, me) = world();
    let [(opened, opener), (shut, shutter)] = [(); 2].map(|()| {
        let Answer::Pipe { read, write } = world.pipe(me) else { unreachable!() };
        (spawn(&mut world, me, Some(read)), write)
    });
    world.settle();
    assert!(!world.processes[opened].can_step());
    world.write(me, opener, b"x").unwrap();
    world.close(me, shutter).unwrap();
    world.settle();
    assert!(world.processes[opened].can_step());
    assert_eq!(world.processes[shut].exit(), Some(Exit::Code(127)));
    world.exit(me, Exit::Code(0));
    world.settle();
    assert_eq!(world.processes[opened].exit(), Some(Exit::Signal(9)));
}

#[test]
fn a_pid_is_reused_only_once_nothing_refers_to_it_and_a_pidfd_is_not_fooled() {
    let (mut world, me) = world();
    world.processes.reuses_pids = true;
    world.supervise(me);
    let leader = spawn(&mut world, me, None);
    let pid: Pid = world.processes[leader].id.pid;
    let pinned = world.install(me, Object::Pinned(leader));
    let member = world.fork(leader);
    world.exit(leader, Exit::Code(3));
    assert_eq!(world.reap(me, None), Reaped::Child(pid, Exit::Code(3)));
    world.pass_time(10);
    assert!(!world.has_reusable_pid());
    assert_eq!(world.processes[member].parent, me);
    world.exit(member, Exit::Code(0));
    world.reap(me, None);
    let stranger = world.log_in(Name::new("stranger"));
    assert_eq!(world.processes[stranger].id.pid, pid);
    assert_eq!(world.signal_pinned(me, pinned, Signal::Kill), Err(Errno::NO_PROCESS));
}

#[test]
fn a_stopped_process_takes_sigterm_only_once_it_continues() {
    let (mut world, me) = world();
    world.processes[me].stopped = true;
    world.deliver(me, Signal::Term);
    world.settle();
    assert!(world.processes[me].is_alive());
    world.deliver(me, Signal::Continue);
    world.settle();
    assert_eq!(world.processes[me].exit(), Some(Exit::Signal(15)));
}
