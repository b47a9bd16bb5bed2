//! The real HTTP answer, against a listener on the loopback address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::thread::JoinHandle;

use changeover_engine::deployment::{Courier, Https};
use changeover_tests::{Injection, files};
use serde_json::Value;

use crate::requests::update;
use crate::{Run, fleet};

/// Takes one request, and gives its head in lower case and its body.
fn listen(status: &'static str) -> (String, JoinHandle<(String, String)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/stack%7Cid?Signature=secret%2B", listener.local_addr().unwrap());
    let serve = move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(stream.read_line(&mut head).unwrap(), 0);
        }
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").unwrap();
        (head, String::from_utf8(body).unwrap())
    };
    (url, std::thread::spawn(serve))
}

#[tokio::test]
async fn the_answer_is_put_to_the_url_as_signed_with_no_content_type() {
    let (url, server) = listen("200 OK");
    Https.put(&url, r#"{"Reason":"café"}"#.into()).await.unwrap();
    let (head, body) = server.join().unwrap();
    assert!(head.starts_with("put /stack%7cid?signature=secret%2b http/1.1"), "{head}");
    assert!(!head.contains("content-type"), "{head}");
    assert_eq!(body, r#"{"Reason":"café"}"#);
}

#[tokio::test]
async fn a_failed_delivery_is_an_error_that_does_not_show_the_url() {
    for status in ["403 Forbidden", "garbled"] {
        let (url, server) = listen(status);
        let error = Https.put(&url, "{}".into()).await.unwrap_err();
        server.join().unwrap();
        assert!(!error.contains("secret"), "{error}");
    }
}

/// `EVENT_SAMPLES` may name a folder with more requests, in files named `cfn-*.json`.
#[test]
fn each_sample_request_is_answered_with_its_own_ids() {
    let paths = std::env::var("EVENT_SAMPLES").map_or(Vec::new(), |folder| files(Path::new(&folder), "json"));
    let samples = paths.iter().filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("cfn-"));
    let events = samples.map(|path| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap());
    for mut event in events.chain([update(1).event]) {
        event["ResourceProperties"]["Group"] = "web".into();
        // The simulated account must be the stack's.
        event["StackId"] = crate::requests::STACK_ID.into();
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
