// Random programs against the reference evaluator, and tests of that comparison. See README.md.
#include "base/source.h"
#include "sketch.h"
#include "trial.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_PROGRAMS = 240, USUAL_FAULTS = 3, SHRINK_ATTEMPTS = 60, SHARDS = 2 };

static long setting(const char *name, long usual) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : usual;
}

static const char *described(Compiler *c, const Outcome *outcome) {
    return string_format(c, "%s, while %s: %s", verdict_texts[outcome->verdict], outcome->stage,
                         outcome->detail);
}

static bool has_same_fault(void *data, const char *text) {
    Outcome *latest = data, outcome = trial_run(text, text);
    if (outcome.verdict != latest->verdict) return false;
    // Smaller sizes can make a program wrong in itself, which is another matter than our own error.
    if (!strstr(outcome.detail, "internal error") != !strstr(latest->detail, "internal error"))
        return false;
    *latest = outcome;
    return true;
}

static void report_fault(Compiler *c, long seed, const Sketch *sketch, Outcome outcome) {
    Sketch small = sketch_shrink(c, sketch, SHRINK_ATTEMPTS, has_same_fault, &outcome);
    fprintf(stderr, "\n=== Seed %ld %s\n%s===\n", seed, described(c, &outcome),
            sketch_text(c, &small));
}

static void run_shard(int shard) {
    long first = setting("TD_RANDOM_SEED", 1),
         count = setting("TD_RANDOM_PROGRAMS", USUAL_PROGRAMS);
    long ran = 0, faults = 0, undecided = 0,
         most_faults = setting("TD_RANDOM_FAULTS", USUAL_FAULTS);
    for (long seed = first + shard; seed < first + count && faults < most_faults; seed += SHARDS) {
        Compiler *c = compiler_new();
        Sketch sketch = sketch_generate(c, (uint64_t)seed);
        const char *text = sketch_text(c, &sketch);
        cr_assert(text, "seed %ld gives no program", seed);
        Outcome outcome = trial_run(text, text);
        if (setting("TD_RANDOM_SHOW", 0))
            fprintf(stderr, "\n--- Seed %ld %s\n%s", seed, described(c, &outcome), text);
        if (outcome_is_fault(&outcome)) report_fault(c, seed, &sketch, outcome);
        ran++;
        faults += outcome_is_fault(&outcome);
        undecided += outcome.verdict == VERDICT_UNDECIDED;
        compiler_free(c);
    }
    if (!ran) cr_skip_test("no seed falls to this half");
    fprintf(stderr, "%ld random programs: %ld faults, %ld skipped as undecided\n", ran, faults,
            undecided);
    cr_expect_eq(faults, 0, "replay one with TD_RANDOM_SEED=N TD_RANDOM_PROGRAMS=1");
    cr_expect_leq(undecided, 2 + ran / 20, "too many programs could not be judged");
}

Test(random, first_half) { run_shard(0); }
Test(random, second_half) { run_shard(1); }

Test(random, saved_cases) {
    const char *pattern = getenv("TD_RANDOM_CASES");
    if (!pattern) pattern = "tests/random/cases/*.td";
    glob_t files;
    cr_assert_eq(glob(pattern, 0, NULL, &files), 0, "no file matches %s", pattern);
    Compiler *c = compiler_new();
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *text = source_read(c, files.gl_pathv[i], (Span){0})->text;
        Outcome outcome = trial_run(text, text);
        cr_expect_lt(outcome.verdict, VERDICT_UNDECIDED, "%s %s", files.gl_pathv[i],
                     described(c, &outcome));
    }
    compiler_free(c);
    globfree(&files);
}

// The verdict on the expression `compiled` of 1000 floats `x`, where `reference` was meant.
static Verdict verdict_on(const char *data, const char *compiled, const char *reference) {
    char texts[2][256];
    for (int i = 0; i < 2; i++)
        snprintf(texts[i], sizeof texts[i], "# input: x %s f32 1000\nfn main(x: f32[N]) { %s }\n",
                 data, i ? reference : compiled);
    return trial_run(texts[0], texts[1]).verdict;
}

Test(random_oracle, allows_a_reordered_sum) {
    cr_assert_eq(verdict_on("rough", "sum(x[::2]) + sum(x[1::2])", "sum(x)"), VERDICT_AGREES);
}

Test(random_oracle, catches_a_dropped_term) {
    cr_assert_eq(verdict_on("rough", "sum(x[1:])", "sum(x)"), VERDICT_WRONG);
}

Test(random_oracle, catches_a_small_error_in_a_maths_function) {
    cr_assert_eq(verdict_on("rough", "exp(x) * 1.00001", "exp(x)"), VERDICT_WRONG);
}

Test(random_oracle, allows_no_error_in_exact_arithmetic) {
    cr_assert_eq(verdict_on("plain", "sum(x * x) * 1.0000002", "sum(x * x)"), VERDICT_WRONG);
}

Test(random_oracle, catches_a_lost_nan) {
    cr_assert_eq(verdict_on("wild", "where(x > 0, x, 0)", "maximum(x, 0)"), VERDICT_WRONG);
}

Test(random_oracle, tells_failures_apart) {
    cr_expect_eq(verdict_on("plain", "x[1000]", "x[1000]"), VERDICT_FAILS_ALIKE);
    cr_expect_eq(verdict_on("plain", "x[999]", "x[1000]"), VERDICT_MISSES_FAILURE);
    cr_expect_eq(verdict_on("plain", "x[1000]", "x[999]"), VERDICT_FAILS_WRONGLY);
}

#define WITH_GAP(gap) "let g = " gap "; assert(g == 0, \"" DERIVATIVES_DISAGREE "\" + str(g)); x"

Test(random_oracle, tells_a_wrong_derivative_from_terms_that_cancel) {
    const char *wrong = WITH_GAP("sum(exp(x))");
    const char *rounded = WITH_GAP("1e9 * sum(log(exp(x)) - x)");
    cr_expect_eq(verdict_on("rough", wrong, wrong), VERDICT_WRONG);
    cr_expect_eq(verdict_on("rough", rounded, rounded), VERDICT_UNDECIDED);
}

Test(random_oracle, leaves_undecided_only_places_that_rounding_moves) {
    const char *moving[] = {"var u = x; u[i64(x[0] * 1e17) % N] += 1; u",
                            "var u = x; u[i64(x[0] * 1e17) % N + 1] += 1; u"};
    cr_expect_eq(verdict_on("rough", moving[1], moving[0]), VERDICT_UNDECIDED);
    cr_expect_eq(verdict_on("rough", "var u = x; u[4] += 1; u", "var u = x; u[3] += 1; u"),
                 VERDICT_WRONG);
}

static bool has_cumsum(void *data, const char *text) {
    (void)data;
    return strstr(text, "cumsum") != NULL;
}

Test(random_oracle, replays_and_shrinks) {
    Compiler *c = compiler_new();
    int shrunk = 0;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        Sketch sketch = sketch_generate(c, seed), again = sketch_generate(c, seed);
        cr_assert_str_eq(sketch_text(c, &sketch), sketch_text(c, &again));
        if (!has_cumsum(NULL, sketch_text(c, &sketch))) continue;
        Sketch small = sketch_shrink(c, &sketch, SHRINK_ATTEMPTS, has_cumsum, NULL);
        const char *text = sketch_text(c, &small);
        cr_assert(has_cumsum(NULL, text));
        cr_assert_null(strstr(strstr(text, "let v") + 1, "let v"), "%s", text);
        shrunk++;
    }
    cr_assert_gt(shrunk, 0);
    compiler_free(c);
}
