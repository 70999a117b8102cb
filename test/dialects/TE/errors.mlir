// RUN: weft-opt %s --split-input-file --verify-diagnostics

func.func @compute_1_two_shapes(%x: tensor<4xf32>) {
  // expected-error @+1 {{compute.1}}
  %y:2 = te.compute [d0 = 4] : tensor<4xf32>, tensor<5xf32> {
    %a = te.read %x[d0] : tensor<4xf32>
    te.yield %a, %a : f32, f32
  }
  return
}

// -----

func.func @compute_2_wrong_element(%x: tensor<4xf32>) {
  // expected-error @+1 {{compute.2}}
  %y = te.compute [d0 = 4] : tensor<4xf16> {
    %a = te.read %x[d0] : tensor<4xf32>
    te.yield %a : f32
  }
  return
}

// -----

func.func @compute_3_combiner_takes_one_tuple(%x: tensor<4xf32>) {
  // expected-error @+1 {{compute.3}}
  %y = te.compute [] reduce [d0 = 4] from [0.0 : f32] : tensor<f32> {
    %a = te.read %x[d0] : tensor<4xf32>
    te.yield %a : f32
  } combine {
  ^bb0(%b: f32):
    te.yield %b : f32
  }
  return
}

// -----

func.func @compute_4_captured_scalar(%a: f32) {
  %y = te.compute [d0 = 4] : tensor<4xf32> {
    // expected-error @+1 {{compute.4}}
    te.yield %a : f32
  }
  return
}

// -----

func.func @axes_disagree_with_type(%x: tensor<4xf32>) {
  // expected-error @+1 {{the axes do not match the result type}}
  %y = te.compute [d0 = 3] : tensor<4xf32> {
    %a = te.read %x[d0] : tensor<4xf32>
    te.yield %a : f32
  }
  return
}

// -----

func.func @read_1_rank(%x: tensor<4xf32>) {
  %y = te.compute [d0 = 4] : tensor<4xf32> {
    // expected-error @+1 {{read.1}}
    %a = te.read %x[d0, 0] : tensor<4xf32>
    te.yield %a : f32
  }
  return
}

// -----

func.func @read_2_unknown_axis(%x: tensor<4xf32>) {
  %y = te.compute [d0 = 4] : tensor<4xf32> {
    // expected-error @+1 {{read.2}}
    %a = te.read %x[d1] : tensor<4xf32>
    te.yield %a : f32
  }
  return
}

// -----

func.func @read_3_unchecked_index(%x: tensor<4xf32>) {
  %y = te.compute [d0 = 4] : tensor<4xf32> {
    %i = te.index [d0]
    // expected-error @+1 {{read.3}}
    %a = te.read %x[s0] at(%i) : tensor<4xf32>
    te.yield %a : f32
  }
  return
}

// -----

func.func @read_4_else_without_guard(%x: tensor<4xf32>) {
  %y = te.compute [d0 = 4] : tensor<4xf32> {
    %zero = arith.constant 0.0 : f32
    // expected-error @+1 {{read.4}}
    %a = te.read %x[d0] if [] else %zero : tensor<4xf32>
    te.yield %a : f32
  }
  return
}

// -----

func.func @index_1_symbol() {
  %y = te.compute [d0 = 4] : tensor<4xi64> {
    // expected-error @+1 {{index.1}}
    %i = te.index [s0]
    te.yield %i : i64
  }
  return
}

// -----

func.func @bound_1_empty() {
  %y = te.compute [d0 = 4] : tensor<4xi64> {
    %i = te.index [d0]
    // expected-error @+1 {{bound.1}}
    %j = te.bound %i below 0
    te.yield %j : i64
  }
  return
}

// -----

func.func @recur_1_one_step(%zero: tensor<4xf32>) {
  // expected-error @+1 {{recur.1}}
  %all = te.recur (%zero) : (tensor<4xf32>) -> tensor<1x4xf32> {
  ^bb0(%before: tensor<1x4xf32>):
    te.yield %before : tensor<1x4xf32>
  }
  return
}

// -----

func.func @recur_2_yields_an_outer_tensor(%zero: tensor<4xf32>, %x: tensor<3x4xf32>) {
  // expected-error @+1 {{recur.2}}
  %all = te.recur (%zero) : (tensor<4xf32>) -> tensor<3x4xf32> {
  ^bb0(%before: tensor<3x4xf32>):
    te.yield %x : tensor<3x4xf32>
  }
  return
}

// -----

func.func @recur_3_reads_the_future(%zero: tensor<4xf32>) {
  %all = te.recur (%zero) : (tensor<4xf32>) -> tensor<3x4xf32> {
  ^bb0(%before: tensor<3x4xf32>):
    %after = te.compute [d0 = 3, d1 = 4] : tensor<3x4xf32> {
      // expected-error @+1 {{recur.3}}
      %a = te.read %before[2 - d0, d1] : tensor<3x4xf32>
      te.yield %a : f32
    }
    te.yield %after : tensor<3x4xf32>
  }
  return
}
