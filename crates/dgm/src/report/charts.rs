//! Small charts, as inline SVG. Real rows are drawn in the class `real`, and samples in `made`.

use maud::{Markup, html};

const WIDTH: f64 = 240.0;
const HEIGHT: f64 = 130.0;
/// Room for the labels of the axes.
const LEFT: f64 = 44.0;
const BELOW: f64 = 16.0;
const CLASSES: [&str; 2] = ["real", "made"];

/// The ends of an axis, and what they are called.
pub struct Axis {
    pub range: [f64; 2],
    pub labels: [String; 2],
}

impl Axis {
    /// Where `value` falls, from 0 to 1. One that is off the axis is at its end.
    pub fn place(&self, value: f64) -> f64 {
        let [low, high] = self.range;
        if high > low { ((value - low) / (high - low)).clamp(0.0, 1.0) } else { 0.5 }
    }
}

fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() > most {
        text.chars().take(most - 1).chain(['…']).collect()
    } else {
        text.into()
    }
}

fn chart(
    title: &str,
    [left, right]: &[String; 2],
    [bottom, top]: &[String; 2],
    inside: Markup,
) -> Markup {
    html! { figure {
        figcaption { (title) }
        svg viewBox=(format!("0 0 {} {}", LEFT + WIDTH + 2.0, HEIGHT + BELOW + 2.0)) role="img" aria-label=(title) {
            g transform=(format!("translate({LEFT} 1)")) {
                rect.frame width=(WIDTH) height=(HEIGHT) {}
                (inside)
                text y=(HEIGHT + 12.0) { (shortened(left, 20)) }
                text x=(WIDTH) y=(HEIGHT + 12.0) text-anchor="end" { (shortened(right, 20)) }
                text x="-3" y=(HEIGHT) text-anchor="end" { (shortened(bottom, 8)) }
                text x="-3" y="9" text-anchor="end" { (shortened(top, 8)) }
            }
        }
    } }
}

fn point(axes: &[Axis; 2], [x, y]: [f64; 2]) -> String {
    format!("{:.1},{:.1}", WIDTH * axes[0].place(x), HEIGHT * (1.0 - axes[1].place(y)))
}

pub fn curve(title: &str, axes: &[Axis; 2], points: &[[f64; 2]]) -> Markup {
    let points = Vec::from_iter(points.iter().map(|&at| point(axes, at))).join(" ");
    chart(title, &axes[0].labels, &axes[1].labels, html! { polyline.real points=(points) {} })
}

/// Dots for the real rows and for the samples, over `squares` of a grid. Each of those has its column and its row, out
/// of `grid`, and its share of the real rows.
pub fn scatter(
    title: &str,
    axes: &[Axis; 2],
    sides: &[Vec<[f64; 2]>; 2],
    grid: usize,
    squares: &[([usize; 2], f64)],
) -> Markup {
    let dots = |points: &[[f64; 2]]| {
        String::from_iter(points.iter().map(|&at| format!("M{}h0", point(axes, at))))
    };
    let ([width, height], top) = (
        [WIDTH, HEIGHT].map(|size| size / grid as f64),
        squares.iter().map(|square| square.1).fold(0.0, f64::max),
    );
    chart(
        title,
        &axes[0].labels,
        &axes[1].labels,
        html! {
            @for &([x, y], share) in squares {
                rect.real x=(format!("{:.1}", width * x as f64)) y=(format!("{:.1}", HEIGHT - height * (y + 1) as f64))
                    width=(format!("{width:.1}")) height=(format!("{height:.1}")) opacity=(format!("{:.2}", 0.1 + 0.45 * share / top)) {}
            }
            @for (class, points) in CLASSES.into_iter().zip(sides) { path class=(class) d=(dots(points)) {} }
        },
    )
}

/// For each bin, the share of the real rows and of the samples.
pub fn histogram(title: &str, axis: &Axis, bins: &[[f64; 2]]) -> Markup {
    let (top, step) =
        (bins.iter().flatten().copied().fold(1e-9, f64::max), WIDTH / bins.len() as f64);
    chart(
        title,
        &axis.labels,
        &["0".into(), format!("{:.0}%", 100.0 * top)],
        html! {
            @for (bin, shares) in bins.iter().enumerate() { @for (side, share) in shares.iter().enumerate() {
                @let height = (HEIGHT - 4.0) * share / top;
                rect class=(CLASSES[side]) x=(format!("{:.1}", step * (bin as f64 + 0.06 + 0.44 * side as f64)))
                    y=(format!("{:.1}", HEIGHT - height)) width=(format!("{:.1}", 0.44 * step)) height=(format!("{height:.1}")) {}
            } }
        },
    )
}

/// The same for named values, one to a line.
pub fn bars(title: &str, values: &[(String, [f64; 2])]) -> Markup {
    const NAMES: f64 = 96.0;
    let (top, step) = (
        values.iter().flat_map(|(_, shares)| *shares).fold(1e-9, f64::max),
        (HEIGHT / values.len() as f64).min(30.0),
    );
    html! { figure {
        figcaption { (title) }
        svg viewBox=(format!("0 0 {} {}", LEFT + WIDTH + 2.0, HEIGHT + BELOW + 2.0)) role="img" aria-label=(title) {
            @for (line, (name, shares)) in values.iter().enumerate() {
                text x=(NAMES - 4.0) y=(format!("{:.1}", step * (line as f64 + 0.5) + 3.0)) text-anchor="end" { title { (name) } (shortened(name, 16)) }
                @for (side, share) in shares.iter().enumerate() {
                    rect class=(CLASSES[side]) x=(NAMES) y=(format!("{:.1}", step * (line as f64 + 0.1 + 0.4 * side as f64)))
                        width=(format!("{:.1}", (LEFT + WIDTH - NAMES) * share / top)) height=(format!("{:.1}", 0.4 * step)) {}
                }
            }
            text x=(NAMES) y=(HEIGHT + 13.0) { "0" }
            text x=(LEFT + WIDTH) y=(HEIGHT + 13.0) text-anchor="end" { (format!("{:.0}%", 100.0 * top)) }
        }
    } }
}
