// RUN: weft-opt %s --widen-intermediates --cse --canonicalize | FileCheck %s
// RUN: weft-opt %s --widen-intermediates=keep-f32=head --canonicalize | FileCheck %s --check-prefix=KEPT

// CHECK-LABEL: @squares_in_f32
// CHECK: %[[SQUARE:.*]] = graph.binary mul {{.*}} -> tensor<4xf32>
// CHECK-NEXT: %[[MEAN:.*]] = graph.reduce mean %[[SQUARE]] {{.*}} -> tensor<f32>
// CHECK-NEXT: graph.cast %[[MEAN]] {{.*}} -> tensor<f16>
func.func @squares_in_f32(%x: tensor<4xf16>) -> tensor<f16> {
  %0 = graph.binary mul %x, %x : (tensor<4xf16>, tensor<4xf16>) -> tensor<4xf16>
  %1 = graph.reduce mean %0 over [0] : (tensor<4xf16>) -> tensor<f16>
  return %1 : tensor<f16>
}

// CHECK-LABEL: @rounds_before_a_step
// CHECK-NOT: f32
// CHECK: return
func.func @rounds_before_a_step(%x: tensor<4xf16>) -> tensor<4xf16> {
  %0 = graph.binary mul %x, %x : (tensor<4xf16>, tensor<4xf16>) -> tensor<4xf16>
  %1 = graph.unary floor %0 : (tensor<4xf16>) -> tensor<4xf16>
  return %1 : tensor<4xf16>
}

// CHECK-LABEL: @rounds_before_a_product
// CHECK-NOT: f32
// KEPT-LABEL: @rounds_before_a_product
// KEPT: %[[POWER:.*]] = graph.unary exp {{.*}} -> tensor<4x4xf32>
// KEPT: graph.matmul %[[POWER]], {{.*}} -> tensor<4x4xf32>
func.func @rounds_before_a_product(%x: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %0 = graph.unary exp %x : (tensor<4x4xf16>) -> tensor<4x4xf16>
  %1 = graph.matmul %0, %x : (tensor<4x4xf16>, tensor<4x4xf16>) -> tensor<4x4xf16> loc("head")
  return %1 : tensor<4x4xf16>
}
