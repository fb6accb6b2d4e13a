//! Fan charts: a series so far, and the bands of its forecast.

use std::convert::Infallible;
use std::io::{self, Write};

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_7X13;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Polyline, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Alignment, Text};
use image::codecs::png::PngEncoder;
use image::{Rgb, RgbImage};

/// A panel's size, and where its plot lies within it.
const PANEL: Size = Size::new(480, 200);
const PLOT: Rectangle = Rectangle::new(Point::new(76, 24), Size::new(388, 150));
const LEGEND_HEIGHT: u32 = 24;
const LEGEND: &str = "black: so far   blue: median   bands: 50% and 90% of the draws";
const BLUE: Rgb888 = Rgb888::new(20, 80, 170);
const BANDS: [(Rgb888, [usize; 2]); 2] =
    [(Rgb888::new(206, 223, 245), [0, 4]), (Rgb888::new(150, 185, 232), [1, 3])];

/// One panel. Its steps are evenly spaced.
#[derive(Clone, Debug)]
pub struct FanChart {
    /// What it is of.
    pub title: String,
    /// The values so far, with NaN for a gap.
    pub past: Vec<f64>,
    /// The [`LEVELS`](Self::LEVELS) of each later step.
    pub future: Vec<[f64; 5]>,
    /// What its first step and its last are called.
    pub ends: [String; 2],
}

struct Canvas(RgbImage);

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.0.dimensions().into()
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(point, colour) in pixels {
            if let Some(pixel) = self.0.get_pixel_mut_checked(point.x as u32, point.y as u32) {
                *pixel = Rgb([colour.r(), colour.g(), colour.b()]);
            }
        }
        Ok(())
    }
}

fn label(
    out: &mut impl DrawTarget<Color = Rgb888, Error = Infallible>,
    text: &str,
    at: Point,
    side: Alignment,
) {
    let text = text.replace(char::is_control, " ");
    let Ok(_) =
        Text::with_alignment(&text, at, MonoTextStyle::new(&FONT_7X13, Rgb888::BLACK), side)
            .draw(out);
}

impl FanChart {
    /// The quantiles that are drawn.
    pub const LEVELS: [f64; 5] = [0.05, 0.25, 0.5, 0.75, 0.95];

    fn draw(&self, out: &mut impl DrawTarget<Color = Rgb888, Error = Infallible>) {
        let values = self.past.iter().chain(self.future.as_flattened()).copied();
        let [low, high] = [f64::min, f64::max].map(|pick| values.clone().fold(f64::NAN, pick));
        let (corner, last) = (
            PLOT.bottom_right().expect("an area"),
            (self.past.len() + self.future.len()).max(2) - 1,
        );
        let point = |step: f64, value: f64| {
            let height = if high > low { (value - low) / (high - low) } else { 0.5 };
            let [x, y] = [
                step / last as f64 * f64::from(PLOT.size.width - 1),
                height * f64::from(PLOT.size.height - 1),
            ];
            Point::new(PLOT.top_left.x + x.round() as i32, corner.y - y.round() as i32)
        };
        // The bands open from the last value.
        let start = self.past.len().max(1) - 1;
        let fan = Vec::from_iter(
            self.past
                .last()
                .map(|&value| [value; 5])
                .into_iter()
                .chain(self.future.iter().copied()),
        );
        let strokes = PLOT.size.width as usize / last + 1;
        for ((colour, levels), (step, pair)) in
            BANDS.iter().flat_map(|band| fan.windows(2).enumerate().map(move |own| (band, own)))
        {
            for share in (0..=strokes).map(|stroke| stroke as f64 / strokes as f64) {
                let ends =
                    levels.map(|level| pair[0][level] * (1.0 - share) + pair[1][level] * share);
                if !(ends[0] + ends[1]).is_nan() {
                    let [a, b] = ends.map(|value| point((start + step) as f64 + share, value));
                    let Ok(()) = out.fill_solid(&Rectangle::with_corners(a, b), *colour);
                }
            }
        }
        let medians = Vec::from_iter(fan.iter().map(|levels| levels[2]));
        for (first, values, colour) in [(0, &self.past, Rgb888::BLACK), (start, &medians, BLUE)] {
            let present = (first..).zip(values).filter(|own| !own.1.is_nan());
            let points = Vec::from_iter(present.map(|(step, &value)| point(step as f64, value)));
            let Ok(()) = Polyline::new(&points)
                .into_styled(PrimitiveStyle::with_stroke(colour, 2))
                .draw(out);
        }
        let Ok(()) =
            PLOT.into_styled(PrimitiveStyle::with_stroke(Rgb888::new(170, 170, 170), 1)).draw(out);
        label(out, &self.title, PLOT.top_left - Point::new(0, 7), Alignment::Left);
        for (value, y) in [(high, PLOT.top_left.y + 10), (low, corner.y)] {
            let decimals = (2.0 - (high - low).log10().floor()).clamp(0.0, 5.0) as usize;
            let text = if value.abs() < 1e8 {
                format!("{value:.decimals$}")
            } else {
                format!("{value:.3e}")
            };
            label(out, &text, Point::new(PLOT.top_left.x - 5, y), Alignment::Right);
        }
        label(out, &self.ends[0], Point::new(PLOT.top_left.x, corner.y + 15), Alignment::Left);
        label(out, &self.ends[1], corner + Point::new(0, 15), Alignment::Right);
    }
}

/// Writes the `charts` as a PNG, with so many `across`.
pub fn fan_charts(charts: &[FanChart], across: usize, out: impl Write) -> io::Result<()> {
    let (across, count) = (across.max(1) as u32, charts.len() as u32);
    let (width, height) =
        (across * PANEL.width, LEGEND_HEIGHT + count.div_ceil(across) * PANEL.height);
    let mut canvas = Canvas(RgbImage::from_pixel(width, height, Rgb([255; 3])));
    label(&mut canvas, LEGEND, Point::new(10, 16), Alignment::Left);
    for (index, chart) in (0..).zip(charts) {
        let (x, y) = (index % across * PANEL.width, LEGEND_HEIGHT + index / across * PANEL.height);
        let area = Rectangle::new(Point::new(x as i32, y as i32), PANEL);
        chart.draw(&mut canvas.clipped(&area).translated(area.top_left));
    }
    canvas.0.write_with_encoder(PngEncoder::new(out)).map_err(io::Error::other)
}
