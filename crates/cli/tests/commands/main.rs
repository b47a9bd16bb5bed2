//! Each command as a process, against `changeover simulate --serve`.

mod cloud;
mod habits;
mod reading;
mod steering;
mod waiting;
