//! Splits a stream of server-sent events, however its bytes are cut up.

use std::mem;

const MAX_EVENT_BYTES: usize = 1 << 20;

pub(super) enum Event<'a> {
    /// Its `data` lines, joined.
    Data(&'a [u8]),
    /// The size of one that was too large to keep.
    Skipped(usize),
}

#[derive(Default)]
pub(super) struct Events {
    /// The lines of the event under way, each ended by `\n`, as far as they fit.
    lines: Vec<u8>,
    event_bytes: usize,
    previous: u8,
}

impl Events {
    pub fn feed(&mut self, bytes: &[u8], mut handle: impl FnMut(Event<'_>)) {
        for &byte in bytes {
            // A line ends with CR, LF or both, and an event with an empty line.
            match (mem::replace(&mut self.previous, byte), byte) {
                (b'\r', b'\n') => {}
                (b'\r' | b'\n', b'\r' | b'\n') => self.end(&mut handle),
                (_, b'\r') => self.keep(b'\n'),
                _ => self.keep(byte),
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        self.event_bytes += 1;
        if self.event_bytes <= MAX_EVENT_BYTES {
            self.lines.push(byte);
        }
    }

    fn end(&mut self, handle: &mut impl FnMut(Event<'_>)) {
        if self.event_bytes > MAX_EVENT_BYTES {
            handle(Event::Skipped(self.event_bytes));
        } else {
            let lines = self.lines.split_inclusive(|&byte| byte == b'\n');
            let data: Vec<_> = lines.filter_map(|line| line.strip_prefix(b"data:")).collect();
            handle(Event::Data(&data.concat()));
        }
        self.lines.clear();
        self.event_bytes = 0;
    }
}
