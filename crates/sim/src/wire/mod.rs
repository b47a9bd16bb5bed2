//! AWS's wire protocols. Every request becomes one value tree, and every reply is written from one.

mod cbor;
mod query;

use serde_json::{Value, json};

use crate::api::{ApiError, Service};

pub type Response = http::Response<Vec<u8>>;

const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";

/// The parts of an HTTP request that say what is being called.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub path: String,
    pub authorization: String,
    pub content_type: String,
    pub target: String,
    pub invocation_type: String,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new<'a>(path: &str, header: impl Fn(&str) -> Option<&'a str>, body: &[u8]) -> Self {
        let header = |name| header(name).unwrap_or_default().to_owned();
        Self {
            path: path.to_owned(),
            authorization: header("authorization"),
            content_type: header("content-type"),
            target: header("x-amz-target"),
            invocation_type: header("x-amz-invocation-type"),
            body: body.to_vec(),
        }
    }

    /// The service's name in `Credential=KEY/DATE/REGION/SERVICE/aws4_request`.
    fn signing_name(&self) -> Option<&str> {
        self.authorization.split_once("/aws4_request")?.0.rsplit('/').next()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Query,
    Ec2,
    Json,
    Cbor,
    /// REST-JSON, of which only Lambda's Invoke is offered.
    Invoke,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub service: Service,
    pub operation: String,
    pub input: Value,
    pub protocol: Protocol,
}

/// The name that a service signs with, which is also its prefix in IAM except for CloudWatch.
const SIGNING_NAMES: [(&str, Service); 15] = [
    ("autoscaling", Service::AutoScaling),
    ("ecs", Service::Ecs),
    ("ec2", Service::Ec2),
    ("elasticloadbalancing", Service::ElbV2),
    ("elasticloadbalancing", Service::Elb),
    ("ssm", Service::Ssm),
    ("monitoring", Service::CloudWatch),
    ("cloudformation", Service::CloudFormation),
    ("cloudtrail", Service::CloudTrail),
    ("sts", Service::Sts),
    ("dynamodb", Service::DynamoDb),
    ("states", Service::StepFunctions),
    ("sns", Service::Sns),
    ("events", Service::EventBridge),
    ("lambda", Service::Lambda),
];

impl Call {
    /// Reads a request, or gives the response that refuses it.
    pub fn decode(request: &Request) -> Result<Self, Box<Response>> {
        let protocol = match request.signing_name() {
            Some("lambda") => Protocol::Invoke,
            Some("ec2") => Protocol::Ec2,
            _ if request.content_type.starts_with("application/cbor") => Protocol::Cbor,
            _ if request.content_type.starts_with("application/x-www-form-urlencoded") => Protocol::Query,
            _ => Protocol::Json,
        };
        Self::read(request, protocol).map_err(|message| {
            let error = ApiError { status: 400, code: "MalformedInput".to_owned(), message };
            Box::new(failure(protocol, &error))
        })
    }

    fn read(request: &Request, protocol: Protocol) -> Result<Self, String> {
        let name = request.signing_name().ok_or("The request is not signed. Any credentials will do.")?;
        let known = SIGNING_NAMES.iter().find(|(known, _)| *known == name);
        let mut service = known.ok_or_else(|| format!("The simulator does not model the service {name}."))?.1;
        let (operation, input) = match protocol {
            Protocol::Query | Protocol::Ec2 => {
                let form = query::decode(&request.body)?;
                if service == Service::ElbV2 && form.version == "2012-06-01" {
                    service = Service::Elb;
                }
                (form.action, form.input)
            }
            Protocol::Json => {
                let operation = request.target.rsplit('.').next().unwrap_or_default();
                (operation.to_owned(), json_body(&request.body)?)
            }
            Protocol::Cbor => {
                let operation = request.path.rsplit('/').next().unwrap_or_default();
                (operation.to_owned(), cbor::decode(&request.body)?)
            }
            Protocol::Invoke => ("Invoke".to_owned(), invoke_input(request)?),
        };
        Ok(Self { service, operation, input, protocol })
    }

    /// The name of the call in IAM, such as `ecs:ListTasks`.
    pub fn action(&self) -> String {
        match self.service {
            Service::CloudWatch => format!("cloudwatch:{}", self.operation),
            Service::Lambda => "lambda:InvokeFunction".to_owned(),
            service => {
                let name = SIGNING_NAMES.iter().find(|(_, known)| *known == service);
                format!("{}:{}", name.map_or("", |(name, _)| name), self.operation)
            }
        }
    }

    pub fn writes(&self) -> bool {
        !["Describe", "List", "Get", "Query", "Scan"].iter().any(|verb| self.operation.starts_with(verb))
    }

    pub fn encode(&self, outcome: &Result<Value, ApiError>) -> Response {
        let output = match outcome {
            Ok(output) => output,
            Err(error) => return failure(self.protocol, error),
        };
        let body = match self.protocol {
            Protocol::Query => query::encode(&self.operation, output).into_bytes(),
            Protocol::Ec2 => query::encode_ec2(&self.operation, output).into_bytes(),
            Protocol::Cbor => cbor::encode(output),
            Protocol::Json => json_bytes(output),
            Protocol::Invoke => output["Payload"].to_string().into_bytes(),
        };
        let mut response = response(self.protocol, 200, body);
        if self.protocol == Protocol::Invoke && output.get("FunctionError").is_some() {
            set_header(&mut response, "x-amz-function-error", "Unhandled");
        }
        response
    }
}

fn json_body(body: &[u8]) -> Result<Value, String> {
    if body.is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_slice(body).map_err(|error| format!("The body is not JSON: {error}"))
}

fn json_bytes(output: &Value) -> Vec<u8> {
    if output.is_null() {
        return b"{}".to_vec();
    }
    serde_json::to_vec(&WithoutNulls(output)).unwrap_or_default()
}

/// AWS leaves an absent member out, and some clients tell that from a null.
struct WithoutNulls<'a>(&'a Value);

impl serde::Serialize for WithoutNulls<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(members) => serializer.collect_map(
                members.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, Self(value))),
            ),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            scalar => scalar.serialize(serializer),
        }
    }
}

fn invoke_input(request: &Request) -> Result<Value, String> {
    let name = request
        .path
        .strip_prefix("/2015-03-31/functions/")
        .and_then(|rest| rest.strip_suffix("/invocations"))
        .ok_or("Of Lambda's operations, the simulator models only Invoke.")?;
    if !matches!(request.invocation_type.as_str(), "" | "RequestResponse") {
        return Err(format!("The simulator does not model InvocationType {}.", request.invocation_type));
    }
    // A colon is the only character of a function's name or ARN that a path escapes.
    Ok(json!({ "FunctionName": name.replace("%3A", ":"), "Payload": json_body(&request.body)? }))
}

fn failure(protocol: Protocol, error: &ApiError) -> Response {
    let fields = json!({ "__type": error.code, "message": error.message });
    let body = match protocol {
        Protocol::Query => query::encode_error(error).into_bytes(),
        Protocol::Ec2 => query::encode_ec2_error(error).into_bytes(),
        Protocol::Cbor => cbor::encode(&fields),
        Protocol::Json | Protocol::Invoke => json_bytes(&fields),
    };
    let mut response = response(protocol, error.status, body);
    if protocol == Protocol::Invoke {
        set_header(&mut response, "x-amzn-errortype", &error.code);
    }
    response
}

fn response(protocol: Protocol, status: u16, body: Vec<u8>) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status.try_into().unwrap_or(http::StatusCode::INTERNAL_SERVER_ERROR);
    let content_type = match protocol {
        Protocol::Query | Protocol::Ec2 => "text/xml",
        Protocol::Json => "application/x-amz-json-1.1",
        Protocol::Cbor => "application/cbor",
        Protocol::Invoke => "application/json",
    };
    set_header(&mut response, "content-type", content_type);
    set_header(&mut response, "x-amzn-requestid", REQUEST_ID);
    if protocol == Protocol::Cbor {
        set_header(&mut response, "smithy-protocol", "rpc-v2-cbor");
    }
    response
}

fn set_header(response: &mut Response, name: &'static str, value: &str) {
    if let Ok(value) = value.parse() {
        response.headers_mut().insert(name, value);
    }
}
