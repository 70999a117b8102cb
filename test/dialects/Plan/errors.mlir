// RUN: weft-opt %s --split-input-file --verify-diagnostics

// kernel.1: a stage with no schedule.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  // expected-error @+1 {{kernel.1}}
  plan.kernel @k blocks 1 threads 32 shared 0 {
    plan.stage {
      %y = te.compute [d0 = 4] : tensor<4xf32> {
        %a = te.read %in[d0] : memref<4xf32>
        te.yield %a : f32
      }
    }
  }
}

// -----

// kernel.2: a kernel that waits for itself.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  // expected-error @+1 {{kernel.2}}
  plan.kernel @k blocks 1 threads 32 shared 0 after [@k] {
    plan.stage as #plan.points<threads = 32, vector = 1> {
      %y = te.compute [d0 = 4] : tensor<4xf32> {
        %a = te.read %in[d0] : memref<4xf32>
        te.yield %a : f32
      }
    }
  }
}

// -----

// stage.1: a stray op.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  // expected-error @+1 {{stage.1}}
  plan.stage {
    %c = arith.constant 0 : i32
    %y = te.compute [d0 = 4] : tensor<4xf32> {
      %a = te.read %in[d0] : memref<4xf32>
      te.yield %a : f32
    }
  }
}

// -----

// stage.2: a tensor that another thread holds.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  plan.stage {
    %t = te.compute [d0 = 4] : tensor<4xf32> {
      %a = te.read %in[d0] : memref<4xf32>
      te.yield %a : f32
    }
    %y = te.compute [d0 = 4] : tensor<4xf32> {
      // expected-error @+1 {{stage.2}}
      %a = te.read %t[-d0 + 3] : tensor<4xf32>
      te.yield %a : f32
    }
  }
}

// -----

// stage.3: a buffer that is still being written.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  plan.stage {
    %y = te.compute [d0 = 4] : tensor<4xf32> {
      // expected-error @+1 {{stage.3}}
      %a = te.read %out[d0] : memref<4xf32>
      te.yield %a : f32
    }
    plan.store %y to %out[d0] : tensor<4xf32>, memref<4xf32>
  }
}

// -----

// stage.4: a vector that does not divide its axis.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  plan.stage as #plan.points<threads = 32, vector = 8> {
    // expected-error @+1 {{stage.4}}
    %y = te.compute [d0 = 4] : tensor<4xf32> {
      %a = te.read %in[d0] : memref<4xf32>
      te.yield %a : f32
    }
  }
}

// -----

// stage.5: partials with nothing to split.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  %partials = plan.temporary : memref<4xf32>
  // expected-error @+1 {{stage.5}}
  plan.stage partials %partials : memref<4xf32> {
    %y = te.compute [d0 = 4] : tensor<4xf32> {
      %a = te.read %in[d0] : memref<4xf32>
      te.yield %a : f32
    }
  }
}

// -----

// store.1: a buffer that is too short.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  %short = plan.temporary : memref<2xf32>
  plan.stage {
    %y = te.compute [d0 = 4] : tensor<4xf32> {
      %a = te.read %in[d0] : memref<4xf32>
      te.yield %a : f32
    }
    // expected-error @+1 {{store.1}}
    plan.store %y to %short[d0] : tensor<4xf32>, memref<2xf32>
  }
}

// -----

// store.2: an axis that the tensor lacks.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  %out = plan.output 0 : memref<4xf32>
  plan.stage {
    %y = te.compute [d0 = 4] : tensor<4xf32> {
      %a = te.read %in[d0] : memref<4xf32>
      te.yield %a : f32
    }
    // expected-error @+1 {{store.2}}
    plan.store %y to %out[d1] : tensor<4xf32>, memref<4xf32>
  }
}

// -----

// kernel.3: two stages with no placement.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  // expected-error @+1 {{kernel.3}}
  plan.kernel @k blocks 2 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// kernel.4: a team barrier between different teams.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  plan.kernel @k blocks 2 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    // expected-error @+1 {{kernel.4}}
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true, first = 1> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// kernel.5: a grid barrier with nowhere to count.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  // expected-error @+1 {{kernel.5}}
  plan.kernel @k blocks 2 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = grid> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// stage.6: slabs of unequal size.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  plan.kernel @k blocks 2 threads 128 shared 0 {
    // expected-error @+1 {{stage.6}}
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 3> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// stage.4: an attention with no scores to walk.
plan.program {
  %in = plan.input 0 : memref<4xf32>
  // expected-error @+1 {{stage.4}}
  plan.stage as #plan.attention<tile_m = 16, tile_keys = 16, warps = 1, slots = 2,
                                queries = along_k, keys = along_k, values = along_k, vector = 1> {
    %y = te.compute [d0 = 1, d1 = 1, d2 = 4] : tensor<1x1x4xf32> {
      %a = te.read %in[d2] : memref<4xf32>
      te.yield %a : f32
    }
  }
}

// -----

// kernel.7: blocks that wait for each other could be kept off the card by the kernel before.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  %epochs = plan.temporary zeroed at 2048 : memref<512xi32>
  // expected-error @+1 {{kernel.7}}
  plan.kernel @k blocks 2 threads 128 shared 0 epochs %epochs : memref<512xi32> overlaps {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = grid> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// stage.7: a merged kernel has no threads to spare for producers.
plan.program {
  %in = plan.input 0 : memref<64x64xf32>
  plan.kernel @k blocks 1 threads 128 shared 32768 {
    // expected-error @+1 {{stage.7}}
    plan.stage as #plan.contraction<tile_m = 64, tile_n = 64, tile_k = 64, warps_m = 4, warps_n = 1,
                                    slots = 2, split_k = 1, lhs = along_k, rhs = along_k, vector = 1,
                                    warpgroups = <producers = 32>> on #plan.placement<join = none> {
      %y = te.compute [d0 = 1, d1 = 64, d2 = 64] reduce add [d3 = 64] : tensor<1x64x64xf32> {
        %a = te.read %in[d1, d3] : memref<64x64xf32>
        %b = te.read %in[d2, d3] : memref<64x64xf32>
        %p = arith.mulf %a, %b : f32
        te.yield %p : f32
      }
    }
  }
}
