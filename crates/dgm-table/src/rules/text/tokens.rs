//! Cutting a rule into tokens.

use dgm_data::Schema;

const SYMBOLS: [&str; 14] =
    [">=", "<=", "==", "..", "=", ">", "<", "+", "-", "*", "/", "(", ")", ","];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Symbol(&'static str),
    Word(String),
    /// Text in double quotation marks, which is never a number or a keyword.
    Quoted(String),
}

/// How long the number at the start of `text` is, with any exponent; or the date, with its time.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_date = bytes.len() >= 7
        && bytes[..4].iter().all(u8::is_ascii_digit)
        && bytes[4] == b'-'
        && bytes[5].is_ascii_digit();
    let continues = |&index: &usize| match bytes[index] {
        b'.' => {
            bytes.get(index + 1) != Some(&b'.')
                && index.checked_sub(1).is_none_or(|last| bytes[last] != b'.')
        }
        b'-' | b'+' => {
            is_date
                || index > 1
                    && bytes[index - 1].eq_ignore_ascii_case(&b'e')
                    && bytes[index - 2].is_ascii_digit()
        }
        byte => byte.is_ascii_alphanumeric() || b":_".contains(&byte),
    };
    if bytes[0].is_ascii_digit() { (0..bytes.len()).take_while(continues).count() } else { 0 }
}

/// The name of a column needs no quotation marks, whatever it holds, unless it is a number.
pub fn tokens(text: &str, schema: &Schema) -> Result<Vec<Token>, String> {
    let (mut rest, mut tokens) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let is_next = |name: &&String| {
            rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
                && !rest[name.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
                && name.parse::<f64>().is_err()
        };
        let name =
            schema.names.iter().flatten().filter(is_next).map(String::len).max().unwrap_or(0);
        let is_end = |(index, c): &(usize, char)| {
            c.is_whitespace() || SYMBOLS.iter().any(|symbol| rest[*index..].starts_with(symbol))
        };
        let word = rest.char_indices().find(is_end).map_or(rest.len(), |(index, _)| index);
        let (token, length) = if let Some(inside) = rest.strip_prefix('"') {
            let end =
                inside.replace("\"\"", "__").find('"').ok_or("a quotation mark is never closed")?;
            (Token::Quoted(inside[..end].replace("\"\"", "\"")), end + 2)
        } else if let Some(symbol) =
            SYMBOLS.iter().find(|symbol| name == 0 && rest.starts_with(**symbol))
        {
            (Token::Symbol(if *symbol == "==" { "=" } else { symbol }), symbol.len())
        } else {
            let length = word.max(name).max(number_length(rest));
            (Token::Word(rest[..length].into()), length)
        };
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}
