// Ranks that disagree would hang, or mix up their data. So each first describes its collective: a
// line for the call, and then one for each tensor.
#include "runtime/dist/collective.h"

#include "runtime/error.h"
#include "runtime/text_stream.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void describe_part(FILE *out, const Part *part) {
    fprintf(out, "\n%s", dtype_name(part->own_dtype));
    for (int axis = 0; axis < part->own_rank; axis++)
        fprintf(out, "%s%" PRId64, axis ? ", " : "[", part->tensor.sizes[axis]);
    if (part->own_rank) fputc(']', out);
}

// From malloc, or NULL.
static char *describe(const Collective *c) {
    TextStream stream;
    if (!td_text_open(&stream)) return NULL;
    FILE *out = stream.out;
    int64_t count = 0;
    while (count < c->count && c->parts[count].own_rank >= 0) count++;
    fprintf(out, "%.*s\n`%s`", (int)strcspn(c->site, "\n"), c->site, c->title);
    if (count)
        fprintf(out, " of %" PRId64 " tensor%s on %s", count, count > 1 ? "s" : "",
                c->gpu < 0 ? "the CPU" : "a GPU");
    for (int64_t i = 0; i < count; i++) describe_part(out, &c->parts[i]);
    return td_text_close(&stream);
}

typedef struct {
    const char *chars;
    int length;
} Line;

static Line line_at(const char *chars) { return (Line){chars, (int)strcspn(chars, "\n")}; }
static Line next_line(Line line) {
    return line_at(line.chars + line.length + (line.chars[line.length] != '\0'));
}
static bool same_line(Line x, Line y) {
    return x.length == y.length && !memcmp(x.chars, y.chars, (size_t)x.length);
}

static bool report(const Dispute *d) {
    Line places[] = {line_at(d->texts[0]), line_at(d->texts[1])};
    Line call = next_line(places[0]), x = call, y = next_line(places[1]);
    int position = -1;
    for (; x.length && same_line(x, y); position++) x = next_line(x), y = next_line(y);
    if (position < 0) {
        td_fail("the ranks disagree: rank %d is at %.*s, but rank %d is at %.*s\n"
                "every rank must make the same collective calls, in the same order",
                d->ranks[0], x.length, x.chars, d->ranks[1], y.length, y.chars);
    } else {
        td_fail("the ranks disagree in %.*s: tensor %d is %.*s on rank %d, but %.*s on rank %d\n"
                "tensors count from 0",
                call.length, call.chars, position, x.length, x.chars, d->ranks[0], y.length,
                y.chars, d->ranks[1]);
    }
    for (int side = 0; side < 2 && !same_line(places[0], places[1]); side++)
        if (places[side].length)
            td_fail("%s; rank %d is at %.*s", td_last_error(), d->ranks[side], places[side].length,
                    places[side].chars);
    return false;
}

bool td_ranks_agree(const Collective *c) {
    char *text = describe(c);
    if (!text) return td_fail_out_of_memory();
    Dispute dispute;
    bool ok = td_mpi_check(c->mpi->agree(text, &dispute));
    free(text);
    return ok && (!dispute.texts[0] || report(&dispute));
}
