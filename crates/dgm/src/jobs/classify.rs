//! The most probable label of each row.

use dgm_core::Var;
use dgm_core::ndarray::{Array2, Axis};
use dgm_data::{Data, Decimals, LabelColumn, Schema};

use crate::{Error, Fitted, Remedy, Result};

impl Fitted {
    /// The most probable label of each row, with its probability in the one column `probability`. Any
    /// labels that the rows have are not looked at. A model that is conditioned on labels uses Bayes's rule.
    pub fn classify(&self, data: &Data) -> Result<Data> {
        let (names, odds) = (self.class_names()?, self.class_probabilities(data)?);
        let best = odds.map_axis(Axis(1), |odds| {
            let named = odds.iter().enumerate().filter(|&(class, _)| !names[class].is_empty());
            let (class, share) =
                named.clone().max_by(|a, b| a.1.total_cmp(b.1)).expect("a named class");
            (class, share / named.map(|(_, share)| share).sum::<f64>().max(f64::MIN_POSITIVE))
        });
        let mut schema = Schema::plain(1, Decimals::Exactly(6)).named(&["probability"]);
        let stored = self.schema().label_column.as_ref().and_then(|own| own.stored.clone());
        schema.label_column = Some(LabelColumn { stored, ..LabelColumn::new(0, "label") });
        let shares =
            Data::new(data.source(), schema, best.mapv(|(_, share)| share).insert_axis(Axis(1)))?;
        Ok(shares.with_labels(best.iter().map(|&(class, _)| names[class].clone()).collect())?)
    }

    /// The labels, or the numbers of the clusters.
    fn class_names(&self) -> Result<Vec<String>> {
        let classes = &self.manifest.pipeline.classes;
        let names = match self.model.clusterer() {
            Some(model) => Vec::from_iter((0..model.classes()).map(|cluster| cluster.to_string())),
            None => Vec::from_iter((0..classes.len()).map(|class| classes.name(class).into())),
        };
        if !self.entry.can.contains(&"classify") {
            return Err(self.cannot("classify", "classify rows"));
        }
        if names.iter().all(String::is_empty) {
            let problem = "this model knows no labels; fit it on labelled rows";
            return Err(Remedy::Labels.for_fault(Error::Request(problem.into())));
        }
        if self.model.classifier().is_some_and(|model| model.classes() == 0) {
            return Err(Error::Request("in this `mode` the model predicts no labels; fit it with `mode` set to `semi-supervised`".into()));
        }
        Ok(names)
    }

    fn class_probabilities(&self, data: &Data) -> Result<Array2<f64>> {
        let classes = &self.manifest.pipeline.classes;
        let unlabelled = data.clone().without_labels();
        if let Some(model) = self.model.classifier() {
            return Ok(model.classify(&self.for_encoding(&unlabelled)?)?.mapv(f64::from));
        }
        let mut encoded = self.for_scoring(&unlabelled)?;
        let mut joint = Array2::zeros((data.rows(), classes.len()));
        for (class, mut column) in joint.columns_mut().into_iter().enumerate() {
            encoded.assumed_class = class;
            let likelihood = self.model.likelihood(&encoded, self.effort(None))?;
            column.assign(&(likelihood.log_prob + classes.share(class).ln()));
        }
        Ok(Var::from(&joint).log_softmax(1).exp().to_matrix())
    }
}
