//! Takes a list's objects out of its text as that arrives, so that a long list is never in memory whole.
//!
//! Pages would do the same, but the server makes those from etcd, and there reads every pod of the cluster to find one node's.

use http::Response;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::sync::mpsc;

/// Sends the text of each object, and gives the answer without them.
pub(crate) async fn split(
    answer: Response<Body>,
    objects: &mpsc::Sender<Vec<u8>>,
) -> kube::Result<Response<Body>> {
    let ((head, mut body), mut splitter) = (answer.into_parts(), Splitter::default());
    while let Some(frame) = body.frame().await {
        for &byte in frame?.data_ref().map_or(&[][..], |data| data) {
            if let Some(object) = splitter.take(byte) {
                let _ = objects.send(object).await;
            }
        }
    }
    Ok(Response::from_parts(head, splitter.rest.into()))
}

/// A list has one array at its top, which is `items`. What is malformed stays so in the rest, which kube reads.
#[derive(Default)]
struct Splitter {
    depth: usize,
    is_in_items: bool,
    quoting: Quoting,
    object: Vec<u8>,
    rest: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
enum Quoting {
    #[default]
    Outside,
    Inside,
    AfterBackslash,
}

impl Splitter {
    /// Within the list, and within its array.
    const ITEMS: usize = 2;

    /// The object that this byte completes, if any.
    fn take(&mut self, byte: u8) -> Option<Vec<u8>> {
        let before = self.depth;
        match (self.quoting, byte) {
            (Quoting::AfterBackslash, _) | (Quoting::Outside, b'"') => {
                self.quoting = Quoting::Inside
            }
            (Quoting::Inside, b'\\') => self.quoting = Quoting::AfterBackslash,
            (Quoting::Inside, b'"') => self.quoting = Quoting::Outside,
            (Quoting::Outside, b'{' | b'[') => self.depth += 1,
            (Quoting::Outside, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if before < Splitter::ITEMS || self.depth < Splitter::ITEMS {
            self.is_in_items = byte == b'[';
            self.rest.push(byte);
        } else if !self.is_in_items {
            self.rest.push(byte);
        } else if before.max(self.depth) > Splitter::ITEMS {
            self.object.push(byte);
            return (self.depth == Splitter::ITEMS).then(|| std::mem::take(&mut self.object));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn objects_come_out_whole_whatever_their_strings_hold() {
        let items = json!([{"a": "}]\\", "b": [{"c": "\"{["}]}, {}, {"items": [{}]}]);
        let metadata = json!({"resourceVersion": "7", "continue": "[{", "list": [{}]});
        let list = json!({"kind": "[", "items": items, "metadata": metadata});
        for text in [list.to_string(), format!("{list:#}")] {
            let mut splitter = Splitter::default();
            let objects = text.bytes().filter_map(|byte| splitter.take(byte));
            let objects =
                Value::from_iter(objects.map(|it| serde_json::from_slice::<Value>(&it).unwrap()));
            assert_eq!(objects, items);
            let rest: Value = serde_json::from_slice(&splitter.rest).unwrap();
            assert_eq!(
                rest,
                json!({"kind": "[", "items": [], "metadata": metadata})
            );
        }
    }
}
