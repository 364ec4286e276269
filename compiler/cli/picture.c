// PNG files as tensors: [rows, columns] if grey, and otherwise [rows, columns, channels]. Samples
// are taken as they are stored, without gamma correction. As floats they run from 0 to 1.
#include "cli/argument.h"

#include <errno.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PIXELS = 1 << 28 };

const bool has_pictures = true;

static void on_error(png_structp png, const char *message) {
    td_fail("%s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message) { (void)png, (void)message; }

typedef struct {
    const char *name, *path;
    const Form *declared;
    png_structp png;
    png_infop info;
    png_bytep samples;
    Datum *result;
} Reading;

// The channels that the declared type asks for, or 0 if it leaves them open.
static int wanted_channels(const Form *declared) {
    if (declared->kind != TD_KIND_TENSOR) return 0;
    if (declared->rank == 2) return 1;
    const char *text = td_follow(&declared->text), *last = text ? strrchr(text, ',') : NULL;
    char *end = NULL;
    long count = last && declared->rank == 3 ? strtol(last + 1, &end, 10) : 0;
    return count >= 1 && count <= 4 && *end == ']' ? (int)count : 0;
}

static void ask_for_channels(Reading *r, int wanted) {
    int kind = png_get_color_type(r->png, r->info);
    bool has_colour = kind & PNG_COLOR_MASK_COLOR;
    bool has_alpha = kind & PNG_COLOR_MASK_ALPHA || png_get_valid(r->png, r->info, PNG_INFO_tRNS);
    if (wanted >= 3) png_set_gray_to_rgb(r->png);
    if (wanted <= 2 && has_colour) {
        png_set_rgb_to_gray_fixed(r->png, PNG_ERROR_ACTION_NONE, 29900, 58700);
        fprintf(stderr, "note: `%s` is in colour, and is made grey for `%s`\n", r->path, r->name);
    }
    if (wanted % 2 == 0 && !has_alpha) png_set_add_alpha(r->png, 0xffff, PNG_FILLER_AFTER);
    if (wanted % 2 == 1 && has_alpha) {
        png_set_strip_alpha(r->png);
        fprintf(stderr, "note: the transparency of `%s` is left out for `%s`\n", r->path, r->name);
    }
}

static DType choose_dtype(Reading *r) {
    bool is_deep = png_get_bit_depth(r->png, r->info) == 16;
    if (r->declared->kind != TD_KIND_TENSOR || r->declared->dtype == TD_ANY_DTYPE)
        return is_deep ? DT_I32 : DT_U8;
    DType dtype = (DType)r->declared->dtype;
    if (dtype == DT_I8 || (dtype == DT_I16 && is_deep))
        png_error(r->png, "its samples do not fit that type");
    if (dtype == DT_U8 && is_deep) {
        png_set_scale_16(r->png);
        fprintf(stderr, "note: `%s` has 16 bits, which are narrowed to u8 for `%s`\n", r->path,
                r->name);
    }
    return dtype;
}

static void convert_samples(const Reading *r, Tensor *t) {
    bool is_deep = png_get_bit_depth(r->png, r->info) == 16;
    for (int64_t i = 0, count = td_tensor_count(t); i < count; i++) {
        int sample = is_deep ? r->samples[2 * i] << 8 | r->samples[2 * i + 1] : r->samples[i];
        Scalar x = {.f = dtype_is_float(t->dtype) ? sample / (is_deep ? 65535.0 : 255.0) : sample};
        td_element_store(t->dtype, t->data, i, td_element_convert(x, DT_F64, t->dtype));
    }
}

static void decode(Reading *r, FILE *file) {
    png_init_io(r->png, file);
    png_read_info(r->png, r->info);
    int64_t sizes[3] = {png_get_image_height(r->png, r->info),
                        png_get_image_width(r->png, r->info)};
    if (sizes[0] * sizes[1] > MOST_PIXELS)
        png_error(r->png, "it has more than the limit of 2^28 pixels");
    png_set_expand(r->png);
    if (wanted_channels(r->declared)) ask_for_channels(r, wanted_channels(r->declared));
    DType dtype = choose_dtype(r);
    int passes = png_set_interlace_handling(r->png);
    png_read_update_info(r->png, r->info);
    sizes[2] = png_get_channels(r->png, r->info);
    size_t row_bytes = png_get_rowbytes(r->png, r->info);
    r->samples = calloc((size_t)sizes[0], row_bytes);
    if (!r->samples) png_error(r->png, "out of memory");
    for (int64_t row = 0; row < passes * sizes[0]; row++)
        png_read_row(r->png, r->samples + (size_t)(row % sizes[0]) * row_bytes, NULL);
    r->result = td_datum_tensor(dtype, sizes[2] > 1 || r->declared->rank == 3 ? 3 : 2, sizes, NULL);
    if (r->result) convert_samples(r, &r->result->tensor);
}

static void try_to_decode(Reading *r, FILE *file) {
    if (setjmp(png_jmpbuf(r->png)) == 0) decode(r, file);
}

Datum *picture_read(const char *name, const Form *declared, const char *path) {
    Reading r = {.name = name, .path = path, .declared = declared};
    FILE *file = fopen(path, "rbe");
    if (file) {
        r.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, ignore_warning);
        r.info = png_create_info_struct(r.png);
        if (r.info || td_fail_out_of_memory()) try_to_decode(&r, file);
        png_destroy_read_struct(&r.png, &r.info, NULL);
        free(r.samples);
        fclose(file);
    }
    if (!r.result)
        td_fail("cannot read `%s` as a picture: %s", path,
                file ? td_last_error() : strerror(errno));
    return r.result;
}

static bool encode(FILE *out, const void *data) {
    const Tensor *t = data;
    static const png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                          PNG_FORMAT_RGBA};
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)t->sizes[1],
                       .height = (png_uint_32)t->sizes[0],
                       .format = formats[t->rank == 3 ? t->sizes[2] - 1 : 0]};
    return png_image_write_to_stdio(&image, out, false, t->data, 0, NULL) ||
           td_fail("cannot write the picture: %s", ferror(out) ? strerror(errno) : image.message);
}

// Gives how many were out of range.
static int64_t make_samples(const Tensor *t, uint8_t *samples) {
    double scale = dtype_is_integer(t->dtype) ? 1 : 255;
    int64_t clipped = 0;
    for (int64_t i = 0, count = td_tensor_count(t); i < count; i++) {
        double x = rint(
            scale * td_element_convert(td_element_load(t->dtype, t->data, i), t->dtype, DT_F64).f);
        samples[i] = (uint8_t)fmin(fmax(x, 0), 255);
        clipped += samples[i] != x;
    }
    return clipped;
}

bool picture_write(const char *path, const Tensor *t) {
    int64_t count = td_tensor_count(t);
    if (!(t->rank == 2 || (t->rank == 3 && t->sizes[2] <= 4)) || !count ||
        t->sizes[0] * t->sizes[1] > MOST_PIXELS)
        return td_fail(
            "cannot write %s to `%s`\na picture is [rows, columns] or [rows, columns, channels], "
            "with 1 to 4 channels and 1 to 2^28 pixels",
            td_tensor_type(t).text, path);
    Tensor samples = *t;
    samples.data = malloc((size_t)count);
    if (!samples.data) return td_fail_out_of_memory();
    int64_t clipped = make_samples(t, samples.data);
    if (clipped)
        fprintf(stderr, "note: %lld values are not between 0 and %d, and are clipped in `%s`\n",
                (long long)clipped, dtype_is_float(t->dtype) ? 1 : 255, path);
    bool is_written = td_file_replace(path, encode, &samples);
    free(samples.data);
    return is_written;
}
