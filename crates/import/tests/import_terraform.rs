//! Terraform and OpenTofu.

mod imported;

use std::fs;

use changeover_import::{Group, import, import_path};
use imported::{check, groups, summary};
use serde_json::json;
use tempfile::TempDir;

const SAMPLE: &str = include_str!("samples/groups.tf");

fn group(body: &str) -> String {
    format!("resource \"aws_autoscaling_group\" \"web\" {{\n{body}\n}}\n")
}

fn warming(expression: &str) -> String {
    group(&format!("instance_refresh {{\npreferences {{\ninstance_warmup = {expression}\n}}\n}}"))
}

fn warmup(group: &Group) -> Option<&str> {
    group.tags.iter().find(|tag| tag.key == "changeover:warmup").map(|tag| tag.value.as_str())
}

fn directory(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    directory
}

#[test]
fn each_resource_and_module_call_gets_its_own_tags() {
    check(
        SAMPLE,
        &[
            "mode=roll; batch=75%; max-surge=50%; max-unavailable=25%; checkpoints=10%; bake=5m; ready-timeout=1h 5m 45s; warmup=45s; on-failure=rollback; alarms=api-errors-prod; protected=skip; standby=skip; !triggers tag",
            "mode=drain; batch=20%; max-surge=20%",
            "mode=roll; batch=50%; max-unavailable=50%; ready-timeout=1h 10m; warmup=5m; protected=skip; standby=replace; !SkipMatching off",
        ],
    );
    let found = groups(SAMPLE);
    let names: Vec<_> = found.iter().filter_map(|group| group.name.as_deref()).collect();
    assert_eq!(names, ["aws_autoscaling_group.api", "aws_autoscaling_group.queue", "module.cache"]);
    assert!(found[0].notes.iter().any(|note| note.ends_with("defaults: floor, refresh.")));
}

#[test]
fn a_file_gives_the_same_tags_however_it_was_saved() {
    let file = format!("{SAMPLE}locals {{\n  script = <<-EOT\n    echo ${{local.stage}} # why\n  EOT\n}}\n");
    for saved in [
        format!("\u{feff}{file}").into_bytes(),
        file.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        file.replace("= 300", "= \"300\" // why").replace("= true", "= \"true\"").into_bytes(),
        file.replace("= var.floor", "= \"${var.floor}\"").trim_end().into(),
    ] {
        assert_eq!(groups(&saved), groups(SAMPLE), "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn the_providers_defaults_hold_only_with_a_preferences_block() {
    let file = |preferences: &str| {
        group(&format!(
            "default_instance_warmup = 60\n\
             instance_maintenance_policy {{\nmin_healthy_percentage = 80\nmax_healthy_percentage = 130\n}}\n\
             instance_refresh {{\nstrategy = \"Rolling\"\n{preferences}\n}}"
        ))
    };
    check(
        &file(""),
        &[
            "mode=roll; batch=50%; max-surge=30%; max-unavailable=20%; ready-timeout=1h 6m; warmup=1m; standby=wait; !SkipMatching off",
        ],
    );
    check(
        &file("preferences {}"),
        &[
            "mode=roll; batch=10%; max-unavailable=10%; ready-timeout=1h 6m; warmup=1m; protected=skip; standby=skip; !SkipMatching off",
        ],
    );
    check(
        &group("instance_maintenance_policy {\nmin_healthy_percentage = -1\nmax_healthy_percentage = -1\n}"),
        &["mode=drain"],
    );
}

#[test]
fn a_block_cut_from_its_group_assumes_no_grace_period() {
    check(
        "instance_refresh {\n  strategy = \"Rolling\"\n}",
        &[
            "mode=roll; batch=10%; max-surge=0%; max-unavailable=10%; ready-timeout=1h 5m; standby=wait; !SkipMatching off",
        ],
    );
}

#[test]
fn expressions_are_worked_out() {
    for expression in [
        "2 * (3 + 4) - -7 % 4 * 2 + 22",
        "var.none == null ? 42 : 1",
        "var.none != null && var.none.on ? 1 : 42",
        "try(var.none.warmup, local.map.missing, local.map.known)",
        "can(local.map.missing) ? 1 : 42",
        "lookup(local.map, \"missing\", 42)",
        "merge({ known = 1 }, null, local.map).known",
        "coalesce(var.none, \"\", 42)",
        "max([1, floor(42.9), min(ceil(2.5), 50)]...)",
        "length(concat([1], keys(local.map))) * 14",
        "contains([\"a\"], \"a\") ? tonumber(\"4${1 + 1}\") : 1",
        "[for n in [1, 21] : n * 2 if n > 1][0]",
        "{ for key, _ in toset([\"a\"]) : key => 42 }.a",
        "var.typed[\"a\"].inner.warmup",
    ] {
        let file = "variable \"none\" { default = null }\n\
             variable \"typed\" {\ndefault = { a = {} }\n\
             type = map(object({ inner = optional(object({ warmup = optional(number, 42) }), {}) }))\n}\n\
             locals { map = { known = 42, unknown = data.a.b.c } }\n"
            .to_owned()
            + &warming(expression);
        let group = &groups(file)[0];
        assert_eq!(warmup(group), Some("42s"), "{expression}: {group}");
    }
}

#[test]
fn values_that_cannot_be_known_are_named_and_get_no_default() {
    for (expression, reason) in [
        ("var.open", "open has no default"),
        ("try(var.open, 60)", "open has no default"),
        ("coalesce(var.open, 60)", "open has no default"),
        ("lookup(var.open, \"a\", 60)", "open has no default"),
        ("[var.open] == [1] ? 1 : 2", "open has no default"),
        ("var.elsewhere", "do not declare var.elsewhere"),
        ("try(data.aws_ssm_parameter.warmup.value, 60)", "data.aws_ssm_parameter"),
        ("count.index", "count.index"),
        ("file(\"warmup\")", "the function file"),
        ("try(local.a, 60)", "local.a refers to itself"),
        ("local.twice", "declared twice"),
        ("1 / 0", "no number"),
        ("\"soon\"", "not a number of seconds"),
    ] {
        let file =
            "variable \"open\" {}\nlocals {\na = local.b\nb = local.a\ntwice = 1\n}\nlocals { twice = 2 }\n";
        let group = &groups(file.to_owned() + &warming(expression))[0];
        assert_eq!(warmup(group), None, "{expression}");
        assert!(group.unread[0].reason.contains(reason), "{expression}: {group}");
    }
}

#[test]
fn a_dynamic_block_is_there_if_its_collection_has_a_member() {
    let file = |default: &str| {
        format!("variable \"refresh\" {{ {default} }}\n")
            + &group(
                "dynamic \"instance_refresh\" {\nfor_each = var.refresh == null ? [] : [var.refresh]\ncontent {\n\
                 dynamic \"preferences\" {\nfor_each = [instance_refresh.value]\niterator = it\n\
                 content { instance_warmup = it.value.warmup }\n}\n}\n}",
            )
    };
    assert_eq!(groups(file("default = { warmup = 42 }"))[0].tags, groups(warming("42"))[0].tags);
    check(&file("default = null"), &["mode=drain"]);
    check(&file(""), &["mode=drain; ?instance_refresh"]);
}

#[test]
fn for_each_gives_a_group_for_each_key() {
    let file = |all: &str| warming("each.value").replacen("{\n", &format!("{{\nfor_each = {all}\n"), 1);
    let found = groups(file("{ b = 2, a = 1 }"));
    let found: Vec<_> = found.iter().map(|group| (group.name.as_deref().unwrap(), warmup(group))).collect();
    assert_eq!(
        found,
        [("aws_autoscaling_group.web[\"a\"]", Some("1s")), ("aws_autoscaling_group.web[\"b\"]", Some("2s"))]
    );
    for unknown in ["var.pools", "{}"] {
        assert!(summary(&groups(file(unknown))[0]).contains("?instance_warmup"));
    }
}

#[test]
fn the_json_syntax_reads_like_the_native_one() {
    let preferences = json!({"//": "why", "instance_warmup": "${local.twice}"});
    let dynamic = json!({"preferences": {"for_each": [1], "iterator": "it", "content": preferences}});
    for refresh in [
        json!({"preferences": preferences}),
        json!([{"preferences": [preferences]}]),
        json!({"dynamic": dynamic}),
    ] {
        let file = json!({
            "variable": {"boot": {"type": "object({ time = optional(number, 21) })", "default": {}}},
            "locals": {"twice": "${var.boot.time * 2}"},
            "resource": {"aws_autoscaling_group": {"web": {"instance_refresh": refresh}}},
        })
        .to_string();
        assert_eq!(groups(&file)[0].tags, groups(warming("42"))[0].tags, "{file}");
        assert_eq!(import_path(directory(&[("main.tf.json", &file)]).path()).unwrap().groups, groups(&file));
    }
}

#[test]
fn the_notes_say_what_to_change_in_the_files() {
    let notes = |body: &str| groups(group(body))[0].notes.join("\n");
    let all = notes("desired_capacity = 2\ninstance_refresh {}\nlaunch_template { version = \"$Latest\" }");
    assert!(all.contains("Remove instance_refresh") && all.contains("$Latest"), "{all}");
    assert!(
        all.contains("ignore_changes: desired_capacity, min_size, max_size, suspended_processes."),
        "{all}"
    );
    let some = notes("lifecycle { ignore_changes = [max_size, tag] }");
    assert!(
        some.contains("ignore_changes: min_size, suspended_processes.") && some.contains("covers tag"),
        "{some}"
    );
    assert!(!some.contains("instance_refresh"), "{some}");
    assert!(!notes("lifecycle { ignore_changes = all }").contains("add to ignore_changes"));
    assert!(groups(SAMPLE)[2].notes.iter().any(|note| note.contains("takes no ignore_changes")));
}

#[test]
fn a_file_is_read_with_those_beside_it_and_a_directory_as_a_whole() {
    let module = directory(&[
        ("main.tf", &warming("var.boot + local.extra")),
        ("variables.tf", "variable \"boot\" { default = 1 }"),
        ("a_override.tf", "variable \"boot\" { default = 40 }"),
        ("other.tf", "not read, for other.tofu takes its place"),
        ("other.tofu", &warming("7").replace("web", "other")),
        ("locals.tofu.json", r#"{"locals": {"extra": 2}}"#),
        (".#main.tf", "an editor's lock"),
    ]);
    let warmups = |name: &str| {
        let groups = import_path(&module.path().join(name)).unwrap().groups;
        groups.iter().map(|group| warmup(group).unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(warmups("main.tf"), ["42s"]);
    assert_eq!(warmups("."), ["42s", "7s"]);
}

#[test]
fn a_broken_file_is_named() {
    let broken = group("min_size = = 1");
    let module = directory(&[("main.tf", &warming("42")), ("broken.tf", &broken)]);
    let message = import_path(module.path()).unwrap_err().to_string();
    assert!(message.starts_with("broken.tf: it is not valid HCL") && message.contains("line 2"), "{message}");
    let alone = import_path(&module.path().join("main.tf")).unwrap();
    assert!(alone.is_complete() && alone.to_string().contains("broken.tf was not read"), "{alone}");
    assert!(import(broken.as_bytes()).unwrap_err().to_string().starts_with("it is not valid HCL"));
}
