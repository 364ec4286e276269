// `starved compile|call|gpu DEVICE FILE` fails each allocation of the scenario in turn. Every time
// the right result or an error must come back, the next attempt must work, and nothing may stay
// allocated.
//
// It runs with TD_GUARD_PAGES=1, so that each tensor is a mapping of its own, and the sanitizer
// finds what malloc has leaked.
#include "runtime/include/td/jit.h"
#include "tests/robust/failing.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char source[] =
    "import nn\n"
    "struct Out { total: f32, order: i64[_], label: str }\n"
    "fn f(inout x: f32[N], path: str) -> Out {\n"
    "  x += 1\n"
    "  let g = Generator(1, device=x.device)\n"
    "  let w = ones([N, 64]) + 0 * rand([N, 64], generator=g)\n"
    "  let y = grad(|w| sum(nn.relu(w.T @ w)))(w)\n"
    "  save(path, y[:2, :2])\n"
    "  let back: f32[2, 2] = load(path)\n"
    "  let wide = exp(broadcast_to(x, [4000, N]) * arange(4000)[:, none] * 0).cpu()\n"
    "  Out(sum(back).cpu() + sum(wide) + pin_memory(x.cpu())[0], argsort(-x)[x > 3].cpu(), \"n=\" "
    "+ str(N))\n"
    "}\n";
static const char expected[] = "Out(total=16513.0, order=[0], label=\"n=4\")";

#define CHECK(condition)                                                                           \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, td_last_error()), exit(1)))
#define STEP(call) status = status == TD_OK ? (call) : status

static td_device device;
static const char *path = "saved.safetensors";
static td_module *compiled;

static td_status call(td_module *module) {
    float data[] = {0, 1, 2, 3};
    td_value *v[5] = {0};
    td_function *f;
    td_status status = td_module_find(module, "f", &f);
    STEP(td_tensor_wrap(data, TD_F32, 1, (int64_t[]){4}, NULL, td_cpu(), 0, &v[2]));
    STEP(td_value_to(v[2], device, &v[0]));
    STEP(td_string_new(path, &v[1]));
    STEP(td_call(f, v, 2, &v[3]));
    STEP(td_value_format(v[3], &v[4]));
    if (status == TD_OK && strcmp(td_string_text(v[4]), expected) != 0) {
        puts(td_string_text(v[4]));
        exit(1);
    }
    for (int i = 0; i < 5; i++) td_value_release(v[i]);
    return status;
}

static td_status compile(td_module **module) {
    td_options *options = NULL;
    td_status status = td_options_new(&options);
    STEP(td_options_set_device(options, device));
    STEP(td_compile_string("starved.td", source, strlen(source), options, module));
    td_options_free(options);
    return status;
}

static td_status only_call(void) { return call(compiled); }

static td_status compile_and_call(void) {
    td_module *module = NULL;
    td_status status = compile(&module);
    STEP(call(module));
    if (status != TD_OK && td_last_diagnostic(0)) CHECK(td_last_diagnostic(0)->message);
    // A module in which compiling has failed is still good.
    fail_after(-1, false);
    if (module && status != TD_OK) CHECK(call(module) == TD_OK);
    td_module_free(module);
    return status;
}

static void check_failure(td_status status) {
    CHECK(status == TD_OK || (status == TD_ERROR_MEMORY && strstr(td_last_error(), "memory")));
}

static long starve_host(td_status (*scenario)(void), bool stays_failing) {
    CHECK(scenario() == TD_OK);
    long mapped = mapped_bytes, errors = 0;
    for (long granted = 0, before = -1; refusals > before; granted++) {
        before = refusals;
        fail_after(granted, stays_failing);
        td_status status = scenario();
        fail_after(-1, false);
        check_failure(status);
        errors += status != TD_OK;
        CHECK(only_call() == TD_OK);
        CHECK(mapped_bytes <= mapped);
    }
    return errors;
}

static long starve_gpu(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    long *left = dlsym(driver, "cudasim_allocations_left"),
         *refused = dlsym(driver, "cudasim_refusals");
    uint64_t (*used_bytes)(int) = dlsym(driver, "cudasim_used_bytes");
    td_empty_cache();
    uint64_t used = used_bytes(0);
    long errors = 0;
    for (long granted = 0, before = -1; *refused > before; granted++) {
        before = *refused;
        *left = granted;
        td_status status = only_call();
        *left = -1;
        CHECK(status == TD_OK || status == TD_ERROR_MEMORY);
        errors += status != TD_OK;
        CHECK(only_call() == TD_OK);
        td_empty_cache();
        CHECK(used_bytes(0) == used);
    }
    return errors;
}

int main(int count, char **words) {
    CHECK(count == 4 && td_device_from_name(words[2], &device) == TD_OK);
    path = words[3];
    CHECK(compile(&compiled) == TD_OK && only_call() == TD_OK);
    td_status (*scenario)(void) = strcmp(words[1], "compile") ? only_call : compile_and_call;
    long errors = strcmp(words[1], "gpu")
                      ? starve_host(scenario, false) + starve_host(scenario, true)
                      : starve_gpu();
    td_module_free(compiled);
    printf("%ld\n", errors);
    return 0;
}
