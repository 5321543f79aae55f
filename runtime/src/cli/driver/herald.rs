//! Passes a driver's news on: to the terminal, and to the files from which pages learn of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use pinfold_core::director::{Decline, Tidings};
use pinfold_core::driver::ledger::Epoch;
use pinfold_core::driver::presence::{self, Attachment, Presence, Stop};
use pinfold_core::driver::{Audience, News};
use pinfold_core::durable;
use pinfold_core::effect::Identity;
use pinfold_core::forge::IssueNumber;
use pinfold_core::time::Timestamp;

use super::{direction, timeline};
use crate::cli::report::say;
use crate::os::Os;
use crate::text;

pub struct Herald<'a> {
    state_dir: &'a str,
    pub heard_of: RefCell<BTreeSet<IssueNumber>>,
    presence: RefCell<Option<Presence>>,
}

impl Audience for Herald<'_> {
    fn hear(&self, news: News<'_>) {
        let (at, number, told) = match news {
            News::Began { process, epoch, has_director } => {
                return self.begin(process, epoch, has_director);
            }
            News::Stopping => return self.stop(),
            News::Entry(number, entry) => (entry.at, Some(number), timeline::tell(&entry.event)),
            News::Issue(number, error) => (Timestamp::now(), Some(number), text::error(error)),
            News::Driver(error) => (Timestamp::now(), None, text::error(error)),
            News::Director(tidings) => match direction::tell(&tidings).zip(self.note(&tidings)) {
                Some(((number, told), ())) => (Timestamp::now(), number, told),
                None => return,
            },
        };
        self.heard_of.borrow_mut().extend(number);
        let subject = number.map(|number| format!("#{number} ")).unwrap_or_default();
        say(&format!("{} {subject}{told}", at.strftime("%H:%M:%SZ")));
    }
}

impl<'a> Herald<'a> {
    pub fn new(state_dir: &'a str) -> Herald<'a> {
        Herald { state_dir, heard_of: RefCell::default(), presence: RefCell::default() }
    }

    pub fn declined(&self) -> BTreeMap<Decline, u64> {
        self.presence.borrow().as_ref().map(|it| it.declined.clone()).unwrap_or_default()
    }

    fn begin(&self, process: Identity, epoch: Epoch, has_director: bool) {
        let Ok(realm) = Os::new().run(async |io| io.realm().await) else { return };
        let checking = || Attachment::Detached("its sandbox is being checked".to_owned());
        self.presence.replace(Some(Presence {
            format: presence::FORMAT,
            process,
            realm,
            epoch,
            since: Timestamp::now(),
            is_stopping: false,
            director: if has_director { checking() } else { Attachment::Absent },
            declined: BTreeMap::new(),
        }));
        self.update(|_| {});
    }

    /// A stop that cannot be recorded is one sample fewer for `pinfold evidence`.
    fn stop(&self) {
        self.update(|presence| {
            presence.is_stopping = true;
            let stop =
                Stop { format: presence::FORMAT, epoch: presence.epoch, at: Timestamp::now() };
            let line = [b"\n", &*durable::encode_line(&stop)].concat();
            let path = format!("{}/{}", self.state_dir, presence::STOPS);
            let _ = private().append(true).open(path).and_then(|mut file| file.write_all(&line));
        });
    }

    /// `None` if it has been heard before.
    fn note(&self, tidings: &Tidings<'_>) -> Option<()> {
        let mut is_news = true;
        match *tidings {
            Tidings::Attached => self.update(|it| it.director = Attachment::Attached),
            Tidings::Detached(why) => {
                self.update(|it| it.director = Attachment::Detached(text::error(why)));
            }
            Tidings::Declined(why) => self.update(|it| {
                is_news = !it.declined.contains_key(&why);
                *it.declined.entry(why).or_default() += 1;
            }),
            Tidings::Observed(..) | Tidings::Failed(..) => {}
        }
        is_news.then_some(())
    }

    /// The file means nothing once this process is gone, so it is not synced. Nor is it worth
    /// stopping for.
    fn update(&self, change: impl FnOnce(&mut Presence)) {
        if let Some(presence) = &mut *self.presence.borrow_mut() {
            change(presence);
            let _ = self.publish(presence);
        }
    }

    fn publish(&self, presence: &Presence) -> io::Result<()> {
        let path = format!("{}/{}", self.state_dir, presence::PRESENCE);
        let draft = format!("{path}.new");
        private().write(true).truncate(true).open(&draft)?.write_all(&durable::encode(presence))?;
        fs::rename(draft, path)
    }
}

fn private() -> fs::OpenOptions {
    File::options().create(true).mode(0o600).clone()
}
