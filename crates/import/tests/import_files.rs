//! Files as people save them.

mod imported;

use changeover_import::import;
use imported::{groups, summary};

const SAMPLES: [&str; 4] = [
    include_str!("samples/stack.yaml"),
    include_str!("samples/heat.yaml"),
    include_str!("samples/playbook.yaml"),
    include_str!("samples/refresh.json"),
];

fn each_line(file: &str, change: impl Fn(&str) -> String) -> String {
    file.lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn a_file_gives_the_same_tags_however_it_was_saved() {
    for sample in SAMPLES {
        let mark = if sample.starts_with('{') { "//" } else { "#" };
        let quoted = each_line(sample, |line| match line.split_once(": ") {
            Some((key, value)) if value.trim_end_matches(',').parse::<f64>().is_ok() => {
                format!(
                    "{key}: \"{}\"{}",
                    value.trim_end_matches(','),
                    if value.ends_with(',') { "," } else { "" }
                )
            }
            _ => line.to_owned(),
        });
        assert_ne!(quoted, sample);
        for saved in [
            format!("\u{feff}{sample}").into_bytes(),
            sample.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{sample}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("{mark} Ops' file\n{}", each_line(sample, |line| format!("{line} {mark} why")))
                .into_bytes(),
            sample.replace(": ", ":\u{a0}").into_bytes(),
            quoted.into_bytes(),
        ] {
            assert_eq!(groups(&saved), groups(sample), "{}", String::from_utf8_lossy(&saved));
        }
    }
}

#[test]
fn a_json_template_reads_with_its_long_functions() {
    let file = r#"{
        "Description": "\ud83d\ude80", /* a rocket */
        "Parameters": {"Minutes": {"Default": "3"}},
        "Resources": {"Web": {"Type": "AWS::AutoScaling::AutoScalingGroup", "UpdatePolicy": {
            "AutoScalingRollingUpdate": {"PauseTime": {"Fn::Join": ["", ["PT", {"Ref": "Minutes"}, "M"]]}}
        }}}
    }"#;
    assert_eq!(summary(&groups(file)[0]), "mode=roll; batch=1; min-in-service=0; pause=3m; !Stack rollback");
}

#[test]
fn the_output_of_get_template_reads_like_the_template() {
    assert_eq!(groups(serde_json::json!({"TemplateBody": SAMPLES[0]}).to_string()), groups(SAMPLES[0]));
}

#[test]
fn every_document_of_a_file_is_read() {
    assert_eq!(groups([SAMPLES[1], SAMPLES[2]].concat()), [groups(SAMPLES[1]), groups(SAMPLES[2])].concat());
}

#[test]
fn a_file_that_cannot_be_imported_says_why() {
    let huge = " ".repeat(3 << 20);
    for (file, cause) in [
        ("", "no rolling settings"),
        ("Resources: {Bucket: {Type: 'AWS::S3::Bucket'}}", "no rolling settings"),
        ("{\"BakeTime\": 1\n\"SkipMatching\": true}", "not valid JSON: expected `,` or `}` at line 2"),
        ("a: 1\n  b: 2", "not valid YAML: mapping values are not allowed in this context at line 2"),
        ("BakeTime: 1\nBakeTime: 2", "duplicate mapping key `BakeTime`"),
        ("a:\n\tb: 2", "not tabs"),
        ("```yaml\nBakeTime: 1\n```", "Markdown fence"),
        (&huge, "larger than 2 MiB"),
    ] {
        let message = import(file.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_import_is_incomplete_only_if_a_value_was_not_read() {
    assert!(SAMPLES.iter().all(|sample| import(sample.as_bytes()).unwrap().is_complete()));
    assert!(!import(&b"BakeTime: soon"[..]).unwrap().is_complete());
}

#[test]
fn a_name_cannot_pass_for_a_tag() {
    let printed = groups(r#"- ec2_asg: {name: "web\n  changeover:mode=off"}"#)[0].to_string();
    assert!(printed.starts_with("web   changeover:mode=off (Ansible)\n"), "{printed}");
}

#[test]
fn the_manual_shows_what_the_importer_prints() {
    let page = include_str!("../../../docs/migrating.md");
    let blocks: Vec<_> =
        page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect();
    let mut sources = Vec::new();
    for pair in blocks.windows(2).filter(|pair| pair[1].0 == "text") {
        let [(_, before), (_, after)] = pair else { unreachable!() };
        assert_eq!(import(before.as_bytes()).unwrap().to_string(), *after);
        sources.push(groups(before)[0].source);
    }
    for tool in ["CloudFormation", "Heat", "Ansible", "instance refresh", "Terraform"] {
        assert!(sources.contains(&tool), "the page has no example of {tool}");
    }
}
