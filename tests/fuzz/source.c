// td source: the scanner, the parser, the checker and the formatter.
#include "base/source.h"
#include "elaborate/elaborate.h"
#include "syntax/format.h"
#include "syntax/parse.h"
#include "tests/fuzz/fuzz.h"

typedef struct {
    Algebra algebra;
    const uint8_t *data;
    size_t size;
} Input;

static void check(void *data) {
    Input *input = data;
    Source *source = source_from_text(input->algebra.c, "absent/fuzz.td", (const char *)input->data,
                                      input->size);
    Compiler *c = input->algebra.c;
    const char *once = format_file(c, parse_file(c, source));
    REQUIRE(!strcmp(
        once, format_file(c, parse_file(c, source_from_text(c, "again", once, strlen(once))))));
    program_check(program_load(&input->algebra, source), DEVICE_CPU);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    // An import by path could name a device that never ends.
    if (memmem(data, size, "\"/", 2)) return 0;
    Input input = {.algebra.c = compiler_new(), .data = data, .size = size};
    bool is_sound = compiler_try(input.algebra.c, check, &input);
    const char *report = diag_report(input.algebra.c);
    REQUIRE(is_sound == !*report);
    REQUIRE(!strstr(report, "error: internal error") || memmem(data, size, "internal error", 14));
    compiler_free(input.algebra.c);
    return 0;
}
