//! Puts the parts of complex numbers side by side.

use fusewire_ir::Scalar;

use super::{floats, right_aligned};

/// The word with its sign, even if that is a plus.
fn signed(word: &str) -> String {
    if word.starts_with('-') { word.into() } else { format!("+{word}") }
}

/// One number by itself, as Python writes it.
pub fn alone(value: Scalar) -> String {
    let [re, im] = value.parts().map(floats::alone);
    let [re, im] = [&re, &im].map(|word| word.strip_suffix(".0").unwrap_or(word));
    if re == "0" { format!("{im}j") } else { format!("({re}{}j)", signed(im)) }
}

/// Each part has a notation and a width of its own.
pub fn column(values: &[Scalar]) -> Vec<String> {
    let (re, im): (Vec<_>, Vec<_>) =
        values.iter().map(|value| <(Scalar, Scalar)>::from(value.parts())).unzip();
    let imaginary = floats::column(&im).into_iter().map(|word| {
        let (digits, padding) = word.split_at(word.trim_end().len());
        format!("{}j{padding}", signed(digits))
    });
    let imaginary = right_aligned(imaginary.collect(), 0);
    right_aligned(floats::column(&re), 0).into_iter().zip(imaginary).map(|(re, im)| re + &im).collect()
}
