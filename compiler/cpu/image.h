// Constant data and small C-callable functions, to be linked with compiled code.
//
// An image is a run of bytes in which some words are pointers. Its makers copy their own structs
// into it, which is sound because every target lays structs out as this machine does.
#ifndef TD_CPU_IMAGE_H
#define TD_CPU_IMAGE_H

#include "base/text.h"
#include "cpu/cpu.h"

// An offset into an image. 0 stands for NULL.
typedef size_t ImagePlace;

typedef struct {
    ImagePlace at, target;
    const char *symbol; // If not NULL, it points to this function of another object instead.
} ImagePointer;

// A C function that widens its arguments into an array of Scalar, and returns the `int` that
// `callee(description, array)` gives.
typedef struct {
    const char *symbol, *callee;
    ImagePlace description;
    VEC(DType) parameters; // No 16-bit floats, which C lacks.
} Stub;

// Zero it and set `c`. Its symbols are those of the stubs and, if set, `root_symbol` for `root`.
typedef struct {
    Compiler *c;
    Text bytes;
    VEC(ImagePointer) pointers;
    VEC(Stub) stubs;
    const char *root_symbol;
    ImagePlace root;
} Image;

// Adds a copy of `data`, or zeros if that is NULL. Any pointers in it must be NULL or be set below.
ImagePlace image_add(Image *image, const void *data, size_t bytes);
ImagePlace image_string(Image *image, const char *text); // Accepts NULL.

void image_point(Image *image, ImagePlace at, ImagePlace target);
void image_point_to_symbol(Image *image, ImagePlace at, const char *symbol);

CpuObject cpu_compile_image(const Image *image, const CpuTarget *target);

// For compile.c: adds the image to an LLVM module.
typedef struct Translation Translation;
void translate_image(Translation *e, const Image *image);

#endif
