//! Custom resource requests, as CloudFormation words them.

use std::path::Path;

use changeover_tests::requests::{STACK_ID, update};
use changeover_tests::{Injection, files};
use serde_json::Value;

use super::{Run, fleet};

/// `EVENT_SAMPLES` may name a folder with more requests, in files named `cfn-*.json`.
#[test]
fn each_sample_request_is_answered_with_its_own_ids() {
    let paths = std::env::var("EVENT_SAMPLES").map_or(Vec::new(), |folder| files(Path::new(&folder), "json"));
    let samples = paths.iter().filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("cfn-"));
    let events = samples.map(|path| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap());
    for mut event in events.chain([update(1).event]) {
        event["ResourceProperties"]["Group"] = "web".into();
        // The simulated account must be the stack's.
        event["StackId"] = STACK_ID.into();
        let injection = Injection { event: event.clone(), ..update(1) };
        let run = Run::of(&fleet("", "mode=roll", &[]).replace("70m", "2m"), vec![injection]);
        run.answered("SUCCESS", "");
        let answer = &run.answers[0].1;
        for key in ["StackId", "RequestId", "LogicalResourceId", "PhysicalResourceId"] {
            assert!(
                answer[key].is_string() && event.get(key).is_none_or(|id| *id == answer[key]),
                "{key}: {answer}"
            );
        }
    }
}
