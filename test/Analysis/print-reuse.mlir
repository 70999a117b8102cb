// RUN: weft-opt %s --split-input-file --print-reuse --verify-diagnostics -o /dev/null

// expected-remark @+1 {{live [0, 3], read by (0, 1) then (3): spatial and temporal reuse}}
func.func @branches_and_a_shortcut(%x: tensor<8xf32>) {
  // expected-remark @+2 {{node 0 after ()}}
  // expected-remark @+1 {{live [0, 2], read by (2): no reuse}}
  %q = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %x[d0] : tensor<8xf32>
    te.yield %a : f32
  }
  // expected-remark @+2 {{node 1 after ()}}
  // expected-remark @+1 {{live [1, 2], read by (2): no reuse}}
  %k = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %x[d0] : tensor<8xf32>
    te.yield %a : f32
  }
  // Two reads by one consumer are not reuse between expressions.
  // expected-remark @+2 {{node 2 after (0, 1)}}
  // expected-remark @+1 {{live [2, 3], read by (3): no reuse}}
  %s = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %k[d0] : tensor<8xf32>
    %b = te.read %q[d0] : tensor<8xf32>
    %c = te.read %q[7 - d0] : tensor<8xf32>
    %v = math.fma %a, %b, %c : f32
    te.yield %v : f32
  }
  // It depends on the other readers of %x only through %s.
  // expected-remark @+1 {{node 3 after (2)}}
  %y = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %x[d0] : tensor<8xf32>
    %b = te.read %s[d0] : tensor<8xf32>
    %v = arith.addf %a, %b : f32
    te.yield %v : f32
  }
  return
}

// -----

// expected-remark @+1 {{live [0, 1], read by (0) then (1): temporal reuse}}
func.func @recurrent_weights(%w: tensor<8xf32>) {
  // expected-remark @+2 {{node 0 after ()}}
  // expected-remark @+1 {{live [0, 2], read by (1, 2): spatial reuse}}
  %h0 = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %w[d0] : tensor<8xf32>
    te.yield %a : f32
  }
  // expected-remark @+1 {{node 1 after (0)}}
  %h1 = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %w[d0] : tensor<8xf32>
    %b = te.read %h0[d0] : tensor<8xf32>
    %v = arith.mulf %a, %b : f32
    te.yield %v : f32
  }
  // expected-remark @+1 {{node 2 after (0)}}
  %y = te.compute [d0 = 8] : tensor<8xf32> {
    %a = te.read %h0[d0] : tensor<8xf32>
    te.yield %a : f32
  }
  return
}

// -----

// Stages depend on each other through buffers. Their own tensors do not count.
plan.program {
  // expected-remark @+1 {{live [0, 0], read by (0): no reuse}}
  %x = plan.input 0 : memref<8xf32>
  %y = plan.output 0 : memref<8xf32>
  // expected-remark @+1 {{live [0, 1], read by (1): no reuse}}
  %t = plan.temporary : memref<8xf32>
  // expected-remark @+1 {{node 0 after ()}}
  plan.stage {
    %u = te.compute [d0 = 8] : tensor<8xf32> {
      %a = te.read %x[d0] : memref<8xf32>
      te.yield %a : f32
    }
    %v = te.compute [d0 = 8] : tensor<8xf32> {
      %a = te.read %u[d0] : tensor<8xf32>
      te.yield %a : f32
    }
    plan.store %v to %t[d0] : tensor<8xf32>, memref<8xf32>
  }
  // expected-remark @+1 {{node 1 after (0)}}
  plan.stage {
    %u = te.compute [d0 = 8] : tensor<8xf32> {
      %a = te.read %t[7 - d0] : memref<8xf32>
      te.yield %a : f32
    }
    plan.store %u to %y[d0] : tensor<8xf32>, memref<8xf32>
  }
}

// -----

func.func @a_recurrence_reuses_its_weights(
    // expected-remark @+1 {{live [0, 0], read by (0): temporal reuse}}
    %w: tensor<4xf32>,
    // expected-remark @+1 {{live [0, 0], read by (0): no reuse}}
    %x: tensor<3x4xf32>,
    // expected-remark @+1 {{live [0, 0], read by (0): no reuse}}
    %first: tensor<4xf32>) {
  // expected-remark @+2 {{node 0 after ()}}
  // expected-remark @+1 {{live [0, 1], read by (1): no reuse}}
  %all = te.recur (%first) : (tensor<4xf32>) -> tensor<3x4xf32> {
  ^bb0(%before: tensor<3x4xf32>):
    %after = te.compute [d0 = 3, d1 = 4] : tensor<3x4xf32> {
      %a = te.read %before[d0, d1] : tensor<3x4xf32>
      %b = te.read %w[d1] : tensor<4xf32>
      %c = te.read %x[d0, d1] : tensor<3x4xf32>
      %v = math.fma %a, %b, %c : f32
      te.yield %v : f32
    }
    te.yield %after : tensor<3x4xf32>
  }
  // expected-remark @+1 {{node 1 after (0)}}
  %last = te.compute [d0 = 4] : tensor<4xf32> {
    %a = te.read %all[2, d0] : tensor<3x4xf32>
    te.yield %a : f32
  }
  return
}
