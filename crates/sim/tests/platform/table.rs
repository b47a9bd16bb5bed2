use super::*;

pub fn key(sk: &str) -> Value {
    json!({ "pk": { "S": "web" }, "sk": { "S": sk } })
}

pub async fn create(aws: &Aws, sk: &str) -> Reply {
    let condition = "attribute_not_exists(pk)";
    let input = json!({ "TableName": "changeover-Table", "Item": key(sk), "ConditionExpression": condition });
    aws.call("dynamodb:PutItem", input).await
}

#[test]
fn a_conditional_create_succeeds_once_and_is_paid_for_twice() {
    let (outcome, _) = run("", async |aws, _| create(&aws, "lock").await.and(create(&aws, "lock").await));
    assert_eq!(code(reply(&outcome)), "ConditionalCheckFailedException");
    assert_eq!(outcome.result["usage"]["write_units"], 2.0);
    assert_eq!(outcome.replies[0].as_ref().unwrap().writes, ["dynamodb:PutItem"; 2]);
}

#[test]
fn a_query_pages_backwards_through_a_prefix() {
    let (_, pages) = run("", async |aws, _| {
        for sk in ["a", "drain#1", "drain#2", "drain#3", "z"] {
            create(&aws, sk).await?;
        }
        let mut input = json!({
            "TableName": "changeover-Table",
            "KeyConditionExpression": "pk = :pk AND begins_with(sk, :prefix)",
            "ExpressionAttributeValues": { ":pk": { "S": "web" }, ":prefix": { "S": "drain#" } },
            "ScanIndexForward": false,
            "Limit": 2,
        });
        loop {
            let page = aws.call("dynamodb:Query", input.clone()).await?;
            aws.note(page["Items"].clone());
            let Some(last) = page.get("LastEvaluatedKey") else { return Ok(Value::Null) };
            input["ExclusiveStartKey"] = last.clone();
        }
    });
    assert_eq!(pages, [json!([key("drain#3"), key("drain#2")]), json!([key("drain#1")])]);
}

#[test]
fn only_a_consistent_read_is_safe_from_staleness() {
    let (_, found) = run("faults.stale-read = 1.0", async |aws, _| {
        create(&aws, "lock").await?;
        for consistent in [false, true] {
            let input =
                json!({ "TableName": "changeover-Table", "Key": key("lock"), "ConsistentRead": consistent });
            aws.note(aws.call("dynamodb:GetItem", input).await?.get("Item").is_some());
        }
        Ok(Value::Null)
    });
    assert_eq!(found, [false, true]);
}

#[test]
fn a_parameter_that_is_not_modelled_is_an_error() {
    let input = || json!({ "TableName": "changeover-Table", "Key": key("a"), "AttributesToGet": ["pk"] });
    let (outcome, _) = run("", async move |aws, _| aws.call("dynamodb:GetItem", input()).await);
    assert_eq!(code(reply(&outcome)), "NotModelled");
}

#[test]
fn an_update_adds_each_string_once_and_only_to_an_item_that_meets_its_condition() {
    let (outcome, sizes) = run("", async |aws, _| {
        create(&aws, "drain").await?;
        for (sk, note) in [("drain", "a"), ("drain", "b"), ("drain", "a"), ("absent", "a")] {
            let input = json!({
                "TableName": "changeover-Table",
                "Key": key(sk),
                "UpdateExpression": "SET latest = :text ADD notes :set",
                "ConditionExpression": "attribute_exists(pk)",
                "ExpressionAttributeValues": { ":text": { "S": note }, ":set": { "SS": [note] } },
                "ReturnValues": "ALL_NEW",
            });
            let item = &aws.call("dynamodb:UpdateItem", input).await?["Attributes"];
            aws.note(json!([item["latest"]["S"], item["notes"]["SS"].as_array().map(Vec::len)]));
        }
        Ok(Value::Null)
    });
    assert_eq!(sizes, [json!(["a", 1]), json!(["b", 2]), json!(["a", 2])]);
    assert_eq!(code(reply(&outcome)), "ConditionalCheckFailedException");
}
