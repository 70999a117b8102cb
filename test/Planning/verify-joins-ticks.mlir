// RUN: weft-opt %s --split-input-file --verify-joins=target=sm_80 --verify-diagnostics

// A cycle through two stages takes two ticks a step.
#cell = #plan.cell<tile_rows = 1, tile_units = 4, threads_per_unit = 1, vector = 1, holds = false>
plan.program workspace 512 {
  %out = plan.output 0 : memref<5x8xf32>
  %a = plan.temporary at 0 : memref<5x8xf32>
  %epochs = plan.temporary zeroed at 256 : memref<8xi32>
  plan.kernel @k blocks 4 threads 128 shared 0 epochs %epochs : memref<8xi32> {
    plan.stage recurrent as #cell on #plan.placement<join = none, period = 2> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %zero = arith.constant 0.0 : f32
        %v = te.read %out[d0 - 1, 7 - d2] if [d0 - 1] else %zero : memref<5x8xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
    plan.stage recurrent as #cell on #plan.placement<join = tick, first = 2, period = 2, skew = 1> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %v = te.read %a[d0, 7 - d2] : memref<5x8xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
  }
}

// -----

// With one, the first stage reads what the second is storing.
#cell = #plan.cell<tile_rows = 1, tile_units = 4, threads_per_unit = 1, vector = 1, holds = false>
plan.program workspace 512 {
  %out = plan.output 0 : memref<5x8xf32>
  %a = plan.temporary at 0 : memref<5x8xf32>
  %epochs = plan.temporary zeroed at 256 : memref<8xi32>
  plan.kernel @k blocks 4 threads 128 shared 0 epochs %epochs : memref<8xi32> {
    // expected-error @+1 {{may read a step that no earlier tick has stored}}
    plan.stage recurrent as #cell on #plan.placement<join = none> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %zero = arith.constant 0.0 : f32
        %v = te.read %out[d0 - 1, 7 - d2] if [d0 - 1] else %zero : memref<5x8xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
    plan.stage recurrent as #cell on #plan.placement<join = tick, first = 2, skew = 1> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %v = te.read %a[d0, 7 - d2] : memref<5x8xf32>
        te.yield %v : f32
      }
      // expected-note @+1 {{written here}}
      plan.store %y to %out[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
  }
}

// -----

// A layer that is not skewed.
#cell = #plan.cell<tile_rows = 1, tile_units = 4, threads_per_unit = 1, vector = 1, holds = false>
plan.program workspace 512 {
  %out = plan.output 0 : memref<5x8xf32>
  %a = plan.temporary at 0 : memref<5x8xf32>
  %epochs = plan.temporary zeroed at 256 : memref<8xi32>
  plan.kernel @k blocks 4 threads 128 shared 0 epochs %epochs : memref<8xi32> {
    plan.stage recurrent as #cell on #plan.placement<join = none> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %zero = arith.constant 0.0 : f32
        %v = te.read %a[d0 - 1, 7 - d2] if [d0 - 1] else %zero : memref<5x8xf32>
        te.yield %v : f32
      }
      // expected-note @+1 {{written here}}
      plan.store %y to %a[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
    // expected-error @+1 {{may read a step that no earlier tick has stored}}
    plan.stage recurrent as #cell on #plan.placement<join = tick, first = 2> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %v = te.read %a[d0, 7 - d2] : memref<5x8xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
  }
}

// -----

// No skew is enough for a layer that runs backward.
#cell = #plan.cell<tile_rows = 1, tile_units = 4, threads_per_unit = 1, vector = 1, holds = false>
plan.program workspace 512 {
  %out = plan.output 0 : memref<5x8xf32>
  %a = plan.temporary at 0 : memref<5x8xf32>
  %epochs = plan.temporary zeroed at 256 : memref<8xi32>
  plan.kernel @k blocks 4 threads 128 shared 0 epochs %epochs : memref<8xi32> {
    plan.stage recurrent as #cell on #plan.placement<join = none> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %zero = arith.constant 0.0 : f32
        %v = te.read %a[d0 - 1, 7 - d2] if [d0 - 1] else %zero : memref<5x8xf32>
        te.yield %v : f32
      }
      // expected-note @+1 {{written here}}
      plan.store %y to %a[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
    // expected-error @+1 {{may read a step that no earlier tick has stored}}
    plan.stage recurrent as #cell on #plan.placement<join = tick, first = 2, skew = 1> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %v = te.read %a[4 - d0, 7 - d2] : memref<5x8xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
  }
}

// -----

// Two stages on one block would each wait for the other.
#cell = #plan.cell<tile_rows = 1, tile_units = 4, threads_per_unit = 1, vector = 1, holds = false>
plan.program workspace 512 {
  %out = plan.output 0 : memref<5x8xf32>
  %a = plan.temporary at 0 : memref<5x8xf32>
  %epochs = plan.temporary zeroed at 256 : memref<8xi32>
  plan.kernel @k blocks 4 threads 128 shared 0 epochs %epochs : memref<8xi32> {
    // expected-error @+1 {{kernel.6}}
    plan.stage recurrent as #cell on #plan.placement<join = none> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %zero = arith.constant 0.0 : f32
        %v = te.read %a[d0 - 1, 7 - d2] if [d0 - 1] else %zero : memref<5x8xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
    plan.stage recurrent as #cell on #plan.placement<join = tick, first = 1, skew = 1> {
      %y = te.compute [d0 = 5, d1 = 1, d2 = 8] : tensor<5x1x8xf32> {
        %v = te.read %a[d0, 7 - d2] : memref<5x8xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0, d2] : tensor<5x1x8xf32>, memref<5x8xf32>
    }
  }
}
