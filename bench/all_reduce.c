// Times dist.all_reduce of a 25 MB tree beside one MPI_Allreduce of as many bytes. The tree has a
// network's mix of large and small tensors. `make bench-dist` runs it on two ranks.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <td/jit.h>

enum { LAYERS = 24, WIDTH = 512, TENSORS = 3 * LAYERS, ROUNDS = 101 };
enum { FLOATS = LAYERS * (WIDTH + 2) * WIDTH };

static void check(td_status status) {
    if (status == TD_OK) return;
    fputs(td_last_error(), stderr);
    exit(1);
}

static td_value *tree_over(const float *data) {
    td_value *items[TENSORS], *tree;
    for (int i = 0; i < TENSORS; i++) {
        int rank = i % 3 ? 1 : 2;
        check(td_tensor_wrap(data, TD_F32, rank, (int64_t[]){WIDTH, WIDTH}, NULL, td_cpu(), 0,
                             &items[i]));
        data += rank == 2 ? WIDTH * WIDTH : WIDTH;
    }
    check(td_tuple_new(items, TENSORS, &tree));
    for (int i = 0; i < TENSORS; i++) td_value_release(items[i]);
    return tree;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ms(double *times) {
    qsort(times, ROUNDS, sizeof *times, compare);
    return 1e3 * times[ROUNDS / 2];
}

static double together(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

int main(void) {
    static const char source[] = "import dist\nfn total(tree) { dist.all_reduce(tree) }";
    static float own[FLOATS], raw[FLOATS], ours[FLOATS];
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check(td_set_communicator(MPI_Comm_c2f(MPI_COMM_WORLD)));
    for (int i = 0; i < FLOATS; i++) own[i] = (float)(i % 1000 + rank);
    td_module *module;
    td_function *total;
    check(td_compile_string("all_reduce.td", source, strlen(source), NULL, &module));
    check(td_module_find(module, "total", &total));
    td_value *tree = tree_over(own), *result = tree_over(ours);
    double raw_times[ROUNDS], our_times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = together();
        MPI_Allreduce(own, raw, FLOATS, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        double middle = together();
        check(td_call_into(total, &tree, 1, result));
        our_times[round] = together() - middle;
        raw_times[round] = middle - start;
    }
    bool is_right = memcmp(raw, ours, sizeof raw) == 0;
    double ours_ms = median_ms(our_times), raw_ms = median_ms(raw_times);
    if (rank == 0)
        printf("all-reduce of %.1f MB in %d tensors: tdc %.2f ms, one MPI_Allreduce %.2f ms, tdc / "
               "raw %.2f%s\n",
               sizeof own / 1e6, TENSORS, ours_ms, raw_ms, ours_ms / raw_ms,
               is_right ? "" : " FAILED");
    td_value_release(tree);
    td_value_release(result);
    td_module_free(module);
    MPI_Finalize();
    return !is_right;
}
