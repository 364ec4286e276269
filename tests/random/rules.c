// The rules, by family; rules.h explains the notation. Nothing here may depend on the sign of a
// zero, which a reordered sum can change, or fail at run time unless it is marked so.
#include "rules.h"

#include "base/compiler.h"

const char *const bool_function = "$[~$x;$x;($x ^ true)]";
const char *const integer_function =
    "$[($x $b $k);($x * $x);(~$x);abs($x);($x // 3);($x % 5);($x >> 1);($x << 2);($x & 15);"
    "minimum($x, 3);maximum($x, 2);clip($x, 1, 9);sign($x);($x ** 2)]";
const char *const float_function =
    "$[($x $b $k);($k $b $x);($x * $x);(-$x);abs($x);($x / 4);($x / 3);nn.relu($x);minimum($x, $k);"
    "clip($x, -1, 2);($x ** 2);$[floor;ceil;round;sign]($x);$[tanh;sigmoid;erf;atan]($x);"
    "$[exp;exp2;expm1;sinh;cosh](clip($x, -4, 4));$[sqrt;rsqrt;log;log2;log1p](abs($x) + 0.5);"
    "$[$[sin;cos]($x);tan(clip($x, -1, 1));$[asin;acos](clip($x, -1, 1));$[sqrt;log;exp]($x);"
    "nn.$[gelu;silu]($x);($x % 1.5);($x // 0.5);((abs($x) + 1) ** 0.75)]]";

#define RULE(of, type, ...)                                                                        \
    { .types = of, .signature = type, .template = __VA_ARGS__ }

// clang-format off
static const Rule element_wise[] = {
    RULE(ALL_TYPES, "T[..] -> T[..]", "$f($0)"),
    RULE(NUMBERS, "T[..] -> T[..]", "$f($f($0))"),
    RULE(NUMBERS, "T[..] -> T[..]", "$f($0) $b $0"),
    RULE(ALL_TYPES, "T[..] T[..] -> T[..]", "$0 $b $1"),
    RULE(ALL_TYPES, "T[..] T[~] -> T[..]", "$[$0 $b $1;$1 $b $0]"),
    RULE(NUMBERS, "T[..] T[~] T[~] -> T[..]", "$0 * $1 $[+;-] $2"),
    RULE(NUMBERS, "T[..] T[~] -> T[..]", "$[minimum;maximum]($0, $1)"),
    RULE(NUMBERS, "T[..] T[~] -> bool[..]", "$0 $c $1"),
    RULE(NUMBERS, "T[..] T[~] -> T[..]", "where($0 $c $1, $f($0), $[$1;$k])"),
    RULE(ALL_TYPES, "T[..] bool[~] T[~] -> T[..]", "where($1, $0, $2)"),
    RULE(FLOATS, "T[..] T[~] -> T[..]", "$[$0 / (abs($1) + 0.5);atan2($0, abs($1) + 1)]"),
    RULE(FLOATS, "T[..] -> bool[..]", "$[isnan;isinf]($0)"),
    RULE(FLOATS, "T[..] i32[~] -> T[..]", "$0 $b $1"),
    RULE(FLOATS, "T[..] f64[~] -> f64[..]", "$0 $b $1"),
    RULE(INTEGERS, "T[..] T[~] -> T[..]", "$0 $[//;%] ($1 | 1)"),
    RULE(INTEGERS, "T[..] T[~] -> T[..]", "$0 $[<<;>>] $[$1;($1 & 7)]"),
    RULE(ALL_TYPES, "T[..] -> U[..]", "$U($0)"),
    RULE(NUMBERS, "T[m] T[n] -> T[m,n]", "$0[:, none] $b $1"),
    RULE(NUMBERS, "T[m,n] T[m] -> T[m,n]", "$0 $b $1[:, none]"),
    RULE(NUMBERS, "T[..,3] -> T[..,3]", "$0 $b tensor([2, 0, 5], dtype=$T)"),
    RULE(NUMBERS, "T[..,n] -> T[..,n]", "$0 $b $T(arange(#n) % 7)"),
    RULE(NUMBERS, "T[m,n] -> T[m,n]", "($0[i, j] $b $T((i * 3 + j) % 5) for i, j)"),
};

static const Rule views[] = {
    RULE(ALL_TYPES, "T[..,m,n] -> T[..,n,m]", "$0.T"),
    RULE(ALL_TYPES, "T[m,n] T[n,m] -> T[m,n]", "$0 $b $1.T"),
    RULE(ALL_TYPES, "T[m,n,k] -> T[k,m,n]", "($0[i, j, k] for k, i, j)"),
    RULE(ALL_TYPES, "T[m,n,k] -> T[n,m,k]", "($0[i, j] for j, i)"),
    RULE(ALL_TYPES, "T[m,..] -> T[m-1,..]", "$0[$[1:;:-1]]"),
    RULE(ALL_TYPES, "T[..,n] -> T[..,n-2]", "$0[..., $[1:-1;2:;:-2]]"),
    RULE(ALL_TYPES, "T[m,..] -> T[(m+1)//2,..]", "$0[::2]"),
    RULE(ALL_TYPES, "T[..,n] -> T[..,(n+1)//3] | n-1", "$0[..., 1::3]"),
    RULE(ALL_TYPES, "T[..,n] -> T[..,n//2]", "$0[..., :#n // 2] $b $0[..., #n - #n // 2:]"),
    RULE(ALL_TYPES, "T[m,..] -> T[m,..]", "$0[$[::-1;..., ::-1]]"),
    RULE(ALL_TYPES, "T[m,..] -> T[..] | m-1", "$0[$[0;-1;#m // 2]]"),
    RULE(ALL_TYPES, "T[..,n] -> T[..] | n-1", "$0[..., $[0;-1]]"),
    RULE(ALL_TYPES, "T[m,..] -> T[m,1,..]", "$0[:, none]"),
    RULE(ALL_TYPES, "T[m,m] -> T[m]", "($0[i, i] for i)"),
    RULE(ALL_TYPES, "T[n] -> T[m,n]", "broadcast_to($0, [#m, #n])"),
    RULE(ALL_TYPES, "T[m,n] -> T[m*n]", "reshape($0, [#m * #n])"),
    RULE(ALL_TYPES, "T[m,n] -> T[n,m]", "reshape($0, [#n, #m])"),
    RULE(ALL_TYPES, "T[m,n,k] -> T[m*n,k]", "reshape($0, [#m * #n, #k])"),
    RULE(ALL_TYPES, "T[m,n,k] -> T[m,n*k]", "reshape($0, [#m, #n * #k])"),
    RULE(ALL_TYPES, "T[m,n] T[m*n] -> T[m,n]", "$0 $b reshape($1, [#m, #n])"),
    RULE(ALL_TYPES, "T[m,n] -> T[m,n//4,4]", "reshape($0[:, :#n // 4 * 4], [#m, #n // 4, 4])"),
    RULE(ALL_TYPES, "T[m,..] T[n,..] -> T[m+n,..]", "concat([$0, $1], axis=0)"),
    RULE(ALL_TYPES, "T[..,m] T[..,n] -> T[..,2*m+n]", "concat([$0, $1, $f($0)], axis=-1)"),
    RULE(ALL_TYPES, "T[..] T[..] -> T[2,..]", "stack([$0, $1])"),
    RULE(ALL_TYPES, "T[..] T[..] -> T[..,3]", "stack([$0, $1, $0], axis=-1)"),
    RULE(ALL_TYPES, "T[m,..] -> T[m,..]", "roll($0, $[1;-2;5], axis=$[0;-1])"),
    RULE(ALL_TYPES, "T[m,..] -> T[m,..]", "flip($0, axis=$[0;-1])"),
    RULE(NUMBERS, "T[m,n] -> T[m+3,n+3] | m-3 n-3",
         "pad($0, [[1, 2], [2, 1]], mode=\"$[constant;edge;reflect;wrap]\")"),
    RULE(ALL_TYPES, "T[b,m,n,k] -> T[b,n,k,m]", "transpose($0, [0, 2, 3, 1])"),
    RULE(NUMBERS, "T[..,m,n] -> T[..,m,n]", "$[tril;triu]($0)"),
};

static const Rule reductions[] = {
    RULE(ALL_TYPES, "T[..] -> S[]", "sum($0)"),
    RULE(ALL_TYPES, "T[m,..] -> S[..]", "sum($0, axis=0)"),
    RULE(ALL_TYPES, "T[..,n] -> S[..]", "sum($0, axis=-1)"),
    RULE(NUMBERS, "T[m,..] -> T[..] | m-1", "$r($0, axis=0)"),
    RULE(NUMBERS, "T[..,n] -> T[..] | n-1", "$r($0, axis=-1)"),
    RULE(NUMBERS, "T[m,n,..] -> T[m,..] | n-1", "$r($0, axis=1)"),
    RULE(NUMBERS, "T[m,n,k] -> T[n] | m*k-1", "$r($0, axis=[0, 2])"),
    RULE(NUMBERS, "T[m,n] -> T[] | m*n-1", "$r($0)"),
    RULE(NUMBERS, "T[..,n] -> T[..,n] | n-1", "$0 $b $r($f($0), axis=-1, keepdims=true)"),
    RULE(NUMBERS, "T[m,..] -> T[m,..] | m-1", "$0 $b $r($0, axis=0)"),
    RULE(NUMBERS, "T[..,n] -> i64[..] | n-1", "$[argmin;argmax]($0, axis=-1)"),
    RULE(NUMBERS, "T[m,..] -> i64[..] | m-1", "$[argmin;argmax]($0, axis=0)"),
    RULE(NUMBERS, "T[m,n] -> i64[] | m*n-1", "$[argmin;argmax]($0)"),
    RULE(NUMBERS, "T[m,..] -> bool[..]", "$[any;all]($0 $c $k, axis=0)"),
    RULE(NUMBERS, "T[..,n] -> bool[..]", "$[any;all]($0 $c $k, axis=-1)"),
    RULE(INTEGERS, "T[..,n] -> S[..]", "prod($0 | 1, axis=-1)"),
    RULE(FLOATS, "T[m,..] -> T[..]", "prod(1 + clip($0, -1, 1) / 64, axis=0)"),
    RULE(FLOATS, "T[m,..] -> T[..] | m-1", "$[mean;variance;std;logsumexp]($0, axis=0)"),
    RULE(FLOATS, "T[..,n] -> T[..] | n-1", "$[mean;variance;std;logsumexp]($0, axis=-1)"),
    RULE(FLOATS, "T[m,..] -> T[m,..] | m-1", "nn.$[softmax;log_softmax]($0, axis=0)"),
    RULE(FLOATS, "T[..,n] -> T[..,n] | n-1", "nn.$[softmax;log_softmax]($0, axis=-1)"),
    RULE(FLOATS, "T[..,n] T[n] T[n] -> T[..,n]", "nn.layer_norm($0, $1, $2)"),
    RULE(FLOATS, "T[..,n] T[n] -> T[..,n]", "nn.rms_norm($0, $1)"),
    // These two hold only if a value that is used twice is the same both times.
    RULE(FLOATS, "T[..,n] -> bool[..] | n-1", "any($0 == max($0, axis=-1, keepdims=true), axis=-1)"),
    RULE(FLOATS, "T[m,n] -> T[n] | m-1", "($0[argmin($0[:, j]), j] for j) - min($0, axis=0)"),
    RULE(NUMBERS, "T[m,n] -> T[m] T[n] | m*n-1", "($r($0, axis=1), $r($0, axis=0))"),
};

static const Rule scans_and_sorts[] = {
    RULE(ALL_TYPES, "T[m,..] -> S[m,..]", "cumsum($0, axis=0)"),
    RULE(ALL_TYPES, "T[m,..] -> S[m,..]", "cumsum($0, axis=-1)"),
    RULE(NUMBERS, "T[m,n,..] -> S[m,n,..]", "cumsum($0[:, ::-1], axis=1)[:, ::-1]"),
    RULE(INTEGERS, "T[m,..] -> S[m,..]", "cumprod($0 | 1, axis=$[0;-1])"),
    RULE(FLOATS, "T[m,..] -> T[m,..]", "cumprod(1 + clip($0, -1, 1) / 64, axis=$[0;-1])"),
    RULE(NUMBERS, "T[m,..] -> T[m,..]", "sort($0, axis=$[0;-1])"),
    RULE(NUMBERS, "T[..,n] -> T[..,2] i64[..,2] | n-2", "topk($0, 2)"),
    RULE(NUMBERS, "T[m,..] -> i64[m,..]", "argsort($0, axis=$[0;-1])"),
};

static const Rule products[] = {
    RULE(FLOATS, "T[m,k] T[k,n] -> T[m,n]", "$0 @ $1"),
    RULE(FLOATS, "T[m,k] T[n,k] T[n] -> T[m,n]", "$f(($0 @ $1.T + $2))"),
    RULE(FLOATS, "T[k,m] T[k,n] -> T[m,n]", "$f($0).T @ $f($1)"),
    RULE(FLOATS, "T[m,k] -> T[m,m]", "$0 @ $0.T", .work = "m*m*k"),
    RULE(FLOATS, "T[m,k] T[k] -> T[m]", "$0 @ $1"),
    RULE(FLOATS, "T[k,n] T[k] -> T[n]", "$1 @ $0"),
    RULE(FLOATS, "T[k] T[k] -> T[]", "dot($0, $1)"),
    RULE(FLOATS, "T[b,m,k] T[b,k,n] -> T[b,m,n]", "$0 @ $1"),
    RULE(FLOATS, "T[b,m,k] T[k,n] -> T[b,m,n]", "$0 @ $1"),
    RULE(FLOATS, "T[m,k] T[k,n] T[n,p] -> T[m,p]", "$f(($0 @ $1)) @ $2"),
    RULE(NUMBERS, "T[m,k] T[k,n] -> S[m,n]", "(sum($0[i, k] * $1[k, j] for k) for i, j)"),
    RULE(NUMBERS, "T[m,k] T[k,n] -> S[n,m]", "(sum($f($0[i, k]) * $1[k, j] for k) for j, i)"),
    RULE(NUMBERS, "T[m,k] T[n,k] -> S[m,n]", "(sum(($0[i, k] - $1[j, k]) ** 2 for k) for i, j)"),
    RULE(NUMBERS, "T[m,k] T[k,n] -> T[m,n] | k-1", "($r($0[i, k] $b $1[k, j] for k) for i, j)"),
    RULE(NUMBERS, "T[m,k] T[k,n] -> S[m,n]", "sum($0[:, :, none] * $1, axis=1)"),
    RULE(NUMBERS, "T[m,k,p] T[p,k,n] -> S[m,n]",
         "(sum($0[i, k, p] * $1[p, k, j] for k, p) for i, j)"),
    RULE(NUMBERS, "T[m,b,k] T[n,b,k] -> S[b,m,n]",
         "(sum($0[i, b, k] * $1[j, b, k] for k) for b, i, j)"),
    RULE(FLOATS, "T[m,k] T[k,n] T[n,k] -> T[m,n]",
         "(sum($0[i, k] * $1[k, j] for k) $b $f(sum($0[i, k] * $2[j, k] for k)) for i, j)",
         .work = "2*m*k*n"),
    RULE(FLOATS, "T[m,k] T[n,k] -> T[m,n] | n-1", "({ let e = $1 @ $0[i]; $f(e) $b $r(e) } for i)"),
    RULE(FLOATS, "T[m,k] T[n,k] -> i64[m] | n-1", "(argmax(dot($0[i], $1[j]) for j) for i)"),
    RULE(FLOATS, "T[m,b,k] T[b,k,n] -> T[m,b,n]",
         "(sum($0[i, b, k] * $1[b, k, j] for k) for i, b, j)"),
    // Enough rows for bands, and a sum long enough to be split.
    RULE(FLOATS, "T[2100,k] T[k,n] -> T[2100] | n-1", "$r($f(($0 @ $1)), axis=1)", .work = "2100*k*n"),
    RULE(FLOATS, "T[2100,k] T[k,n] -> T[2100,n] | n-1", "nn.softmax($0 @ $1, axis=1)",
         .work = "2100*(k+4)*n"),
    RULE(FLOATS, "T[8300,m] T[8300,n] -> T[m,n]", "$f($0).T @ $1", .work = "4000*m*n"),
    RULE(FLOATS, "T[m,k] T[n,k] -> i64[m] | n-1",
         "argmin(sum($1 ** 2, axis=1) - 2 * ($0 @ $1.T), axis=1)"),
    RULE(FLOATS, "T[m,k] T[n,k] T[n,p] -> T[m,p] | n-1", "nn.softmax($0 @ $1.T, axis=1) @ $2"),
    RULE(FLOATS, "T[b,m,k] T[b,m,k] T[b,m,k] -> T[b,m,k] | m*k-1",
         "nn.attention($0, $1, $2, causal=$[true;false])", .work = "4*b*m*m*k"),
};

static const Rule windows[] = {
    RULE(NUMBERS, "T[m,..] -> T[m-2,..]", "$0[:-2] $b $0[1:-1] $b $0[2:]"),
    RULE(NUMBERS, "T[m,n] -> T[m-2,n-2]",
         "$0[:-2, 1:-1] + $0[2:, 1:-1] + $0[1:-1, :-2] + $0[1:-1, 2:] $b $0[1:-1, 1:-1]"),
    RULE(NUMBERS, "T[m,n] -> T[m,n]",
         "(if j > 0 and i + 1 < #m { $0[i + 1, j - 1] } else { $T($k) } for i < #m, j < #n)"),
    RULE(NUMBERS, "T[m,n] -> T[m,n]",
         "($0[maximum(i - 1, 0), j] $b $0[i, minimum(j + 2, #n - 1)] for i < #m, j < #n)"),
    RULE(NUMBERS, "T[m,n] -> T[m,n]",
         "($0[(i + 1) % #m, j] $b $0[i, (j + #n - 1) % #n] for i < #m, j < #n)"),
    // Rows long enough for their borders to be peeled.
    RULE(NUMBERS, "T[m,139] -> T[m,139]",
         "($0[i, clip(j $[+;-] $[1;3;20], 0, 138)] $b $0[(i + 1) % #m, (j $[+;-] $[1;9]) % 139] "
         "for i < #m, j < 139)"),
    RULE(NUMBERS, "T[n] T[k] -> S[n+130] | n-1",
         "(sum($0[$[clip(i + k - 2, 0, #n - 1);(i - k) % #n]] * $1[k] for k) for i < #n + 130)",
         .work = "(n+130)*k"),
    RULE(FLOATS, "T[2,c,m,n] T[17,c,3,2] -> T[2,17,m-2,n-1] | m-3 n-2", "nn.conv2d($0, $1)",
         .work = "100*c*m*n"),
    RULE(NUMBERS, "T[m,n] -> T[2*m,2*n]", "($0[i // 2, j // 2] for i < 2 * #m, j < 2 * #n)"),
    RULE(NUMBERS, "T[n] T[k] -> S[n-k+1]", "(sum($0[i + k] * $1[k] for k) for i < #n - #k + 1)"),
    RULE(NUMBERS, "T[n] T[k] -> S[n]",
         "(sum(if i - k >= 0 { $0[i - k] * $1[k] } else { 0 } for k < #k) for i < #n)"),
    RULE(NUMBERS, "T[m,n] T[3,3] -> S[m-2,n-2]",
         "(sum($0[i + p, j + q] * $1[p, q] for p, q) for i < #m - 2, j < #n - 2)", .work = "9*m*n"),
    RULE(NUMBERS, "T[m,n] -> T[m//2,n//2]",
         "($r($0[2 * i + p, 2 * j + q] for p < 2, q < 2) for i < #m // 2, j < #n // 2)"),
    RULE(FLOATS, "T[b,c,n] T[f,c,3] -> T[b,f,n] | n-1", "nn.conv1d($0, $1, padding=1)"),
    RULE(FLOATS, "T[b,c,n] T[f,c,2] -> T[b,f,n-3] | n-4", "nn.conv1d($0, $1, dilation=3)"),
    RULE(FLOATS, "T[c,m,n] T[f,c,3,3] T[f] -> T[1,f,m,n] | m*n-1",
         "$f(nn.conv2d($0[none], $1, $2, padding=1))", .work = "9*c*m*n*f"),
    RULE(FLOATS, "T[b,c,m,n] T[f,c,3,3] -> T[b,f,(m+1)//2,(n+1)//2] | m*n-1",
         "nn.conv2d($f($0), $1, stride=2, padding=1)", .work = "3*b*c*m*n*f"),
    RULE(FLOATS, "T[b,c,m,n] T[f,c,1,1] -> T[b,f,m,n] | m*n-1", "nn.conv2d($0, $1)"),
    RULE(FLOATS, "T[c,m,n] -> T[1,c,m//2,n//2] | m-2 n-2",
         "nn.$[max_pool2d;avg_pool2d]($0[none], 2)"),
};

static const Rule index_notation[] = {
    RULE(NUMBERS, "T[n] -> S[n]", "(sum($0[k] for k < $[j;j + 1]) for j < #n)", .work = "n*n"),
    RULE(NUMBERS, "T[m,n] -> T[m,n]", "($r($0[i, $[:j + 1;j:]]) for i < #m, j < #n)",
         .work = "m*n*n"),
    RULE(NUMBERS, "T[m,n] T[m,m] -> S[m,n]",
         "(sum($1[i, k] * $0[k, j] for k < i + 1) for i < #m, j < #n)", .work = "m*m*n"),
    RULE(NUMBERS, "T[m,n] -> T[m]",
         "({ let e = $f($0[:i + 1]); $T(sum(e * $0[i])) } for i < #m)", .work = "m*m*n"),
    RULE(NUMBERS, "T[m,n] -> T[m,n] | n-1", "({ let e = $f($0[i]); e $b $r(e) } for i)"),
    RULE(NUMBERS, "T[m,n] -> T[m,n]", "({ let e = $T(cumsum($0[i])); e[::-1] $b e } for i)"),
    RULE(NUMBERS, "T[m,n] -> T[m] T[m,n] | n-1", "(($r($0[i]), $f($0[i])) for i)"),
    RULE(NUMBERS, "T[m,n] T[n] -> T[m,n] bool[m,n]",
         "({ let e = $0[i, j] $b $1[j]; ($f(e), e $c $k) } for i, j)"),
    RULE(NUMBERS, "T[m,n] T[n] -> T[m,n]",
         "(if $0[i, j] $c $1[j] { $f($0[i, j]) } else { $f($1[j]) } for i, j)"),
    RULE(NUMBERS, "T[m,n] bool[m] -> T[m,n]", "(if $1[i] { $f($0[i]) } else { $0[i, ::-1] } for i)"),
    RULE(NUMBERS, "T[m,n] T[m] -> T[m]",
         "(if $1[i] $c $k { $T(sum($0[i])) } else if i % 2 == 0 { $1[i] } else { $k } for i)"),
    RULE(INTEGERS, "T[n] T[n] -> T[n]", "(if $1[i] != 0 { $0[i] $[//;%] $1[i] } else { $k } for i)"),
    RULE(NUMBERS, "T[n] i64[k] -> T[k]",
         "(if $1[i] >= 0 and $1[i] < #n { $0[$1[i]] } else { $k } for i)"),
    RULE(NUMBERS, "T[m,n] -> T[m]",
         "({ var s = $T(1); for j in range(#n) { s = $[s + $0[i, j];maximum(s, $0[i, j]);"
         "$0[i, j] - s] }; s } for i < #m)"),
    RULE(NUMBERS, "T[m,n] -> i64[n]",
         "({ var at = 0; while at < #m and $0[at, j] $c $k { at += 1 }; at } for j < #n)"),
    RULE(NUMBERS, "T[m,n] -> T[m]",
         "({ var s = $T(0); for j in range(#n) { if $0[i, j] $c $k { $[break;continue] }; "
         "s += $0[i, j] }; s } for i < #m)"),
    RULE(NUMBERS, "T[n] i64[n] -> T[n]",
         "({ var s = $0[i]; for _ in range($1[i] % 4) { s = $f(s) }; s } for i)"),
    RULE(INTEGERS, "T[n] -> i64[n]",
         "({ var x = i64($0[i]) % 50 + 1; var steps = 0; while x != 1 { "
         "x = if x % 2 == 0 { x // 2 } else { 3 * x + 1 }; steps += 1 }; steps } for i)",
         .work = "50*n"),
    RULE(NUMBERS, "T[m,n] -> T[m,n] | n-1",
         "({ var e = $0[i]; for j in range(1, #n) { e[j] = e[j] $[+;-] e[j - 1] }; e } for i)",
         .work = "m*n*n"),
    RULE(NUMBERS, "T[m,n] -> T[m,n] | n-1", "({ var e = $f($0[i]); e[i % #n] = $k; e } for i)"),
};

static const Rule updates[] = {
    RULE(ALL_TYPES, "T[m,..] -> T[m,..] | m-1", "{ var u = $0; $[u[1:] = u[:-1];u[:-1] = u[1:]]; u }"),
    RULE(NUMBERS, "T[..,n] -> T[..,n] | n-2",
         "{ var u = $0; u[..., 1:-1] $[=;+=;*=] u[..., :-2] $b u[..., 2:]; u }"),
    RULE(ALL_TYPES, "T[m,..] -> T[m,..]", "{ var u = $0; u[:] = $f(u[::-1]); u }"),
    RULE(NUMBERS, "T[m,..] T[..] -> T[m,..] | m-1", "{ var u = $0; u[$[0;-1;::2]] $[=;+=] $1; u }"),
    RULE(ALL_TYPES, "T[m,n] T[m] -> T[m,n] | n-1", "{ var u = $0; u[:, $[0;-1]] = $1; u }"),
    RULE(NUMBERS, "T[m,m] -> T[m,m]", "{ var u = $0; u[:, :] $[=;+=] u.T; u }"),
    RULE(NUMBERS, "T[m,..] -> T[m,..] | m-1", "{ var u = $0; u[:] -= u[$[0;-1]]; u }"),
    RULE(NUMBERS, "T[m,..] -> T[m,..] | m-1", "{ var u = $f($0); u[0] = $r(u, axis=0); u }"),
    RULE(ALL_TYPES, "T[m,..] -> T[m,..] | m-1",
         "{ var u = $f($0); (u[0], u[-1]) = (u[-1], u[0]); u }"),
    RULE(NUMBERS, "T[m,..] -> T[m,..] T[m,..] | m-1",
         "{ var u = $f($0); let old = u; u[#m // 2] = $k; (u, $[old;old[::-1];$f(old)]) }"),
    RULE(NUMBERS, "T[m,n] -> T[m+2,n+2]",
         "{ var u = zeros([#m + 2, #n + 2], dtype=$T); u[1:-1, 1:-1] = $0; u }"),
    RULE(NUMBERS, "T[m,..] -> T[m,..]", "{ var u = $0; u[u $c $k] = $k; u }"),
};

static const Rule gathers_and_scatters[] = {
    RULE(ALL_TYPES, "T[m,..] i64[k] -> T[k,..] | m-1", "$0[$1 % #m]"),
    RULE(ALL_TYPES, "T[m] i64[..] -> T[..] | m-1", "$0[$1 % #m]"),
    RULE(ALL_TYPES, "T[m,n] i64[k] -> T[m,k] | n-1", "$0[:, $1 % #n]"),
    RULE(ALL_TYPES, "T[m,n] i32[m] -> T[m] | n-1", "($0[i, i64($1[i]) % #n] for i)"),
    RULE(ALL_TYPES, "T[m,n] i64[m,k] -> T[m,k] | n-1", "take_along_axis($0, $1 % #n, axis=1)"),
    RULE(NUMBERS, "T[..] -> T[..]", "tensor([3, 1, 4, 1, 5], dtype=$T)[i64($0) % 5]"),
    RULE(FLOATS, "T[m,n] i64[m] -> T[] | m*n-1", "nn.cross_entropy($0, $1 % #n)"),
    RULE(NUMBERS, "T[m,..] i64[] -> T[..] | m-1", "$0[$1 % #m]"),
    RULE(NUMBERS, "T[m,..] i64[] -> S[..]", "sum($0[$1 % (#m + 1):], axis=0)"),
    RULE(NUMBERS, "T[k,..] T[m,..] i64[k] -> T[m,..] | m-1",
         "{ var u = $1; u[$2 % #m] $[=;+=] $0; u }"),
    RULE(NUMBERS, "T[k] i64[k] -> T[m] | m-1",
         "{ var u = zeros([#m], dtype=$T); u[$1 % #m] += $[$0;$k]; u }"),
    RULE(NUMBERS, "T[m] i64[m] -> T[m] | m-1", "{ var u = $0; u[$1 % #m] $[=;+=] u; u }"),
    RULE(INTEGERS, "T[m] -> T[m] | m-1", "{ var u = $0; u[i64(u) % #m] = $k; u }"),
    RULE(INTEGERS, "T[m] -> ?", "bincount(i64($0) % 11)"),
    RULE(NUMBERS, "T[m,..] -> ?", "$f($0[$0 $c $k])"),
    RULE(NUMBERS, "T[m,..] bool[m] -> S[..]", "sum($0[$1], axis=0)"),
    RULE(NUMBERS, "T[m] -> ?", "nonzero($0 $c $k)"),
    RULE(NUMBERS, "T[m,n] -> S[m]", "({ let e = $0[i]; sum(e[e $c $k]) } for i)"),
};

static const Rule control_flow[] = {
    RULE(NUMBERS, "T[..] T[~] -> T[..]",
         "{ var u = $0; for _ in range($[0;1;2;3]) { u = $f(u) $b $1 }; u }"),
    RULE(NUMBERS, "T[..] T[..] -> T[..] T[..]",
         "{ var a = $0; var b = $1; for _ in range($[2;3]) { (a, b) = (b, $[a;a $b b]) }; (a, b) }"),
    RULE(NUMBERS, "T[m,..] -> T[m,..] | m-2",
         "{ var u = $0; for _ in range($[2;3]) { u[1:-1] = u[:-2] $[+;-] u[2:] }; u }"),
    RULE(NUMBERS, "T[m,n] -> T[m,n] | m-2 n-2",
         "{ var u = $0; for _ in range(3) { "
         "u[1:-1, 1:-1] = u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, 1:-1]$[;\n    u[0] = u[1]] }; u }"),
    RULE(NUMBERS, "T[m,n] -> T[n]",
         "{ var s = zeros([#n], dtype=$T); for i in range($[#m;0, #m, 2;#m - 1, -1, -1]) { "
         "s += $f($0[i]) }; s }"),
    RULE(NUMBERS, "T[m,n] -> T[m,n]",
         "{ var u = $0; for i in range(1, #m) { u[i] $[+=;-=] u[i - 1] }; u }", .work = "m*m*n"),
    RULE(FLOATS, "T[m,n] T[n,n] -> T[m,n]",
         "{ var u = $0; for _ in range(2) { u = tanh(u @ $1) }; u }", .work = "2*m*n*n"),
    RULE(NUMBERS, "T[..] T[] -> T[..]",
         "{ var u = $0; var n = 0; while n < 3 and sum(u) $c $1 { u = $f(u); n += 1 }; u }"),
    RULE(NUMBERS, "T[..] i64[] -> T[..]",
         "{ var u = $0; for i in range(4) { if i == $1 % 5 { $[break;continue] }; u += $T(i) }; u }"),
    RULE(NUMBERS, "T[..] T[..] bool[] -> T[..]", "if $2 { $[$0;$f($0)] } else { $[$1;$0 $b $1] }"),
    RULE(NUMBERS, "T[m,..] -> T[m,..]", "{ var u = $0; if #m > 4 { u[4] = u[0] }; u }"),
    RULE(NUMBERS, "T[..] T[..] -> T[..]",
         "{ var u = $0; for e in [$1, $f($0)] { if sum(e) $c $k { u = u $b e } }; u }"),
    RULE(NUMBERS, "T[m] -> ?",
         "{ var u: $T[_] = $0; for _ in range(2) { u = concat([u, $f(u[::2])]) }; u }"),
};

// Each seeds what it draws from. PyTorch's numbers differ by device, so those are drawn on the CPU.
#define PHILOX "{ let g = Generator($[1;2;77], algorithm=\"philox\"); "
#define ON_CPU "device=cpu).to($0.device)"
static const Rule draws[] = {
    RULE(FLOATS, "T[..] -> T[..]", PHILOX "$0 $b rand($0.shape, dtype=$T, generator=g) }", .draws = true),
    RULE(FLOATS, "T[..] -> T[..]", PHILOX "$0 $b randn($0.shape, dtype=$T, generator=g) }", .draws = true),
    RULE(FLOATS, "T[m,n] -> T[m,n]",
         PHILOX "let a = rand([#n, #m], dtype=$T, generator=g); "
         "let b = rand([#n], dtype=$T, generator=g); $[b;$0] $b $0 $b a.T }", .draws = true),
    RULE(FLOATS, "T[..] -> T[..]",
         PHILOX "var u = $0; for i in range(3) { if $[i != 1;true] { "
         "u = u $b rand($0.shape, dtype=$T, generator=g) } }; u }", .draws = true),
    RULE(FLOATS, "T[..] -> T[..]", PHILOX "nn.dropout($f($0), $[0.25;0.5], generator=g) }", .draws = true),
    RULE(ALL_TYPES, "T[m,..] -> T[m,..]", PHILOX "$0[randperm(#m, generator=g)] }", .draws = true),
    RULE(ALL_TYPES, "T[m,..] -> T[k,..] | m-1", PHILOX "$0[randint(0, #m, [#k], generator=g)] }", .draws = true),
    RULE(FLOATS, "T[m,..] -> T[m,..]",
         "{ manual_seed($[0;5]); let a = rand($0.shape, " ON_CPU "; let b = rand($0.shape, " ON_CPU "; "
         "$T(b) $b $0 $b $T($[a[::-1];b]) }", .draws = true),
    RULE(FLOATS, "T[..] -> T[..]",
         "{ let g = Generator(3); var u = $0; for _ in range(2) { "
         "u += $T(rand($0.shape, generator=g, " ON_CPU ") }; u }", .draws = true),
};

static const Rule failures[] = {
    RULE(ALL_TYPES, "T[m] i64[k] -> T[k]", "$0[$[$1;$1 % (#m + 1)]]", .may_fail = true),
    RULE(ALL_TYPES, "T[m,n] i64[] -> T[m,n] | m*n-1",
         "($0[i, j + $1 % 3 - 1] for i < #m, j < #n)", .may_fail = true),
    RULE(NUMBERS, "T[m,n] i64[m] -> S[]", "sum($0[i, $1[i] % (#n + 1)] for i)", .may_fail = true),
    RULE(NUMBERS, "T[m] i64[] -> T[2] | m-3", "$0[$1 % 8:$1 % 8 + 2]", .may_fail = true),
    RULE(NUMBERS, "T[m] i64[k] -> T[m] | m-1", "{ var u = $0; u[$1 % (#m + 1)] $[=;+=] $k; u }",
         .may_fail = true),
    RULE(INTEGERS, "T[..] T[..] -> T[..]", "$0 $[//;%] $1", .may_fail = true),
    RULE(NUMBERS, "T[m] -> T[m]", "({ assert($0[i] != 3); $f($0[i]) } for i)", .may_fail = true),
    RULE(NUMBERS, "T[m] -> T[]", "$[min;max]($0[$0 > 3])", .may_fail = true),
};
// clang-format on

#define FAMILY(weight, rules)                                                                      \
    { weight, rules, COUNT_OF(rules) }

const Family families[] = {
    FAMILY(20, element_wise),        FAMILY(16, views),    FAMILY(15, reductions),
    FAMILY(4, scans_and_sorts),      FAMILY(14, products), FAMILY(8, windows),
    FAMILY(9, index_notation),       FAMILY(6, updates),   FAMILY(6, control_flow),
    FAMILY(6, gathers_and_scatters), FAMILY(3, draws),     FAMILY(1, failures),
};
const int family_count = COUNT_OF(families);
