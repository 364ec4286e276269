# input: v6 plain f32 1 1
import nn

export fn main(v6: f32[1, 1]) {
  let v7 = { var u = v6; u[:, :] = u.T; u }
  let v8 = argmax(v7, axis=-1)
  let v9 = v7[:, none]
  (v8, v9)
}
