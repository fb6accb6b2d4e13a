//! Taking rows or columns out of a table, and joining them.

use dgm_core::ndarray::{Array2, ArrayRef2, Axis, concatenate};

use crate::{Data, Decimals, ImageShape, Notation, Schema, Values};

impl Values {
    fn select(&self, axis: Axis, indices: &[usize]) -> Self {
        match self {
            Self::Bytes(bytes) => {
                Self::Bytes(bytes.select(axis, indices).as_standard_layout().into_owned().into())
            }
            Self::Reals(reals) => {
                Self::Reals(reals.select(axis, indices).as_standard_layout().into_owned().into())
            }
        }
    }
}

impl Data {
    /// The rows at `indices`.
    #[must_use]
    pub fn select_rows(&self, indices: &[usize]) -> Self {
        let labels = self
            .labels
            .as_ref()
            .map(|labels| indices.iter().map(|&row| labels[row].clone()).collect());
        let clips = self.clips.as_ref().map(|_| vec![indices.len()]);
        Self {
            labels,
            clips,
            children: self.children.clone(),
            files: self
                .files
                .as_ref()
                .map(|files| indices.iter().map(|&row| files[row].clone()).collect()),
            keys: self.keys.iter().map(|keys| keys.select(indices)).collect(),
            text: self.text().map(|text| text.select(indices).into()),
            ..Self::unchecked(
                &self.source,
                self.schema.clone(),
                self.values.select(Axis(0), indices),
            )
        }
    }

    /// The rows of all the `parts`, which are of one table, under the schema of the last.
    pub fn concatenate(parts: &[Self]) -> Option<Self> {
        let arrays = Vec::from_iter(parts.iter().map(Self::as_array));
        let values =
            concatenate(Axis(0), &Vec::from_iter(arrays.iter().map(|array| array.view()))).ok()?;
        let labels = parts
            .iter()
            .map(|part| part.labels.as_deref())
            .collect::<Option<Vec<_>>>()
            .map(|labels| labels.concat());
        let files = parts.iter().map(|part| part.files.as_deref()).collect::<Option<Vec<_>>>();
        let (last, files) = (parts.last()?, files.map(|files| files.concat()));
        Self {
            labels,
            files,
            ..Self::unchecked(&last.source, last.schema.clone(), Values::Reals(values.into()))
        }
        .checked()
        .ok()
    }

    /// The columns at `places`, as a plain table.
    #[must_use]
    pub fn select_columns(&self, places: &[usize]) -> Self {
        Self {
            labels: self.labels.clone(),
            files: self.files.clone(),
            rows_before: self.rows_before,
            keys: self.keys.clone(),
            ..Self::unchecked(
                &self.source,
                self.schema.select(places),
                self.values.select(Axis(1), places),
            )
        }
    }

    /// The images at `indices`, each mirrored left to right if it `is_mirrored` at its place among them.
    #[must_use]
    pub fn select_mirrored(&self, indices: &[usize], is_mirrored: impl Fn(usize) -> bool) -> Self {
        fn mirror<E>(
            images: &mut ArrayRef2<E>,
            shape: ImageShape,
            is_mirrored: impl Fn(usize) -> bool,
        ) {
            let cells = images.as_slice_mut().expect("a selection is in the standard layout");
            let images = cells.chunks_exact_mut(shape.cells()).enumerate();
            for (_, image) in images.filter(|(place, _)| is_mirrored(*place)) {
                image.chunks_exact_mut(shape.width * shape.channels).for_each(<[E]>::reverse);
                image.chunks_exact_mut(shape.channels).for_each(<[E]>::reverse);
            }
        }
        let mut rows = self.select_rows(indices);
        match (&mut rows.values, self.schema.image) {
            (Values::Bytes(bytes), Some(shape)) => mirror(bytes, shape, is_mirrored),
            (Values::Reals(reals), Some(shape)) => mirror(reals, shape, is_mirrored),
            _ => {}
        }
        rows
    }

    /// The same rows, with `number` in a first column called `name`.
    #[must_use]
    pub fn numbered(&self, name: &str, number: usize) -> Self {
        self.numbered_by(name, |_| number)
    }

    /// Likewise, with a `number` for each row.
    #[must_use]
    pub fn numbered_by(&self, name: &str, number: impl Fn(usize) -> usize) -> Self {
        let mut schema = Schema { image: None, ..self.schema.clone() };
        schema.columns.insert(0, Notation::from(Decimals::Exactly(0)).into());
        schema.names.iter_mut().for_each(|names| names.insert(0, name.into()));
        schema.label_column.iter_mut().for_each(|label| label.place += 1);
        let values = concatenate![
            Axis(1),
            Array2::from_shape_fn((self.rows(), 1), |(row, _)| number(row) as f64),
            self.to_array()
        ];
        let values = Values::Reals(values.as_standard_layout().into_owned().into());
        Self { schema, values, ..self.clone() }
    }
}
