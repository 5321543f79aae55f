//! The bytes of a file, and which of them would survive a power loss.

use std::ops::Range;

use crate::choice::Choices;

/// Files only ever grow at the end, which is all that any effect can do to one.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    bytes: Vec<u8>,
    /// Zeros after `bytes` that take no memory, so that a file can be larger than any cap.
    hole: u64,
    synced: u64,
    /// What a failed sync gave up on. No later sync writes it.
    abandoned: Vec<Range<u64>>,
    failed_syncs: u32,
}

impl Contents {
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.hole
    }

    /// Everything before the hole at the end, if there is one.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn failed_syncs(&self) -> u32 {
        self.failed_syncs
    }

    pub fn is_durable(&self) -> bool {
        self.synced == self.size() && self.abandoned.is_empty()
    }

    /// Whether these bytes would survive any power loss.
    pub fn is_durable_at(&self, range: Range<u64>) -> bool {
        range.end <= self.synced
            && self.abandoned.iter().all(|lost| lost.end <= range.start || range.end <= lost.start)
    }

    /// Up to `max` bytes from `offset`: those that are stored, then a count of zeros.
    pub fn slice(&self, offset: u64, max: u64) -> (&[u8], u64) {
        let start = offset.min(self.size());
        let end = offset.saturating_add(max).min(self.size());
        let stored = &self.bytes[self.stored(start..end)];
        (stored, end - start - stored.len() as u64)
    }

    pub fn append(&mut self, data: &[u8], zeros: u64) {
        if !data.is_empty() {
            self.bytes.resize(self.size() as usize, 0);
            self.bytes.extend_from_slice(data);
            self.hole = 0;
        }
        self.hole += zeros;
    }

    pub(super) fn sync(&mut self) {
        self.synced = self.size();
    }

    pub(super) fn fail_sync(&mut self) {
        self.failed_syncs += 1;
        if self.synced < self.size() {
            self.abandoned.push(self.synced..self.size());
        }
    }

    /// Keeps any length from the synced one up, perhaps with a stretch that was never written.
    pub(super) fn lose_power(&mut self, choices: &mut Choices) {
        if self.is_durable() {
            return;
        }
        let (synced, size) = (self.synced, self.size());
        let anywhere =
            |choices: &mut Choices| synced + choices.index((size - synced) as usize) as u64;
        let kept = match choices.choose(4) {
            0 => synced,
            1 => size,
            2 => anywhere(choices),
            _ => {
                let end = anywhere(choices);
                self.abandoned.push(synced..end);
                size
            }
        };
        for lost in std::mem::take(&mut self.abandoned) {
            let lost = self.stored(lost);
            self.bytes[lost].fill(0);
        }
        self.bytes.truncate(kept as usize);
        self.hole = kept - self.bytes.len() as u64;
        self.synced = kept;
    }

    fn stored(&self, range: Range<u64>) -> Range<usize> {
        let clamp = |offset: u64| offset.min(self.bytes.len() as u64) as usize;
        clamp(range.start)..clamp(range.end)
    }
}

impl PartialEq for Contents {
    fn eq(&self, other: &Contents) -> bool {
        (&self.bytes, self.hole) == (&other.bytes, other.hole)
    }
}
