//! plan, doctor, status, why and history. None of them may write.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::{Value, json};

use crate::cloud::{Cloud, Ran, each};

fn read(test: impl FnOnce(&Cloud)) {
    let cloud = Cloud::serve(include_str!("troubled.toml"), 20);
    test(&cloud);
    assert_eq!(cloud.result()["outside_writes"], json!([]));
}

#[test]
fn plan_shows_what_differs_and_what_it_would_take() {
    read(|cloud| {
        cloud.run("plan web").gives(2, &["4 of 6 instances to replace", "image", "ami-", "6 + 2 surge"]);
        let plan = cloud.json("plan web");
        assert_eq!(each(&plan["outdated"][0]["differences"], "field"), ["image"]);
        assert_eq!(plan["order"].as_array().unwrap().len(), 4);
        assert_eq!((&plan["peak"]["desired"], &plan["lowest_serving"]), (&json!(8), &json!(6)));
        assert_eq!(plan["findings"], json!([]));

        let plan = cloud.json("plan web --all --batch 50% --max-unavailable 1 --pause 1h");
        assert_eq!((&plan["peak"]["desired"], &plan["lowest_serving"]), (&json!(8), &json!(5)));
        assert!((3600..7200).contains(&plan["expected_seconds"].as_i64().unwrap()), "{plan:#}");

        cloud.run("plan ' fresh '").gives(0, &["nothing to replace"]);
        cloud.run("plan full").gives(2, &["no room for service big", "Set changeover:max-surge above"]);
        assert_eq!(cloud.json("plan full --max-surge 1")["findings"], json!([]));

        let plan = cloud.until("plan legacy", |plan| plan["outdated"][0]["compared_in_full"] == false);
        assert_eq!(each(&plan["outdated"][0]["differences"], "field"), ["image"]);
    });
}

#[test]
fn plan_and_doctor_foresee_a_borrowed_instance() {
    read(|cloud| {
        cloud
            .run("plan packed")
            .gives(2, &["2 + 2 surge", "likely 1 instance", "up to 5 instances in service"]);
        let extra = |line: &str| {
            let plan = cloud.json(line);
            (plan["likely_extra"].as_u64().unwrap(), plan["likely_borrowed"].as_u64().unwrap())
        };
        assert_eq!((extra("plan packed"), extra("plan web")), ((3, 1), (2, 0)));
        cloud
            .run("plan packed --max-surge 2")
            .gives(2, &["likely to have to repack", "no room for service shop"]);
        cloud
            .run("plan packed --strategy rolling --batch 2")
            .gives(2, &["2 + 1 surge", "no instance to spare"]);
        cloud.run("doctor packed").gives(0, &["borrow 1 instance beyond its surge", "up to 5"]);
    });
}

#[test]
fn an_error_in_plan_never_reads_as_changes() {
    read(|cloud| {
        cloud.run("plan web --batch lots").gives(1, &["--batch"]);
        cloud.run("plan web --bacth 2").gives(1, &["--batch"]);
        cloud.run("plan").gives(1, &["<GROUP>"]);
        cloud.run("plan web --instances i-0abc").gives(1, &["i-0abc is not in group web"]);
    });
}

#[test]
fn doctor_finds_each_trouble_and_no_other() {
    read(|cloud| {
        cloud.until_phase("legacy", "outdated");
        let report = cloud.run("doctor --json").gives(2, &[]).json();
        let checks = |findings: &Value, level: &str| {
            let found = findings.as_array().unwrap().iter().filter(|it| it["level"] == level);
            let found = found.inspect(|it| assert!(it["fix"].is_string(), "{it}"));
            found.map(|it| it["check"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(checks(&report["account"], "warning"), "cloudtrail");
        let groups = report["groups"].as_array().unwrap().iter();
        let mut found: Vec<_> = groups
            .map(|it| {
                format!(
                    "{}: {}; {}",
                    it["group"].as_str().unwrap(),
                    checks(&it["findings"], "problem"),
                    checks(&it["findings"], "warning")
                )
            })
            .collect();
        found.sort();
        let expected = [
            "fresh: ; ",
            "frozen: processes alarms processes; ",
            "full: room; ",
            "gateless: gates; ",
            "hooked: hook drainer; ",
            "legacy: ; rollback",
            "misspelt: tags; ",
            "packed: ; room",
            "pinned: services; standalone-tasks protected",
            "stacked: update-policy; ",
            "web: ; ",
        ];
        assert_eq!(found, expected, "{report:#}");
        cloud.run("doctor web").gives(0, &["Every service can move", "0 problems, 1 warning"]);
        cloud.run("doctor untagged").gives(2, &["create-or-update-tags"]);
        cloud.run("doctor --stack other").gives(2, &["no stack named other"]);
    });
}

#[test]
fn status_why_and_history_describe_a_group_at_rest() {
    read(|cloud| {
        cloud.run("status").gives(0, &["web", "outdated", "up to date", "not managed"]);
        cloud.run("status web").gives(0, &["4 of 6 instances outdated", "6 serving", "api×2", "plan web"]);
        let status = cloud.json("status web");
        let old = status["instances"].as_array().unwrap().iter().find(|it| it["current"] == false).unwrap();
        assert_eq!(each(&old["tasks"], "group"), ["service:api", "service:api"]);

        cloud.run("why web").gives(0, &["4 of 6 instances outdated", "mode=drain", "changeover roll web"]);
        cloud.run("why fresh").gives(0, &["every instance runs launch template"]);
        cloud.run("why misspelt").gives(0, &["changeover:bacth"]);
        let id = old["id"].as_str().unwrap().to_uppercase();
        cloud.run(&format!("why {id}")).gives(0, &["serving in web", "It is outdated"]);
        cloud.run("why i-0abc").gives(1, &["there is no instance i-0abc"]);
        cloud.run("history web").gives(0, &["web has had no rollout"]);
    });
}

#[test]
fn reading_a_rollout_in_progress_writes_nothing_and_explains_its_stuck_drain() {
    let cloud = Cloud::serve(
        r#"
        service = [{ name = "api", cluster = "prod", count = 2 }]
        task = [{ family = "backup", on = "web/1", runs = "forever" }]
        event = [{ at = "5s", do = "update-launch", group = "web" }]
        [[group]]
        name = "web"
        desired = 1
        cluster = "prod"
        boot = "30s"
        tags = { "changeover:mode" = "roll", "changeover:prove-for" = "10s" }
        "#,
        40,
    );
    let why = cloud.until("why web", |why| {
        // It suggests a release only once the service's tasks have successors.
        ["backup", "changeover release"].iter().all(|text| why["answers"][1].to_string().contains(text))
    });
    let drain = &why["answers"][1];
    assert!(drain["since"].as_str() < drain["until"].as_str(), "{why:#}");
    let id = drain["subject"].as_str().unwrap();
    cloud.run(&format!("why {id}")).gives(0, &["Since", "Until", &format!("changeover release {id}")]);
    let link = "console.aws.amazon.com/states/home?region=us-east-1#/v2/executions/details/arn:aws:states";
    cloud
        .run("status web")
        .gives(0, &["rolling", "0 of 1", "1 + 1 surge", "of family backup, running", link]);
    cloud.run("history web").gives(0, &["rolling", "a change to the group"]);
    cloud.run("plan web").gives(2, &["A rollout is in progress"]);
    cloud.run("doctor web").gives(0, &["standalone tasks"]);
    assert_eq!(cloud.result()["outside_writes"], json!([]));

    cloud.run(&format!("release {id}")).gives(0, &[id]);
    cloud.until_phase("web", "up-to-date");
    assert_eq!(cloud.result()["tasks"]["killed"], 0);
}

/// Answers every call on a loopback port with one error.
fn refusing(status: u16, code: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            let head = format!("x-amzn-errortype: {code}\r\ncontent-length: 2\r\nconnection: close");
            _ = write!(stream, "HTTP/1.1 {status} No\r\n{head}\r\n\r\n{{}}");
            _ = io::copy(&mut stream, &mut io::sink());
        }
    });
    url
}

#[test]
fn doctor_finds_a_probe_a_function_and_a_document_that_are_not_deployed() {
    let cloud = Cloud::serve(
        r#"
        [[group]]
        name = "web"
        desired = 1
        [group.tags]
        "changeover:mode" = "roll"
        "changeover:check-tcp" = "22"
        "changeover:check-function" = "changeover-ready"
        "changeover:drain-document" = "changeover-leave"
        "#,
        20,
    );
    let mut doctor = cloud.command("doctor web");
    doctor.env("AWS_ENDPOINT_URL_LAMBDA", refusing(404, "ResourceNotFoundException"));
    doctor.env("AWS_ENDPOINT_URL_SSM", refusing(400, "InvalidDocument"));
    Ran::of(&mut doctor)
        .gives(2, &["No probe function", "changeover-ready, which", "changeover-leave, which"]);
}
