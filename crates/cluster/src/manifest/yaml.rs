//! YAML documents as trees that know their lines, with limits on what a small file can make of them.
//!
//! The parser is a library's. serde-saphyr, on the same parser, has lines and limits too, but no tree: that, and
//! kubectl's reading of scalars and of joined JSON, would still be here, and each alias would become a copy.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use granit_parser::{Event, Options, Parser, ScalarStyle};
use portwatch_model::IGNORE_ANNOTATION;
use serde_json::Value;
use serde_json::value::RawValue;

use super::ManifestError;

const MAX_DEPTH: usize = 128;
/// Of one document.
const MAX_VALUES: usize = 4_000_000;
/// What all the aliases of a file may stand for, in values or in 32 bytes of text.
const MAX_ALIASED: usize = 1_000_000;
/// Of a file. The parser keeps the name of each.
const MAX_ANCHORS: usize = 100_000;
/// No name, label or host that the API server takes is longer, and findings would repeat it.
const TEXT_BYTES: usize = 320;

/// A YAML value, with its line.
pub(super) struct Node {
    pub(super) line: usize,
    pub(super) shape: Shape,
    /// How many values it has, with aliases expanded, and one more for each 32 bytes of text.
    pub(super) weight: u32,
    depth: u16,
}

type Entry = (Box<str>, Rc<Node>);

/// What a [`Node`] holds.
pub(super) enum Shape {
    Null,
    /// With whether it is plain, and so may be a number or a boolean.
    Scalar(Box<str>, bool),
    List(Box<[Rc<Node>]>),
    /// Sorted by key. A tree map would take 400 bytes for one entry.
    Map(Box<[Entry]>),
}

impl Node {
    /// A map of other nodes. A key with no value is left out.
    pub(super) fn map<const N: usize>(
        line: usize,
        entries: [(&str, Option<&Rc<Node>>); N],
    ) -> Node {
        let present = entries
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?.clone())));
        let mut entries = Box::<[Entry]>::from_iter(present);
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Node {
            line,
            weight: weight_of(entries.iter().map(|(_, value)| value)),
            shape: Shape::Map(entries),
            depth: 0,
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Rc<Node>> {
        if let Shape::Map(entries) = &self.shape {
            Some(&entries[entries.binary_search_by(|(it, _)| (**it).cmp(key)).ok()?].1)
        } else {
            None
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Shape::Scalar(text, _) = &self.shape {
            Some(text)
        } else {
            None
        }
    }

    /// To Kubernetes, a field that is null is not there.
    pub(super) fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Null => Value::Object(serde_json::Map::new()),
            Shape::Scalar(text, true) => plain(shortened(text)),
            Shape::Scalar(text, false) => shortened(text).into(),
            Shape::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Shape::Map(entries) => {
                let present = entries
                    .iter()
                    .filter(|(_, value)| !matches!(value.shape, Shape::Null));
                let entry = |(key, value): &Entry| match value.text() {
                    Some(text) if **key == *IGNORE_ANNOTATION && text.len() > TEXT_BYTES => {
                        (key.to_string(), text.into())
                    }
                    _ => (shortened(key).into(), value.to_json()),
                };
                present.map(entry).collect()
            }
        }
    }
}

pub(super) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}

fn weight_of<'a>(children: impl Iterator<Item = &'a Rc<Node>>) -> u32 {
    children.fold(1, |sum, child| sum.saturating_add(child.weight))
}

/// kubectl reads YAML 1.1, where `yes` is true and `010` is eight.
fn plain(text: &str) -> Value {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => {
            return true.into();
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => {
            return false.into();
        }
        _ if !text
            .starts_with(|first: char| first.is_ascii_digit() || first == '-' || first == '+') =>
        {
            return text.into();
        }
        _ => {}
    }
    let digits = text.replace('_', "");
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let whole = prefixes
        .iter()
        .find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, *radix).ok());
    // Helm prints some whole numbers as 8080.0 or 1e+06.
    let float = || {
        digits
            .parse::<f64>()
            .ok()
            .filter(|number| number.fract() == 0.0 && number.abs() < 1e15)
    };
    whole
        .or_else(|| float().map(|number| number as i64))
        .map_or_else(|| text.into(), Value::from)
}

/// Also takes JSON objects one after another, as `jq` prints them.
pub(super) fn each_document(
    text: &str,
    each: &mut dyn FnMut(&Node) -> Result<(), ManifestError>,
) -> Result<(), ManifestError> {
    let mut builder = Builder::default();
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let is_json = text.trim_start().starts_with('{');
    let mut ends =
        std::iter::from_fn(|| (is_json && stream.next()?.is_ok()).then(|| stream.byte_offset()))
            .fuse()
            .peekable();
    // The last goes with whatever follows it.
    let ends = std::iter::from_fn(|| ends.next().filter(|_| ends.peek().is_some()));
    let mut start = 0;
    for end in ends.chain([text.len()]) {
        builder.read(&text[start..end], each)?;
        builder.lines_before += text[start..end].matches('\n').count();
        start = end;
    }
    Ok(())
}

struct Open {
    line: usize,
    anchor: usize,
    children: Vec<Rc<Node>>,
}

#[derive(Default)]
struct Builder {
    lines_before: usize,
    open: Vec<Open>,
    anchors: HashMap<usize, Rc<Node>>,
    values: usize,
    aliased: usize,
    anchored: usize,
}

impl Builder {
    fn read(
        &mut self,
        text: &str,
        each: &mut dyn FnMut(&Node) -> Result<(), ManifestError>,
    ) -> Result<(), ManifestError> {
        // The parser has a limit on the comments that it keeps, so it is to keep none.
        let mut options = Options::default();
        options.set_emit_comments(false);
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| {
                // The scanner looks ahead, so it can meet its own limit on nesting before this one is reached.
                let cause = if error.info().contains("recursion limit") {
                    too_deep()
                } else {
                    error.info()
                };
                ManifestError::new(self.lines_before + error.marker().line(), &cause)
            })?;
            let line = self.lines_before + span.start.line();
            let Some(node) = self.take(event, line)? else {
                continue;
            };
            if self.open.len() + usize::from(node.depth) > MAX_DEPTH {
                return Err(ManifestError::new(line, &too_deep()));
            }
            match self.open.last_mut() {
                Some(parent) => parent.children.push(node),
                None => {
                    each(&node)?;
                    self.anchors.clear();
                    self.values = 0;
                }
            }
        }
        Ok(())
    }

    /// The node that `event` completes, if any.
    fn take(&mut self, event: Event, line: usize) -> Result<Option<Rc<Node>>, ManifestError> {
        let refuse = |cause: &str| ManifestError::new(line, cause);
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = tag.map_or(style == ScalarStyle::Plain, |tag| {
                    matches!(tag.suffix(), "int" | "bool" | "null")
                });
                let is_null = is_plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let weight = 1 + (text.len() / 32) as u32;
                let shape = if is_null {
                    Shape::Null
                } else {
                    Shape::Scalar(text.as_ref().into(), is_plain)
                };
                (
                    Node {
                        line,
                        shape,
                        weight,
                        depth: 0,
                    },
                    anchor,
                )
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.open.push(Open {
                    line,
                    anchor,
                    children: Vec::new(),
                });
                return if self.open.len() > MAX_DEPTH {
                    Err(refuse(&too_deep()))
                } else {
                    Ok(None)
                };
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open {
                    line,
                    anchor,
                    children,
                }) = self.open.pop()
                else {
                    return Ok(None);
                };
                let weight = weight_of(children.iter());
                let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
                let shape = if event == Event::SequenceEnd {
                    Shape::List(children.into())
                } else {
                    Shape::Map(entries(&children)?)
                };
                (
                    Node {
                        line,
                        shape,
                        weight,
                        depth,
                    },
                    anchor,
                )
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or_else(|| {
                    refuse("this alias is inside its own anchor, or in another document")
                })?;
                self.aliased += node.weight as usize;
                if self.aliased > MAX_ALIASED {
                    return Err(refuse("aliases expand to more than a million values"));
                }
                return Ok(Some(node.clone()));
            }
            _ => return Ok(None),
        };
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(refuse(
                "this document has more than four million values; split it with ---",
            ));
        }
        let node = Rc::new(node);
        if anchor != 0 {
            self.anchored += 1;
            if self.anchored > MAX_ANCHORS {
                return Err(refuse("this file has more than 100,000 anchors"));
            }
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }
}

fn too_deep() -> String {
    format!("nesting is deeper than {MAX_DEPTH} levels")
}

/// A map's own keys win over those that `<<` merges in, and of equal keys the last.
fn entries(children: &[Rc<Node>]) -> Result<Box<[Entry]>, ManifestError> {
    let mut entries = BTreeMap::new();
    for [key, value] in children.as_chunks().0 {
        match &key.shape {
            Shape::Scalar(name, true) if **name == *"<<" => {
                let sources = if let Shape::List(sources) = &value.shape {
                    sources
                } else {
                    std::slice::from_ref(value)
                };
                for source in sources {
                    let Shape::Map(merged) = &source.shape else {
                        return Err(ManifestError::new(key.line, "<< can only merge maps"));
                    };
                    for (name, value) in merged {
                        entries.entry(name.clone()).or_insert_with(|| value.clone());
                    }
                }
            }
            Shape::Scalar(name, _) => drop(entries.insert(name.clone(), value.clone())),
            Shape::Null => {}
            _ => {
                let cause = "a map's key must be text; if this is a chart's template, check the output of `helm template`";
                return Err(ManifestError::new(key.line, cause));
            }
        }
    }
    Ok(entries.into_iter().collect())
}
