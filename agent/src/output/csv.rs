//! Rows for a spreadsheet.

/// One record for each row.
pub(crate) fn csv(
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> anyhow::Result<String> {
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.into_iter().map(as_text))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet takes some cells for formulas, and any with a leading apostrophe for text. One that splits at
/// semicolons, as in much of Europe, begins a cell after each of those too.
fn as_text(cell: String) -> String {
    let part = |part: &str| match part
        .trim_start_matches([' ', '"'])
        .starts_with(['=', '+', '-', '@'])
    {
        true => format!("'{part}"),
        false => part.into(),
    };
    Vec::from_iter(cell.split(';').map(part)).join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_becomes_a_formula_or_a_second_cell() {
        let row = ["=1+1", "+a", "-b", " @c", "a;=b", "a,\"b\"", "a-b"].map(String::from);
        assert_eq!(
            csv([row]).unwrap(),
            "'=1+1,'+a,'-b,' @c,a;'=b,\"a,\"\"b\"\"\",a-b\n"
        );
    }
}
