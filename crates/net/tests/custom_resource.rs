//! The real HTTP answer, against a listener on the loopback address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;

use changeover_net::custom_resource::{CfnResponder, Https, confirm_start};
use serde_json::{Value, from_str, from_value, json};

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

#[tokio::test]
async fn a_start_check_succeeds_under_the_id_that_the_resource_has() {
    let (url, server) = listen("200 OK");
    let request = json!({
        "RequestType": "Update",
        "ResponseURL": url,
        "StackId": "stack",
        "RequestId": "request",
        "LogicalResourceId": "StartCheck",
        "PhysicalResourceId": "given-earlier",
    });
    confirm_start(&Https, &from_value(request).unwrap()).await.unwrap();
    let answer: Value = from_str(&server.join().unwrap().1).unwrap();
    let fields = ["Status", "PhysicalResourceId", "RequestId"].map(|key| answer[key].as_str().unwrap());
    assert_eq!(fields, ["SUCCESS", "given-earlier", "request"]);
}
