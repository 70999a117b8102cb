// RUN: weft-opt %s --split-input-file --form-stages --flatten-stages --shape-sweeps | FileCheck %s

// CHECK-LABEL: plan.program
// CHECK: te.compute [d0 = 1, d1 = 10, d2 = 24]
func.func @lanes_follow_a_broadcast(%x: tensor<10x24xf32>, %s: tensor<24xf32>) -> tensor<10x24xf32> {
  %y = te.compute [d0 = 10, d1 = 24] : tensor<10x24xf32> {
    %a = te.read %x[d0, d1] : tensor<10x24xf32>
    %b = te.read %s[d1] : tensor<24xf32>
    %c = arith.mulf %a, %b : f32
    te.yield %c : f32
  }
  return %y : tensor<10x24xf32>
}

// -----

// CHECK-LABEL: plan.program
// CHECK: te.compute [d0 = 1, d1 = 1, d2 = 24] reduce add [d3 = 10]
func.func @each_lane_sums_a_column(%x: tensor<10x24xf32>) -> tensor<24xf32> {
  %y = te.compute [d0 = 24] reduce add [d1 = 10] : tensor<24xf32> {
    %a = te.read %x[d1, d0] : tensor<10x24xf32>
    te.yield %a : f32
  }
  return %y : tensor<24xf32>
}

// -----

// CHECK-LABEL: plan.program
// CHECK: te.compute [d0 = 10] reduce add [d1 = 24]
func.func @rows_that_lie_together_stay(%x: tensor<10x24xf32>) -> tensor<10xf32> {
  %y = te.compute [d0 = 10] reduce add [d1 = 24] : tensor<10xf32> {
    %a = te.read %x[d0, d1] : tensor<10x24xf32>
    te.yield %a : f32
  }
  return %y : tensor<10xf32>
}
