//! A message for people, an event for programs, or both.

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    /// A group gets one alert for each key, however often it is raised.
    pub key: String,
    pub text: Option<String>,
    /// The detail type of an EventBridge event, and the metric that counts it.
    pub event: Option<(&'static str, &'static str)>,
}

impl Alert {
    pub fn new(key: String, text: String) -> Alert {
        Alert { key, text: Some(text), event: None }
    }
}
