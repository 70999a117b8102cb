// RUN: weft-opt %s --split-input-file --verify-diagnostics

func.func @unary_1_changes_type(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{the result must be [2] of{{.*}} (unary.1)}}
  %0 = graph.unary exp %a : (tensor<2xf32>) -> tensor<2xf16>
  return
}

// -----

func.func @unary_2_exp_of_integers(%a: tensor<2xi32>) {
  // expected-error-re @+1 {{exp does not take{{.*}} (unary.2)}}
  %0 = graph.unary exp %a : (tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @unary_2_not_of_floats(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{not does not take{{.*}} (unary.2)}}
  %0 = graph.unary not %a : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @activation_1_changes_shape(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{the result must be [2] of{{.*}} (activation.1)}}
  %0 = graph.activation relu %a : (tensor<2xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @binary_1_mixes_types(%a: tensor<2xf32>, %b: tensor<2xf16>) {
  // expected-error-re @+1 {{mixes elements{{.*}} (binary.1)}}
  %0 = graph.binary add %a, %b : (tensor<2xf32>, tensor<2xf16>) -> tensor<2xf32>
  return
}

// -----

func.func @binary_2_does_not_broadcast(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error-re @+1 {{do not broadcast to [3]{{.*}} (binary.2)}}
  %0 = graph.binary add %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @binary_3_xor_of_floats(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error-re @+1 {{xor takes only integers{{.*}} (binary.3)}}
  %0 = graph.binary xor %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @compare_1_mixes_types(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error-re @+1 {{mixes elements{{.*}} (compare.1)}}
  %0 = graph.compare lt %a, %b : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xi1>
  return
}

// -----

func.func @compare_2_result_too_large(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error-re @+1 {{do not broadcast to [3, 2]{{.*}} (compare.2)}}
  %0 = graph.compare lt %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<3x2xi1>
  return
}

// -----

func.func @select_1_mixes_types(%a: tensor<2xi1>, %b: tensor<2xf32>, %c: tensor<2xi32>) {
  // expected-error-re @+1 {{mixes elements{{.*}} (select.1)}}
  %0 = graph.select %a, %b, %c : (tensor<2xi1>, tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @select_2_condition_does_not_broadcast(%a: tensor<3xi1>, %b: tensor<2xf32>, %c: tensor<2xf32>) {
  // expected-error-re @+1 {{do not broadcast{{.*}} (select.2)}}
  %0 = graph.select %a, %b, %c : (tensor<3xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @cast_1_changes_shape(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{the result must be [2]{{.*}} (cast.1)}}
  %0 = graph.cast %a : (tensor<2xf32>) -> tensor<1x2xi32>
  return
}

// -----

func.func @scale_shift_1_changes_type(%a: tensor<2xf16>, %b: tensor<2xf32>, %c: tensor<2xf32>) {
  // expected-error-re @+1 {{the result must be [2]{{.*}} (scale_shift.1)}}
  %0 = graph.scale_shift %a, %b, %c
      : (tensor<2xf16>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @scale_shift_2_scale_widens_input(%a: tensor<2xf32>, %b: tensor<3x2xf32>, %c: tensor<2xf32>) {
  // expected-error-re @+1 {{does not broadcast{{.*}} (scale_shift.2)}}
  %0 = graph.scale_shift %a, %b, %c
      : (tensor<2xf32>, tensor<3x2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @iota_1_matrix() {
  // expected-error-re @+1 {{a vector of i64{{.*}} (iota.1)}}
  %0 = graph.iota : () -> tensor<2x2xi64>
  return
}

// -----

func.func @reshape_1_loses_elements(%a: tensor<2x3xf32>) {
  // expected-error-re @+1 {{cannot reshape [2, 3] to [5]{{.*}} (reshape.1)}}
  %0 = graph.reshape %a : (tensor<2x3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @transpose_1_repeats_axis(%a: tensor<2x2xf32>) {
  // expected-error-re @+1 {{does not permute{{.*}} (transpose.1)}}
  %0 = graph.transpose %a by [0, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @transpose_2_not_permuted(%a: tensor<2x3xf32>) {
  // expected-error-re @+1 {{the result must be [3, 2]{{.*}} (transpose.2)}}
  %0 = graph.transpose %a by [1, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @broadcast_1_shrinks(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{[2] does not broadcast to [1]{{.*}} (broadcast.1)}}
  %0 = graph.broadcast %a : (tensor<2xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @slice_1_missing_step(%a: tensor<2x2xf32>) {
  // expected-error-re @+1 {{for each axis{{.*}} (slice.1)}}
  %0 = graph.slice %a from [0, 0] by [1] : (tensor<2x2xf32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @slice_2_passes_the_end(%a: tensor<4xf32>) {
  // expected-error-re @+1 {{reaches outside [4]{{.*}} (slice.2)}}
  %0 = graph.slice %a from [0] by [2] : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @slice_2_passes_the_start(%a: tensor<4xf32>) {
  // expected-error-re @+1 {{reaches outside [4]{{.*}} (slice.2)}}
  %0 = graph.slice %a from [1] by [-1] : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @concat_1_no_such_axis(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error-re @+1 {{an axis of the result{{.*}} (concat.1)}}
  %0 = graph.concat %a, %b along 1 : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @concat_2_rank_mismatch(%a: tensor<2xf32>, %b: tensor<2x1xf32>) {
  // expected-error-re @+1 {{[2, 1] is no part of [4]{{.*}} (concat.2)}}
  %0 = graph.concat %a, %b along 0 : (tensor<2xf32>, tensor<2x1xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @concat_3_wrong_total(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error-re @+1 {{add up to 4{{.*}} (concat.3)}}
  %0 = graph.concat %a, %b along 0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @pad_1_fill_is_a_vector(%a: tensor<2xf32>, %b: tensor<1xf32>) {
  // expected-error-re @+1 {{must be a scalar{{.*}} (pad.1)}}
  %0 = graph.pad %a with %b low [1] high [1] : (tensor<2xf32>, tensor<1xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @pad_2_negative_amount(%a: tensor<2xf32>, %b: tensor<f32>) {
  // expected-error-re @+1 {{cannot pad [2] by [-1]{{.*}} (pad.2)}}
  %0 = graph.pad %a with %b low [-1] high [1] : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @pad_3_not_grown(%a: tensor<2xf32>, %b: tensor<f32>) {
  // expected-error-re @+1 {{the result must be [4]{{.*}} (pad.3)}}
  %0 = graph.pad %a with %b low [1] high [1] : (tensor<2xf32>, tensor<f32>) -> tensor<3xf32>
  return
}

// -----

func.func @gather_1_empty_axis(%a: tensor<0xf32>, %b: tensor<2xi64>) {
  // expected-error-re @+1 {{nothing to index{{.*}} (gather.1)}}
  %0 = graph.gather %a at %b along 0 : (tensor<0xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_2_wrong_shape(%a: tensor<5x3xf32>, %b: tensor<2xi64>) {
  // expected-error-re @+1 {{the result must be [5, 2]{{.*}} (gather.2)}}
  %0 = graph.gather %a at %b along 1 : (tensor<5x3xf32>, tensor<2xi64>) -> tensor<2x5xf32>
  return
}

// -----

func.func @gather_elements_1_no_such_axis(%a: tensor<3xf32>, %b: tensor<2xi64>) {
  // expected-error-re @+1 {{nothing to index{{.*}} (gather_elements.1)}}
  %0 = graph.gather_elements %a at %b along 1 : (tensor<3xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_elements_2_indices_too_wide(%a: tensor<3x2xf32>, %b: tensor<1x3xi64>) {
  // expected-error-re @+1 {{do not fit{{.*}} (gather_elements.2)}}
  %0 = graph.gather_elements %a at %b along 0
      : (tensor<3x2xf32>, tensor<1x3xi64>) -> tensor<1x3xf32>
  return
}

// -----

func.func @gather_elements_3_wrong_shape(%a: tensor<3xf32>, %b: tensor<2xi64>) {
  // expected-error-re @+1 {{the result must be [2]{{.*}} (gather_elements.3)}}
  %0 = graph.gather_elements %a at %b along 0 : (tensor<3xf32>, tensor<2xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @gather_nd_1_too_many_coordinates(%a: tensor<3xf32>, %b: tensor<2xi64>) {
  // expected-error-re @+1 {{do not fit{{.*}} (gather_nd.1)}}
  %0 = graph.gather_nd %a at %b batch 0 : (tensor<3xf32>, tensor<2xi64>) -> tensor<f32>
  return
}

// -----

func.func @gather_nd_2_empty_axis(%a: tensor<3x0xf32>, %b: tensor<2xi64>) {
  // expected-error-re @+1 {{nothing to index{{.*}} (gather_nd.2)}}
  %0 = graph.gather_nd %a at %b batch 0 : (tensor<3x0xf32>, tensor<2xi64>) -> tensor<f32>
  return
}

// -----

func.func @gather_nd_3_wrong_shape(%a: tensor<3x2xf32>, %b: tensor<4x1xi64>) {
  // expected-error-re @+1 {{the result must be [4, 2]{{.*}} (gather_nd.3)}}
  %0 = graph.gather_nd %a at %b batch 0 : (tensor<3x2xf32>, tensor<4x1xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @matmul_1_narrows(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) {
  // expected-error-re @+1 {{mixes elements{{.*}} (matmul.1)}}
  %0 = graph.matmul %a, %b : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf16>
  return
}

// -----

func.func @matmul_2_depths_differ(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error-re @+1 {{cannot multiply [2, 3] by [2, 3]{{.*}} (matmul.2)}}
  %0 = graph.matmul %a, %b : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @matmul_3_batches_differ(%a: tensor<2x1x1xf32>, %b: tensor<3x1x1xf32>) {
  // expected-error-re @+1 {{do not broadcast{{.*}} (matmul.3)}}
  %0 = graph.matmul %a, %b : (tensor<2x1x1xf32>, tensor<3x1x1xf32>) -> tensor<3x1x1xf32>
  return
}

// -----

func.func @conv_1_mixes_types(%a: tensor<1x1x4xf32>, %b: tensor<1x1x2xf16>) {
  // expected-error-re @+1 {{mixes elements{{.*}} (conv.1)}}
  %0 = graph.conv %a, %b groups 1 strides [1] dilations [1] low [0] high [0]
      : (tensor<1x1x4xf32>, tensor<1x1x2xf16>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @conv_2_groups_do_not_divide(%a: tensor<1x3x4xf32>, %b: tensor<2x1x2xf32>) {
  // expected-error-re @+1 {{with group 2 do not suit{{.*}} (conv.2)}}
  %0 = graph.conv %a, %b groups 2 strides [1] dilations [1] low [0] high [0]
      : (tensor<1x3x4xf32>, tensor<2x1x2xf32>) -> tensor<1x2x3xf32>
  return
}

// -----

func.func @conv_3_bias_too_long(%a: tensor<1x1x4xf32>, %b: tensor<1x1x2xf32>, %c: tensor<2xf32>) {
  // expected-error-re @+1 {{does not suit 1 output channels{{.*}} (conv.3)}}
  %0 = graph.conv %a, %b, %c groups 1 strides [1] dilations [1] low [0] high [0]
      : (tensor<1x1x4xf32>, tensor<1x1x2xf32>, tensor<2xf32>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @conv_4_zero_stride(%a: tensor<1x1x4xf32>, %b: tensor<1x1x2xf32>) {
  // expected-error-re @+1 {{the window does not suit{{.*}} (conv.4)}}
  %0 = graph.conv %a, %b groups 1 strides [0] dilations [1] low [0] high [0]
      : (tensor<1x1x4xf32>, tensor<1x1x2xf32>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @conv_5_too_many_windows(%a: tensor<1x1x4xf32>, %b: tensor<1x1x2xf32>) {
  // expected-error-re @+1 {{the result must be [1, 1, 3]{{.*}} (conv.5)}}
  %0 = graph.conv %a, %b groups 1 strides [1] dilations [1] low [0] high [0]
      : (tensor<1x1x4xf32>, tensor<1x1x2xf32>) -> tensor<1x1x4xf32>
  return
}

// -----

func.func @pool_1_window_of_other_rank(%a: tensor<1x1x4xf32>) {
  // expected-error-re @+1 {{the window does not suit{{.*}} (pool.1)}}
  %0 = graph.pool max %a sizes [2, 2] strides [1] dilations [1] low [0] high [0]
      : (tensor<1x1x4xf32>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @pool_2_two_extra_windows(%a: tensor<1x1x4xf32>) {
  // expected-error-re @+1 {{do not give [1, 1, 5]{{.*}} (pool.2)}}
  %0 = graph.pool max %a sizes [2] strides [1] dilations [1] low [0] high [0]
      : (tensor<1x1x4xf32>) -> tensor<1x1x5xf32>
  return
}

// -----

func.func @pool_3_mean_of_integers(%a: tensor<1x1x4xi8>) {
  // expected-error-re @+1 {{only floats{{.*}} (pool.3)}}
  %0 = graph.pool mean %a sizes [2] strides [1] dilations [1] low [0] high [0]
      : (tensor<1x1x4xi8>) -> tensor<1x1x3xi8>
  return
}

// -----

func.func @reduce_1_axes_decrease(%a: tensor<2x2xf32>) {
  // expected-error-re @+1 {{not increasing axes{{.*}} (reduce.1)}}
  %0 = graph.reduce sum %a over [1, 0] : (tensor<2x2xf32>) -> tensor<f32>
  return
}

// -----

func.func @reduce_2_keeps_axis(%a: tensor<2x2xf32>) {
  // expected-error-re @+1 {{the result must be [2]{{.*}} (reduce.2)}}
  %0 = graph.reduce sum %a over [1] : (tensor<2x2xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @arg_reduce_1_sum(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{max or min{{.*}} (arg_reduce.1)}}
  %0 = graph.arg_reduce sum %a over 0 : (tensor<2xf32>) -> tensor<i64>
  return
}

// -----

func.func @arg_reduce_2_empty_axis(%a: tensor<0xf32>) {
  // expected-error-re @+1 {{nothing along axis 0{{.*}} (arg_reduce.2)}}
  %0 = graph.arg_reduce max %a over 0 : (tensor<0xf32>) -> tensor<i64>
  return
}

// -----

func.func @arg_reduce_3_narrow_result(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{the result must be []{{.*}} (arg_reduce.3)}}
  %0 = graph.arg_reduce max %a over 0 : (tensor<2xf32>) -> tensor<i32>
  return
}

// -----

func.func @softmax_1_negative_axis(%a: tensor<2xf32>) {
  // expected-error-re @+1 {{not increasing axes{{.*}} (softmax.1)}}
  %0 = graph.softmax %a over [-1] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @softmax_2_changes_type(%a: tensor<2xf16>) {
  // expected-error-re @+1 {{the result must be [2]{{.*}} (softmax.2)}}
  %0 = graph.softmax %a over [0] : (tensor<2xf16>) -> tensor<2xf32>
  return
}

// -----

func.func @normalize_1_no_such_axis(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error-re @+1 {{not increasing axes{{.*}} (normalize.1)}}
  %0 = graph.normalize %a, %b over [1] epsilon 0.5
      : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @normalize_2_shift_too_long(%a: tensor<2xf32>, %b: tensor<2xf32>, %c: tensor<3xf32>) {
  // expected-error-re @+1 {{does not broadcast{{.*}} (normalize.2)}}
  %0 = graph.normalize %a, %b, %c over [0] epsilon 0.5
      : (tensor<2xf32>, tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @normalize_3_not_the_scales_type(%a: tensor<2xf32>, %b: tensor<2xf16>) {
  // expected-error-re @+1 {{the result must be [2]{{.*}} (normalize.3)}}
  %0 = graph.normalize %a, %b over [0] epsilon 0.5
      : (tensor<2xf32>, tensor<2xf16>) -> tensor<2xf32>
  return
}

// -----

func.func @bitcast_1_changes_width(%a: tensor<2xf32>) {
  // expected-error @+1 {{(bitcast.1)}}
  %0 = graph.bitcast %a : (tensor<2xf32>) -> tensor<2xi64>
  return
}

// -----

func.func @bound_1_nothing_to_index(%a: tensor<2xi64>) {
  // expected-error @+1 {{(bound.1)}}
  %0 = graph.bound %a below 0 : (tensor<2xi64>) -> tensor<2xi64>
  return
}

// -----

func.func @bound_2_narrow_result(%a: tensor<2xi32>) {
  // expected-error @+1 {{(bound.2)}}
  %0 = graph.bound %a below 3 : (tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @scatter_1_too_few_targets(%a: tensor<1x4x2xf32>, %t: tensor<1x3xi64>) {
  // expected-error @+1 {{(scatter.1)}}
  %0 = graph.scatter add %a into %a at %t
      : (tensor<1x4x2xf32>, tensor<1x3xi64>, tensor<1x4x2xf32>) -> tensor<1x4x2xf32>
  return
}

// -----

func.func @scatter_2_changes_type(%a: tensor<1x4x2xf32>, %t: tensor<1x4xi64>) {
  // expected-error @+1 {{(scatter.2)}}
  %0 = graph.scatter add %a into %a at %t
      : (tensor<1x4x2xf32>, tensor<1x4xi64>, tensor<1x4x2xf32>) -> tensor<1x4x2xf16>
  return
}

// -----

func.func @sort_1_takes_too_many(%a: tensor<1x2xi32>) {
  // expected-error @+1 {{(sort.1)}}
  %0 = graph.sort %a : (tensor<1x2xi32>) -> tensor<1x3xi64>
  return
}

// -----

func.func @scan_1_of_maxima(%a: tensor<1x2x1xf32>) {
  // expected-error @+1 {{(scan.1)}}
  %0 = graph.scan max %a : (tensor<1x2x1xf32>) -> tensor<1x2x1xf32>
  return
}

// -----

func.func @scan_2_changes_shape(%a: tensor<1x2x1xf32>) {
  // expected-error @+1 {{(scan.2)}}
  %0 = graph.scan sum %a : (tensor<1x2x1xf32>) -> tensor<1x1x1xf32>
  return
}
