//! Chooses the notation and the digits of floats.

use fusewire_ir::{DType, Scalar};

/// The most digits after the point, in an array that has axes.
const MAX_PLACES: usize = 8;

/// A finite float as text, in three parts.
struct Digits {
    /// With the sign.
    whole: String,
    fraction: String,
    /// Zero in positional notation.
    exponent: i32,
}

#[derive(Clone, Copy)]
enum Notation {
    Positional,
    Scientific,
}

impl Digits {
    fn parse(text: &str) -> Digits {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Digits {
            whole: whole.into(),
            fraction: fraction.into(),
            exponent: exponent.parse().expect("Rust wrote it"),
        }
    }

    fn scientific(&self, point: &str, exponent_digits: usize) -> String {
        let Digits { whole, fraction, exponent } = self;
        format!("{whole}{point}{fraction}e{exponent:+0width$}", width = exponent_digits + 1)
    }
}

impl Notation {
    fn rounded(self, value: f64, places: usize) -> String {
        match self {
            Notation::Positional => format!("{value:.places$}"),
            Notation::Scientific => format!("{value:.places$e}"),
        }
    }

    /// The fewest digits that tell the value from its neighbours in its own type.
    fn shortest(self, value: Scalar) -> Digits {
        let wide = if value.dtype().is_half() { decimal_of_half(value) } else { value.to_float() };
        let single = value.dtype() == DType::F32;
        let fewest = Digits::parse(&match (self, single) {
            (Notation::Positional, true) => format!("{}", wide as f32),
            (Notation::Positional, false) => format!("{wide}"),
            (Notation::Scientific, true) => format!("{:e}", wide as f32),
            (Notation::Scientific, false) => format!("{wide:e}"),
        });
        // Where two are equally near, Rust's choice is the larger and NumPy's is the even one.
        let even = self.rounded(wide, fewest.fraction.len());
        let same = if single { even.parse() == Ok(wide as f32) } else { even.parse() == Ok(wide) };
        if same { Digits::parse(&even) } else { fewest }
    }

    /// [`Notation::shortest`], rounded if that has too many places.
    fn brief(self, value: Scalar) -> Digits {
        let mut digits = self.shortest(value);
        if digits.fraction.len() > MAX_PLACES {
            digits = Digits::parse(&self.rounded(value.to_float(), MAX_PLACES));
            digits.fraction.truncate(digits.fraction.trim_end_matches('0').len());
        }
        digits
    }

    /// Scientific if the values are large, small or far apart. They are compared in their own type.
    fn of_column(finite: &[Scalar]) -> Notation {
        let magnitudes =
            finite.iter().map(|value| value.to_float().abs()).filter(|&magnitude| magnitude > 0.0);
        let (Some(least), Some(most)) = (magnitudes.clone().reduce(f64::min), magnitudes.reduce(f64::max))
        else {
            return Notation::Positional;
        };
        let dtype = finite[0].dtype();
        let in_type = |value: f64| Scalar::from_float(dtype, value).to_float();
        let large = least_large(dtype).min(1e8);
        let plain = most < large && least >= in_type(1e-4) && in_type(most / least) <= 1000.0;
        if plain { Notation::Positional } else { Notation::Scientific }
    }
}

/// From here on a float by itself is in scientific notation.
fn least_large(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e16,
        DType::F32 => 1e6,
        _ => 1e3,
    }
}

/// The number with the fewest digits that rounds to a finite half.
fn decimal_of_half(half: Scalar) -> f64 {
    let value = half.to_float();
    let mut candidates = (0..).flat_map(|places| {
        let Digits { whole, fraction, exponent } =
            Digits::parse(&Notation::Scientific.rounded(value.abs(), places));
        let nearest: u64 = (whole + &fraction).parse().expect("Rust wrote it");
        // A power of two has more room above it than below.
        [nearest, nearest + 1].map(|digits| {
            format!("{digits}e{}", exponent - places as i32)
                .parse::<f64>()
                .expect("it is a number")
                .copysign(value)
        })
    });
    candidates.find(|&decimal| Scalar::from_float(half.dtype(), decimal) == half).expect("its own digits do")
}

fn not_finite(value: Scalar) -> Option<String> {
    let value = value.to_float();
    (!value.is_finite()).then(|| value.to_string().to_lowercase())
}

/// One float by itself, with all the digits that it needs.
pub fn alone(value: Scalar) -> String {
    let magnitude = value.to_float().abs();
    let large = least_large(value.dtype());
    not_finite(value).unwrap_or_else(|| {
        if magnitude == 0.0 || (1e-4..large).contains(&magnitude) {
            let Digits { whole, fraction, .. } = Notation::Positional.shortest(value);
            format!("{whole}.{fraction:0<1}")
        } else {
            let digits = Notation::Scientific.shortest(value);
            digits.scientific(if digits.fraction.is_empty() { "" } else { "." }, 2)
        }
    })
}

/// Floats in one notation, whose points line up when they are aligned to the right.
pub fn column(values: &[Scalar]) -> Vec<String> {
    let finite: Vec<Scalar> = values.iter().copied().filter(|value| value.to_float().is_finite()).collect();
    let notation = Notation::of_column(&finite);
    let (mut places, mut exponent_digits) = (0, 2);
    for digits in finite.iter().map(|&value| notation.brief(value)) {
        places = places.max(digits.fraction.len());
        exponent_digits = exponent_digits.max(digits.exponent.abs().to_string().len());
    }
    let word = |value: Scalar| {
        let mut digits = notation.brief(value);
        match notation {
            Notation::Positional => format!("{}.{:<places$}", digits.whole, digits.fraction),
            Notation::Scientific => {
                // A short value goes on with its true digits, which need not be zeros.
                if digits.fraction.len() < places {
                    digits = Digits::parse(&notation.rounded(value.to_float(), places));
                }
                digits.scientific(".", exponent_digits)
            }
        }
    };
    values.iter().map(|&value| not_finite(value).unwrap_or_else(|| word(value))).collect()
}
