// Values, devices, files and DLPack, with no compiler involved.
#include "runtime/host/dlpack.h"
#include "tests/api/harness.h"

#include <stdio.h>

static float six[] = {1, 2, 3, 4, 5, 6};

TEST(a_wrapped_tensor_is_the_hosts_memory) {
    td_value *x = view(six, TD_F32, 2, SIZES(2, 3), NULL);
    CHECK(td_tensor_data(x) == six && td_tensor_rank(x) == 2 && td_tensor_shape(x)[1] == 3);
    CHECK(td_tensor_is_dense(x) && td_tensor_strides(x)[0] == 3 && td_value_dtype(x) == TD_F32);
    SHOWS(view(six, TD_F32, 2, SIZES(3, 2), SIZES(1, 3)), "[[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]");
    SHOWS(view(six + 5, TD_F32, 1, SIZES(3), SIZES(-2)), "[6.0, 4.0, 2.0]");
    SHOWS(view(six, TD_F32, 2, SIZES(2, 2), SIZES(0, 1)), "[[1.0, 2.0], [1.0, 2.0]]");
    CHECK(td_tensor_is_dense(view(six, TD_F32, 2, SIZES(1, 6), SIZES(INT64_MIN, 1))));
    SHOWS(view(NULL, TD_F32, 2, SIZES(0, 3), SIZES(7, 7)), "[]");
}

static td_status wrap(const void *data, int dtype, int rank, int64_t *shape, int64_t *strides) {
    td_value *out = (td_value *)six;
    td_status status =
        td_tensor_wrap(data, (td_dtype)dtype, rank, shape, strides, td_cpu(), 0, &out);
    CHECK(!out);
    return status;
}

TEST(a_tensor_that_cannot_be_is_refused) {
    FAILS(wrap(NULL, TD_F32, 1, SIZES(2), NULL), TD_ERROR_ARGUMENT, "`data` is NULL");
    FAILS(wrap((char *)six + 1, TD_F32, 1, SIZES(2), NULL), TD_ERROR_ARGUMENT, "not aligned");
    FAILS(wrap(six, 12, 1, SIZES(2), NULL), TD_ERROR_ARGUMENT, "`dtype` is 12");
    FAILS(wrap(six, TD_F32, 17, SIZES(2), NULL), TD_ERROR_ARGUMENT, "`rank` is 17");
    FAILS(wrap(six, TD_F32, 1, NULL, NULL), TD_ERROR_ARGUMENT, "`shape` is NULL");
    FAILS(wrap(six, TD_F32, 1, SIZES(-1), NULL), TD_ERROR_ARGUMENT, "negative");
    FAILS(wrap(six, TD_F32, 2, SIZES(1LL << 40, 1LL << 40), NULL), TD_ERROR_ARGUMENT, "`shape`");
    FAILS(wrap(six, TD_F32, 1, SIZES(2), SIZES(INT64_MIN)), TD_ERROR_ARGUMENT, "`strides`");
    td_value *out;
    FAILS(td_tensor_new(TD_U8, 1, SIZES(1LL << 60), td_cpu(), &out), TD_ERROR_MEMORY,
          "out of memory");
    FAILS(td_tensor_new(TD_U8, 0, NULL, (td_device){7, 0}, &out), TD_ERROR_DEVICE, "`device`");
}

TEST(null_pointers_are_refused_by_name) {
    td_value *out;
    td_module *module;
    td_function *f = function_of("fn f(x: f32) { x }");
    FAILS(td_call(NULL, NULL, 0, &out), TD_ERROR_ARGUMENT, "`function` is NULL");
    FAILS(td_call(f, NULL, 1, &out), TD_ERROR_ARGUMENT, "`arguments` is NULL");
    FAILS(td_call(f, VALUES(NULL), &out), TD_ERROR_ARGUMENT, "`x` is missing or NULL");
    FAILS(td_call_into(f, VALUES(real(1)), NULL), TD_ERROR_ARGUMENT, "`destination` is NULL");
    FAILS(td_compile_string("a", NULL, 0, NULL, &module), TD_ERROR_ARGUMENT, "`source` is NULL");
    FAILS(td_compile_file(NULL, NULL, &module), TD_ERROR_ARGUMENT, "`path` is NULL");
    FAILS(td_module_find(NULL, "f", &f), TD_ERROR_ARGUMENT, "`module` is NULL");
    FAILS(td_int_new(1, NULL), TD_ERROR_ARGUMENT, "`out` is NULL");
    FAILS(td_string_new(NULL, &out), TD_ERROR_ARGUMENT, "`text` is NULL");
    FAILS(td_list_new(VALUES(real(1), NULL), &out), TD_ERROR_ARGUMENT, "`items[1]` is NULL");
    FAILS(td_struct_new(NULL, NULL, VALUES(real(1)), &out), TD_ERROR_ARGUMENT, "`fields` is NULL");
    FAILS(td_tensor_from_dlpack(NULL, &out), TD_ERROR_ARGUMENT, "`managed` is NULL");
    CHECK(!td_tensor_data(NULL) && !td_tree_item(NULL, 0) && !td_function_name(NULL));
    CHECK(!td_tensor_shape(string("a")) && !td_string_text(real(1)) && !td_type_item(NULL, 0));
}

static void count(void *counter) { ++*(int *)counter; }

TEST(adopted_memory_is_released_with_its_last_reference) {
    int releases = 0;
    td_value *x, *pair;
    OK(td_tensor_adopt(six, TD_F32, 1, SIZES(2), NULL, td_cpu(), 0, count, &releases, &x));
    OK(td_tuple_new(VALUES(x, x), &pair));
    td_value *item = td_value_retain(td_tree_item(pair, 1));
    td_value_release(x);
    td_value_release(pair);
    CHECK(releases == 0 && td_tensor_data(item) == six);
    td_value_release(item);
    CHECK(releases == 1);
}

TEST(trees_hold_every_kind_of_leaf) {
    td_value *none, *dtype, *device, *truth, *tree;
    OK(td_none_new(&none));
    OK(td_dtype_new(TD_BF16, &dtype));
    OK(td_device_new((td_device){TD_DEVICE_CUDA, 1}, &device));
    OK(td_bool_new(true, &truth));
    td_value *leaves =
        list(VALUES(keep(none), keep(dtype), keep(device), keep(truth), string("é")));
    OK(td_struct_new("Bag", FIELDS("n", "rest"), VALUES(integer(-3), leaves), &tree));
    SHOWS(keep(tree), "Bag(n=-3, rest=[none, bf16, cuda:1, true, \"é\"])");
    CHECK(td_tree_count(tree) == 2 && !strcmp(td_struct_field(tree, 1), "rest") &&
          !td_tree_item(tree, 2));
    int64_t n;
    OK(td_value_int(td_struct_find(tree, "n"), &n));
    CHECK(n == -3 && !td_struct_find(tree, "m"));
    FAILS(td_value_int(real(1), &n), TD_ERROR_ARGUMENT, "f64");
    FAILS(td_struct_new(NULL, FIELDS("a", "a"), VALUES(tree, tree), &none), TD_ERROR_ARGUMENT,
          "`a` twice");
    td_status status;
    while ((status = td_tuple_new(VALUES(tree), &tree)) == TD_OK) keep(tree);
    FAILS(status, TD_ERROR_ARGUMENT, "nested");
}

TEST(copying_follows_strides_and_survives_overlap) {
    float data[] = {1, 2, 3, 4};
    OK(td_tensor_copy(view(data, TD_F32, 2, SIZES(2, 2), NULL),
                      view(data, TD_F32, 2, SIZES(2, 2), SIZES(1, 2))));
    SHOWS(vector(data, 4), "[1.0, 3.0, 2.0, 4.0]");
    OK(td_tensor_copy(view(data, TD_F32, 1, SIZES(2), SIZES(3)), vector(six + 4, 2)));
    SHOWS(vector(data, 4), "[5.0, 3.0, 2.0, 6.0]");
    FAILS(td_tensor_copy(vector(data, 4), vector(six, 6)), TD_ERROR_ARGUMENT, "f32[4] and f32[6]");
}

TEST(devices_and_dtypes_have_names) {
    td_device device;
    td_dtype dtype;
    td_value *moved;
    char name[TD_DEVICE_NAME_SIZE];
    OK(td_device_from_name("/device:GPU:1", &device));
    CHECK(!strcmp(td_device_name(device, name), "cuda:1"));
    FAILS(td_value_to(vector(six, 6), device, &moved), TD_ERROR_DEVICE, "`cuda:1`");
    FAILS(td_device_from_name("mps", &device), TD_ERROR_DEVICE, "unsupported");
    OK(td_value_to(vector(six, 6), td_cpu(), &moved));
    CHECK(td_tensor_data(keep(moved)) == six);
    OK(td_dtype_from_name("bf16", &dtype));
    CHECK(dtype == TD_BF16 && td_dtype_size(dtype) == 2 && !td_dtype_name(TD_ANY_DTYPE));
}

TEST(files_hold_tensors_and_trees) {
    td_value *columns = view(six, TD_F32, 2, SIZES(2, 2), SIZES(1, 3)), *loaded;
    OK(td_value_save("x.npy", columns));
    OK(td_value_load("x.npy", &loaded));
    SHOWS(keep(loaded), "[[1.0, 4.0], [2.0, 5.0]]");
    OK(td_value_save("t.safetensors",
                     record(FIELDS("w"), VALUES(list(VALUES(vector(six, 1), integer(2)))))));
    OK(td_value_load("t.safetensors", &loaded));
    SHOWS(keep(loaded), "(w.0=[1.0], w.1=2)");
    FAILS(td_value_load("absent.npy", &loaded), TD_ERROR_FILE, "absent.npy");
    FAILS(td_value_load(NULL, &loaded), TD_ERROR_ARGUMENT, "td_value_load: `path` is NULL");
    FAILS(td_value_save("x.txt", columns), TD_ERROR_FILE, "x.txt");
}

TEST(keys_that_could_not_be_read_back_are_refused) {
    td_value *x = vector(six, 2), *inner = record(FIELDS("b"), VALUES(x)), *loaded;
    OK(td_value_save("k.safetensors", inner));
    FAILS(td_value_save("k.safetensors", record(FIELDS("a.b", "c", "a"), VALUES(x, x, inner))),
          TD_ERROR_FILE, "two tensors have the key `a.b`");
    FAILS(td_value_save("k.safetensors", record(FIELDS("__metadata__"), VALUES(x))), TD_ERROR_FILE,
          "reserves the key");
    OK(td_value_load("k.safetensors", &loaded));
    SHOWS(keep(loaded), "(b=[1.0, 2.0])");
}

TEST(mapped_files_outlive_their_names) {
    td_value *tree, *single;
    OK(td_value_save("m.safetensors", record(FIELDS("w"), VALUES(vector(six, 3)))));
    OK(td_value_save("m.npy", vector(six, 2)));
    OK(td_value_map("m.safetensors", &tree));
    OK(td_value_map("m.npy", &single));
    OK(td_value_save("m.safetensors", record(FIELDS("w"), VALUES(vector(six, 1)))));
    CHECK(remove("m.npy") == 0);
    SHOWS(keep(tree), "(w=[1.0, 2.0, 3.0])");
    SHOWS(keep(single), "[1.0, 2.0]");
    FAILS(td_value_map("m.npy", &single), TD_ERROR_FILE, "m.npy");
}

static void count_versioned(Versioned *self) { count(self->context); }
static void count_unversioned(Unversioned *self) { count(self->context); }

static const PackedTensor odd_ones = {six, DL_CPU, 0, 1, {DL_FLOAT, 32, 1}, SIZES(3), SIZES(2), 4};

TEST(dlpack_goes_both_ways_without_copying) {
    int deletions = 0;
    Versioned given = {1, 9, &deletions, count_versioned, DL_READ_ONLY, odd_ones}, *lent;
    Unversioned *old;
    td_value *x;
    OK(td_tensor_from_dlpack(&given, &x));
    SHOWS(x, "[2.0, 4.0, 6.0]");
    FAILS(td_tensor_to_dlpack_unversioned(x, &old), TD_ERROR_ARGUMENT, "read-only");
    OK(td_tensor_to_dlpack(x, &lent));
    td_value_release(x);
    CHECK(deletions == 0 && lent->major == 1 && lent->flags == DL_READ_ONLY);
    CHECK(lent->tensor.data == six + 1 && lent->tensor.strides[0] == 2 &&
          lent->tensor.shape[0] == 3);
    lent->deleter(lent);
    CHECK(deletions == 1);

    OK(td_tensor_from_dlpack_unversioned(&(Unversioned){odd_ones, &deletions, count_unversioned},
                                         &x));
    OK(td_tensor_to_dlpack_unversioned(x, &old));
    td_value_release(x);
    CHECK(deletions == 1 && old->tensor.data == six + 1);
    old->deleter(old);
    CHECK(deletions == 2);
}

TEST(dlpack_carries_every_dtype) {
    static const uint8_t codes[] = {6, 1, 0, 0, 0, 0, 1, 1, 2, 4, 2, 2};
    for (td_dtype dtype = TD_BOOL; dtype <= TD_F64; dtype++) {
        Versioned *lent;
        td_value *back;
        OK(td_tensor_to_dlpack(view(NULL, dtype, 1, SIZES(0), NULL), &lent));
        CHECK(lent->tensor.type.code == codes[dtype] &&
              lent->tensor.type.bits == 8 * td_dtype_size(dtype));
        OK(td_tensor_from_dlpack(lent, &back));
        CHECK(td_value_dtype(keep(back)) == dtype);
    }
}

TEST(a_refused_dlpack_tensor_stays_the_producers) {
    int deletions = 0;
    Versioned given = {2, 0, &deletions, count_versioned, 0, odd_ones};
    td_value *x;
    FAILS(td_tensor_from_dlpack(&given, &x), TD_ERROR_ARGUMENT, "DLPack 2.0");
    given.major = 1;
    given.tensor.device_type = 8;
    FAILS(td_tensor_from_dlpack(&given, &x), TD_ERROR_DEVICE, "device type 8");
    given.tensor.type.code = 5;
    FAILS(td_tensor_from_dlpack(&given, &x), TD_ERROR_ARGUMENT, "code 5");
    CHECK(deletions == 0);
}
