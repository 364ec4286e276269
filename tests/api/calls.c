// Arguments and results: what is accepted, what is refused, and what is written where.
#include "tests/api/harness.h"

static float six[] = {1, 2, 3, 4, 5, 6};

#define REFUSES(f, text, ...) FAILS(td_call(f, VALUES(__VA_ARGS__), NULL), TD_ERROR_ARGUMENT, text)

TEST(wrong_arguments_are_named_and_the_function_stays_usable) {
    td_function *f = function_of("fn f(x: f32[N], y: f32[N]) { x + y }");
    td_value *x = vector(six, 3), *remote;
    REFUSES(f, "`y`", x, vector(six, 2));
    REFUSES(f, "`y` must be f32[N], but this is i32[3]", x, view(six, TD_I32, 1, SIZES(3), NULL));
    REFUSES(f, "`y` must be f32[N], but this is f16[3]", x, view(six, TD_F16, 1, SIZES(3), NULL));
    REFUSES(f, "`x` must be f32[N], but this is f32[2, 3]", view(six, TD_F32, 2, SIZES(2, 3), NULL),
            x);
    REFUSES(f, "`y` must be f32[N], but this is a string", x, string("y"));
    REFUSES(f, "`y` must be f32[N], but this is a list of 1 item", x, list(VALUES(x)));
    REFUSES(f, "`y` is missing", x);
    REFUSES(f, "takes 2 arguments, but was given 3", x, x, x);
    OK(td_tensor_wrap(six, TD_F32, 1, SIZES(3), NULL, (td_device){TD_DEVICE_CUDA, 1}, 0, &remote));
    FAILS(td_call(f, VALUES(x, keep(remote)), NULL), TD_ERROR_DEVICE, "`x` on cpu, `y` on cuda:1");
    SHOWS(result_of(f, VALUES(x, x)), "[2.0, 4.0, 6.0]");
    REFUSES(f, "`y`", x, vector(six, 4));
    SHOWS(result_of(f, VALUES(vector(NULL, 0), vector(NULL, 0))), "[]");
}

TEST(a_message_that_speaks_of_devices_is_no_device_error) {
    td_function *f = function_of("fn f(x: f32[N], why: str) { assert(x[0] < 0, why) }");
    FAILS(td_call(f, VALUES(vector(six, 3), string("error: devices differ: a")), NULL),
          TD_ERROR_RUN, "assertion failed: error: devices differ: a");
    CHECK(!strstr(td_last_error(), "the call has"));
}

TEST(numbers_adapt_as_literals_do) {
    td_function *f = function_of("fn f(a: u8, b: f32, c: i64 = 7) { (a, b, c) }");
    SHOWS(result_of(f, VALUES(integer(255), integer(2))), "(255, 2.0, 7)");
    SHOWS(result_of(f, VALUES(integer(0), real(0.1), integer(-1))), "(0, 0.1, -1)");
    SHOWS(result_of(f, VALUES(integer(1), view(six, TD_F32, 0, NULL, NULL), NULL)), "(1, 1.0, 7)");
    CHECK(td_function_compile_count(f) == 2);
    REFUSES(f, "`a` must be u8, but this is 256", integer(256), real(1));
    REFUSES(f, "`a` must be u8, but this is 1.0", real(1), real(1));

    td_value *doubles = view(ARRAY(double, 1), TD_F64, 1, SIZES(1), NULL);
    f = function_of("fn f(x: T[N], s: T, t) { (x * s, x * t, t) }");
    SHOWS(result_of(f, VALUES(doubles, real(1.0 / 3), real(1.0 / 3))),
          "([0.3333333333333333], [0.3333333333333333], 0.33333334)");
    SHOWS(result_of(f, VALUES(vector(six, 1), real(1.0 / 3), integer(2))),
          "([0.33333334], [2.0], 2)");
}

TEST(every_kind_of_value_passes_through) {
    td_value *dtype, *device, *none;
    OK(td_dtype_new(TD_I16, &dtype));
    OK(td_device_new(td_cpu(), &device));
    OK(td_none_new(&none));
    td_function *f =
        function_of("fn f(s: str, t: dtype, d: device, n, x: f32[N]) { (s, t, d, n, [t(x)], x) }");
    td_value *all =
        result_of(f, VALUES(string("a"), keep(dtype), keep(device), keep(none), vector(six, 2)));
    SHOWS(all, "(\"a\", i16, cpu, none, [[1, 2]], [1.0, 2.0])");
    CHECK(td_tensor_data(td_tree_item(all, 5)) != six);
    SHOWS(result_of(function_of("fn f() {}"), NULL, 0), "none");
}

static const char model[] = "struct Layer { w: f32[_], b: f32 }\n"
                            "struct Model { layers: list[Layer], scale: f32 }\n"
                            "fn f(m: Model) { [sum(l.w) * m.scale + l.b for l in m.layers] }";

TEST(structs_match_by_name_by_position_or_by_dotted_keys) {
    td_function *f = function_of(model);
    td_value *w = vector(six, 2), *one = real(1), *ten = real(10);
    td_value *layers =
        tuple(VALUES(record(FIELDS("b", "w"), VALUES(one, w)), tuple(VALUES(w, ten))));
    SHOWS(result_of(f, VALUES(record(FIELDS("scale", "layers"), VALUES(ten, layers)))),
          "[31.0, 40.0]");
    td_value *flat = record(FIELDS("layers.1.b", "scale", "layers.0.w", "layers.1.w", "layers.0.b"),
                            VALUES(ten, ten, w, w, one));
    SHOWS(result_of(f, VALUES(flat)), "[31.0, 40.0]");
    CHECK(td_function_compile_count(f) == 1);
    SHOWS(result_of(function_of("fn f(m) { m.layers[1].b + m.scale }"), VALUES(flat)), "20.0");

    REFUSES(f, "`m.layers.0.b` is missing", record(FIELDS("layers.0.w", "scale"), VALUES(w, one)));
    REFUSES(f, "`m.layers.0.w` must be f32[_], but this is 1.0",
            record(FIELDS("layers.0.w", "layers.0.b", "scale"), VALUES(one, one, one)));
    SHOWS(result_of(f, VALUES(record(FIELDS("layers", "scale", "unused"), VALUES(layers, ten, w)))),
          "[31.0, 40.0]");
    REFUSES(function_of("fn f(p: (f32, f32)) {}"), "`p` must be (f32, f32), which has no `2`",
            record(FIELDS("0", "1", "2"), VALUES(one, one, one)));
    REFUSES(f, "`m.layers` is given both whole and in parts",
            record(FIELDS("layers", "layers.0.b", "scale"), VALUES(layers, one, one)));
}

TEST(inout_writes_the_hosts_memory_at_any_strides) {
    float data[] = {1, 2, 3, 4, 5, 6};
    td_function *f = function_of("fn f(inout x: f32[N], y: f32[N]) { x += y\n x }");
    SHOWS(result_of(f, VALUES(vector(data, 3), vector(six, 3))), "[2.0, 4.0, 6.0]");
    td_value *evens = view(data, TD_F32, 1, SIZES(3), SIZES(2));
    td_value *odds_backwards = view(data + 5, TD_F32, 1, SIZES(3), SIZES(-2));
    SHOWS(result_of(f, VALUES(evens, odds_backwards)), "[8.0, 10.0, 9.0]");
    SHOWS(vector(data, 6), "[8.0, 4.0, 10.0, 4.0, 9.0, 6.0]");

    f = function_of("fn f(inout a: f32[N], inout b: f32[N]) { let t = a\n a = b\n b = t }");
    result_of(f, VALUES(evens, odds_backwards));
    SHOWS(vector(data, 6), "[6.0, 9.0, 4.0, 10.0, 4.0, 8.0]");
    result_of(f, VALUES(vector(data, 3), vector(data + 3, 3)));
    SHOWS(vector(data, 6), "[10.0, 4.0, 8.0, 6.0, 9.0, 4.0]");
}

TEST(inout_reaches_every_leaf_of_a_tree) {
    float total[] = {1, 2};
    int64_t steps = 5;
    td_value *label = string("old");
    td_function *f =
        function_of("struct C { total: f32[2], steps: i64, label: str }\n"
                    "fn f(inout c: C) { c.total *= 2\n c.steps += 1\n c.label = \"new\" }");
    td_value *c = record(FIELDS("steps", "label", "total"),
                         VALUES(view(&steps, TD_I64, 0, NULL, NULL), label, vector(total, 2)));
    result_of(f, VALUES(c));
    SHOWS(c, "(steps=6, label=\"new\", total=[2.0, 4.0])");
    SHOWS(label, "new");
    REFUSES(f, "`c.steps` is `inout`, but it is a number",
            tuple(VALUES(vector(total, 2), integer(1), label)));
}

TEST(inout_may_not_overlap_or_be_read_only) {
    _Alignas(8) float data[] = {1, 2, 3, 4, 5, 6};
    td_value *x = vector(data, 3), *constant;
    td_function *f = function_of("fn f(inout x, y) { x = x }");
    REFUSES(f, "`x` is `inout`, but shares memory with `y`", x, x);
    REFUSES(f, "shares memory with `y`", x, vector(data + 2, 3));
    REFUSES(f, "shares memory with `y`", x, view(data + 4, TD_F32, 1, SIZES(3), SIZES(-1)));
    REFUSES(f, "one another", view(data, TD_F32, 1, SIZES(3), SIZES(0)), vector(six, 3));
    REFUSES(f, "shares memory with `y`", view(data + 1, TD_F32, 1, SIZES(2), SIZES(4)),
            view(data, TD_F64, 1, SIZES(1), NULL));
    REFUSES(f, "`x.0` is `inout`, but shares memory with `x.1`",
            list(VALUES(x, vector(data + 1, 3))), real(1));
    OK(td_tensor_wrap(data, TD_F32, 1, SIZES(3), NULL, td_cpu(), TD_READ_ONLY, &constant));
    REFUSES(f, "`x` is `inout`, but it is read-only", keep(constant), vector(six, 3));
    result_of(f, VALUES(vector(data + 3, 3), constant));
    SHOWS(vector(data, 6), "[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]");
}

// Marks a 2 by 3 view's elements, and says whether one was marked before.
static bool mark(bool *marks, int start, const int64_t *strides) {
    bool repeated = false;
    for (int i = 0; i < 6; i++) {
        bool *cell = &marks[start + i / 3 * strides[0] + i % 3 * strides[1]];
        repeated |= *cell;
        *cell = true;
    }
    return repeated;
}

TEST(overlap_is_exact_for_random_strides) {
    td_function *f = function_of("fn f(inout x: i16[2, 3], y: i16[2, 3]) { x = y }");
    int16_t data[64];
    for (int trial = 0; trial < 400; trial++) {
        int64_t a[] = {rand() % 15 - 7, rand() % 15 - 7}, b[] = {rand() % 15 - 7, rand() % 15 - 7};
        int start = 24 + rand() % 16;
        bool written[64] = {0}, read[64] = {0}, clashes = mark(written, 32, a);
        mark(read, start, b);
        for (int i = 0; i < 64; i++) {
            clashes |= written[i] && read[i];
            data[i] = (int16_t)i;
        }
        td_value *x = view(data + 32, TD_I16, 2, SIZES(2, 3), a),
                 *y = view(data + start, TD_I16, 2, SIZES(2, 3), b);
        CHECK(td_call(f, VALUES(x, y), NULL) == (clashes ? TD_ERROR_ARGUMENT : TD_OK));
        for (int i = 0; i < 6 && !clashes; i++)
            CHECK(data[32 + i / 3 * a[0] + i % 3 * a[1]] == start + i / 3 * b[0] + i % 3 * b[1]);
        for (int i = 0; i < 64; i++) CHECK(data[i] == i || (written[i] && !clashes));
    }
}

TEST(results_go_into_the_hosts_memory) {
    float out[6] = {0}, total = 0;
    td_function *f =
        function_of("struct R { y: f32[_], total: f32 }\nfn f(x: f32[N]) { R(2 * x, sum(x)) }");
    td_value *x = vector(six, 3), *sum = view(&total, TD_F32, 0, NULL, NULL);
    OK(td_call_into(f, VALUES(x), tuple(VALUES(vector(out, 3), sum))));
    OK(td_call_into(
        f, VALUES(vector(six + 4, 2)),
        record(FIELDS("total", "y"), VALUES(sum, view(out + 5, TD_F32, 1, SIZES(2), SIZES(-1))))));
    FAILS(td_call_into(f, VALUES(vector(six + 1, 4)), tuple(VALUES(vector(out, 2), sum))),
          TD_ERROR_ARGUMENT, "`destination` has f32[2] where it must receive f32[4]");
    FAILS(td_call_into(f, VALUES(x), sum), TD_ERROR_ARGUMENT, "`destination`");
    FAILS(td_call_into(f, VALUES(x), tuple(VALUES(x, sum))), TD_ERROR_ARGUMENT,
          "`destination.0` is written, but shares memory with `x`");
    SHOWS(vector(out, 6), "[2.0, 4.0, 6.0, 0.0, 12.0, 10.0]");
    CHECK(total == 11);

    f = function_of("fn f(inout x: f32[N], n: i64) { x = x * x\n (x, x, f32(arange(n))) }");
    for (int n = 1; n <= 2; n++) {
        float state[] = {2, 3}, room[6] = {0};
        td_value *parts = list(VALUES(vector(room, 2), vector(room + 2, 2), vector(room + 4, n)));
        OK(td_call_into(f, VALUES(vector(state, 2), integer(n)), parts));
        FAILS(td_call_into(f, VALUES(vector(ARRAY(float, 2, 3), 2), integer(9)), parts),
              TD_ERROR_ARGUMENT, "f32[9]");
        CHECK(state[1] == 9 && room[1] == 9 && room[3] == 9 && room[5] == n - 1);
    }

    f = function_of("fn f(x: f32[N]) { x[x > 4] }");
    OK(td_call_into(f, VALUES(vector(six, 6)), vector(out, 2)));
    FAILS(td_call_into(f, VALUES(vector(six, 6)), vector(out + 2, 1)), TD_ERROR_ARGUMENT, "f32[2]");
    SHOWS(vector(out, 4), "[5.0, 6.0, 6.0, 0.0]");
}

TEST(a_call_may_have_many_tensors) {
    enum { COUNT = 60 };
    float data[COUNT];
    td_value *items[COUNT];
    for (int i = 0; i < COUNT; i++) {
        data[i] = (float)i;
        items[i] = vector(&data[i * 7 % COUNT], 1);
    }
    td_function *f =
        function_of("fn f(inout xs: list[f32[1]]) { xs = [xs[59 - i] for i in range(60)] }");
    result_of(f, VALUES(list(items, COUNT)));
    for (int i = 0; i < COUNT; i++) CHECK(data[i * 7 % COUNT] == (COUNT - 1 - i) * 7 % COUNT);
    items[41] = items[3];
    REFUSES(f, "`xs.41`", list(items, COUNT));
}
