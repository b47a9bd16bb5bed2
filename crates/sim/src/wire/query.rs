//! The query protocol and EC2's dialect of it: a form goes in, and XML comes out.

use quick_xml::escape::escape;
use serde_json::{Map, Value, json};

use super::REQUEST_ID;
use crate::api::ApiError;

/// Deeper than any parameter of the modelled services.
const MOST_LEVELS: usize = 16;

pub struct Form {
    pub action: String,
    pub version: String,
    pub input: Value,
}

pub fn decode(body: &[u8]) -> Result<Form, String> {
    let mut form = Form { action: String::new(), version: String::new(), input: json!({}) };
    for (key, value) in form_urlencoded::parse(body) {
        match &*key {
            "Action" => form.action = value.into_owned(),
            "Version" => form.version = value.into_owned(),
            _ => insert(&mut form.input, &key, &value).ok_or_else(|| format!("{key} is not a parameter."))?,
        }
    }
    form.input = with_lists(form.input);
    Ok(form)
}

fn insert(tree: &mut Value, key: &str, value: &str) -> Option<()> {
    let mut place = tree;
    for (level, part) in key.split('.').filter(|part| *part != "member").enumerate() {
        if level == MOST_LEVELS {
            return None;
        }
        place = place.as_object_mut()?.entry(part).or_insert_with(|| json!({}));
    }
    *place = value.into();
    Some(())
}

/// Turns every object whose keys are numbers into a list, in their order.
fn with_lists(tree: Value) -> Value {
    let Value::Object(members) = tree else { return tree };
    if !members.is_empty() && members.keys().all(|key| key.parse::<u32>().is_ok()) {
        let mut items: Vec<_> = members.into_iter().collect();
        items.sort_by_key(|(key, _)| key.parse::<u32>().ok());
        return items.into_iter().map(|(_, item)| with_lists(item)).collect();
    }
    Value::Object(members.into_iter().map(|(key, value)| (key, with_lists(value))).collect::<Map<_, _>>())
}

pub fn encode(operation: &str, output: &Value) -> String {
    let mut xml = format!("<{operation}Response><{operation}Result>");
    write_content(&mut xml, output, "member");
    xml + &format!(
        "</{operation}Result><ResponseMetadata><RequestId>{REQUEST_ID}</RequestId></ResponseMetadata>\
         </{operation}Response>"
    )
}

pub fn encode_ec2(operation: &str, output: &Value) -> String {
    let mut xml = format!("<{operation}Response><requestId>{REQUEST_ID}</requestId>");
    write_content(&mut xml, output, "item");
    xml + &format!("</{operation}Response>")
}

pub fn encode_error(error: &ApiError) -> String {
    let side = if error.status >= 500 { "Receiver" } else { "Sender" };
    let fields = json!({ "Type": side, "Code": error.code, "Message": error.message });
    document("ErrorResponse", &json!({ "Error": fields, "RequestId": REQUEST_ID }))
}

pub fn encode_ec2_error(error: &ApiError) -> String {
    let fields = json!({ "Code": error.code, "Message": error.message });
    document("Response", &json!({ "Errors": { "Error": fields }, "RequestID": REQUEST_ID }))
}

fn document(root: &str, content: &Value) -> String {
    let mut xml = String::new();
    write_element(&mut xml, root, content, "member");
    xml
}

fn write_element(xml: &mut String, name: &str, value: &Value, item: &str) {
    if value.is_null() {
        return;
    }
    xml.push('<');
    xml.push_str(name);
    xml.push('>');
    write_content(xml, value, item);
    xml.push_str("</");
    xml.push_str(name);
    xml.push('>');
}

fn write_content(xml: &mut String, value: &Value, item: &str) {
    match value {
        Value::Null => {}
        Value::String(text) => xml.push_str(&escape(text.as_str())),
        Value::Array(items) => items.iter().for_each(|value| write_element(xml, item, value, item)),
        Value::Object(members) => {
            members.iter().for_each(|(name, value)| write_element(xml, name, value, item))
        }
        scalar => xml.push_str(&scalar.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbered_parameters_become_lists_in_numeric_order() {
        let form = decode(b"Action=X&Version=1&A.member.10=c&A.member.2=b+b&Filter.1.Value.1=x").unwrap();
        assert_eq!(form.input, json!({ "A": ["b b", "c"], "Filter": [{ "Value": ["x"] }] }));
    }

    #[test]
    fn a_parameter_that_is_both_text_and_a_list_is_refused() {
        assert!(decode(b"A=x&A.member.1=y").is_err());
    }

    #[test]
    fn text_is_escaped_and_nulls_are_left_out() {
        let xml = encode_ec2("X", &json!({ "tagSet": [{ "key": "<&>", "value": null }] }));
        assert!(xml.contains("<tagSet><item><key>&lt;&amp;&gt;</key></item></tagSet>"), "{xml}");
    }
}
