//! Replies by their ETags. One that has not changed costs none of GitHub's rate limit.

use std::collections::BTreeMap;

const MAX_BYTES: usize = 128 << 20;

/// Nothing in it is used without asking the forge.
#[derive(Default)]
pub struct Cache {
    by_url: BTreeMap<String, (String, Vec<u8>)>,
    bytes: usize,
}

impl Cache {
    /// The ETag, and the body that it stands for.
    pub fn get(&self, url: &str) -> Option<&(String, Vec<u8>)> {
        self.by_url.get(url)
    }

    /// The pages of the issue list are asked for at every poll, so they outlast the rest. If not
    /// even they fit, keeping the first few beats replacing each just before it is needed.
    pub fn put(&mut self, url: &str, etag: String, body: &[u8]) {
        self.bytes -= self.by_url.remove(url).map_or(0, |(_, old)| old.len());
        if self.bytes + body.len() > MAX_BYTES {
            self.by_url.retain(|url, _| url.contains("/issues?"));
            self.bytes = self.by_url.values().map(|(_, body)| body.len()).sum();
        }
        if self.bytes + body.len() <= MAX_BYTES {
            self.by_url.insert(url.to_owned(), (etag, body.to_vec()));
            self.bytes += body.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_keeps_the_pages_of_the_list_that_fit() {
        let (mut cache, body) = (Cache::default(), vec![0; MAX_BYTES / 2]);
        let urls = ["/issues?page=1", "/pulls/1", "/issues?page=2", "/issues?page=3"];
        urls.iter().for_each(|url| cache.put(url, String::new(), &body));
        assert_eq!(urls.map(|url| cache.get(url).is_some()), [true, false, true, false]);
    }
}
