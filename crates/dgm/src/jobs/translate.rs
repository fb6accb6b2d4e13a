//! Image to image.

use std::path::Path;

use dgm_core::ndarray::{Array2, Array3, ArrayView3};
use dgm_core::{ImageShape, Translate, map_ranges, memory};
use dgm_data::{Columns, Data, Format, ImageFiles, Values};

use crate::codec::check_count;
use crate::{Error, Fitted, Result};

/// What [`Fitted::translate_files`] has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Translated {
    /// How many images it wrote.
    pub images: usize,
    /// What there is to say about reading them.
    pub notes: Vec<String>,
}

impl Fitted {
    fn translator(&self) -> Result<&dyn Translate<f32>> {
        self.model.translator().ok_or_else(|| self.cannot("translate", "translate images"))
    }

    /// One image of any size, `[height, width, channels]`, in the other domain, at a higher resolution or in another pose.
    /// Its bytes are on the scale of the training images.
    pub fn translate_image(&self, image: ArrayView3<u8>) -> Result<Array3<u8>> {
        let (model, pipeline) = (self.translator()?, &self.manifest.pipeline);
        let [own, other] = pipeline.counterpart.map_or([pipeline.white(); 2], |other| other.whites);
        Ok(model.translate(image, if model.is_reversed() { [other, own] } else { [own, other] })?)
    }

    /// The same for each of some `images`, which need not have the size of the training images.
    pub fn translate(&self, images: &Data) -> Result<Data> {
        let translation = self.translator()?.translation();
        let usual = self.schema().image.filter(|shape| shape.cells() == images.width());
        let shape = images.schema().image.or(usual).or(ImageShape::square(images.width()));
        let (Some(ImageShape { height, width, channels }), Values::Bytes(bytes)) =
            (shape, images.values())
        else {
            return Err(images
                .error("only images of whole numbers from 0 to 255 can be translated")
                .into());
        };
        // Grey is a colour too.
        let input = [height, width, if channels == 1 { translation.channels[0] } else { channels }];
        let output = translation.output(input).map_err(|cause| images.error(cause))?;
        let shape = ImageShape { height: output[0], width: output[1], channels: output[2] };
        check_count("images", images.rows(), shape.cells())?;
        memory::claim(2 * images.rows() * shape.cells())?;
        let each = map_ranges(images.rows(), 1, |rows| {
            let image = bytes
                .row(rows.start)
                .into_shape_with_order([height, width, channels])
                .expect("a whole image");
            Ok(self
                .translate_image(image.broadcast(input).expect("one channel, or all"))?
                .into_raw_vec_and_offset()
                .0)
        });
        let bytes = each.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let bytes =
            Array2::from_shape_vec((images.rows(), shape.cells()), bytes).expect("whole images");
        Ok(Data::from_images("images", bytes, shape)?.named_after(images))
    }

    /// Translates the images at `input` into `output`. Files that go to a folder, or one file that goes to a PNG, are read one at a time at
    /// their own size, and keep their names. Otherwise they are read as the training images were, with `columns`.
    /// `observer` is told the fraction that is done.
    pub fn translate_files(
        &self,
        input: &Path,
        columns: Columns,
        output: &Path,
        observer: impl Fn(f64),
    ) -> Result<Translated> {
        let (model, format) = (self.translator()?, Format::of(output)?);
        let translation = model.translation();
        let goes_whole = |files: &ImageFiles| {
            format == Format::Folder || format == Format::Png && files.paths().len() == 1
        };
        let Some(files) =
            ImageFiles::at(input)?.filter(|files| translation.size.is_none() && goes_whole(files))
        else {
            let like = columns.like.filter(|_| translation.size.is_some() || input.is_dir());
            let images = Data::read_with(input, Columns { like, ..columns })?;
            self.translate(&images)?.write(output)?;
            return Ok(Translated { images: images.rows(), notes: images.notes().into() });
        };
        let images = files.paths().len();
        files.write_each(output, |index| {
            observer(index as f64 / images as f64);
            let image = files.read(index, translation.channels[0] == 3, self.schema())?;
            if image.dim().2 > translation.channels[0] {
                return Err(Error::file(
                    &files.paths()[index],
                    "it is in colour, and the model takes grey images",
                ));
            }
            model
                .translate(image.view(), [u8::MAX; 2])
                .map_err(|cause| Error::file(&files.paths()[index], cause))
        })?;
        Ok(Translated { images, notes: files.notes().into() })
    }
}
