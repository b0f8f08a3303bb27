//! Cuts a JSON list into its items as it arrives, so that no more than one is in memory as text.

/// In a Kubernetes list, the items are the only objects directly inside an array of the top level.
#[derive(Default)]
pub(crate) struct Items {
    depth: usize,
    in_array: bool,
    in_string: bool,
    after_backslash: bool,
    item: Vec<u8>,
    /// The list without its items.
    pub(crate) envelope: Vec<u8>,
}

impl Items {
    pub(crate) fn feed(&mut self, chunk: &[u8], each: &mut dyn FnMut(&[u8])) {
        let mut item_start = 0;
        for (index, &byte) in chunk.iter().enumerate() {
            let was_in_array = self.in_array;
            if self.in_string {
                self.in_string = self.after_backslash || byte != b'"';
                self.after_backslash = !self.after_backslash && byte == b'\\';
            } else {
                match byte {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => {
                        self.depth += 1;
                        self.in_array |= self.depth == 2 && byte == b'[';
                        if self.depth == 3 {
                            item_start = index;
                        }
                    }
                    b'}' | b']' => {
                        self.depth = self.depth.saturating_sub(1);
                        self.in_array &= self.depth >= 2;
                        if self.in_array && self.depth == 2 {
                            self.item.extend_from_slice(&chunk[item_start..=index]);
                            each(&self.item);
                            self.item.clear();
                        }
                    }
                    _ => {}
                }
            }
            if !(was_in_array && self.in_array) {
                self.envelope.push(byte);
            }
        }
        if self.in_array && self.depth > 2 {
            self.item.extend_from_slice(&chunk[item_start..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_are_the_same_wherever_the_chunks_end() {
        let expected = [r#"{"a":"}]\"\\","b":[{"c":{}}]}"#, "{}"];
        let list = format!(
            r#"{{"kind":"[","items":[{}, {}],"metadata":{{"x":{{"y":[1]}}}}}}"#,
            expected[0], expected[1]
        );
        for size in 1..=list.len() {
            let (mut items, mut found) = (Items::default(), Vec::new());
            for chunk in list.as_bytes().chunks(size) {
                items.feed(chunk, &mut |item| {
                    found.push(String::from_utf8(item.into()).unwrap())
                });
            }
            assert_eq!(found, expected, "chunks of {size}");
            assert_eq!(
                items.envelope,
                br#"{"kind":"[","items":[],"metadata":{"x":{"y":[1]}}}"#
            );
        }
    }
}
