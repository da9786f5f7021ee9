use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::{Error, Result};

use crate::lazy::{Build, Node, Recipe, Source, build};
use crate::{Dyn, Element, Integer, Kind, Literal, Size, Sizes, Target};

/// An immutable array of any rank, which is computed only when a [`Target`] is asked for it.
///
/// Operations do not panic. An ill-formed one gives an array that carries its error, as does every array made
/// from that one, and evaluation returns the error. Clones share their elements.
#[must_use = "an array does nothing until a target evaluates it"]
pub struct Array<T: Kind> {
    node: Result<Arc<Node>>,
    element: PhantomData<fn() -> T>,
}

/// An array whose element type is known only at run time.
pub type DynArray = Array<Dyn>;

impl<T: Kind> Clone for Array<T> {
    fn clone(&self) -> Array<T> {
        Array::from_node(self.node.clone())
    }
}

impl<T: Element> Array<T> {
    /// Takes over elements in row-major order, without a copy. It fails if they do not fill the shape.
    #[track_caller]
    pub fn from_vec(elements: Vec<T>, shape: impl Into<Sizes>) -> Result<Array<T>> {
        let mut b = Build::new("from_vec");
        let extents: Vec<i64> = shape.into().0.iter().map(Size::get).collect::<Result<_>>()?;
        let ty = Type { dtype: T::DTYPE, shape: b.shape(extents)? };
        let rule =
            || format!("the shape {:?} holds {} elements, not {}", ty.shape, ty.elements(), elements.len());
        b.ensure(ty.elements() == elements.len() as i64, rule)?;
        let source = Source::on_host(Arc::new(T::into_data(elements)));
        Ok(Array::from_node(Ok(Node::leaf(Recipe::Source(source), ty))))
    }

    /// The elements in row-major order. An array that is still lazy is evaluated on the device that its inputs
    /// live on, or else on the default target.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        T::from_data(&*self.evaluated()?.data)
    }

    /// The only element, as for [`Array::to_vec`].
    #[track_caller]
    pub fn to_scalar(&self) -> Result<T> {
        let (b, elements) = (Build::new("to_scalar"), self.to_vec()?);
        b.ensure(elements.len() == 1, || format!("the array has {} elements, not one", elements.len()))?;
        Ok(elements[0])
    }
}

impl<T: Element + Integer> Array<T> {
    /// Each element's position along an axis, wrapped into the type.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::<i32>::positions([2, 3], 1).to_vec()?, [0, 1, 2, 0, 1, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn positions(shape: impl Into<Sizes>, axis: isize) -> Array<T> {
        build("positions", |b| {
            let shape = b.shape(shape)?;
            b.operation(
                Operation::Position(Expr::axis(b.axis(axis, &shape)?)),
                &[],
                Type { dtype: T::DTYPE, shape },
            )
        })
    }
}

impl<T: Kind> Array<T> {
    pub(crate) fn from_node(node: Result<Arc<Node>>) -> Array<T> {
        Array { node, element: PhantomData }
    }

    pub(crate) fn node(&self) -> Result<&Arc<Node>> {
        self.node.as_ref().map_err(Error::clone)
    }

    pub(crate) fn evaluated(&self) -> Result<Arc<Source>> {
        self.node()?.refuse_if_differentiated()?;
        match self.node()?.source() {
            Some(source) => Ok(source),
            None => self.eval_at_home()?.evaluated(),
        }
    }

    fn eval_at_home(&self) -> Result<Array<T>> {
        Target::home_of(self.node()?)?.map_or_else(Target::from_env, Ok)?.eval(self)
    }

    /// The same array, evaluated if its shape depends on data and is not known yet.
    pub(crate) fn with_known_shape(&self) -> Result<Array<T>> {
        // Reading a traced extent would fix it, and the array cannot be evaluated anyway.
        if self.node()?.scope != 0 {
            return Err(crate::lazy::escaped());
        }
        if self.shape().is_ok() { Ok(self.clone()) } else { self.eval_at_home() }
    }

    pub(crate) fn scalar_leaf(value: impl Literal<T>, recipe: fn(Scalar) -> Recipe) -> Array<T> {
        let value: Scalar = value.into();
        Array::from_node(Ok(Node::leaf(recipe(value), Type::scalar(value.dtype()))))
    }

    /// An array of rank 0 that is passed to kernels, so that another value needs no new compile.
    /// A plain number as an operand is the same, except inside a traced closure.
    pub fn scalar(value: impl Literal<T>) -> Array<T> {
        Array::scalar_leaf(value, Recipe::Parameter)
    }

    /// An array of rank 0 that is compiled into kernels, where it can fold.
    pub fn constant(value: impl Literal<T>) -> Array<T> {
        Array::scalar_leaf(value, |value| Recipe::Operation(Operation::Const(value)))
    }

    /// One value throughout a shape.
    #[track_caller]
    pub fn full(shape: impl Into<Sizes>, value: impl Literal<T>) -> Array<T> {
        Array::scalar_leaf(value, Recipe::Literal).broadcast_to(shape)
    }

    /// The error that the array carries, if an operation on the way to it was ill-formed.
    pub fn error(&self) -> Option<&Error> {
        self.node.as_ref().err()
    }

    /// The element type.
    pub fn dtype(&self) -> Result<DType> {
        Ok(self.node()?.ty.dtype)
    }

    /// The number of axes.
    pub fn rank(&self) -> Result<usize> {
        Ok(self.node()?.ty.shape.len())
    }

    /// The extents as numbers. In a traced function, prefer [`Array::size`]: see [`Size::get`].
    pub fn shape(&self) -> Result<Vec<usize>> {
        self.sizes()?.iter().map(|size| Ok(size.get()? as usize)).collect()
    }

    /// The extents.
    pub fn sizes(&self) -> Result<Vec<Size>> {
        let node = self.node()?;
        Ok(node.ty.shape.iter().map(|extent| Size::new(Ok((extent.clone(), node.symbols.clone())))).collect())
    }

    /// The extent of an axis.
    #[track_caller]
    pub fn size(&self, axis: isize) -> Size {
        let b = Build::new("size");
        Size::new(self.node().and_then(|node| {
            Ok((node.ty.shape[b.axis(axis, &node.ty.shape)?].clone(), node.symbols.clone()))
        }))
    }

    /// The same array, with its element type as a run-time value.
    pub fn to_dyn(&self) -> DynArray {
        Array::from_node(self.node.clone())
    }

    /// The same array with a static element type, which must be the one that it has.
    #[track_caller]
    pub fn typed<U: Kind>(&self) -> Array<U> {
        build("typed", |b| {
            let node = b.operand(self)?;
            let wanted = U::STATIC_DTYPE.unwrap_or(node.ty.dtype);
            b.ensure(node.ty.dtype == wanted, || format!("the array is {}, not of {wanted}", node.ty))?;
            Ok(node)
        })
    }

    /// A copy that lives on `target`. An array that is still lazy is evaluated on the device that its inputs
    /// live on, or else there.
    pub fn to(&self, target: &Target) -> Result<Array<T>> {
        let node = self.node()?;
        node.refuse_if_differentiated()?;
        let Some(source) = node.source() else {
            return Target::home_of(node)?
                .map_or_else(|| target.eval(self), |home| home.eval(self)?.to(target));
        };
        let moved = Source::computed_by(target.evaluator(), target.evaluator().import(&source.data)?);
        let ty = Type {
            dtype: node.ty.dtype,
            shape: self.shape()?.into_iter().map(|extent| (extent as i64).into()).collect(),
        };
        Ok(Array::from_node(Ok(Node::leaf(Recipe::Source(moved), ty))))
    }
}

/// One axis.
impl<T: Element> From<Vec<T>> for Array<T> {
    fn from(elements: Vec<T>) -> Array<T> {
        let len = elements.len();
        Array::from_vec(elements, [len]).unwrap_or_else(|error| Array::from_node(Err(error)))
    }
}

/// Shows the type and the shape, and evaluates nothing.
impl<T: Kind> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.node {
            Ok(node) => write!(f, "Array({})", node.ty),
            Err(error) => write!(f, "Array(error: {error})"),
        }
    }
}
