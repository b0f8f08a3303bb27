//! What `why` prints.

use portwatch_diagnose::answers::{Health, Walk, WalkCause, Why};
use serde_json::{Value, json};

use crate::output::json::object_json;
use crate::output::terminal::{Style, Terminal};

const OUT_OF_SIGHT: &str = "Firewalls and NetworkPolicies are noticed only once they drop a call, but --from checks the policies for one caller. portwatch cannot see load balancers, a mesh's routes, or what a server answers.";

pub(super) fn to_json(answer: &Why) -> Value {
    json!({
        "object": object_json(&answer.object),
        "from": answer.from.as_ref().map(object_json),
        "health": answer.health().as_str(),
        "steps": Value::from_iter(answer.walks.iter().map(step_json)),
    })
}

fn step_json(walk: &Walk) -> Value {
    json!({
        "object": object_json(&walk.object),
        "title": walk.title,
        "protocol": walk.port.map(|(protocol, _)| protocol.as_str()),
        "port": walk.port.map(|(_, port)| port.get()),
        "health": walk.health.as_str(),
        "cause": walk.cause.map_or("", WalkCause::as_str),
        "facts": walk.facts,
        "fix": walk.fix,
    })
}

fn style(health: Health) -> Style {
    match health {
        Health::Well => Style::Good,
        Health::Unknown => Style::Doubtful,
        Health::Broken => Style::Bad,
    }
}

fn title(answer: &Why, walk: &Walk) -> String {
    let title = match walk.title.as_str() {
        "" => walk.object.to_string(),
        title => format!("{}, {title}", walk.object),
    };
    match answer.from.as_ref().filter(|it| **it != walk.object) {
        Some(from) => format!("{from} calls {title}"),
        None => title,
    }
}

/// The closing sentence, and what follows it. A broken answer ends with its fix.
fn verdict(answer: &Why) -> Option<(&'static str, &'static str)> {
    Some(match answer.health() {
        Health::Well if answer.has_optional_calls() => (
            "portwatch found no break.",
            "The calls that are listed keep failing, and may be optional.",
        ),
        Health::Well if answer.sight.is_whole() => {
            ("All is well as far as the sockets.", OUT_OF_SIGHT)
        }
        Health::Well => (
            "All is well as far as the sockets, but for what the notes leave out.",
            OUT_OF_SIGHT,
        ),
        Health::Unknown => (
            "portwatch found no break, but cannot see all of the way.",
            "",
        ),
        Health::Broken => return None,
    })
}

pub(super) fn text(answer: &Why, terminal: Terminal) -> String {
    let mut lines = Vec::new();
    for walk in &answer.walks {
        let title = title(answer, walk);
        lines.push(match walk.health {
            Health::Well => title,
            health => terminal.paint(&title, style(health)),
        });
        // A finding's message ends with its fix.
        let has_fix_in_facts = matches!(walk.cause, Some(WalkCause::Finding(_)));
        lines.extend(walk.facts.iter().map(|fact| match has_fix_in_facts {
            true => format!("  {}", terminal.paint(fact, Style::Strong)),
            false => format!("  {fact}"),
        }));
        lines.extend(
            walk.fix
                .iter()
                .map(|fix| terminal.paint(fix, Style::Strong)),
        );
    }
    lines.extend(verdict(answer).map(|(verdict, rest)| {
        let verdict = terminal.paint(verdict, style(answer.health()));
        format!("{verdict} {rest}").trim_end().into()
    }));
    terminal.wrap(&(lines.join("\n") + "\n"))
}
