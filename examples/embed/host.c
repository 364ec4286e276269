// A C host that compiles td source while it runs, and calls it on its own memory.
//
//   cc host.c $(pkg-config --cflags --libs td) -o host && ./host
#include <td/jit.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char source[] = "struct Scores[M, N] { z: f32[M, N], mean: f32[N] }\n"
                             "fn standardize(x: f32[M, N]) -> Scores[M, N] {\n"
                             "    Scores((x - mean(x, axis=0)) / std(x, axis=0), mean(x, axis=0))\n"
                             "}\n"
                             "fn clip(inout x: f32[N], limit: f32) { x = minimum(x, limit) }\n";

static void check(td_status status) {
    if (status == TD_OK) return;
    fprintf(stderr, "%s\n", td_last_error());
    exit(1);
}

static void show(const char *name, const td_value *value) {
    td_value *text;
    check(td_value_format(value, &text));
    printf("%s = %s", name, td_string_text(text));
    td_value_release(text);
}

int main(void) {
    td_module *module;
    td_function *standardize, *clip;
    check(td_compile_string("scores.td", source, strlen(source), NULL, &module));
    for (int i = 0; i < td_module_function_count(module); i++)
        puts(td_function_signature(td_module_function(module, i)));
    check(td_module_find(module, "standardize", &standardize));
    check(td_module_find(module, "clip", &clip));

    // Wrapping copies nothing. The result is a tree, which owns its items.
    float data[2][2] = {{1, 10}, {3, 30}};
    td_value *table, *scores;
    check(td_tensor_wrap(data, TD_F32, 2, (int64_t[]){2, 2}, NULL, td_cpu(), 0, &table));
    check(td_call(standardize, &table, 1, &scores));
    const float *z = td_tensor_data(td_struct_find(scores, "z"));
    show("mean", td_struct_find(scores, "mean"));
    printf(", z[0][0] = %g\n", z[0]);

    // The second column is a vector with a stride of 2, and `inout` writes it where it lies.
    td_value *column, *limit;
    check(td_tensor_wrap(&data[0][1], TD_F32, 1, (int64_t[]){2}, (int64_t[]){2}, td_cpu(), 0,
                         &column));
    check(td_float_new(15, &limit));
    check(td_call(clip, (td_value *[]){column, limit}, 2, NULL));
    show("table", table);

    // A mistake gives a status, and the module stays usable.
    if (td_call(clip, (td_value *[]){table, limit}, 2, NULL) != TD_OK) {
        const td_diagnostic *error = td_last_diagnostic(0);
        printf("\nline %d, column %d: %s\n", error->line, error->column, error->message);
    }

    td_value_release(limit);
    td_value_release(column);
    td_value_release(scores);
    td_value_release(table);
    td_module_free(module);
    return 0;
}
