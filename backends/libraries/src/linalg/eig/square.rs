//! A square matrix, stored by columns.

use std::ops::{Index, IndexMut};

pub(super) struct Square<T> {
    side: usize,
    elements: Vec<T>,
}

impl<T> Square<T> {
    pub fn from_fn(side: usize, mut element: impl FnMut(usize, usize) -> T) -> Self {
        let mut elements = Vec::with_capacity(side * side);
        (0..side).for_each(|column| elements.extend((0..side).map(|row| element(row, column))));
        Self { side, elements }
    }

    pub fn side(&self) -> usize {
        self.side
    }

    pub fn elements(&self) -> &[T] {
        &self.elements
    }

    pub fn column(&self, column: usize) -> &[T] {
        &self.elements[column * self.side..][..self.side]
    }

    pub fn column_mut(&mut self, column: usize) -> &mut [T] {
        &mut self.elements[column * self.side..][..self.side]
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = T> + Clone
    where
        T: Copy,
    {
        self.elements[row..].iter().step_by(self.side).copied()
    }
}

impl<T> Index<(usize, usize)> for Square<T> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        &self.elements[column * self.side + row]
    }
}

impl<T> IndexMut<(usize, usize)> for Square<T> {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        &mut self.elements[column * self.side + row]
    }
}
