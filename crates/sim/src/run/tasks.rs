//! Runs futures on one thread, in the order in which they were woken.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::platform::Caller;

type Queue = Arc<Mutex<VecDeque<Caller>>>;

#[derive(Default)]
pub struct Tasks {
    running: BTreeMap<Caller, (LocalBoxFuture<'static, ()>, Waker)>,
    woken: Queue,
}

struct Bell(Caller, Queue);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap_or_else(PoisonError::into_inner).push_back(self.0);
    }
}

impl Tasks {
    pub fn spawn(&mut self, caller: Caller, future: impl Future<Output = ()> + 'static) {
        let waker = Waker::from(Arc::new(Bell(caller, self.woken.clone())));
        waker.wake_by_ref();
        // Inside a Tokio runtime, its channels would otherwise yield to a scheduler that is not this one.
        self.running.insert(caller, (tokio::task::unconstrained(future).boxed_local(), waker));
    }

    /// Drops a task where it stands, so that it cannot clean up.
    pub fn kill(&mut self, caller: Caller) {
        self.running.remove(&caller);
    }

    pub fn next_woken(&self) -> Option<Caller> {
        self.woken.lock().unwrap_or_else(PoisonError::into_inner).pop_front()
    }

    pub fn poll(&mut self, caller: Caller) {
        if let Some((future, waker)) = self.running.get_mut(&caller)
            && future.as_mut().poll(&mut Context::from_waker(waker)).is_ready()
        {
            self.running.remove(&caller);
        }
    }

    pub fn has_command(&self) -> bool {
        self.running.keys().any(|caller| matches!(caller, Caller::Command(_)))
    }
}
