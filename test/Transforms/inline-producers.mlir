// RUN: weft-opt %s --inline-producers | FileCheck %s

// CHECK-LABEL: @collapses_a_chain
// CHECK-NEXT: te.compute [d0 = 6, d1 = 4]
// CHECK-NEXT: te.read %arg0[d1 * 2, d0]
// CHECK-NEXT: math.exp
// CHECK-NOT: te.compute
func.func @collapses_a_chain(%x: tensor<8x6xf32>) -> tensor<6x4xf32> {
  %e = te.compute [d0 = 8, d1 = 6] : tensor<8x6xf32> {
    %a = te.read %x[d0, d1] : tensor<8x6xf32>
    %b = math.exp %a : f32
    te.yield %b : f32
  }
  %slice = te.compute [d0 = 4, d1 = 6] : tensor<4x6xf32> {
    %a = te.read %e[d0 * 2, d1] : tensor<8x6xf32>
    te.yield %a : f32
  }
  %y = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
    %a = te.read %slice[d1, d0] : tensor<4x6xf32>
    te.yield %a : f32
  }
  return %y : tensor<6x4xf32>
}

// CHECK-LABEL: @repeats_no_arithmetic
// CHECK: %[[E:.*]] = te.compute [d0 = 8]
// CHECK: te.read %[[E]][d0]
func.func @repeats_no_arithmetic(%x: tensor<8xf32>) -> tensor<8x100xf32> {
  %e = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %x[d0] : tensor<8xf32>
    %b = math.exp %a : f32
    te.yield %b : f32
  }
  %y = te.compute [d0 = 8, d1 = 100] : tensor<8x100xf32> {
    %a = te.read %e[d0] : tensor<8xf32>
    te.yield %a : f32
  }
  return %y : tensor<8x100xf32>
}

// The sum's padding merges with the zeros around %x. The maximum must still see them.
// CHECK-LABEL: @merges_guards_only_if_their_fills_agree
// CHECK: %[[PADDED:.*]] = te.compute [d0 = 9]
// CHECK: reduce add
// CHECK: te.read %arg0[d0 + d1 - 2] if [d0 + d1 - 1, d0 + d1 - 2]
// CHECK: reduce max
// CHECK: te.read %[[PADDED]]
func.func @merges_guards_only_if_their_fills_agree(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %padded = te.compute [d0 = 9] : tensor<9xf32> {
    %zero = arith.constant 0.0 : f32
    %a = te.read %x[d0 - 1] if [d0 - 1] else %zero : tensor<8xf32>
    te.yield %a : f32
  }
  %sum = te.compute [d0 = 8] reduce add [d1 = 3] : tensor<8xf32> {
    %zero = arith.constant 0.0 : f32
    %a = te.read %padded[d0 + d1 - 1] if [d0 + d1 - 1] else %zero : tensor<9xf32>
    te.yield %a : f32
  }
  %most = te.compute [d0 = 8] reduce max [d1 = 3] : tensor<8xf32> {
    %lowest = arith.constant 0xFF800000 : f32
    %a = te.read %padded[d0 + d1 - 1] if [d0 + d1 - 1] else %lowest : tensor<9xf32>
    te.yield %a : f32
  }
  return %sum, %most : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @leaves_an_epilogue_with_its_reduction
// CHECK: reduce add
// CHECK: %[[ROOT:.*]] = te.compute [d0 = 8] :
// CHECK: reduce max
// CHECK-NEXT: te.read %[[ROOT]]
func.func @leaves_an_epilogue_with_its_reduction(%x: tensor<8x4xf32>) -> tensor<f32> {
  %sum = te.compute [d0 = 8] reduce add [d1 = 4] : tensor<8xf32> {
    %a = te.read %x[d0, d1] : tensor<8x4xf32>
    te.yield %a : f32
  }
  %root = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %sum[d0] : tensor<8xf32>
    %b = math.sqrt %a : f32
    te.yield %b : f32
  }
  %y = te.compute [] reduce max [d0 = 8] : tensor<f32> {
    %a = te.read %root[d0] : tensor<8xf32>
    te.yield %a : f32
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: @leaves_constant_arithmetic_to_compile_time
// CHECK: %[[ROOT:.*]] = te.compute
// CHECK: math.sqrt
// CHECK: te.compute
// CHECK: te.read %[[ROOT]]
func.func @leaves_constant_arithmetic_to_compile_time(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = arith.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %root = te.compute [d0 = 2] : tensor<2xf32> {
    %a = te.read %w[d0] : tensor<2xf32>
    %b = math.sqrt %a : f32
    te.yield %b : f32
  }
  %y = te.compute [d0 = 2] : tensor<2xf32> {
    %a = te.read %x[d0] : tensor<2xf32>
    %b = te.read %root[d0] : tensor<2xf32>
    %c = arith.mulf %a, %b : f32
    te.yield %c : f32
  }
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @gathers_through_a_view
// CHECK-NEXT: te.compute [d0 = 4]
// CHECK: %[[ROW:.*]] = te.bound
// CHECK: te.read %arg0[d0, s0] at(%[[ROW]])
func.func @gathers_through_a_view(%x: tensor<4x9xf32>, %id: tensor<i64>) -> tensor<4xf32> {
  %t = te.compute [d0 = 9, d1 = 4] : tensor<9x4xf32> {
    %a = te.read %x[d1, d0] : tensor<4x9xf32>
    te.yield %a : f32
  }
  %y = te.compute [d0 = 4] : tensor<4xf32> {
    %i = te.read %id[] : tensor<i64>
    %row = te.bound %i below 9
    %a = te.read %t[s0, d0] at(%row) : tensor<9x4xf32>
    te.yield %a : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @repeats_a_map_for_less_than_its_trip_through_memory
// CHECK-NOT: [d0 = 64]
// CHECK-COUNT-2: math.exp
func.func @repeats_a_map_for_less_than_its_trip_through_memory(%x: tensor<64xf32>) -> (tensor<32xf32>, tensor<16xf32>) {
  %map = te.compute [d0 = 64] : tensor<64xf32> {
    %a = te.read %x[d0] : tensor<64xf32>
    %b = math.exp %a : f32
    te.yield %b : f32
  }
  %even = te.compute [d0 = 32] : tensor<32xf32> {
    %a = te.read %map[d0 * 2] : tensor<64xf32>
    %b = arith.negf %a : f32
    te.yield %b : f32
  }
  %pooled = te.compute [d0 = 16] reduce max [d1 = 6] : tensor<16xf32> {
    %a = te.read %map[(d0 + d1) mod 64] : tensor<64xf32>
    te.yield %a : f32
  }
  return %even, %pooled : tensor<32xf32>, tensor<16xf32>
}

// CHECK-LABEL: @keeps_a_map_that_would_be_repeated_too_often
// CHECK: math.exp
// CHECK-NOT: math.exp
func.func @keeps_a_map_that_would_be_repeated_too_often(%x: tensor<64xf32>) -> (tensor<32xf32>, tensor<16xf32>) {
  %map = te.compute [d0 = 64] : tensor<64xf32> {
    %a = te.read %x[d0] : tensor<64xf32>
    %b = math.exp %a : f32
    te.yield %b : f32
  }
  %even = te.compute [d0 = 32] : tensor<32xf32> {
    %a = te.read %map[d0 * 2] : tensor<64xf32>
    %b = arith.negf %a : f32
    te.yield %b : f32
  }
  %pooled = te.compute [d0 = 16] reduce max [d1 = 80] : tensor<16xf32> {
    %a = te.read %map[(d0 + d1) mod 64] : tensor<64xf32>
    te.yield %a : f32
  }
  return %even, %pooled : tensor<32xf32>, tensor<16xf32>
}
