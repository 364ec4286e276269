// Compiling: listings, diagnostics, options, and how often a function is compiled.
#include "tests/api/harness.h"

#include <stdio.h>

#define SAME(a, b) (strcmp(a, b) == 0)

static float ones[64] = {1, 1, 1, 1};

TEST(a_module_lists_its_functions_and_their_types) {
    td_module *module =
        module_of("struct P[N] { w: f32[N], tags: list[str] }\n"
                  "export fn f(inout p: P[N], x: T[..B], k: i32 = 2) -> f32[N] { p.w }\n"
                  "fn g(y) { y }",
                  NULL);
    td_function *f = td_module_function(module, 0), *g = td_module_function(module, 1);
    CHECK(td_module_function_count(module) == 2 && !td_module_function(module, 2));
    CHECK(SAME(td_function_signature(f), "fn f(inout p: P[N], x: T[..B], k: i32 = 2) -> f32[N]"));
    CHECK(SAME(td_function_result_text(f), "f32[N]") && SAME(td_function_result_text(g), ""));
    CHECK(td_function_is_exported(f) && !td_function_is_exported(g) &&
          SAME(td_function_name(g), "g"));
    CHECK(td_function_parameter_count(f) == 3 && SAME(td_function_parameter_name(f, 1), "x"));
    CHECK(td_function_parameter_flags(f, 0) == TD_PARAMETER_INOUT);
    CHECK(td_function_parameter_flags(f, 2) == TD_PARAMETER_OPTIONAL);

    const td_type *p = td_function_parameter_type(f, 0), *x = td_function_parameter_type(f, 1);
    CHECK(td_type_kind(p) == TD_KIND_STRUCT && SAME(td_type_text(p), "P[N]") &&
          td_type_count(p) == 2);
    const td_type *w = td_type_item(p, 0), *tags = td_type_item(p, 1);
    CHECK(SAME(td_type_field(p, 0), "w") && td_type_dtype(w) == TD_F32 && td_type_rank(w) == 1);
    CHECK(td_type_count(tags) == -1 && td_type_kind(td_type_item(tags, 5)) == TD_KIND_STRING);
    CHECK(td_type_dtype(x) == TD_ANY_DTYPE && td_type_rank(x) == -1);
    CHECK(td_type_kind(td_function_parameter_type(g, 0)) == TD_KIND_ANY);
    FAILS(td_module_find(module, "h", &f), TD_ERROR_NOT_FOUND, "no function `h`");
}

TEST(diagnostics_come_as_text_and_as_positions) {
    const char *source = "fn f(value: f32) { valeu }\nfn g(a: f32[M], b: f32[N]) {\n  a + b\n}";
    td_module *module;
    FAILS(td_compile_string("c:1/a.td", source, strlen(source), NULL, &module), TD_ERROR_COMPILE,
          "c:1/a.td:1:20: error: ");
    const td_diagnostic *d = td_last_diagnostic(0);
    CHECK(!module && SAME(d->file, "c:1/a.td") && d->line == 1 && d->column == 20 &&
          d->length == 5);
    CHECK(strstr(d->message, "valeu") && strstr(d->hint, "`value`") && !d->is_note);
    d = td_last_diagnostic(1);
    CHECK(d->line == 3 && strstr(d->message, "sizes differ") && !td_last_diagnostic(2));

    td_function *f = function_of("fn f(x: f32[N], i: i64) {\n  x[i]\n}");
    FAILS(td_call(f, VALUES(vector(ones, 2), integer(5)), NULL), TD_ERROR_RUN, "test.td:2:");
    CHECK(td_last_diagnostic(0)->line == 2 && !td_last_diagnostic(1));
    FAILS(td_call(NULL, NULL, 0, NULL), TD_ERROR_ARGUMENT, "NULL");
    CHECK(td_last_diagnostic(0)->line == 0 &&
          SAME(td_last_diagnostic(0)->message, td_last_error()));
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

TEST(a_file_compiles_with_its_imports_and_results_outlive_it) {
    write_file("parts.td", "struct Pair { low: i64, high: i64 }");
    write_file("main.td", "from \"parts.td\" import Pair\nfn f(n: i64) { Pair(n, 2 * n) }");
    td_module *module;
    OK(td_compile_file("main.td", NULL, &module));
    td_value *pair = result_of(td_module_function(module, 0), VALUES(integer(4)));
    td_module_free(module);
    SHOWS(pair, "Pair(low=4, high=8)");
    FAILS(td_compile_file("absent.td", NULL, &module), TD_ERROR_FILE, "absent.td");
}

TEST(twenty_row_counts_cause_two_compiles) {
    td_function *f = function_of(
        "fn f(x: f32[M, N], y: f32[M], k: f32, n: i64) { sum(x) * k + sum(y) + f32(n) }");
    for (int rows = 1; rows <= 20; rows++) {
        td_value *x = view(ones, TD_F32, 2, SIZES(rows, 2), NULL);
        double total;
        OK(td_value_float(result_of(f, VALUES(x, vector(ones, rows), real(rows), integer(rows))),
                          &total));
        CHECK(total == (rows < 2 ? 2 : 4) * rows + (rows < 4 ? rows : 4) + rows);
        CHECK(td_function_compile_count(f) == (rows == 1 ? 1 : 2));
    }
}

TEST(a_generic_function_is_compiled_for_each_type) {
    td_function *f = function_of("fn f(x) { x[0] + x[0] }");
    td_value *bytes = view(ARRAY(uint8_t, 200), TD_U8, 1, SIZES(1), NULL);
    OK(td_function_prepare(f, VALUES(bytes)));
    CHECK(td_function_compile_count(f) == 1);
    SHOWS(result_of(f, VALUES(bytes)), "144");
    for (int again = 0; again < 2; again++) {
        FAILS(td_call(f, VALUES(string("a")), NULL), TD_ERROR_COMPILE, "test.td:1:");
        FAILS(td_call(f, VALUES(real(1)), NULL), TD_ERROR_COMPILE, "test.td:1:");
        CHECK(!td_last_diagnostic(1) || td_last_diagnostic(1)->is_note);
    }
    SHOWS(result_of(f, VALUES(vector(ones, 1))), "2.0");
    CHECK(td_function_compile_count(f) == 2);
}

TEST(options_fix_sizes_or_leave_them_open) {
    const char *source = "fn f(x: f32[M, N]) { sum(x) }";
    td_options *options;
    td_module *module;
    OK(td_options_new(&options));
    OK(td_options_set_size(options, "N", 2));
    OK(td_options_set_specialize(options, false));
    td_function *f = td_module_function(module_of(source, options), 0);
    OK(td_options_set_cpu(options, "abacus"));
    FAILS(td_compile_string(NULL, source, strlen(source), options, &module), TD_ERROR_COMPILE,
          "abacus");
    OK(td_options_set_device(options, (td_device){TD_DEVICE_CUDA, 0}));
    FAILS(td_compile_string(NULL, source, strlen(source), options, &module), TD_ERROR_DEVICE,
          "cuda");
    td_options_free(options);

    td_value *wide = view(ones, TD_F32, 2, SIZES(1, 3), NULL);
    FAILS(td_call(f, VALUES(wide), NULL), TD_ERROR_ARGUMENT,
          "`N` is fixed at 2, but `x` makes it 3");
    SHOWS(result_of(f, VALUES(view(ones, TD_F32, 2, SIZES(1, 2), NULL))), "2.0");
    SHOWS(result_of(f, VALUES(view(ones, TD_F32, 2, SIZES(2, 2), NULL))), "4.0");
    CHECK(td_function_compile_count(f) == 1);
}
