// One program, compiled in every way and compared with the evaluator, in a process of its own.
//
// The program's entry is `main`. Comments at its head give each argument in order, and may name a
// processor to compile for, or other vectors to schedule for while keeping its instructions:
//   # input: NAME plain|rough|wild DTYPE SIZE...
//   # cpu: NAME
//   # machine: VECTOR_BYTES VECTOR_REGISTERS
#ifndef TESTS_RANDOM_TRIAL_H
#define TESTS_RANDOM_TRIAL_H

#define VERDICTS(X)                                                                                \
    X(AGREES, "agrees")                                                                            \
    X(FAILS_ALIKE, "fails as the evaluator does")                                                  \
    X(UNDECIDED, "is too slow or too ill-conditioned to judge")                                    \
    X(REJECTED, "does not compile")                                                                \
    X(CRASHED, "crashes or hangs")                                                                 \
    X(WRONG, "gives wrong results")                                                                \
    X(UNREPEATABLE, "differs between one thread and two")                                          \
    X(FAILS_WRONGLY, "fails where the evaluator does not")                                         \
    X(MISSES_FAILURE, "succeeds where the evaluator fails")

#define VERDICT_AS_ENUM(tag, text) VERDICT_##tag,
typedef enum { VERDICTS(VERDICT_AS_ENUM) } Verdict;
extern const char *const verdict_texts[];

typedef struct {
    Verdict verdict;
    char stage[64];    // What was under way, such as "running dynamic code on 2 threads".
    char detail[1024]; // The error, or the first element that differs.
} Outcome;

static inline int outcome_is_fault(const Outcome *outcome) {
    return outcome->verdict > VERDICT_UNDECIDED;
}

// Compiles `program` and evaluates `reference`, which is the same text unless the comparison itself
// is under test.
Outcome trial_run(const char *program, const char *reference);

#endif
