//! The clock that the product's code sees and sleeps on.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant, SystemTime};

use crate::time::Moment;

/// The product gets this long before the run begins to look around and install its hooks.
const LEAD_IN_MS: i64 = 60_000;

#[derive(Debug)]
pub struct Clock(Mutex<Face>);

#[derive(Debug)]
struct Face {
    /// Milliseconds since the run began, which are negative during the lead-in.
    now: i64,
    alarms: BTreeMap<(i64, u64), Waker>,
    alarms_made: u64,
}

impl Clock {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Face { now: -LEAD_IN_MS, alarms: BTreeMap::new(), alarms_made: 0 })))
    }

    fn face(&self) -> MutexGuard<'_, Face> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn moment(&self) -> Moment {
        Moment(self.face().now.try_into().unwrap_or(0))
    }

    pub fn system_time(&self) -> SystemTime {
        let since_epoch = Moment(0).timestamp().as_millisecond() + self.face().now;
        SystemTime::UNIX_EPOCH + Duration::from_millis(since_epoch.unsigned_abs())
    }

    pub fn next_alarm(&self) -> Option<i64> {
        self.face().alarms.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn advance(&self, to: i64) {
        let mut face = self.face();
        face.now = to;
        while let Some(alarm) = face.alarms.first_entry().filter(|alarm| alarm.key().0 <= to) {
            alarm.remove().wake();
        }
    }

    pub fn sleep(self: &Arc<Self>, duration: Duration) -> Sleep {
        // Rounding up keeps a loop of very short sleeps from stopping time.
        let millis = duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX);
        let mut face = self.face();
        face.alarms_made += 1;
        Sleep { clock: self.clone(), alarm: (face.now.saturating_add(millis), face.alarms_made) }
    }
}

pub struct Sleep {
    clock: Arc<Clock>,
    alarm: (i64, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut face = self.clock.face();
        if face.now >= self.alarm.0 {
            return Poll::Ready(());
        }
        face.alarms.insert(self.alarm, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.clock.face().alarms.remove(&self.alarm);
    }
}

/// Ties simulated time to the wall clock, for runs that someone watches or calls into.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    began: Instant,
    speed: f64,
}

impl Pace {
    /// Starts now, at `speed` simulated seconds to the real one.
    pub fn new(speed: f64) -> Self {
        Self { began: Instant::now(), speed }
    }

    pub fn now(&self) -> Moment {
        Moment((self.began.elapsed().as_secs_f64() * self.speed * 1000.0) as u64)
    }

    /// The real time left until a moment.
    pub fn until(&self, moment: Moment) -> Duration {
        let real = Duration::try_from_secs_f64(moment.0 as f64 / 1000.0 / self.speed);
        real.unwrap_or(Duration::MAX).saturating_sub(self.began.elapsed())
    }
}
