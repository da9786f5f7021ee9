//! Reads and writes of a window whose place may be computed, as from a loop's counter.

use std::sync::Arc;

use fusewire_ir::DType;
use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::Expr;
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use crate::arrays::nodes;
use crate::lazy::{Build, Node, Recipe, build};
use crate::{Array, Arrays, Kind, Sizes};

const MAX_STEP: usize = 1 << 56;

/// A window's place on one axis.
enum Start {
    Size(Expr),
    Computed(Arc<Node>),
}

impl Build {
    fn computed_starts(&mut self, starts: &impl Arrays) -> Result<Vec<Start>> {
        let starts = nodes(starts)?;
        let is_one_integer = |start: &Arc<Node>| start.ty.shape.is_empty() && start.ty.dtype.is_integer();
        self.ensure(starts.iter().all(is_one_integer), || {
            format!(
                "each start must be one integer, not ({})",
                starts.iter().map(|start| &start.ty).format(", ")
            )
        })?;
        Ok(starts.into_iter().map(Start::Computed).collect())
    }

    /// Applies an operation to `arrays` and the starts, and demands that windows of these spans fit the first array.
    fn windowed(
        &mut self,
        (operation, ty): (Operation, Type),
        arrays: &[Arc<Node>],
        starts: Vec<Start>,
        spans: &[Expr],
    ) -> Result<Arc<Node>> {
        let extents = &arrays[0].ty.shape;
        self.ensure(starts.len() == extents.len() && spans.len() == extents.len(), || {
            format!("an array of shape {extents:?} needs a start and a window's extent for each axis")
        })?;
        let (mut operands, mut unchecked, mut limits) = (arrays.to_vec(), Vec::new(), Vec::new());
        for (axis, start, extent, span) in izip!(0.., starts, extents, spans) {
            let rule =
                || format!("a window that spans {span} is not within axis {axis} of the shape {extents:?}");
            self.require(span, extent, rule)?;
            let (start, known) = match start {
                Start::Size(size) => (self.size_as_index(size.clone())?, Some(size)),
                Start::Computed(start) => {
                    let known = start.literal().map(|start| (start.to_int().min(1 << 60) as i64).into());
                    (start, known)
                }
            };
            if let Some(known) = known {
                let rule = || format!("from {known}, {}", rule());
                self.require(0, &known, rule)?;
                self.require(&known + span, extent, rule)?;
            } else {
                unchecked.push(start.clone());
                limits.push(extent - span + 1);
            }
            operands.push(start);
        }
        let result = self.operation(operation, &operands, ty.clone())?;
        if unchecked.is_empty() {
            return Ok(result);
        }
        let (message, inside) =
            (self.message("a window is out of range"), self.all_inside(&unchecked, &limits)?);
        self.node(Recipe::Checked(message.into()), &[result, inside], ty)
    }

    /// A traced function's size is an `i32`, since its device may have nothing wider.
    fn size_as_index(&mut self, size: Expr) -> Result<Arc<Node>> {
        let is_wide = size.as_constant().is_some_and(|size| size > i32::MAX.into());
        if !is_wide {
            self.require(&size, i64::from(i32::MAX), || format!("the traced start {size} is past 2^31 - 1"))?;
        }
        self.operation(
            Operation::Position(size),
            &[],
            Type::scalar(if is_wide { DType::I64 } else { DType::I32 }),
        )
    }

    fn update(&mut self, arrays: [Arc<Node>; 2], starts: Vec<Start>, steps: &[usize]) -> Result<Arc<Node>> {
        let [base, values] = arrays.each_ref().map(|array| &array.ty);
        let fits = values.dtype == base.dtype && values.shape.len() == base.shape.len();
        self.ensure(fits, || format!("values of {values} need the type and the rank of the array, {base}"))?;
        let are_steps =
            steps.len() == base.shape.len() && steps.iter().all(|step| (1..=MAX_STEP).contains(step));
        self.ensure(are_steps, || format!("{steps:?} is not a positive step for each axis of {base}"))?;
        let span = |(count, &step): (&Expr, &usize)| match step {
            1 => count.clone(),
            _ => ((count - 1).at_most((1 << 60) / step as i64) * step as i64 + 1).at_least(0),
        };
        let spans = values.shape.iter().zip(steps).map(span).collect_vec();
        let operation = Operation::Update { steps: steps.iter().map(|&step| step as u64).collect() };
        self.windowed((operation, base.clone()), &arrays, starts, &spans)
    }
}

impl<T: Kind> Array<T> {
    /// The elements of a window of `shape`, which starts at one integer of rank 0 for each axis. Evaluation fails if it
    /// is not within the array.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1, 2, 3, 4, 5, 6]);
    /// let folded = repeat(3, Array::full([2], 0), |trip, sum| sum + a.window(trip * 2, [2]));
    /// assert_eq!(folded.to_vec()?, [9, 12]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn window(&self, starts: impl Arrays, shape: impl Into<Sizes>) -> Array<T> {
        build("window", |b| {
            let (source, shape, starts) = (b.operand(self)?, b.shape(shape)?, b.computed_starts(&starts)?);
            let ty = Type { dtype: source.ty.dtype, shape: shape.clone() };
            b.windowed((Operation::Slice, ty), &[source], starts, &shape)
        })
    }

    /// This array with `values` written over a window: `values[i]` goes to `starts + i * steps`. The starts are as for
    /// [`Array::window`], and the values have the array's rank.
    ///
    /// In a loop or a function it costs what it changes, unless the array is used again afterwards. Elsewhere
    /// [`Target::assign`](crate::Target::assign) makes it so.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let squares = repeat(4, Array::full([4], 0), |trip, a| a.update(trip, &[1], &(trip * trip).reshape([1])));
    /// assert_eq!(squares.to_vec()?, [0, 1, 4, 9]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn update(&self, starts: impl Arrays, steps: &[usize], values: &Array<T>) -> Array<T> {
        build("update", |b| {
            let (arrays, starts) = ([b.operand(self)?, b.operand(values)?], b.computed_starts(&starts)?);
            b.update(arrays, starts, steps)
        })
    }

    /// As [`Array::update`], at starts that are sizes. Such an update can fuse with the work around it.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::full([5], 0).update_at([1], &[2], &Array::from(vec![7, 8]));
    /// assert_eq!(a.to_vec()?, [0, 7, 0, 8, 0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn update_at(&self, starts: impl Into<Sizes>, steps: &[usize], values: &Array<T>) -> Array<T> {
        build("update_at", |b| {
            let (arrays, starts) = ([b.operand(self)?, b.operand(values)?], b.sizes(starts)?);
            b.update(arrays, starts.into_iter().map(Start::Size).collect(), steps)
        })
    }
}
