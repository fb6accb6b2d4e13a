//! What the family's samplers and ensembles share.

use dgm_core::dist::Output;
use dgm_core::nn::MaskedMlp;
use dgm_core::{Context, Real, Var};

/// Draws `width` features in turn through a masked network, computing each unit once.
pub fn draw_through<T: Real>(
    network: &MaskedMlp<T>,
    output: Output,
    width: usize,
    context: &mut Context<T>,
) -> Var<T> {
    let mut cursor = network.cursor(context);
    let draw = |_| {
        let features = output.draw(&cursor.outputs().transpose(), context);
        cursor.push(&output.as_input(&features));
        features
    };
    Var::concat_all((0..width).map(draw), 1)
}

/// Picks one of `members` for each row, all being as likely.
pub fn choose_members<T: Real>(members: usize, context: &mut Context<T>) -> Vec<usize> {
    context.uniform(1).values().iter().map(|u| (u.widen() * members as f64) as usize).collect()
}

/// The log of the mean probability under each member. An ensemble must average the probabilities
/// of whole rows: averaging each conditional would not be a distribution when orders differ.
pub fn mix<T: Real>(members: usize, log_prob: impl FnMut(usize) -> Var<T>) -> Var<T> {
    Var::column_stack((0..members).map(log_prob)).log_sum_exp(1) - (members as f64).ln()
}

/// For each place in `order`, where that number stands in it.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &number)| places[number] = place);
    places
}
