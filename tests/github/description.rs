//! Holds our requests and the fake's replies against GitHub's own OpenAPI description.

use std::collections::BTreeSet;

use pinfold_core::time::Timestamp;
use serde_json::{Value, json};

use super::bench::Bench;
use super::fake::{API, Exchange};
use super::{issues, limits, pulls, trust};

/// GitHub documents these once for the whole API, and lists them for only some operations.
const ANYWHERE: [u16; 8] = [301, 304, 307, 401, 403, 404, 429, 500];
/// All that the dialect uses.
const OPERATIONS: usize = 25;

type Verdict = Result<(), String>;

fn require(holds: bool, problem: impl FnOnce() -> String) -> Verdict {
    holds.then_some(()).ok_or_else(problem)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

struct Description(Value);

impl Description {
    fn load(name: &str) -> Description {
        let modules = std::env::var("PINFOLD_TEST_OPENAPI").expect("tests/real-tools.sh sets it");
        let path = format!("{modules}/@octokit/openapi/generated/{name}.json");
        Description(crate::fixture::read(path).parse().unwrap())
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |to| self.resolve(self.0.pointer(&to[1..]).unwrap()))
    }

    /// With `closed`, a member that the schema does not name is an error: GitHub would ignore it.
    fn check(&self, schema: &Value, value: &Value, closed: bool) -> Verdict {
        let schema = self.resolve(schema);
        if value.is_null() && schema["nullable"] == true {
            return Ok(());
        }
        items(&schema["allOf"]).try_for_each(|part| self.check(part, value, false))?;
        for choices in
            [&schema["oneOf"], &schema["anyOf"]].into_iter().filter(|list| list.is_array())
        {
            let fits = items(choices).any(|choice| self.check(choice, value, closed).is_ok());
            require(fits, || format!("{value} fits no alternative"))?;
        }
        let fits = match schema["type"].as_str() {
            Some("string") if schema["format"] == "date-time" => {
                value.as_str().is_some_and(|time| time.parse::<Timestamp>().is_ok())
            }
            Some("string") => value.is_string(),
            Some("integer") => value.is_i64(),
            Some("number") => value.is_number(),
            Some("boolean") => value.is_boolean(),
            Some("array") => value.is_array(),
            Some("object") => value.is_object(),
            _ => true,
        };
        let is_listed = schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value));
        require(fits && is_listed, || format!("{value} is not allowed"))?;
        items(value).try_for_each(|item| self.check(&schema["items"], item, closed))?;
        for name in items(&schema["required"]).filter_map(Value::as_str) {
            require(value.get(name).is_some(), || format!("`{name}` is missing"))?;
        }
        let known = schema["properties"].as_object();
        for (name, member) in value.as_object().into_iter().flatten() {
            match known.and_then(|known| known.get(name)) {
                Some(schema) => {
                    self.check(schema, member, closed).map_err(|why| format!("{name}: {why}"))?
                }
                None => require(!closed || known.is_none(), || format!("`{name}` is unknown"))?,
            }
        }
        Ok(())
    }

    /// Of the templates that fit, the one with the fewest variables.
    fn template(&self, path: &str) -> Option<&String> {
        let fits = |template: &&String| {
            let mut pairs = template.split('/').zip(path.split('/'));
            template.split('/').count() == path.split('/').count()
                && pairs.all(|(pattern, segment)| pattern == segment || pattern.starts_with('{'))
        };
        self.0["paths"]
            .as_object()?
            .keys()
            .filter(fits)
            .min_by_key(|template| template.matches('{').count())
    }

    /// Gives the operation's name.
    fn validate(&self, Exchange { request, response, .. }: &Exchange) -> Result<String, String> {
        let path = request.path().strip_prefix(API).ok_or("it is outside the API")?;
        let template = self.template(path).ok_or("there is no such path")?;
        let operation = self.0["paths"][template]
            .get(request.method.to_lowercase())
            .ok_or("there is no such method")?;
        let in_path = template.split('/').zip(path.split('/')).filter_map(|(pattern, segment)| {
            Some(("path", pattern.strip_prefix('{')?.strip_suffix('}')?, segment.to_owned()))
        });
        let in_query = request.query().into_iter().map(|(name, text)| ("query", name, text));
        for (place, name, text) in in_path.chain(in_query) {
            let mut parameters = items(&operation["parameters"]).map(|found| self.resolve(found));
            let parameter = parameters.find(|found| found["name"] == name && found["in"] == place);
            let schema = &parameter.ok_or(format!("`{name}` is no parameter"))?["schema"];
            let number = text.parse::<i64>().ok().filter(|_| schema["type"] == "integer");
            self.check(schema, &number.map_or(json!(text), Value::from), true)?;
        }
        let schema = |of: &Value| self.resolve(of)["content"]["application/json"]["schema"].clone();
        match operation.get("requestBody") {
            Some(body) => self.check(&schema(body), &request.json(), true)?,
            None => require(request.body.is_empty(), || "it takes no body".into())?,
        }
        let (status, body) =
            (response.status, serde_json::from_slice(&response.body).unwrap_or_default());
        match operation["responses"].get(status.to_string()) {
            Some(reply) => self.check(&schema(reply), &body, false)?,
            None => require(ANYWHERE.contains(&status), || format!("it never gives {status}"))?,
        }
        Ok(operation["operationId"].as_str().unwrap().to_owned())
    }
}

/// All but the one GraphQL query, which the description does not cover.
fn traffic() -> Vec<Exchange> {
    let stories = [issues::STORIES, limits::STORIES, pulls::STORIES, trust::STORIES].concat();
    let logs = stories.into_iter().flat_map(|story| {
        let bench = Bench::new();
        story(&bench);
        std::mem::take(&mut bench.hub().log)
    });
    logs.filter(|exchange| exchange.request.target != "/api/graphql").collect()
}

#[test]
#[ignore = "needs GitHub's description: run tests/real-tools.sh"]
fn every_request_and_reply_is_as_described() {
    let traffic = traffic();
    for name in ["api.github.com", "ghes-3.17"] {
        let (description, mut operations, mut problems) =
            (Description::load(name), BTreeSet::new(), BTreeSet::new());
        for exchange in &traffic {
            match description.validate(exchange) {
                Ok(operation) => operations.insert(operation),
                Err(why) => problems.insert(format!(
                    "{} {}: {why}",
                    exchange.request.method, exchange.request.target
                )),
            };
        }
        assert!(problems.is_empty(), "{name}: {problems:#?}");
        assert_eq!(operations.len(), OPERATIONS, "{operations:?}");
    }
}

#[test]
#[ignore = "needs GitHub's description: run tests/real-tools.sh"]
fn what_is_not_as_described_is_caught() {
    let (description, traffic) = (Description::load("api.github.com"), traffic());
    let is_merge =
        |found: &&Exchange| found.request.method == "PUT" && found.response.status == 200;
    let merge = traffic.iter().find(is_merge).unwrap();
    let spoilt = |spoil: fn(&mut Exchange)| {
        let mut exchange = merge.clone();
        spoil(&mut exchange);
        description.validate(&exchange).unwrap_err()
    };
    assert_eq!(spoilt(|it| it.request.target += "/now/please"), "there is no such path");
    assert_eq!(spoilt(|it| it.request.method = "POST".into()), "there is no such method");
    assert_eq!(spoilt(|it| it.request.target += "?limit=1"), "`limit` is no parameter");
    assert_eq!(spoilt(|it| it.request.body = br#"{"Do":"merge"}"#.into()), "`Do` is unknown");
    let unlisted = spoilt(|it| it.request.body = br#"{"merge_method":"x"}"#.into());
    assert_eq!(unlisted, r#"merge_method: "x" is not allowed"#);
    assert_eq!(spoilt(|it| it.response.status = 201), "it never gives 201");
    assert_eq!(spoilt(|it| it.response.body = b"{}".into()), "`merged` is missing");
}
