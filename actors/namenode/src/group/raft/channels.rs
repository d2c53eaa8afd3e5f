//! The channels that openraft asks of a runtime. All but the watch are Tokio's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use openraft::rt::{self, RecvError, TryRecvError};
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{self, Notify, mpsc, oneshot};

/// Lets openraft's traits be implemented for Tokio's types.
#[derive(Clone)]
pub struct Own<T>(T);

pub struct Mpsc;

impl rt::Mpsc for Mpsc {
    type Sender<T: Send> = Own<mpsc::Sender<T>>;
    type Receiver<T: Send> = Own<mpsc::Receiver<T>>;
    type WeakSender<T: Send> = Own<mpsc::WeakSender<T>>;

    fn channel<T: Send>(capacity: usize) -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = mpsc::channel(capacity);
        (Own(sender), Own(receiver))
    }
}

impl<T: Send> rt::MpscSender<Mpsc, T> for Own<mpsc::Sender<T>> {
    async fn send(&self, message: T) -> Result<(), rt::SendError<T>> {
        self.0.send(message).await.map_err(|refused| rt::SendError(refused.0))
    }

    fn downgrade(&self) -> Own<mpsc::WeakSender<T>> {
        Own(self.0.downgrade())
    }
}

impl<T: Send> rt::MpscWeakSender<Mpsc, T> for Own<mpsc::WeakSender<T>> {
    fn upgrade(&self) -> Option<Own<mpsc::Sender<T>>> {
        self.0.upgrade().map(Own)
    }
}

impl<T: Send> rt::MpscReceiver<T> for Own<mpsc::Receiver<T>> {
    fn recv(&mut self) -> impl Future<Output = Option<T>> + Send {
        self.0.recv()
    }

    fn try_recv(&mut self) -> Result<T, TryRecvError> {
        self.0.try_recv().map_err(|error| match error {
            mpsc::error::TryRecvError::Empty => TryRecvError::Empty,
            mpsc::error::TryRecvError::Disconnected => TryRecvError::Disconnected,
        })
    }
}

pub struct Oneshot;

impl rt::Oneshot for Oneshot {
    type Sender<T: Send> = Own<oneshot::Sender<T>>;
    type Receiver<T: Send> = oneshot::Receiver<T>;
    type ReceiverError = oneshot::error::RecvError;

    fn channel<T: Send>() -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Own(sender), receiver)
    }
}

impl<T: Send> rt::OneshotSender<T> for Own<oneshot::Sender<T>> {
    fn send(self, value: T) -> Result<(), T> {
        self.0.send(value)
    }
}

pub type Mutex<T> = Own<sync::Mutex<T>>;

impl<T: Send + 'static> rt::Mutex<T> for Mutex<T> {
    type Guard<'a> = sync::MutexGuard<'a, T>;

    fn new(value: T) -> Self {
        Own(sync::Mutex::new(value))
    }

    fn lock(&self) -> impl Future<Output = Self::Guard<'_>> + Send {
        self.0.lock()
    }
}

/// Wakes its receivers in the order in which they came.
pub struct Watch;

struct Shared<T> {
    value: RwLock<T>,
    version: AtomicU64,
    senders: AtomicUsize,
    changed: Notify,
}

pub struct WatchSender<T>(Arc<Shared<T>>);

pub struct WatchReceiver<T> {
    shared: Arc<Shared<T>>,
    seen: u64,
}

impl rt::Watch for Watch {
    type Sender<T: Send + Sync> = WatchSender<T>;
    type Receiver<T: Send + Sync> = WatchReceiver<T>;
    type Ref<'a, T: Send + 'a> = RwLockReadGuard<'a, T>;

    fn channel<T: Send + Sync>(value: T) -> (WatchSender<T>, WatchReceiver<T>) {
        let shared =
            Arc::new(Shared { value: value.into(), version: 0.into(), senders: 1.into(), changed: Notify::new() });
        (WatchSender(shared.clone()), WatchReceiver { shared, seen: 0 })
    }
}

impl<T: Send + Sync> rt::WatchSender<Watch, T> for WatchSender<T> {
    fn send(&self, value: T) -> Result<(), rt::watch::SendError<T>> {
        if Arc::strong_count(&self.0) == self.0.senders.load(SeqCst) {
            return Err(rt::watch::SendError(value));
        }
        self.send_if_modified(|current| {
            *current = value;
            true
        });
        Ok(())
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        let mut value = self.0.value.write();
        let is_modified = modify(&mut value);
        if is_modified {
            self.0.version.fetch_add(1, SeqCst);
            drop(value);
            self.0.changed.notify_waiters();
        }
        is_modified
    }

    fn borrow_watched(&self) -> RwLockReadGuard<'_, T> {
        self.0.value.read()
    }

    fn subscribe(&self) -> WatchReceiver<T> {
        WatchReceiver { shared: self.0.clone(), seen: self.0.version.load(SeqCst) }
    }
}

impl<T: Send + Sync> rt::WatchReceiver<Watch, T> for WatchReceiver<T> {
    async fn changed(&mut self) -> Result<(), RecvError> {
        loop {
            let changed = self.shared.changed.notified();
            let (is_closed, version) = (self.shared.senders.load(SeqCst) == 0, self.shared.version.load(SeqCst));
            if std::mem::replace(&mut self.seen, version) != version {
                return Ok(());
            } else if is_closed {
                return Err(RecvError(()));
            }
            changed.await;
        }
    }

    fn borrow_watched(&self) -> RwLockReadGuard<'_, T> {
        self.shared.value.read()
    }

    fn borrow_and_update(&mut self) -> RwLockReadGuard<'_, T> {
        let value = self.shared.value.read();
        self.seen = self.shared.version.load(SeqCst);
        value
    }
}

impl<T> Clone for WatchSender<T> {
    fn clone(&self) -> Self {
        let shared = self.0.clone();
        shared.senders.fetch_add(1, SeqCst);
        Self(shared)
    }
}

impl<T> Drop for WatchSender<T> {
    fn drop(&mut self) {
        if self.0.senders.fetch_sub(1, SeqCst) == 1 {
            self.0.changed.notify_waiters();
        }
    }
}

impl<T> Clone for WatchReceiver<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), seen: self.seen }
    }
}
