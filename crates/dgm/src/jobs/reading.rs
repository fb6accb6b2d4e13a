//! Reading the rows of a job, as its user describes them.

use std::time::Duration;

use dgm_data::{
    ColumnType, Columns, Data, Framing, ImageShape, Input, Label, Observer, Schema, Size, Source,
    TextMode,
};

use crate::{Error, Fitted, Result};

/// What a user says of how rows are to be read. The command and the Python module both read through it.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The types of some columns, by name, in the rows or in their children.
    pub types: Vec<(String, ColumnType)>,
    /// What marks a gap, in place of the usual marks.
    pub missing: Vec<String>,
    /// Takes flat rows as images of this shape.
    pub shape: Option<ImageShape>,
    /// Resizes and centre-crops images to this.
    pub size: Option<Size>,
    /// Takes the file as text.
    pub text: Option<TextMode>,
    /// The array of an `.npz` that holds the rows.
    pub array: Option<String>,
    /// The sheet of a workbook that holds the rows.
    pub sheet: Option<String>,
    /// The column that holds labels, or that names sequences or parents.
    pub label: Option<String>,
    /// A file with a label for each row.
    pub labels: Option<Source>,
    /// Tables whose rows belong to those that are read, by the column `label`.
    pub children: Vec<Source>,
}

impl Reading {
    /// The columns of `like`, if there is one. Labels are in the column that is asked for, or else in the one that it had them in.
    pub fn columns<'a>(&'a self, like: Option<&'a Schema>) -> Columns<'a> {
        let columns = like.map_or_else(Columns::default, Columns::like);
        let label = self.label.as_deref().map_or(columns.label, Label::Column);
        Columns { label, array: self.array.as_deref(), sheet: self.sheet.as_deref(), ..columns }
    }

    /// Rows to fit a model on, read as those of any `resumed` model were. Photos are sized and framed to suit the `budget` and the
    /// model. `observer` is told of progress through a folder of them.
    pub fn for_fitting(
        &self,
        source: &Source,
        resumed: Option<&Fitted>,
        (budget, framing): (Option<Duration>, Framing),
        observer: Observer,
    ) -> Result<Data> {
        let (Self { types, missing, size, text, .. }, shares_types) =
            (self, !self.children.is_empty());
        let typed = |like| Columns { types, shares_types, missing, ..self.columns(like) };
        let columns = Columns {
            size: *size,
            budget,
            framing,
            observer: Some(observer),
            ..typed(resumed.map(Fitted::schema))
        };
        let parents = Data::read_from(source, Columns { text: text.or(columns.text), ..columns })?;
        let like = |number: usize| {
            resumed.and_then(|fitted| fitted.children().get(number)).map(|child| &child.1)
        };
        let data = self.linked(parents, |number| typed(like(number)))?;
        for (name, _) in types
            .iter()
            .filter(|own| data.children().iter().all(|child| child.schema().find(&own.0).is_err()))
        {
            data.schema().find(name).map_err(|problem| data.error(problem))?;
        }
        self.finish(data)
    }

    /// Rows that are like those of a `schema`, such as validation rows.
    pub fn like(
        &self,
        source: &Source,
        schema: &Schema,
        framing: Framing,
        observer: Observer,
    ) -> Result<Data> {
        self.finish(Data::read_from(
            source,
            Columns { framing, observer: Some(observer), ..self.columns(Some(schema)) },
        )?)
    }

    /// Likewise, for a job whose results must line up with the rows: one of empty cells counts.
    pub fn row_by_row(&self, source: &Source, schema: &Schema, observer: Observer) -> Result<Data> {
        let columns = Columns { observer: Some(observer), ..self.columns(Some(schema)) };
        self.finish(Data::read_from(source, Columns { keeps_empty_rows: true, ..columns })?)
    }

    /// Rows for a model to judge, with any children.
    pub fn for_model(&self, source: &Source, fitted: &Fitted, observer: Observer) -> Result<Data> {
        let (given, wanted) = (self.children.len(), fitted.children().len());
        if given != 0 && given != wanted {
            return Err(Error::Request(format!(
                "the model was fitted with {wanted} tables of children, and not {given}"
            )));
        }
        let columns = Columns { observer: Some(observer), ..self.columns(Some(fitted.schema())) };
        let label = match columns.label {
            Label::IfPresent(key) if given > 0 => Label::Column(key),
            label => label,
        };
        let parents = Data::read_from(source, Columns { label, ..columns })?;
        self.finish(self.linked(parents, |number| Columns {
            label,
            ..Columns::like(&fitted.children()[number].1)
        })?)
    }

    /// Rows that are like those of a `schema`, to be read a part at a time.
    pub fn input<'a>(&'a self, source: Source, schema: &'a Schema) -> Input<'a> {
        Input::of(source, self.columns(Some(schema))).labels(self.labels.clone())
    }

    /// The images that those of `data` are to be [translated into](crate::Fit::to). Files are brought to their size.
    pub fn other_domain(source: &Source, data: &Data, observer: Observer) -> Result<Data> {
        let is_of_files =
            source.path().is_some_and(|path| path.is_dir() || Data::is_media_file(path));
        let size = data
            .schema()
            .image
            .filter(|_| is_of_files)
            .and_then(|shape| Size::new(shape.height, shape.width));
        Ok(Data::read_from(
            source,
            Columns { size, observer: Some(observer), ..Columns::default() },
        )?)
    }

    /// The sheet that is asked for is that of the parents.
    fn linked<'a>(&self, parents: Data, columns: impl Fn(usize) -> Columns<'a>) -> Result<Data> {
        self.children.iter().enumerate().try_fold(parents, |parents, (number, child)| {
            Ok(parents
                .with_child(Data::read_from(child, Columns { sheet: None, ..columns(number) })?)?)
        })
    }

    fn finish(&self, data: Data) -> Result<Data> {
        let data = self.labels.iter().try_fold(data, Data::with_labels_in)?;
        Ok(self.shape.into_iter().try_fold(data, Data::with_shape)?)
    }
}
