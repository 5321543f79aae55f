//! Takes the real key out of a reply. A provider may quote the key that it refuses.

use std::mem;

use crate::os::Token;

pub struct Mask {
    key: Token,
    /// The end of what has come, while it could be the start of the key.
    held: Vec<u8>,
}

impl Mask {
    pub fn new(key: Token) -> Mask {
        Mask { key, held: Vec::new() }
    }

    /// Gives what can be passed on now.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        if !self.key.is_distinctive() {
            return bytes.to_vec();
        }
        let (key, text) = (self.key.0.as_bytes(), [&self.held, bytes].concat());
        let (mut rest, mut safe) = (&text[..], Vec::with_capacity(text.len()));
        loop {
            if let Some(after) = rest.strip_prefix(key) {
                safe.extend(Token::MASK.as_bytes());
                rest = after;
            } else if key.starts_with(rest) {
                self.held = rest.to_vec();
                return safe;
            } else {
                safe.push(rest[0]);
                rest = &rest[1..];
            }
        }
    }

    /// Gives the rest, once the reply has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "made-made-up-0123456789";

    #[test]
    fn the_key_is_masked_however_the_reply_is_cut_up() {
        let reply = format!("made-{KEY}{KEY}, but not made-made");
        for size in 1..=reply.len() {
            let mut mask = Mask::new(Token::new(KEY).unwrap());
            let mut passed: Vec<u8> =
                reply.as_bytes().chunks(size).flat_map(|chunk| mask.feed(chunk)).collect();
            passed.extend(mask.finish());
            assert_eq!(passed, b"made-******, but not made-made", "in chunks of {size}");
        }
    }

    #[test]
    fn a_whole_event_is_never_held_back() {
        let event = b"data: made-made\n\n";
        assert_eq!(Mask::new(Token::new(KEY).unwrap()).feed(event), event);
    }
}
