#!/bin/sh
# convolution.sh IN OUT SIZE SIDE STRIDE GROUPS: a padded convolution of a square image, and a ReLU.
cat <<TEXT
<ir_version: 8, opset_import: ["" : 17]>
convolution (float[1,$1,$3,$3] x) => (float[1,$2,?,?] y)
<float zero = {0}, float one = {1}, float count = {$(($2 * $1 * $4 * $4 / $6))},
 int64[4] shape = {$2, $(($1 / $6)), $4, $4}>
{
  steps = Range(zero, count, one)
  squares = Mul(steps, steps)
  sines = Sin(squares)
  w = Reshape(sines, shape)
  [conv] c = Conv<strides = [$5, $5], group = $6, auto_pad = "SAME_UPPER">(x, w)
  y = Relu(c)
}
TEXT
