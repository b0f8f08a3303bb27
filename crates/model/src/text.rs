use std::fmt::Write;

/// Makes bytes that a workload chose safe to show: invalid UTF-8, control characters and characters that
/// reorder or break a line become `\xNN`. The result is its own `printable`.
pub fn printable(bytes: &[u8]) -> String {
    fn escape(text: &mut String, bytes: &[u8]) {
        for byte in bytes {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }

    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || moves_text(character) {
                escape(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text
}

fn moves_text(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_names_stay_text() {
        assert_eq!(printable(b"\x1b[2J\n\"a\"\xff"), r#"\x1b[2J\x0a"a"\xff"#);
        assert_eq!(
            printable("a\u{202e}b\u{9b}".as_bytes()),
            r"a\xe2\x80\xaeb\xc2\x9b"
        );
        assert_eq!(printable("café: worker".as_bytes()), "café: worker");
    }
}
