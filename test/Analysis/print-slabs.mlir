// RUN: weft-opt %s --print-slabs --verify-diagnostics -o /dev/null

plan.program {
  %x = plan.input 0 : memref<8x12xf32>
  %y = plan.output 0 : memref<8xf32>
  %z = plan.output 1 : memref<4x8xf32>
  %w = plan.output 2 : memref<8xf32>
  %both = plan.temporary : memref<8x16xf32>
  // Stages 0 and 1 each store a part of %both.
  plan.stage {
    %t = te.compute [d0 = 8, d1 = 12] : tensor<8x12xf32> {
      %a = te.read %x[d0, d1] : memref<8x12xf32>
      te.yield %a : f32
    }
    plan.store %t to %both[d0, d1] : tensor<8x12xf32>, memref<8x16xf32>
  }
  plan.stage {
    %t = te.compute [d0 = 8, d1 = 4] : tensor<8x4xf32> {
      %a = te.read %x[d0, d1] : memref<8x12xf32>
      te.yield %a : f32
    }
    plan.store %t to %both[d0, d1 + 12] : tensor<8x4xf32>, memref<8x16xf32>
  }
  // A sum along each row follows both by rows.
  // expected-remark @+2 {{of stage 0, slab d0 mod 8 needs only slab d0 mod 8}}
  // expected-remark @+1 {{of stage 1, slab d0 mod 8 needs only slab d0 mod 8}}
  plan.stage {
    %t = te.compute [d0 = 8] reduce add [d1 = 16] : tensor<8xf32> {
      %a = te.read %both[d0, d1] : memref<8x16xf32>
      te.yield %a : f32
    }
    plan.store %t to %y[d0] : tensor<8xf32>, memref<8xf32>
  }
  // A transpose of the second part needs nothing of the first.
  // expected-remark @+1 {{of stage 1, slab d1 mod 8 needs only slab d0 mod 8; slab d0 mod 4 needs only slab d1 mod 4}}
  plan.stage {
    %t = te.compute [d0 = 4, d1 = 8] : tensor<4x8xf32> {
      %a = te.read %both[d1, d0 + 12] : memref<8x16xf32>
      te.yield %a : f32
    }
    plan.store %t to %z[d0, d1] : tensor<4x8xf32>, memref<4x8xf32>
  }
  // A window crosses every cut.
  // expected-remark @+1 {{of stage 2, may need every tile}}
  plan.stage {
    %t = te.compute [d0 = 8] reduce add [d1 = 2] : tensor<8xf32> {
      %zero = arith.constant 0.0 : f32
      %a = te.read %y[d0 + d1] if [7 - d0 - d1] else %zero : memref<8xf32>
      te.yield %a : f32
    }
    plan.store %t to %w[d0] : tensor<8xf32>, memref<8xf32>
  }
}
