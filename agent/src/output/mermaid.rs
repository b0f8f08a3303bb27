//! A flowchart in Mermaid's language.

use std::collections::BTreeMap;

/// An arrow between two boxes.
pub(crate) struct Arrow {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) label: String,
    pub(crate) is_dashed: bool,
}

/// In quotes, with a code for each character that Mermaid, Markdown or HTML might read as more than text.
fn quoted(text: &str) -> String {
    let code = |it: char| match it {
        _ if it.is_ascii_alphanumeric() || " ./:,-".contains(it) => it.to_string(),
        _ => format!("#{};", u32::from(it)),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(code)))
}

pub(crate) fn flowchart(arrows: &[Arrow]) -> String {
    let mut boxes = BTreeMap::from_iter(arrows.iter().flat_map(|it| [(&it.from, 0), (&it.to, 0)]));
    let mut text = String::from("flowchart LR\n");
    for (number, (name, id)) in boxes.iter_mut().enumerate() {
        *id = number;
        text += &format!("  n{id}[{}]\n", quoted(name));
    }
    for Arrow {
        from,
        to,
        label,
        is_dashed,
    } in arrows
    {
        let line = if *is_dashed { "-.->" } else { "-->" };
        text += &format!(
            "  n{} {line}|{}| n{}\n",
            boxes[from],
            quoted(label),
            boxes[to]
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_and_is_one_box_however_many_arrows_it_has() {
        let arrow = |from: &str, is_dashed| Arrow {
            from: from.into(),
            to: "service shop/db".into(),
            label: "80/tcp".into(),
            is_dashed,
        };
        assert_eq!(
            flowchart(&[arrow("x\"] <b>`#", false), arrow("pod shop/web", true)]),
            "flowchart LR\n  n0[\"pod shop/web\"]\n  n1[\"service shop/db\"]\n  n2[\"x#34;#93; #60;b#62;#96;#35;\"]\n  \
             n2 -->|\"80/tcp\"| n1\n  n0 -.->|\"80/tcp\"| n1\n"
        );
    }
}
