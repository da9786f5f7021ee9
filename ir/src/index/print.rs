use std::fmt;

use itertools::Itertools;

use super::{Atom, Expr, Var};

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Atom::Var(Var::Size(symbol)) => write!(f, "n{symbol}"),
            Atom::Var(Var::Axis(axis)) => write!(f, "i{axis}"),
            Atom::Var(Var::Value(value)) => write!(f, "v{value}"),
            Atom::Call(function, a, b) => write!(f, "{}({a}, {b})", format!("{function:?}").to_lowercase()),
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if *self == 0 {
            return f.write_str("0");
        }
        for (position, term) in self.all_terms().enumerate() {
            f.write_str(match (position, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            match (term.coefficient.unsigned_abs(), term.factors.iter().format("*")) {
                (magnitude, _) if term.factors.is_empty() => write!(f, "{magnitude}")?,
                (1, factors) => write!(f, "{factors}")?,
                (magnitude, factors) => write!(f, "{magnitude}*{factors}")?,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
