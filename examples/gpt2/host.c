// Continues a list of tokens with GPT-2, greedily. It needs only libgpt2.so, and no tdc or LLVM.
//
//   tdc compile gpt2.td --size L=12 -o libgpt2.so
//   cc host.c -I. -L. -lgpt2 -Wl,-rpath,'$ORIGIN' -o host
//   ./host model.safetensors HEADS COUNT TOKEN...
#include "gpt2.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TOKENS = 1024, FIRST_TOKEN = 4 };

static void check(td_status status) {
    if (status == TD_OK) return;
    fputs(td_last_error(), stderr);
    exit(1);
}

static td_value *integer(int64_t n) {
    td_value *value;
    check(td_int_new(n, &value));
    return value;
}

static int64_t likeliest(td_value *logits) {
    const float *scores = td_tensor_data(logits);
    int64_t best = 0;
    for (int64_t i = 1; i < td_tensor_shape(logits)[0]; i++)
        if (scores[i] > scores[best]) best = i;
    return best;
}

int main(int argc, char **argv) {
    int64_t tokens[MOST_TOKENS], length = argc - FIRST_TOKEN;
    if (length < 1 || length > MOST_TOKENS) {
        fputs("usage: host model.safetensors HEADS COUNT TOKEN...\n", stderr);
        return 2;
    }
    for (int i = 0; i < length; i++) tokens[i] = atoll(argv[FIRST_TOKEN + i]);
    int64_t end = length + atoll(argv[3]);

    td_value *model, *cache, *prompt, *logits, *heads = integer(atoll(argv[2])), *room = integer(end);
    check(td_value_map(argv[1], &model));
    check(gpt2_new_cache_call(model, heads, room, &cache));
    check(td_tensor_wrap(tokens, TD_I64, 1, &length, NULL, td_cpu(), TD_READ_ONLY, &prompt));
    check(gpt2_read_prompt_call(model, cache, prompt, &logits));
    for (int64_t position = length; position < end; position++) {
        int64_t next = likeliest(logits);
        printf("%" PRId64 "\n", next);
        td_value *token = integer(next), *place = integer(position);
        td_value_release(logits);
        check(gpt2_read_token_call(model, cache, token, place, &logits));
        td_value_release(token);
        td_value_release(place);
    }
    td_value *held[] = {logits, prompt, cache, room, heads, model};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++) td_value_release(held[i]);
    return 0;
}
