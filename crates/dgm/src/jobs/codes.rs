//! From rows to latent codes, and back.

use dgm_core::ndarray::{Axis, concatenate};
use dgm_core::{Dataset, Given};
use dgm_data::{Data, Decimals, LabelColumn, Notation, Schema};

use crate::codec::{Encoded, Purpose, check_count};
use crate::{Fitted, Remedy, Result};

impl Fitted {
    /// The rows with no dequantisation noise, which would move a code or a class at random.
    pub(super) fn for_encoding<'a>(&'a self, data: &'a Data) -> Result<Encoded<'a>> {
        self.manifest.pipeline.encode(data, Purpose::Encoding { seed: self.manifest.seed })
    }

    /// The most typical code of each row, in the columns `z1`, `z2` and so on. Whatever the model is
    /// conditioned on follows them, so that [`decode`](Self::decode) needs nothing more.
    pub fn encode(&self, data: &Data) -> Result<Data> {
        let pipeline = &self.manifest.pipeline;
        let model = self.model.encoder().ok_or_else(|| self.cannot("encode", "encode rows"))?;
        let encoded = self.for_encoding(data)?;
        encoded.require_labels(Remedy::Labels)?;
        let codes = model.encode(&encoded)?.mapv(f64::from);
        let (schema, rows) =
            (self.schema_of_codes(codes.ncols()), Vec::from_iter(0..encoded.rows()));
        let codes = Data::new(
            data.source(),
            schema,
            concatenate![Axis(1), codes, encoded.given].as_standard_layout().into_owned(),
        )?;
        if pipeline.given_classes() == 0 {
            return Ok(codes);
        }
        let labels = encoded
            .given_classes(&rows)
            .into_iter()
            .map(|class| pipeline.classes.name(class).into());
        Ok(codes.with_labels(labels.collect())?)
    }

    /// The row of each code, which for a flow is the row that has it.
    pub fn decode(&self, codes: &Data) -> Result<Data> {
        let (pipeline, schema) = (&self.manifest.pipeline, self.code_schema()?);
        let model = self.model.decoder().expect("a model with a schema of codes");
        check_count("rows", codes.rows(), self.schema().width())?;
        let codes = &*codes.matching(&schema)?;
        if let Some((row, place)) = codes.first_gap() {
            return Err(codes
                .error(format!(
                    "{}, {} is empty",
                    codes.describe_row(row),
                    schema.describe_column(place)
                ))
                .into());
        }
        let values = codes.to_array();
        let (latents, given) = values.view().split_at(Axis(1), model.code_width());
        let mut classes = Vec::new();
        if pipeline.given_classes() > 0 {
            let unlabelled = |row: usize| {
                let problem =
                    format!("row {} has no label, and the model is conditioned on one", row + 1);
                pipeline
                    .classes
                    .find("")
                    .map_err(|_| Remedy::Labels.for_fault(codes.error(problem)))
            };
            let known = pipeline.classes.of_rows(codes)?.into_iter().enumerate();
            classes = known
                .map(|(row, class)| class.map_or_else(|| unlabelled(row), Ok))
                .collect::<Result<_, _>>()?;
        }
        let (latents, conditions) =
            (latents.mapv(|code| code as f32), pipeline.encode_conditions(&classes, given));
        let rows = model.decode(&Given::new(&latents, &conditions)?)?;
        if let Some(((row, _), _)) = rows.indexed_iter().find(|(_, value)| !value.is_finite()) {
            return Err(codes
                .error(format!("the code in row {} is too far out to decode", row + 1))
                .into());
        }
        pipeline.complete(pipeline.decode_means(&rows)?, &classes, given)
    }

    /// The columns that [`decode`](Self::decode) takes.
    pub fn code_schema(&self) -> Result<Schema> {
        let model = self.model.decoder().ok_or_else(|| self.cannot("decode", "decode codes"))?;
        Ok(self.schema_of_codes(model.code_width()))
    }

    fn schema_of_codes(&self, width: usize) -> Schema {
        let pipeline = &self.manifest.pipeline;
        let given = pipeline.conditions.iter().flat_map(|conditions| conditions.names());
        let names = Vec::from_iter((1..=width).map(|index| format!("z{index}")).chain(given));
        let mut schema = Schema::plain(names.len(), Decimals::Any);
        schema.columns[..width].fill(Notation::from(Decimals::UpTo(7)).into());
        let is_text =
            |&place: &usize| !matches!(self.schema().columns[place].notation, Notation::Number(_));
        let given = pipeline.conditions.iter().flat_map(|conditions| conditions.places()).copied();
        for (column, place) in
            schema.columns[width..].iter_mut().zip(given).filter(|(_, place)| is_text(place))
        {
            column.clone_from(&self.schema().columns[place]);
        }
        let label =
            self.schema().label_column.clone().unwrap_or_else(|| LabelColumn::new(0, "label"));
        schema.label_column =
            (pipeline.given_classes() > 0).then_some(LabelColumn { place: names.len(), ..label });
        schema.names = Some(names);
        schema
    }
}
