use std::collections::HashMap;

/// What each name stands for. A later binding hides an earlier one until it is unwound.
pub(crate) struct Scope<'a, T> {
    visible: HashMap<&'a str, T>,
    /// Each binding's name, and what it hides.
    hidden: Vec<(&'a str, Option<T>)>,
}

impl<'a, T> Scope<'a, T> {
    pub fn new() -> Self {
        Scope { visible: HashMap::new(), hidden: Vec::new() }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.visible.get(name)
    }

    pub fn bind(&mut self, name: &'a str, value: T) {
        self.hidden.push((name, self.visible.insert(name, value)));
    }

    /// The present state, for [`Scope::unwind`] to return to.
    pub fn mark(&self) -> usize {
        self.hidden.len()
    }

    pub fn unwind(&mut self, mark: usize) {
        for (name, hidden) in self.hidden.drain(mark..).rev() {
            match hidden {
                Some(value) => self.visible.insert(name, value),
                None => self.visible.remove(name),
            };
        }
    }
}
