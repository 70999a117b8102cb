#!/bin/sh
# layers.sh ROWS WIDTH HIDDEN [LAST]: two dense layers, and then LAST of their result `b`.
cat <<TEXT
<ir_version: 8, opset_import: ["" : 17]>
layers (float[$1,$2] x) => (float[?,?] y)
<float zero = {0}, float one = {1}, float count = {$(($2 * $3))},
 int64[2] up = {$2, $3}, int64[2] down = {$3, $2}>
{
  steps = Range(zero, count, one)
  squares = Mul(steps, steps)
  sines = Sin(squares)
  w1 = Reshape(sines, up)
  w2 = Reshape(sines, down)
  a = MatMul(x, w1)
  h = Relu(a)
  b = MatMul(h, w2)
  y = ${4:-Identity(b)}
}
TEXT
