//! The model of tables, with random weights.

use approx::assert_abs_diff_eq;
use dgm_ar::prelude::*;
use dgm_ar::{Gaps, Links, Observed, Table, TableConfig};
use dgm_core::marginal::{Marginal, Precision};
use dgm_core::ndarray::{Array2, Axis, array};
use dgm_core::train::Optimiser;
use dgm_core::{Context, Dataset, Kind, laws};

const GAP: f64 = f64::NAN;

/// A category of 3 levels, a count that is often zero, and a real number with two clusters.
fn rows(gaps: bool) -> Array2<f64> {
    let noise = laws::normal::<f64>([300, 3], &mut Rng::seeded(0)).to_matrix();
    Array2::from_shape_fn((300, 3), |(row, column)| match (column, noise[[row, column]]) {
        _ if gaps && (row + column) % 7 == 0 => GAP,
        (0, z) => (z + 1.0).round().clamp(0.0, 2.0),
        (1, z) => (2.0 * z).round().clamp(0.0, 4.0),
        (_, z) => 0.2 * z + z.signum(),
    })
}

fn config(rows: &Array2<f64>, columns: &[usize]) -> TableConfig {
    let marginal = |&column: &usize| match (column, rows.column(column).to_vec()) {
        (0, cells) => Marginal::of_levels(&cells),
        (_, cells) => Marginal::of_numbers(&cells, Precision::Inferred),
    };
    TableConfig::new(Vec::from_iter(columns.iter().flat_map(marginal)), vec![0, 1])
        .hidden(5)
        .bins(3)
        .components(2)
        .members(2)
        .orders(2)
}

fn random(config: &TableConfig) -> Table<f64> {
    let rng = &mut Rng::seeded(1);
    let mut table = config.build_as(rng).unwrap();
    laws::randomise(&mut table, 0.2, rng);
    table
}

fn probabilities(table: &Table<f64>, rows: &Array2<f64>) -> ndarray::Array1<f64> {
    table.score(rows.view()).unwrap().likelihood.log_prob.exp()
}

#[test]
fn masses_sum_to_one_and_samples_have_them() {
    let table = random(&config(&rows(false), &[0, 1]));
    let all = Array2::from_shape_fn((3 * 400, 2), |(row, column)| {
        [(row % 3) as f64, (row / 3) as f64 - 200.0][column]
    });
    let masses = probabilities(&table, &all);
    assert_abs_diff_eq!(masses.sum(), 1.0, epsilon = 1e-3);
    let samples = table.sample_rows(40_000, &mut Rng::seeded(0)).unwrap();
    for (row, mass) in all.outer_iter().zip(masses).filter(|(row, _)| (0.0..=4.0).contains(&row[1]))
    {
        let share = samples.outer_iter().filter(|sample| *sample == row).count() as f64 / 40_000.0;
        assert!(
            (share - mass).abs() < 5.0 * (mass / 40_000.0).sqrt() + 1e-3,
            "{row}: {share}, {mass}"
        );
    }
}

#[test]
fn a_density_beside_a_category_integrates_to_one_and_its_mean_is_the_prediction() {
    let config = config(&rows(false), &[0, 2]);
    let steps =
        Array2::from_shape_fn((3 * 40_000, 1), |(row, _)| ((row / 3) as f64 - 20_000.0) * 0.0008);
    let all = Array2::from_shape_fn((3 * 40_000, 2), |(row, column)| {
        [(row % 3) as f64, steps[[row, 0]].sinh()][column]
    });
    let table = random(&config);
    assert_abs_diff_eq!(
        probabilities(&table, &all).dot(&steps.column(0).cosh()) * 0.0008,
        1.0,
        epsilon = 3e-3
    );

    let given = Array2::from_shape_fn((40_000, 2), |(_, column)| [2.0, GAP][column]);
    let draws = table.complete(given.view(), Gaps::OnlyIfMeant, &mut Rng::seeded(0)).unwrap();
    let predicted = table.predict(1, |_| vec![Some(2.0), None], 1, &[0.9]);
    let [dgm_ar::Prediction::Number(figures)] = &predicted[..] else { panic!("{predicted:?}") };
    assert_abs_diff_eq!(draws.column(1).mean().unwrap(), figures[0], epsilon = 0.03);
    let below = draws.column(1).mapv(|draw| f64::from(draw <= figures[1]));
    assert_abs_diff_eq!(below.mean().unwrap(), 0.9, epsilon = 0.006);
}

#[test]
fn a_row_with_gaps_has_the_probability_of_its_other_cells() {
    let table = random(&config(&rows(true), &[0, 1, 2]));
    let scores =
        table.score(array![[0.0, GAP, GAP], [1.0, GAP, GAP], [2.0, GAP, GAP]].view()).unwrap();
    assert_abs_diff_eq!(scores.likelihood.log_prob.exp().sum(), 1.0, epsilon = 1e-9);
    assert_eq!(scores.likelihood.kind, Kind::Estimate);
    laws::row_independence(
        |rows| Ok(table.score(rows.view())?.likelihood.log_prob),
        &rows(true).select(Axis(0), &[0, 1, 5, 6]),
    )
    .unwrap();
    assert!(
        table.score(array![[0.0, 1.0]].view()).is_err()
            && table.impute(array![[0.0, 1.0, f64::INFINITY]].view()).is_err()
    );
}

#[test]
fn it_obeys_the_laws_of_training() {
    let rows = rows(true);
    let config = config(&rows, &[0, 1, 2]).dropout(0.1);
    let mut table = random(&config);
    let few = rows.select(Axis(0), &Vec::from_iter(0..24));
    let coded = table.rows(&few).unwrap();
    let x = coded.batch(&Vec::from_iter(0..24), &mut Context::at(0, 0..24));
    laws::parameter_gradients(&mut table, |table| {
        table.masked_loss(&x, &mut Context::at(0, 0..24).for_training())
    })
    .unwrap();
    laws::persistence(&table).unwrap();
    laws::sharding(|| Ok(random(&config)), &coded).unwrap();
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &coded, 3).unwrap();
}

#[test]
fn a_member_never_learns_from_its_own_fold() {
    let rows = rows(false);
    let mut table = random(&config(&rows, &[0, 1, 2]));
    let coded = table.rows(&rows).unwrap();
    let own = Vec::from_iter(
        coded
            .held_out(usize::MAX)
            .into_iter()
            .filter(|&(_, member)| member == 0)
            .map(|(row, _)| row),
    );
    let context = &mut Context::at(0, 0..own.len()).for_training();
    table.parameters_mut().into_iter().for_each(|weights| *weights = weights.traced());
    let gradients =
        table.masked_loss(&coded.batch(&own, context), context).gradients(&table.parameters());
    let (first, second) = gradients.split_at(gradients.len() / 2);
    assert!(
        own.len() == 30 && first.iter().all(|gradient| gradient.is_zero()) && !second[0].is_zero()
    );
}

#[test]
fn gaps_are_linked_only_if_they_depend_on_another_column() {
    let mut rows = rows(false);
    let noise = Context::<f64>::new(300, &mut Rng::seeded(5)).uniform(1);
    for (mut row, &noise) in rows.outer_iter_mut().zip(noise.values()) {
        (row[1], row[2]) =
            (if row[0] == 2.0 { GAP } else { row[1] }, if noise < 0.3 { GAP } else { row[2] });
    }
    assert_eq!(dgm_ar::linked_gaps(&rows, &config(&rows, &[0, 1, 2]).columns), [1]);
}

/// Every setting that the plain network leaves off.
fn in_full(config: TableConfig) -> TableConfig {
    config.gated(true).components(3).normals(2).embed_rare(true).in_order(0.5)
}

/// A category of 300 levels, a skewed number with no clusters, and the same rounded to tenths.
fn wide_and_smooth() -> (Array2<f64>, Vec<Marginal>) {
    let noise = laws::normal::<f64>([900, 2], &mut Rng::seeded(0)).to_matrix();
    let rows = Array2::from_shape_fn((900, 3), |(row, column)| match column {
        0 => (row % 300) as f64,
        1 => (0.3 * noise[[row, 0]]).exp(),
        _ => (30.0 * noise[[row, 1]]).round(),
    });
    let [level, real, whole] = [0, 1, 2].map(|column| rows.column(column).to_vec());
    let numbers = [real, whole].map(|cells| Marginal::of_numbers(&cells, Precision::Inferred));
    (rows, [Marginal::of_levels(&level)].into_iter().chain(numbers).flatten().collect())
}

#[test]
fn normal_components_have_a_total_of_one_and_samples_follow_them() {
    let columns = wide_and_smooth().1;
    for (column, start, step) in [(1, -20.0, 0.001), (2, -20_000.0, 1.0)] {
        let config = TableConfig::new(vec![columns[column].clone()], vec![]).hidden(5).orders(1);
        let table = random(&in_full(config));
        let grid = Array2::from_shape_fn((40_000, 1), |(row, _)| start + step * row as f64);
        let masses = probabilities(&table, &grid) * step;
        assert_abs_diff_eq!(masses.sum(), 1.0, epsilon = 3e-3);
        let samples = table.sample_rows(40_000, &mut Rng::seeded(0)).unwrap();
        for limit in [-1.0, 0.3, 2.0].map(|score| columns[column].value_at(score)) {
            let below =
                grid.iter().zip(&masses).filter(|(x, _)| **x <= limit).map(|(_, mass)| mass);
            let share = samples.iter().filter(|&&x| x <= limit).count() as f64 / 40_000.0;
            assert_abs_diff_eq!(share, below.sum::<f64>(), epsilon = 0.01);
        }
    }
}

#[test]
fn the_loss_of_one_column_differs_from_its_likelihood_by_a_constant() {
    let ((smooth, columns), clustered) = (wide_and_smooth(), rows(false));
    let of_clustered = config(&clustered, &[0, 1, 2]).columns.into_iter().zip(clustered.columns());
    for (marginal, cells) in columns.into_iter().zip(smooth.columns()).chain(of_clustered) {
        let rows = cells.to_owned().insert_axis(Axis(1));
        let config = in_full(TableConfig::new(vec![marginal], vec![]).hidden(5));
        let tables = [random(&config), config.build_as(&mut Rng::seeded(0)).unwrap()];
        let [first, second] = tables.map(|table| {
            let (all, context) =
                (Vec::from_iter(0..rows.nrows()), &mut Context::at(0, 0..rows.nrows()));
            let loss = table.masked_loss(&table.rows(&rows).unwrap().batch(&all, context), context);
            loss.item() + probabilities(&table, &rows).ln().sum()
        });
        assert_abs_diff_eq!(first, second, epsilon = 1e-4);
    }
}

#[test]
fn the_full_network_obeys_the_laws_of_training() {
    let (rows, columns) = wide_and_smooth();
    let config = in_full(TableConfig::new(columns, vec![]).hidden(2).blocks(1).bins(2));
    let few = rows.select(Axis(0), &Vec::from_iter(244..268));
    let mut table = random(&config);
    let coded = table.rows(&few).unwrap();
    let x = coded.batch(&Vec::from_iter(0..24), &mut Context::at(0, 0..24));
    laws::parameter_gradients(&mut table, |table| {
        table.masked_loss(&x, &mut Context::at(0, 0..24).for_training())
    })
    .unwrap();
    laws::persistence(&table).unwrap();
    laws::sharding(|| Ok(random(&config)), &coded).unwrap();
}

#[test]
fn each_of_a_thousand_products_keeps_its_price() {
    let rng = &mut Rng::seeded(0);
    let (prices, noise) =
        (laws::normal::<f64>([1000], rng).exp(), Context::<f64>::new(8000, rng).uniform(1));
    let rows = Array2::from_shape_fn((8000, 2), |(row, column)| match column {
        0 => prices.values()[row / 8] * (0.95 + 0.1 * noise.values()[row]),
        _ => (row / 8) as f64,
    });
    let [price, product] = [0, 1].map(|column| rows.column(column).to_vec());
    let columns =
        [Marginal::of_numbers(&price, Precision::Inferred), Marginal::of_levels(&product)];
    let config = TableConfig::new(Vec::from_iter(columns.into_iter().flatten()), vec![]);
    let mut table = in_full(config.hidden(32).blocks(1).bins(2)).build(rng).unwrap();
    let settings =
        table.train_settings().optimiser(Optimiser::Kron).learning_rate(0.01).steps(1500);
    let coded = table.rows(&rows).unwrap();
    Trainer::new().settings(settings).fit(&mut table, &coded, rng).unwrap();
    let samples = table.sample_rows(2000, rng).unwrap();
    let errors = samples.outer_iter().map(|row| (row[0] / prices.values()[row[1] as usize]).ln());
    let far = errors.filter(|error| error.abs() > 0.2).count();
    assert!(far < 100, "{far}");
}

/// Rows whose condition is the sine and the cosine of their number.
struct Conditioned(Array2<f64>);

impl Dataset<f64> for Conditioned {
    fn rows(&self) -> usize {
        self.0.nrows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<f64>) -> dgm_core::Var<f64> {
        let wave = |at: usize| (indices[at / 2] as f64 + 1.57 * (at % 2) as f64).sin();
        context.set_condition(Some(dgm_core::Var::from_fn([indices.len(), 2], wave)));
        self.0.batch(indices, context)
    }
}

/// Its last column is given, it has a condition, and a table of one column is linked to it.
fn with_givens(rows: &Array2<f64>) -> TableConfig {
    let mut own = config(rows, &[0, 1, 2]);
    own.links = [false, false, true].map(|is_given| Links { is_given, ..Links::default() }).into();
    (own.conditions, own.linked) = (2, vec![config(rows, &[2]).members(1)]);
    own
}

#[test]
fn masses_sum_to_one_whatever_is_given() {
    let table = random(&with_givens(&rows(false)));
    let masses = |given: f64, condition: [f32; 2]| {
        let cell = |(row, column)| [(row % 3) as f64, (row / 3) as f64 - 100.0, given][column];
        let (grid, conditions) = (Array2::from_shape_fn((600, 3), cell), condition.repeat(600));
        let rows = Observed { values: grid.view(), implied: None, conditions: &conditions };
        table.score(rows).unwrap().likelihood.log_prob.exp()
    };
    let all = [masses(1.0, [0.0; 2]), masses(-1.0, [0.0; 2]), masses(1.0, [3.0, -3.0])];
    all.iter().for_each(|masses| assert_abs_diff_eq!(masses.sum(), 1.0, epsilon = 1e-4));
    assert!(all[1..].iter().all(|other| (other - &all[0]).abs().sum() > 0.02));
}

#[test]
fn linked_networks_with_conditions_obey_the_laws_of_training() {
    let rows = rows(true);
    let (config, few) = (with_givens(&rows), rows.select(Axis(0), &Vec::from_iter(0..16)));
    let (mut table, others) = (random(&config), few.select(Axis(1), &[2]));
    let few = Conditioned(few);
    let coded = table.linked_rows(&[&few, &others]).unwrap();
    laws::parameter_gradients(&mut table, |table| {
        let context = &mut Context::at(0, 0..32).for_training();
        table.masked_loss(&coded.batch(&Vec::from_iter(0..32), context), context)
    })
    .unwrap();
    let loaded = Table::<f64>::from_bytes(&table.to_file().unwrap().to_bytes().unwrap()).unwrap();
    let [own, other] = [&table, &loaded].map(|table| table.validation_loss(&coded, 0).unwrap());
    assert_eq!(own, other);
    laws::sharding(|| Ok(random(&config)), &coded).unwrap();
}
