// RUN: weft-opt %s --sink-into-recurrences | FileCheck %s

// CHECK-LABEL: @sinks_into_every_layer
// CHECK-NOT:   reduce add
// CHECK:       te.recur
// CHECK:       reduce add
// CHECK:       te.recur
// CHECK:       reduce add
func.func @sinks_into_every_layer(%x: tensor<6x4xf32>, %zero: tensor<4xf32>) -> (tensor<6x4xf32>) {
  %p = te.compute [d0 = 6, d1 = 4] reduce add [d2 = 4] : tensor<6x4xf32> {
    %a = te.read %x[d0, d2] : tensor<6x4xf32>
    te.yield %a : f32
  }
  %low = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %p[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  %q = te.compute [d0 = 6, d1 = 4] reduce add [d2 = 4] : tensor<6x4xf32> {
    %a = te.read %low[d0, d2] : tensor<6x4xf32>
    te.yield %a : f32
  }
  %top = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %q[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  return %top : tensor<6x4xf32>
}

// CHECK-LABEL: @leaves_a_first_layer_that_would_be_slowest
// CHECK:       reduce add
// CHECK:       te.recur
// CHECK-NOT:   reduce add
// CHECK:       te.recur
// CHECK:       reduce add
func.func @leaves_a_first_layer_that_would_be_slowest(%x: tensor<6x8xf32>, %zero: tensor<4xf32>) -> (tensor<6x4xf32>) {
  %p = te.compute [d0 = 6, d1 = 4] reduce add [d2 = 8] : tensor<6x4xf32> {
    %a = te.read %x[d0, d2] : tensor<6x8xf32>
    te.yield %a : f32
  }
  %low = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %p[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  %q = te.compute [d0 = 6, d1 = 4] reduce add [d2 = 4] : tensor<6x4xf32> {
    %a = te.read %low[d0, d2] : tensor<6x4xf32>
    te.yield %a : f32
  }
  %top = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %q[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  return %top : tensor<6x4xf32>
}

// CHECK-LABEL: @leaves_one_layer
// CHECK:       reduce add
// CHECK:       te.recur
// CHECK-NOT:   reduce add
func.func @leaves_one_layer(%x: tensor<6x4xf32>, %zero: tensor<4xf32>) -> (tensor<6x4xf32>) {
  %p = te.compute [d0 = 6, d1 = 4] reduce add [d2 = 4] : tensor<6x4xf32> {
    %a = te.read %x[d0, d2] : tensor<6x4xf32>
    te.yield %a : f32
  }
  %top = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %p[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  return %top : tensor<6x4xf32>
}

// CHECK-LABEL: @leaves_a_reversed_layer
// CHECK:       te.recur
// CHECK:       reduce add
// CHECK:       te.recur
// CHECK-NOT:   reduce add
func.func @leaves_a_reversed_layer(%x: tensor<6x4xf32>, %zero: tensor<4xf32>) -> (tensor<6x4xf32>) {
  %low = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %x[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  %q = te.compute [d0 = 6, d1 = 4] reduce add [d2 = 4] : tensor<6x4xf32> {
    %a = te.read %low[5 - d0, d2] : tensor<6x4xf32>
    te.yield %a : f32
  }
  %top = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %q[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  return %top : tensor<6x4xf32>
}

// CHECK-LABEL: @leaves_what_others_need
// CHECK:       te.recur
// CHECK:       reduce add
// CHECK:       te.recur
// CHECK-NOT:   reduce add
func.func @leaves_what_others_need(%x: tensor<6x4xf32>, %zero: tensor<4xf32>) -> (tensor<6x4xf32>, tensor<6x4xf32>) {
  %low = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %x[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  %q = te.compute [d0 = 6, d1 = 4] reduce add [d2 = 4] : tensor<6x4xf32> {
    %a = te.read %low[d0, d2] : tensor<6x4xf32>
    te.yield %a : f32
  }
  %top = te.recur (%zero) : (tensor<4xf32>) -> tensor<6x4xf32> {
  ^bb0(%before: tensor<6x4xf32>):
    %after = te.compute [d0 = 6, d1 = 4] : tensor<6x4xf32> {
      %a = te.read %before[d0, d1] : tensor<6x4xf32>
      %b = te.read %q[d0, d1] : tensor<6x4xf32>
      %sum = arith.addf %a, %b : f32
      te.yield %sum : f32
    }
    te.yield %after : tensor<6x4xf32>
  }
  return %top, %q : tensor<6x4xf32>, tensor<6x4xf32>
}
