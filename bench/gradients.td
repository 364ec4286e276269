# The suite's networks, forwards and backwards, by all their arguments. The result is weighted by
# `g`, so that no gradient is a constant.
from "workloads.td" import attention, conv2d, mlp

export fn mlp_gradient(x: f32[M, C], w1: f32[C, H], b1: f32[H], w2: f32[H, C], b2: f32[C],
                       g: f32[M, C]) {
  vjp(|(x, w1, b1, w2, b2)| mlp(x, w1, b1, w2, b2), (x, w1, b1, w2, b2), g)
}

export fn attention_gradient(q: f32[B, H, S, C], k: f32[B, H, S, C], v: f32[B, H, S, C],
                             g: f32[B, H, S, C]) {
  vjp(|(q, k, v)| attention(q, k, v), (q, k, v), g)
}

export fn conv2d_gradient(x: f32[B, C, H, W], w: f32[F, C, 3, 3], b: f32[F], g: f32[B, F, H, W]) {
  vjp(|(x, w, b)| conv2d(x, w, b), (x, w, b), g)
}
