//! Decimal commas in a table, told from thousands separators.

use std::borrow::Cow;

use wasmpi_abi::Number;

/// What a file has shown of how it writes decimals.
#[derive(Clone)]
pub(super) struct Decimals {
    /// Whether semicolons part its cells. Spreadsheets use them exactly where the comma is the
    /// decimal mark.
    semicolons: bool,
    seen_comma: bool,
    /// Whether it has a point that cannot separate thousands, as in `0.5`.
    seen_point: bool,
    /// The last number whose point was taken for a decimal one without proof.
    pub(super) doubtful: Option<String>,
}

impl Decimals {
    pub(super) fn new(delimiter: u8) -> Self {
        Self { semicolons: delimiter == b';', seen_comma: false, seen_point: false, doubtful: None }
    }

    pub(super) fn with_point<'a>(
        &mut self,
        text: &'a str,
        wanted: Number,
    ) -> Result<Cow<'a, str>, String> {
        let Some((whole, fraction)) = text.trim().split_once([',', '.']) else {
            return Ok(text.into());
        };
        let is_comma = text.contains(',');
        let whole = whole.trim_start_matches(['-', '+']);
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let may_be_thousands = (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && fraction.len() == 3
            && is_digits(whole)
            && is_digits(fraction);
        let is_decimal_mark = match is_comma {
            true => (self.semicolons || self.seen_comma) && wanted.is_float(),
            false => !self.seen_comma && (wanted.is_float() || !self.semicolons),
        };
        if fraction.contains([',', '.']) || (may_be_thousands && !is_decimal_mark) {
            return Err(format!(
                "{text:?} may have a thousands separator: write numbers without one"
            ));
        }
        if !is_comma {
            self.seen_point |= !may_be_thousands;
            if self.semicolons && !self.seen_point {
                self.doubtful = Some(text.trim().into());
            }
            return Ok(text.into());
        }
        let pointed = text.replace(',', ".");
        self.seen_comma |= pointed.trim().parse::<f64>().is_ok();
        Ok(pointed.into())
    }
}
