//! The checks that touch a real socket, against listeners on the loopback interface.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use changeover_net::probe::{Network, Tcp};

/// Answers one connection, after reading the request if `waits`.
fn listener(reply: &'static str, waits: bool) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(!waits || stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(reply.as_bytes()).unwrap();
    });
    address
}

#[tokio::test]
async fn a_port_check_reads_the_greeting_and_fails_on_a_closed_port() {
    assert_eq!(Tcp.greeting(listener("SSH-2.0-test\r\n", false), true).await.unwrap(), "SSH-2.0-test\r\n");
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert!(Tcp.greeting(closed, false).await.unwrap_err().contains("refused"));
}

#[tokio::test]
async fn an_http_check_gives_the_instances_own_answer_and_follows_no_redirect() {
    let ready = listener("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nready", true);
    assert_eq!(Tcp.get(ready, "/healthz").await.unwrap(), (200, "ready".to_owned()));
    let moved = listener("HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n", true);
    assert_eq!(Tcp.get(moved, "/healthz").await.unwrap().0, 302);
}

#[test]
fn an_http_check_reads_no_certificates() {
    let nothing = env!("CARGO_MANIFEST_PATH");
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.arg("an_http_check_gives").envs([("SSL_CERT_FILE", nothing), ("SSL_CERT_DIR", nothing)]);
    let printed = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}

#[test]
fn the_zookeeper_check_passes_quorum_members_and_puts_the_leader_last() {
    let document: serde_json::Value =
        serde_norway::from_str(include_str!("../../../infra/documents/changeover-zookeeper-check.yaml"))
            .unwrap();
    let script = document["mainSteps"][0]["inputs"]["runCommand"][0].as_str().unwrap();
    let run = |reply: &'static str| {
        let script = script.replace("{{ port }}", &listener(reply, true).port().to_string());
        let output = Command::new("bash").args(["-c", &script]).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(run("Zxid: 0x1\nMode: follower\nNode count: 5\n"), (true, String::new()));
    assert_eq!(run("Zxid: 0x1\nMode: leader\nNode count: 5\n"), (true, "changeover:last\n".into()));
    assert!(!run("This ZooKeeper instance is not currently serving requests\n").0);
}
