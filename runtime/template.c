// The calls that fill a site's template from a value list: printing, strings and failures.
#include "runtime/error.h"
#include "runtime/print.h"
#include "runtime/text_stream.h"
#include "runtime/worker.h"

#include <errno.h>
#include <string.h>

static void fill(FILE *out, const char *site, const Scalar *values) {
    for (const char *at = td_site_template(site); *at; at++) {
        if (at[0] == '{' && at[1] == '}') {
            Scalar element;
            Tensor value = td_value_next(&values, &element.i);
            if (value.dtype == DT_STR) {
                fputs(element.p, out);
            } else {
                td_print_tensor(out, &value);
            }
            at++;
        } else {
            fputc(*at, out);
            if ((at[0] == '{' || at[0] == '}') && at[1] == at[0]) at++;
        }
    }
}

// The filled template, after `reserved` zero bytes, in memory from malloc; or NULL.
static void *fill_string(const char *site, const Scalar *values, size_t reserved) {
    TextStream stream;
    if (!td_text_open(&stream)) return NULL;
    for (size_t i = 0; i < reserved; i++) fputc(0, stream.out);
    fill(stream.out, site, values);
    return td_text_close(&stream);
}

int64_t td_rt_fail(Worker *worker, const char *site, const Scalar *values) {
    (void)worker;
    td_error_restore((Failure){fill_string(site, values, 0), td_cause_of(td_site_template(site))});
    return td_site_blame(site);
}

const char *td_rt_format(Worker *worker, const char *site, const Scalar *values) {
    KeptText *text = fill_string(site, values, sizeof(KeptText));
    if (!text) {
        td_fail_out_of_memory();
        td_site_blame(site);
        return NULL;
    }
    text->older = worker->texts;
    worker->texts = text;
    return text->chars;
}

int64_t td_rt_print(Worker *worker, const char *site, const Scalar *values) {
    if (!td_gpu_settle(worker)) return 1;
    FILE *out = worker->call->output;
    if (!out) return 0;
    flockfile(out);
    fill(out, site, values);
    fputc('\n', out);
    bool failed = ferror(out);
    funlockfile(out);
    if (!failed) return 0;
    td_fail("cannot write the output: %s", strerror(errno));
    return td_site_blame(site);
}

int64_t td_rt_same_text(Worker *worker, const char *a, const char *b) {
    (void)worker;
    return strcmp(a, b) == 0;
}
