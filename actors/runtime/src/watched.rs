//! A shared value that tasks can wait on.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Clones share the value. Waiters wake in the order they came, so a seed replays.
#[derive(Default)]
pub struct Watched<T>(Arc<(Mutex<T>, Notify)>);

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new((Mutex::new(value), Notify::new())))
    }

    pub fn get(&self) -> T
    where
        T: Clone,
    {
        self.read(T::clone)
    }

    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.0.0.lock())
    }

    pub fn set(&self, value: T) {
        self.update(|current| std::mem::replace(current, value));
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.0.0.lock());
        self.0.1.notify_waiters();
        result
    }

    /// Waits for the next change after this call.
    pub fn changed(&self) -> impl Future<Output = ()> {
        self.0.1.notified()
    }

    /// Waits until `pick` finds something in the value.
    pub async fn wait_for<R>(&self, mut pick: impl FnMut(&T) -> Option<R>) -> R {
        loop {
            let changed = self.0.1.notified();
            if let Some(found) = self.read(&mut pick) {
                return found;
            }
            changed.await;
        }
    }
}
