// With 12 output channels, the second convolution has too many rows to be a matrix-vector product.
// RUN: sed 's/<8x/<12x/g; s/d0 = 8/d0 = 12/' %S/Inputs/two-convolutions.mlir \
// RUN:   | weft-opt --form-stages --assign-layouts --flatten-stages \
// RUN:   --pack-weights --form-kernels | FileCheck %s --check-prefix=CONV
// RUN: weft-opt %s --form-stages --flatten-stages --form-kernels=target=sm_90 | FileCheck %s
// RUN: not weft-opt %s --form-stages --form-kernels=target=sm_10 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: there is no target named 'sm_10'

// Three channels cannot be copied in vectors. A width of 30 is stored in pairs.
// CONV: plan.kernel @contraction0
// CONV-NEXT: lhs = computed, rhs = along_k, vector = 4>
// CONV: plan.kernel @contraction1
// CONV-NEXT: lhs = along_k, rhs = along_k, vector = 2>

func.func @main(%x: tensor<4096x256xf32>, %tall: tensor<64x32768xf32>, %half: tensor<4096xf16>)
    -> (tensor<4096xf32>, tensor<32768xf32>, tensor<4096xf16>, tensor<2048xf16>) {
  // CHECK: plan.kernel @points0 blocks 4 threads 128
  // CHECK-NEXT: vector = 8>
  %negated = te.compute [d0 = 4096] : tensor<4096xf16> {
    %a = te.read %half[d0] : tensor<4096xf16>
    %b = arith.negf %a : f16
    te.yield %b : f16
  }
  // CHECK: plan.kernel @points1
  // CHECK-NEXT: vector = 8>
  %even = te.compute [d0 = 2048] : tensor<2048xf16> {
    %a = te.read %half[d0 * 2] : tensor<4096xf16>
    te.yield %a : f16
  }
  // A warp takes each contiguous row.
  // CHECK: plan.kernel @rows2 blocks 1024 threads 128
  // CHECK-NEXT: #plan.rows<threads_per_row = 32, rows_per_block = 4, vector = 4>
  %rows = te.compute [d0 = 4096] reduce add [d1 = 256] : tensor<4096xf32> {
    %a = te.read %x[d0, d1] : tensor<4096x256xf32>
    te.yield %a : f32
  }
  // A thread takes each column, so that a warp's reads are neighbours.
  // CHECK: plan.kernel @points3 blocks 256 threads 128
  %columns = te.compute [d0 = 32768] reduce add [d1 = 64] : tensor<32768xf32> {
    %a = te.read %tall[d1, d0] : tensor<64x32768xf32>
    te.yield %a : f32
  }
  return %rows, %columns, %negated, %even
      : tensor<4096xf32>, tensor<32768xf32>, tensor<4096xf16>, tensor<2048xf16>
}
