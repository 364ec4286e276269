// The steps in order: check the paths, plan each function, generate objects, link, and write.
#include "aot/aot.h"

#include "aot/c_text.h"
#include "aot/export.h"
#include "driver/gpu_code.h"
#include "runtime/file.h"

#include <string.h>
#include <sys/stat.h>

typedef struct {
    Module *module;
    const Order *order;
    Product *product;
} Build;

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool product_kind(const char *path, ProductKind *kind) {
    const char *name = file_name(path), *dot = strrchr(name, '.');
    *kind = !dot ? PRODUCT_EXECUTABLE : strcmp(dot, ".a") == 0 ? PRODUCT_ARCHIVE : PRODUCT_SHARED;
    return *name && (*kind != PRODUCT_SHARED || strcmp(dot, ".so") == 0);
}

// "image", of "out/libimage.so".
static const char *library_name(Compiler *c, const char *path) {
    const char *name = file_name(path), *dot = strrchr(name, '.');
    if (dot == name) return "lib";
    if (strncmp(name, "lib", 3) == 0 && dot > name + 3) name += 3;
    return string_copy(c, name, (size_t)(dot - name));
}

static void check_path(const Build *b, const char *path) {
    Compiler *c = b->module->c;
    struct stat source, output;
    if (stat(b->module->source->name, &source) == 0 && stat(path, &output) == 0 &&
        source.st_dev == output.st_dev && source.st_ino == output.st_ino)
        diag_fail(c, (Span){0}, "cannot write `%s`: it is the program's source", path);
    if (!td_file_can_replace(path)) diag_fail(c, (Span){0}, "%s", td_last_error());
}

// The second x86-64 level is left out: it gains little on the first, and few processors stop there.
static void choose_targets(Compiler *c, const Order *order, Contents *contents) {
    static const Isa x86_levels[] = {ISA_SSE2, ISA_AVX2, ISA_AVX512};
    bool is_x86 = td_native_isa() != ISA_PORTABLE;
    if (!order->cpu && is_x86) {
        for (int i = 0; i < COUNT_OF(x86_levels); i++)
            VEC_PUSH(c, contents->targets, cpu_target(c, td_isa_name(x86_levels[i])));
        return;
    }
    const CpuTarget *target = cpu_target(c, order->cpu ? order->cpu : td_isa_name(ISA_PORTABLE));
    VEC_PUSH(c, contents->targets, target);
    if (order->kind == PRODUCT_ARCHIVE || is_x86 == (target->isa != ISA_PORTABLE)) return;
    Diagnostic *d = diag_new(c, (Span){0}, "this tdc has no runtime for `%s`", target->name);
    diag_hint(c, d, "make a `.a`, and link it with a libtdrt that was built for that processor");
    diag_raise(c, d);
}

static const char *remarks(const Build *b, const Contents *contents) {
    Compiler *c = b->module->c;
    const char *library = file_name(b->order->path);
    return string_format(c,
                         "The header of %s, which tdc %s made from %s.\n\n"
                         "It needs a processor of the level %s or later. %s\n"
                         "The runtime's declarations come first, and the library's own at the end.",
                         library, TD_VERSION, file_name(b->module->source->name),
                         td_isa_name(contents->targets.items[0]->isa),
                         b->order->kind == PRODUCT_ARCHIVE ? "Link it with libtdrt."
                                                           : "It carries its own runtime.");
}

static void build(void *data) {
    const Build *b = data;
    Compiler *c = b->module->c;
    const Order *order = b->order;
    Product *product = b->product;
    Contents contents = {.prefix = "td",
                         .main = order->main,
                         .device = order->device,
                         .use_cache = order->use_cache};
    contents.cuda_archs = order->cuda_archs ? order->cuda_archs : USUAL_CUDA_ARCHS;
    contents.is_listed = order->kind != PRODUCT_ARCHIVE;
    check_path(b, order->path);
    if (order->kind != PRODUCT_EXECUTABLE) {
        const char *name = library_name(c, order->path);
        int folder_length = (int)(file_name(order->path) - order->path);
        product->header_path = string_format(c, "%.*s%s.h", folder_length, order->path, name);
        check_path(b, product->header_path);
        contents.prefix = c_prefix(c, name);
    }
    choose_targets(c, order, &contents);
    VEC_EACH (request, order->requests)
        VEC_PUSH(c, contents.exports, plan_export(b->module, &request));
    if (product->header_path) {
        name_exports(c, contents.exports, contents.prefix);
        product->header = header_text(c, contents.exports, contents.prefix, remarks(b, &contents));
    }
    product->file =
        link_product(c, order->kind, file_name(order->path), library_objects(c, &contents),
                     program_imports(b->module->program, "dist"));
}

bool aot_build(Module *module, const Order *order, Product *product) {
    *product = (Product){0};
    return module_try(module, build, &(Build){module, order, product});
}

// Whoever may read it may run it, as after a linker.
static bool write_file(FILE *out, const void *data) {
    const Build *b = data;
    struct stat status;
    if (b->order->kind != PRODUCT_ARCHIVE && fstat(fileno(out), &status) == 0 &&
        S_ISREG(status.st_mode))
        fchmod(fileno(out), (status.st_mode & 0777) | (status.st_mode & 0444) >> 2);
    fwrite(b->product->file.bytes, 1, b->product->file.size, out);
    return true;
}

// The library is replaced once the new header is whole but before it takes the old one's place, so
// a full disk leaves both as they were.
static bool write_header_and_file(FILE *out, const void *data) {
    const Build *b = data;
    fputs(b->product->header, out);
    return td_file_flush(out, b->product->header_path) &&
           td_file_replace(b->order->path, write_file, b);
}

bool aot_write(const Order *order, const Product *product) {
    Build b = {.order = order, .product = (Product *)product};
    bool ok = product->header ? td_file_replace(product->header_path, write_header_and_file, &b)
                              : td_file_replace(order->path, write_file, &b);
    return ok || td_error_place("", "");
}
