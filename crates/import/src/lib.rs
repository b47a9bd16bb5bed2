//! Turns other tools' rolling settings into changeover tags.
