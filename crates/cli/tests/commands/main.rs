//! Each command as a process, against `changeover simulate --serve`.

mod bad_images;
mod cloud;
mod habits;
mod reading;
mod steering;
mod troubles;
mod upkeep;
mod waiting;
