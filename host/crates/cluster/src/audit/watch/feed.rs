//! The tasks of this module read objects and hand them to the watcher. They wait while it is busy,
//! so that no more than a page of each kind is in memory.

use std::time::Duration;

use kube::api::ApiResource;
use kube::{Api, Client};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::ClusterError;
use crate::audit::Pages;
use crate::follow::{Event, Filter, Follower, follow, within};
use crate::raw::Raw;

const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// A kind that may be listed but not watched is listed this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// It stops when it is dropped.
pub type Task = AbortOnDropHandle<()>;

/// Tells one kind's messages from the others'. None is ever used twice.
pub type KindId = u64;

pub enum Message {
    Namespace(Event<Raw>),
    Object(KindId, Event<Raw>),
    /// An object was listed so that it can be judged again.
    Reread(KindId, Raw),
    RereadEnded(KindId, Lane, Result<(), ClusterError>),
}

/// A kind has one of each at a time, so that a namespace never waits for the whole cluster.
#[derive(Clone, Copy)]
pub enum Lane {
    Cluster,
    Namespaces,
}

#[derive(Clone)]
pub struct Feeds {
    pub client: Client,
    pub sender: Sender<Message>,
}

impl Feeds {
    pub fn follow(
        &self,
        resource: &ApiResource,
        wrap: impl Fn(Event<Raw>) -> Message + Send + 'static,
    ) -> Task {
        let feed = Feed {
            api: Api::all_with(self.client.clone(), resource),
            sender: self.sender.clone(),
            wrap,
            pending: Vec::new(),
            last_list: None,
        };
        Task::new(tokio::spawn(async move { match follow(feed, Filter::default()).await {} }))
    }

    /// Lists the kind in each of the places. None stands for the whole cluster.
    pub fn reread(
        &self,
        (kind, lane): (KindId, Lane),
        resource: &ApiResource,
        places: Vec<Option<String>>,
    ) -> Task {
        let Self { client, sender } = self.clone();
        let resource = resource.clone();
        Task::new(tokio::spawn(async move {
            let reading = async {
                for place in places {
                    let mut pages = Pages::new(&client, &resource, place.as_deref(), "");
                    while let Some(page) = within(PAGE_TIMEOUT, pages.next()).await? {
                        for object in page {
                            sender.send(Message::Reread(kind, object)).await.ok();
                        }
                    }
                }
                Ok(())
            };
            let result = reading.await;
            sender.send(Message::RereadEnded(kind, lane, result)).await.ok();
        }))
    }
}

struct Feed<W> {
    api: Api<Raw>,
    sender: Sender<Message>,
    wrap: W,
    pending: Vec<Event<Raw>>,
    /// When the last list began, and after what pause.
    last_list: Option<(Instant, Duration)>,
}

impl<W: Fn(Event<Raw>) -> Message + Send> Follower for Feed<W> {
    type Object = Raw;

    /// Lists that follow one another closely come ever further apart.
    async fn connect(&mut self) -> Result<Api<Raw>, ClusterError> {
        let pause = match self.last_list {
            Some((began, pause)) if began.elapsed() < LONGEST_PAUSE * 4 => {
                (pause * 2).clamp(Duration::from_millis(250), LONGEST_PAUSE)
            }
            _ => Duration::ZERO,
        };
        sleep(pause).await;
        self.last_list = Some((Instant::now(), pause));
        Ok(self.api.clone())
    }

    fn take(&mut self, event: Event<Raw>) {
        self.pending.push(event);
    }

    async fn flush(&mut self) {
        for event in std::mem::take(&mut self.pending) {
            let message = (self.wrap)(event);
            self.sender.send(message).await.ok();
        }
    }
}
